"""A rig's logs, as trials on an even clock.

A row holds what was observed at its time, and the action that was applied from then on.
"""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from etude.bodies.rig import Rig
from etude.core.clocks import find_clock
from etude.core.columns import episode_starts
from etude.core.errors import UsageError, few
from etude.core.tables import Table
from etude.methods.pilco.duplicates import Logged
from etude.methods.pilco.layout import Trial, wrapping
from etude.methods.pilco.resets import find_resets
from etude.numerics.arrays import Array
from etude.numerics.feedback import shortest

_DROPOUT = 1.75
"""A wait of this many usual waits between rows means that some are missing."""


class Log:
    """`periods` is a whole turn for each observation that is declared to be an angle."""

    def __init__(self, path: Path, rig: Rig, periods: Array) -> None:
        self.path, self.rig, self.table = path, rig, Table(path)
        self.notes: list[str] = list(self.table.notes)
        if not (found := find_clock(self.table, rig.time)) or not (tick := rig.tick or found.tick):
            raise UsageError(
                f"{path} has no column that looks like its time. Name that column in the rig's "
                'file: time = "NAME", and give its time_unit.'
            )
        self.columns = [found.column, *map(self.table.find, self._names)]
        values = np.column_stack([found.values, self.table.numbers(self.columns[1:], gaps=True)])
        self.rows = np.flatnonzero(np.isfinite(values).all(1))
        self._account_for_gaps(values)
        time, seen, actions = np.split(values[self.rows], [1, 1 + len(periods)], 1)
        self._check_actions(actions)
        self._check_angle_units(periods)
        self.logged: list[Logged] = []
        for whole in self._parts(time[:, 0] * tick):
            clock = (time[:, 0] - time[whole[0], 0]) * tick
            for part in self._between_resets(clock, seen, actions, periods, whole):
                own = (time[part, 0] - time[part[0], 0]) * tick
                trials = self._resampled(own, seen[part], actions[part], periods, part)
                self.logged += [Logged.of(x, values[self.rows[part]], path) for x in trials]
                if not trials:
                    line = self.table.line(self.rows[part[0]])
                    self.notes.append(f"The trial from row {line} of {path} is too short to use.")
        if not self.logged:
            raise UsageError(f"{path} has no three rows in a row that span two control steps.")

    @property
    def trials(self) -> list[Trial]:
        return [x.trial for x in self.logged]

    @property
    def _names(self) -> tuple[str, ...]:
        return (*self.rig.observations.names, *self.rig.actions.names)

    def _place(self, row: Any, column: Any) -> str:
        name = self.table.names[self.columns[column]]
        return f"column {name!r} of {self.path}, row {self.table.line(row)}"

    def _account_for_gaps(self, values: Array) -> None:
        if missing := len(values) - len(self.rows):
            row, column = np.argwhere(~np.isfinite(values))[0]
            where = (
                f"{missing} of {len(values)} rows have gaps, first in {self._place(row, column)}"
            )
            if missing > len(values) / 2:
                raise UsageError(f"{where}. Log every column in every row.")
            self.notes.append(f"{where}. They count as dropouts.")

    def _check_actions(self, actions: Array) -> None:
        limits, width = self.rig.actions, len(self.rig.observations.names)
        for row, k in np.argwhere(np.abs(limits.scaled(actions)) > 1.01)[:1]:
            raise UsageError(
                f"In {self._place(self.rows[row], 1 + width + k)}, {actions[row, k]:g} is beyond "
                f"the limits, {limits.low[k]:g} to {limits.high[k]:g}. Log the action as it was "
                "applied, in the limits' unit."
            )

    def _check_angle_units(self, periods: Array) -> None:
        """The policy will be given the log's units, so they are not converted."""
        for column, turn in zip(self.columns[1:], periods, strict=False):
            if turn and self.table.angle_unit(column) == "deg" and turn != 360:
                raise UsageError(
                    f"Column {self.table.names[column]!r} of {self.path} is in degrees. In the "
                    "rig's file, set turn = 360, and give the goal and any ranges in degrees."
                )

    def _parts(self, time: Array) -> list[Array]:
        """The rows of each trial. One begins where a trial column changes, or time restarts."""
        trials = episode_starts(self.table).cumsum()[self.rows]
        fresh = np.append(False, np.diff(trials) > 0)
        for row in np.flatnonzero((np.diff(time) < 0) & ~fresh[1:]) + 1:
            if time[row] > min(time[0] + self.rig.dt, time[row - 1] - 3 * self.rig.dt):
                raise UsageError(
                    f"Time runs backwards in {self._place(self.rows[row], 0)}. Sort the "
                    "rows, or give each trial a file or a number in a column called trial."
                )
            fresh[row] = True
        parts = np.split(np.arange(len(time)), np.flatnonzero(fresh))
        return [x[np.append(np.diff(time[x]) > 0, True)] for x in parts if len(x)]  # no repeats

    def _between_resets(
        self, time: Array, seen: Array, actions: Array, periods: Array, part: Array
    ) -> list[Array]:
        """Split rows where the rig was reset, or paused for half a trial, as the clock ran on."""
        if len(part) < 3:
            return [part]
        lost = self._lost(time[part], part)
        cuts, false = find_resets(time[part], seen[part], actions[part], periods, lost)
        cuts |= lost & (np.diff(time[part]) > self.rig.dt * self.rig.horizon / 2)
        if false.any():
            lines = few([str(self.table.line(row)) for row in self.rows[part[false]]])
            self.notes.append(f"Rows of {self.path} left out as a sensor's glitches: {lines}.")
        pieces = np.split(part[~false], np.cumsum(~false)[:-1][cuts])
        pieces[1:-1] = [x for x in pieces[1:-1] if len(x) > 1]  # rows from the midst of a reset
        for piece in pieces[1:]:
            self.notes.append(
                f"The rig was reset or paused before row {self.table.line(self.rows[piece[0]])} of "
                f"{self.path}, so a new trial begins there."
            )
        return pieces

    def _lost(self, time: Array, part: Array) -> Array:
        """Return which waits between rows are dropouts."""
        waits, half = np.diff(time), 0.5 * self.rig.dt
        gaps = np.diff(self.rows[part] - part) > 0
        return (waits > half) & (gaps | (waits > _DROPOUT * np.median(waits)))

    def _resampled(
        self, time: Array, seen: Array, actions: Array, periods: Array, part: Array
    ) -> list[Trial]:
        if len(time) < 3:
            return []
        dt, usual = self.rig.dt, np.median(np.diff(time))
        if not 1e-3 * dt < usual < 1.5 * dt:
            raise UsageError(
                f"In {self._place(self.rows[part[0]], 0)} and below, rows are {usual:g} s apart, "
                f"but the rig acts every {dt:g} s. Log at least that often, and check rate and "
                'time_unit ("s", "ms", "us" or "ns").'
            )
        steps, lost = np.diff(seen, axis=0), self._lost(time, part)
        wraps = wrapping(seen, np.where(lost[:, None], np.nan, steps), periods)
        self._check_angles(shortest(np, steps, periods)[~lost], periods, part)
        if lost.any():
            row = self.table.line(self.rows[part[lost.argmax()]])
            self.notes.append(f"{self.path} has {lost.sum()} dropouts, the first after row {row}.")
        unwrapped = seen[0] + np.vstack([0 * seen[0], shortest(np, steps, wraps).cumsum(0)])
        rows, sent = _on_the_clock(time, unwrapped, self.rig.actions.scaled(actions), lost, dt)
        lowest = np.where(seen.min(0) < 0, -wraps / 2, 0)
        rows -= wraps * np.floor((rows - lowest) / np.maximum(wraps, 1e-9))
        if np.isfinite(sent[:, 0] + rows[1:, 0] + rows[:-1, 0]).sum() < 2:
            return []
        return [Trial(rows, sent.clip(-1, 1), np.full(len(sent), np.nan), np.array(False))]

    def _check_angles(self, turned: Array, periods: Array, part: Array) -> None:
        wild = (np.abs(turned) > periods / 4).sum(0) > 0.25 * len(turned)
        for column in np.flatnonzero(wild & (periods > 0)):
            raise UsageError(
                f"From {self._place(self.rows[part[0]], 1 + column)}, the angle often seems to go "
                "a quarter of the way round between rows. If it is in degrees, set turn = 360."
            )


