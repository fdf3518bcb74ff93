"""Finding where a rig was put back in place while its log's clock ran on."""

import itertools

import numpy as np
from scipy import ndimage

from etude.numerics.arrays import Array
from etude.numerics.feedback import circles, shortest

_ABRUPT = 8.0
"""A jump is this many times as large as what is usual around it."""
_NEAR = 0.03
"""Values count as the same within this share of their column's range."""
_RESPONSE = 4
"""The number of rows in which a sudden action may explain a sudden step."""
_BRIEF = 3
"""A sensor's glitch lasts at most this many rows, and a freeze twice as many."""


def find_resets(
    time: Array, seen: Array, actions: Array, periods: Array, lost: Array
) -> tuple[Array, Array]:
    """Return masks of the steps that are resets, (rows - 1,), and of the false readings, (rows,).

    A reset moves a position further than its speed allows, or jumps to the log's first state. A
    jump in speeds alone is an impact, which is dynamics. In a log without speeds, a reset is any
    jump that does not follow a sudden action. Where the motion goes on as before within a few
    rows, a sensor has glitched or frozen, and nothing was reset.

    Args:
        time: Of shape (rows,), in seconds.
        seen: The observations, of shape (rows, columns).
        actions: Of shape (rows, actions).
        periods: A whole turn for each column that is declared to be an angle, and otherwise 0.
        lost: Which steps span a dropout.
    """
    rows = _fresh_rows(seen)
    spanned = np.diff(np.append(0, lost.cumsum())[rows]) > 0
    resets, false = _find(time[rows], seen[rows], actions[rows], periods, spanned)
    found = np.zeros(len(lost), bool)
    found[rows[1:][resets] - 1] = True
    return found, np.repeat(false, np.diff(rows, append=len(seen)))


def _fresh_rows(seen: Array) -> Array:
    """Return the rows with a new reading, if the log is written more often than sensors are read.

    Where the rig stands still, some rows that repeat a reading are returned too.
    """
    rows = np.arange(len(seen))
    changes = rows[np.append(True, np.diff(seen, axis=0).any(1))]
    if len(changes) < 10 or (held := int(np.median(np.diff(changes)))) < 2:
        return rows
    return rows[(rows - np.repeat(changes, np.diff(changes, append=len(rows)))) % (2 * held) == 0]


def _find(
    time: Array, seen: Array, actions: Array, periods: Array, lost: Array
) -> tuple[Array, Array]:
    found, kept = np.zeros(len(lost), bool), np.flatnonzero(~lost)
    if len(kept) < 8:
        return found, np.zeros(len(seen), bool)
    seen, periods = _with_angles(seen, periods)
    before, after, waits = seen[kept], seen[kept + 1], np.diff(time)[kept, None]
    steps, spans = shortest(np, after - before, periods), np.ptp(seen, axis=0)
    near = _NEAR * np.where(periods > 0, np.minimum(spans, periods), spans)
    least = np.maximum(near, 3 * np.where(steps != 0, np.abs(steps), np.inf).min(0))  # or 3 ticks
    even = steps / np.maximum(waits / np.median(waits), 0.5)
    excess = np.abs(even - ndimage.median_filter(even, 7, mode="mirror", axes=0))
    bends = np.abs(np.diff(even, axis=0, prepend=even[1:2]))
    large = (excess > 3 * near) & (np.abs(steps) > least)
    at_limit = (after <= seen.min(0) + near) | (after >= seen.max(0) - near)
    switches = at_limit.all(0)
    large &= ~switches | switches.all()
    jumped, lurched = ((large & _is_abrupt(x * excess, bends)).any(1) for x in (1, 3))
    at_start = (np.abs(shortest(np, after - seen[0], periods)) <= near).all(1)
    prompted = _follows_a_sudden_action(actions)[kept]
    slips = _slips(steps, before * waits, after * waits)
    slipped = [(x > least[i]) & (excess[:, i] > x / 2) for i, x in slips.items()]
    resets = np.any(slipped, 0) if slips else jumped & ~prompted
    at_end_stop = (at_limit & ((periods == 0) | (spans < 0.8 * periods)))[:, [*slips]].any(1)
    resets |= lurched & at_start & ~prompted & ~at_end_stop
    found[kept] = ndimage.binary_propagation(resets, mask=resets | jumped)
    false = _false_readings(seen, periods, found, near)
    return found & ~false[1:] & ~false[:-1], false


