"""A user's table as takes: which of its columns are what, and where its episodes begin."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from etude.core.clocks import find_clock
from etude.core.columns import (
    chosen_columns,
    end_marks,
    episode_starts,
    is_action,
    is_end,
    is_episode,
    keeps_books,
    with_ends,
)
from etude.core.errors import UsageError
from etude.core.tables import Table
from etude.core.units import conversion
from etude.methods.skills.takes import Take, bridged
from etude.numerics.arrays import Array

_REWARDS = ("reward", "rewards")
_BREAK, _FEWEST = 20, 10
"""A wait of this many usual ones ends a take, unless takes would then be shorter than this."""


class Sheet:
    def __init__(self, table: Table, file: str, notes: list[str], units: dict[str, str]) -> None:
        """`units` holds each column's unit in the first file to state one. Others are converted."""
        self.units = units
        self.table, self.file, self.notes, self.names = table, file, notes, table.names
        self.folded = [x.casefold() for x in table.names]
        self.episodes = [i for i, x in enumerate(self.names) if is_episode(x)]

    def takes(self, columns: Sequence[str], actions: Sequence[str], books: bool) -> list[Take]:
        """With `books`, columns that keep time or count are signals too."""
        table, names = self.table, self.names
        acts = [i for i in table.numeric if is_action(names[i])]
        acts = chosen_columns(names, actions, self.file) if actions else acts
        clock = found.column if (found := find_clock(table)) else -1
        if columns:
            kept = chosen_columns(names, columns, self.file)
        else:
            kept = self._signals([*acts, *self.episodes, *[clock] * (not books)], books)
        for name, uses in Counter(self.folded[i] for i in kept).items():
            if uses > 1:
                raise UsageError(f"{self.file} has {uses} columns named {name!r}. Rename one.")
        table.narrow([*kept, *acts])
        self.notes += table.notes
        time = self._time()
        paid = [i for i in table.numeric if self.folded[i] in _REWARDS][:1]
        whole = Take(
            self.file,
            0,
            tuple(names[i] for i in kept),
            self._read(kept),
            time,
            self._read(acts, hold=True) if acts else None,
            np.nan_to_num(table.numbers(paid, gaps=True)[:, 0]) if paid else None,
            tuple(names[i] for i in acts),
        )
        marks = end_marks(table)
        fresh = with_ends(self._restarts(clock, time), marks)
        return whole.split(np.flatnonzero(fresh).tolist(), *marks[:2])

    def _signals(self, others: Sequence[int], books: bool) -> list[int]:
        named = (i for i in self.table.numeric if self.names[i] and i not in others)
        named = (i for i in named if not is_end(self.names[i]))
        kept = [i for i in named if self.folded[i] not in (*_REWARDS, "skill", "segment")]
        if not (kept := [i for i in kept if books or not keeps_books(self.names[i])]):
            raise UsageError(
                f"{self.file} has no column that looks like a signal. Name some with --columns."
            )
        if not books and (left := [x for i, x in enumerate(self.names) if x and i not in kept]):
            self.notes.append(f"Not taken for signals: {', '.join(left)}.")
        return kept

    def _read(self, chosen: Sequence[int], hold: bool = False) -> Array:
        values, names = self.table.numbers(chosen, gaps=True), [self.names[i] for i in chosen]
        factors = [self._factor(i) for i in chosen]
        values = values if set(factors) == {1} else values * factors
        return bridged(values, names, self.file, self.notes, hold)

    def _factor(self, column: int) -> float:
        if not (unit := self.table.unit(column)):
            return 1.0
        return conversion(unit, self.units.setdefault(self.folded[column], unit))

    def _time(self) -> Array:
        if not (clock := find_clock(self.table)):
            return None
        name = self.names[clock.column]
        return bridged(clock.values[:, None], [name], self.file, self.notes)[:, 0]

    def _restarts(self, clock: int, time: Array) -> Array:
        """The rows at which an episode column changes, or time restarts or leaps."""
        fresh = episode_starts(self.table)
        if time is None or not (waits := np.diff(time)).any():
            return fresh
        usual, name = np.median(np.abs(waits[waits != 0])), self.names[clock]
        for row in (np.flatnonzero((waits < 0) & ~fresh[1:]) + 1).tolist():
            if time[row] > min(time[0] + usual, time[row - 1] - 4 * usual):
                raise UsageError(
                    f"Column {name!r} of {self.file} runs backwards in row {self.table.line(row)}. "
                    "Sort the rows, or number the episodes in a column called episode."
                )
        leaps = waits > _BREAK * usual
        breaks = ((waits < 0) | (leaps & (leaps.mean() * _FEWEST < 1))) & ~fresh[1:]
        if count := breaks.sum():
            self.notes.append(
                f"{count:,} new episodes begin in {self.file} where {name!r} restarts or leaps."
            )
        return fresh | np.append(False, breaks)