def _on_the_clock(
    time: Array, seen: Array, actions: Array, lost: Array, dt: float
) -> tuple[Array, Array]:
    """Observations at every tick, and the mean action between ticks. NaN stands for each dropout.

    Each stretch of rows gets its own ticks, as near to its rows as can be. A long dropout is cut
    short, so that a pause of an hour takes no memory.
    """
    rows, sent, ended = list[Array](), list[Array](), 0.0
    for piece in np.split(np.arange(len(time)), np.flatnonzero(lost) + 1):
        own = time[piece]
        agreement = np.mean(np.exp(2j * np.pi * (own - own[0]) / dt))
        first = own[0] + dt * np.angle(agreement) / (2 * np.pi) * (abs(agreement) > 0.3)
        ticks = first + dt * np.arange(int((own[-1] - first) / dt + 1.25))
        ticks = ticks[ticks > own[0] - dt / 4]
        if len(ticks) < 2:
            continue
        if rows:
            skipped = int(np.clip(round((ticks[0] - ended) / dt) - 1, 1, 100))
            rows.append(np.full((skipped, seen.shape[1]), np.nan))
            sent.append(np.full((skipped + 1, actions.shape[1]), np.nan))
        totals = np.vstack(
            [0 * actions[0], (actions[piece[:-1]] * np.diff(own)[:, None]).cumsum(0)]
        )
        rows.append(_between(own, seen[piece], ticks))
        sent.append(np.diff(_between(own, totals, ticks), axis=0) / dt)
        ended = ticks[-1]
    blank = np.zeros((1, seen.shape[1])), np.zeros((0, actions.shape[1]))
    return (np.vstack(rows), np.vstack(sent)) if rows else blank


def _between(time: Array, values: Array, at: Array) -> Array:
    return make_interp_spline(time, values, k=1)(at)