def _false_readings(seen: Array, periods: Array, jumps: Array, near: Array) -> Array:
    """Mark the few rows, between jumps or frozen before one, that the motion passes by."""
    false, steps = np.zeros(len(seen), bool), np.abs(shortest(np, np.diff(seen, axis=0), periods))
    odd = ndimage.binary_propagation(jumps, mask=jumps | ~steps.any(1))
    places = np.flatnonzero(odd)
    for run in np.split(places, np.flatnonzero(np.diff(places) > _BRIEF) + 1):
        if not 1 < len(run) <= 2 * _BRIEF:
            continue
        first, last = run[0], run[-1] + 1
        around = np.r_[steps[max(first - 5, 0) : first], steps[last : last + 5]]
        allowed = near + 1.5 * (last - first) * around.max(0, initial=0)
        moved, from_start = (
            np.abs(shortest(np, seen[last] - seen[i], periods)) for i in (first, 0)
        )
        false[first + 1 : last] = (moved <= allowed).all() and (
            (moved <= near).all() or (from_start > near).any()
        )
    return false


def _with_angles(seen: Array, periods: Array) -> tuple[Array, Array]:
    """Turn each cosine and sine into an angle. Give a period to each column that may wrap."""
    cosines, sines = circles(seen * (periods == 0)).T
    spans = np.ptp(seen, axis=0)
    for turn in (2 * np.pi, 360.0):
        wraps = (periods == 0) & (spans > 0.8 * turn) & (spans < 1.02 * turn)
        periods = np.where(wraps, turn, periods)
    seen, periods = seen.copy(), periods.copy()
    seen[:, cosines], periods[cosines] = np.arctan2(seen[:, sines], seen[:, cosines]), 2 * np.pi
    return np.delete(seen, sines, 1), np.delete(periods, sines)


def _is_abrupt(sizes: Array, usual: Array) -> Array:
    """Return where `sizes` far exceed the `usual` values, both nearby and over the whole log."""
    nearby = ndimage.percentile_filter(usual, 70, 21, mode="mirror", axes=0)
    return sizes > _ABRUPT * np.maximum(nearby, np.quantile(usual, 0.7, 0))


def _follows_a_sudden_action(actions: Array) -> Array:
    changes = np.abs(np.diff(actions, axis=0, prepend=actions[:1]))
    sudden = (_is_abrupt(changes, changes) & (changes > 0.1 * np.ptp(actions, axis=0))).any(1)
    return np.convolve(sudden, np.ones(_RESPONSE))[: len(actions)] > 0


def _slips(steps: Array, before: Array, after: Array) -> dict[int, Array]:
    """For each column whose speed is another column: how far each step exceeds what that allows.

    `before` and `after` are all columns at each end of each step, times the step's length.
    """
    means, fits = (before + after) / 2, []
    for position, speed in itertools.permutations(range(steps.shape[1]), 2):
        step, mean = steps[:, position], means[:, speed]
        moving = np.abs(mean) > np.median(np.abs(mean))
        if moving.sum() >= 4 and (unit := np.median(step[moving] / mean[moving])):
            errors = np.abs(step - unit * mean)
            misfit = np.quantile(errors[moving], 0.7) / np.median(np.abs(step[moving]))
            fits.append((misfit, position, speed, unit, errors))
    found, taken = {}, set[int]()
    for misfit, position, speed, unit, errors in sorted(fits, key=lambda x: x[0]):
        if misfit < 0.25 and not taken & {position, speed}:
            taken |= {position, speed}
            # An impact within a step can give any mean speed between those at its two ends.
            slip = errors - np.abs(unit * (after - before)[:, speed]) / 2
            found[position] = slip * _is_abrupt(slip, errors)
    return found
