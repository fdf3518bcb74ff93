"""Takes on an even clock, at a pace at which each row tells something new."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.methods.skills.takes import Take
from etude.numerics.arrays import Array

_STRIDES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_SMOOTH, _NOISY = 0.15, 1.0
"""Roughness below the first makes errors correlated, and cuts too many. Above the second, the
changes between rows are mostly noise."""
_FEWEST, _SAMPLE = 40, 100_000


class Paced(NamedTuple):
    values: Array
    rows: Array
    """The take's row for each."""


def evened(takes: Sequence[Take]) -> list[Paced]:
    """All at the usual wait between rows, with angles that no longer wrap."""
    timed = [x.time for x in takes if x.time is not None and np.ptp(x.time) > 0]
    usual = [_usual_wait(x) for x in timed]
    shared = float(np.median(usual)) if timed else 1.0
    paced = []
    for take in takes:
        values, rows = _unwrapped(take.values), np.arange(len(take.values))
        if take.time is not None and np.ptp(take.time) > 0:
            time, own = _without_repeats(take.time), _usual_wait(take.time)
            wait = shared if 0.1 < own / shared < 10 else own  # or its time has another unit
            if np.abs(np.diff(time) / wait - 1).max() > 0.1:
                ticks = np.arange(time[0], time[-1] + wait / 2, wait)
                values = np.column_stack([np.interp(ticks, time, x) for x in values.T])
                rows = np.interp(ticks, time, rows).round().astype(int)
        paced.append(Paced(values, rows))
    return paced


def _without_repeats(time: Array) -> Array:
    """A clock that was rounded repeats itself."""
    fresh = np.flatnonzero(np.diff(time, prepend=-np.inf) > 0)
    if len(fresh) == len(time):
        return time
    end = time[-1] + np.ptp(time) / fresh[-1] * (len(time) - fresh[-1])
    return np.interp(np.arange(len(time)), [*fresh, len(time)], [*time[fresh], end])


def _usual_wait(time: Array) -> float:
    """Not much below the mean, for rows that come in bursts."""
    waits = np.diff(_without_repeats(time))
    return float(max(np.median(waits), waits.mean() / 2))


def _unwrapped(values: Array) -> Array:
    for turn in (2 * np.pi, 360.0) if len(values) > 1 else ():
        for column in np.flatnonzero(np.abs(np.ptp(values, 0) / turn - 0.95) < 0.051):
            leaps = np.abs(np.diff(values[:, column])) / turn
            if leaps.max() > 0.9 and not ((leaps > 0.25) & (leaps < 0.75)).any():
                values = values.copy()
                values[:, column] = np.unwrap(values[:, column], period=turn)
    return values


def strided(take: Paced, stride: int) -> Paced:
    """The mean of each so many rows."""
    if stride == 1:
        return take
    starts = np.arange(0, max(len(take.rows) - stride, 0) + 1, stride)
    counts = np.diff(starts, append=len(take.rows))
    return Paced(
        np.add.reduceat(take.values, starts) / counts[:, None], take.rows[starts + counts // 2]
    )


def roughness(takes: Sequence[Paced]) -> float:
    """The size of second differences against first: 0 for a line, and 1.7 for white noise."""
    first, second = (np.vstack([np.diff(x.values, n, axis=0) for x in takes]) for n in (1, 2))
    moves = np.abs(first).max(0, initial=0) > 0
    if not (len(second) and moves.any()):
        return 1.0
    return float(np.sqrt(np.median((second**2).mean(0)[moves] / (first**2).mean(0)[moves])))


def pace_of(takes: Sequence[Paced]) -> tuple[int, float, bool]:
    """How many rows to take as one; the roughness then; and whether single rows are noisy."""
    sample = [Paced(*(x[: max(_SAMPLE // len(takes), 2000)] for x in take)) for take in takes[:200]]
    length = np.median([len(x.rows) for x in sample])
    strides = [x for x in _STRIDES if x == 1 or length / x >= _FEWEST]
    rough = np.array([roughness([strided(x, stride) for x in sample]) for stride in strides])
    clear = rough < _NOISY
    first = int(clear.argmax())  # 0, if averaging does not help
    while clear.any() and first + 1 < len(rough) and rough[first + 1] < rough[first]:
        first += 1  # noise is still being averaged away
    chosen = next((i for i in range(first, len(rough)) if rough[i] >= _SMOOTH), first)
    return strides[chosen], max(float(rough[chosen]), _SMOOTH), not clear[0]
