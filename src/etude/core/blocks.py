"""One header and the rows of numbers under it. Most tables are a single such block."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from etude.core import summary_rows
from etude.core.columns import is_clock, keeps_books
from etude.core.errors import UsageError, few
from etude.core.grid import GAPS, NUMBER, THOUSANDS, Grid
from etude.core.headers import Header, is_vicon_heading
from etude.core.units import unit_named
from etude.numerics.arrays import Array

_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Block:
    """The samples under a header, without empty rows, notes and summaries."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.path, self.header = grid, grid.path, Header(grid)
        self.names, self.notes = self.header.names, list[str]()
        preview = zip(*grid.top[self.header.first :], strict=True)
        cells = [[x for x in column if x.lower() not in GAPS] for column in preview]
        self.numeric = [
            i for i, x in enumerate(cells) if (_holds_numbers(x) if x else self.names[i])
        ]
        """The columns of numbers."""
        if not self.numeric:
            raise UsageError(f"{self.path} has no column of numbers. Give each signal its own.")
        numbers = [x for i in self.numeric for x in cells[i]]
        self._refuse_thousands(
            [x for i in self.numeric if not is_clock(self.names[i]) for x in cells[i]]
        )
        self.values, self.rows = self._read(numbers)
        """(rows, numeric columns), with NaN where a cell is not a number; and each row's place."""
        self._drop_summaries()
        used = ~np.isnan(self.values[:1]).all(0)
        used[~used] = ~np.isnan(self.values[:, ~used]).all(0)
        used |= [bool(cells[i] and self.names[i]) for i in self.numeric]
        if not used.all():
            self.numeric = list(itertools.compress(self.numeric, used))
            self.values = self.values[:, used]
        if scales := self.header.scales:
            self.values = self.values * [scales[i] for i in self.numeric]

    def _refuse_thousands(self, numbers: Sequence[str]) -> None:
        marked = [x for x in numbers if "." in x or "," in x]
        if 0 < len(marked) < len(numbers) and all(map(_GROUPED.fullmatch, marked)):
            raise UsageError(
                f"In {self.path}, {marked[0]!r} stands among whole numbers, so its mark may set "
                "off thousands or decimals. Save the numbers without thousands separators, or all "
                "with decimals."
            )

    def _read(self, examples: Sequence[str]) -> tuple[Array, Array]:
        joined = "\n".join(examples)
        marked = re.findall(r"(?m)^\S{1,4}[^\d\n]\d{3}[^\d\n].*", joined)  # a quick sieve
        grouped = {x[2] for x in map(THOUSANDS.fullmatch, marked) if x}
        decimal_comma = "." in grouped or "." not in joined

        def number(i: int) -> pl.Expr:
            text = _cell(i)
            for mark in grouped:
                text = text.str.replace_all(f"[{mark}](\\d{{3}})", "${1}")
            text = text.str.replace(",", ".", literal=True) if decimal_comma else text
            text = text.str.replace_all("\u2212", "-") if "\u2212" in joined else text
            return text.cast(pl.Float64, strict=False)

        first = self.header.first
        comma = decimal_comma and "," in joined
        cells = None if grouped else self.grid.plain_numbers(first, self.numeric, comma)
        if cells is None:
            cells = self.grid.below(first, [number(i) for i in self.numeric])
        values = cells.to_numpy(order="c")
        rows = np.arange(len(values))
        blank = np.flatnonzero(np.isnan(values[:, 0]))
        if len(blank := blank[np.isnan(values[blank]).all(1)]):  # empty, or only a note
            filled = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")
            counts = self.grid.below(first, [filled], int(blank[0])).to_series().to_numpy()
            rows = np.delete(rows, blank[counts[blank - blank[0]] < 2])
        return values if len(rows) == len(values) else values[rows], rows

    def _drop_summaries(self) -> None:
        """A row whose time follows from its neighbour's is a sample, whatever else it holds."""
        books = [i for i in self.numeric if is_clock(self.names[i]) or keeps_books(self.names[i])]
        if self.numeric[0] not in books and len(self.numeric) > 2 and _counts(self.values[:, 0]):
            books.insert(0, self.numeric[0])
        clocks = [i for i in books if is_clock(self.names[i])]
        found = np.zeros(len(self.rows), bool)
        untimed = np.isnan(self.values[:, [self.numeric.index(i) for i in clocks or books]]).all(1)
        if clocks and not untimed.any() and _keeps_step(self.column(clocks[0])):
            return
        if books and untimed.any():  # a mistyped time is a mistake, where a word is a label
            mistyped = self._cells((clocks or books)[:1]).to_series().str.contains(r"\d")
            found |= summary_rows.at_the_ends(untimed & ~mistyped.fill_null(False).to_numpy())
        texts = [i for i in range(self.grid.width) if i not in self.numeric]
        for i in {*range(min(2, self.grid.width)), *texts[:2]}:
            numeric = i in self.numeric
            if not numeric or np.isnan(self.column(i)).any():
                cells = self._cells([i]).to_series().fill_null("")
                found |= summary_rows.labelled(cells, numeric) & (untimed | numeric | (not clocks))
                if not numeric and not self.names[i]:  # a margin that is otherwise empty
                    found |= summary_rows.at_the_ends((cells != "").to_numpy())
        signals = [k for k, i in enumerate(self.numeric) if i not in books]
        values = self.values.take(signals, 1) if books else self.values
        found[~found] = summary_rows.subtotals(values[~found] if found.any() else values)
        if not (clocks and _keeps_step(self.column(clocks[0])[~found])):
            rest = values[~found] if found.any() else values
            found[~found] = summary_rows.computed(rest) | summary_rows.far_out(rest)
        if found.any() and not found.all():
            lines = few([str(self.line(row)) for row in np.flatnonzero(found).tolist()])
            self.notes.append(f"Rows of {self.path} left out as summaries, not samples: {lines}.")
            self.values, self.rows = self.values[~found], self.rows[~found]

    def _cells(self, columns: Sequence[int]) -> pl.DataFrame:
        return self.grid.below(self.header.first, [_cell(i) for i in columns])[self.rows]

    def column(self, column: int) -> Array:
        return self.values[:, self.numeric.index(column)]

    def text(self, column: int) -> Array:
        return self._cells([column]).to_series().fill_null("").to_numpy()

    def line(self, row: int) -> int:
        return self.grid.line(int(self.rows[row]), self.header.first)

    def require_numbers(self, columns: Sequence[int], gaps: bool) -> None:
        """Refuse any cell of these columns that is not a finite number or, with `gaps`, a gap."""
        for column in set(columns) - set(self.numeric):
            if not any(cells := self.text(column)):
                raise UsageError(f"Column {self.names[column]!r} of {self.path} is empty.")
            row = next((i for i, x in enumerate(cells) if not NUMBER.fullmatch(x)), 0)
            raise UsageError(
                f"Column {self.names[column]!r} of {self.path} holds text, not numbers: row "
                f"{self.line(row)} has {cells[row]!r}."
            )
        if np.isfinite(self.values).all():
            return
        bad = ~np.isfinite(self.values)
        holed = dict(zip(self.numeric, bad.any(0), strict=True))
        columns = [i for i in dict.fromkeys(columns) if holed[i]]
        bad = bad[:, [self.numeric.index(i) for i in columns]]
        if gaps and columns:
            words = [~_cell(i).fill_null("").str.to_lowercase().is_in(GAPS) for i in columns]
            bad &= self.grid.below(self.header.first, words).to_numpy()[self.rows]
        if bad.any():
            row, place = divmod(int(bad.argmax()), len(columns))
            raise self._bad_cell(row, columns[place], gaps)

    def _bad_cell(self, row: int, column: int, gaps: bool) -> UsageError:
        cell = self.text(column)[row]
        found = "a gap" if cell.lower() in GAPS else f"{cell!r}, which is not a finite number,"
        remedy = "or empty it" if gaps else "delete the row, or leave the column out with --columns"
        return UsageError(
            f"Column {self.names[column]!r} of {self.path} has {found} in row {self.line(row)}. "
            f"Mend the cell, {remedy}."
        )

    def stated_time(self) -> Array | None:
        """Each row's time in seconds, from the one rate that the header states, if it does."""
        rates = {self.header.rates[i] for i in self.numeric} - {None}
        if not (rate := rates.pop() if len(rates) == 1 else self.header.rate):
            return None
        if self.header.is_vicon and self.numeric[:2] == [0, 1]:
            frames, parts = self.values.T[:2]
            return ((frames - 1) * (np.nanmax(parts) + 1) + parts) / rate
        return np.arange(len(self.rows)) / rate


def blocks_of(grid: Grid) -> list[Block]:
    """Vicon Nexus stacks a block for each rate, under a title, that rate and the devices' names."""
    if not any(map(is_vicon_heading, grid.top)):
        return [Block(grid)]
    parts = grid.split("Frame", above=3)
    filled = [x for x in parts if any(row[0].isdigit() and row[1].isdigit() for row in x.top)]
    return [Block(x) for x in filled or [grid]]


def _cell(column: int) -> pl.Expr:
    return pl.col(str(column)).str.strip_chars()


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Whether most cells are numbers. Many different ones such as "0.3 mV" count, to be refused."""
    cells = cells[:: 1 + len(cells) // 100]
    if 2 * sum(bool(NUMBER.fullmatch(x)) for x in cells) >= len(cells):
        return True
    measures = {x for x in set(cells) if (n := NUMBER.match(x)) and unit_named(x[n.end() :])}
    return 2 * len(measures) > max(len(cells), 20)


def _counts(values: Array) -> bool:
    """Whether a column rises in equal steps, apart from its ends."""
    edge = summary_rows.MOST_AT_AN_END
    steps = np.diff(values[edge:-edge][:200])
    return len(steps) > 4 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _keeps_step(time: Array) -> bool:
    """Whether the first and last few times each rise by about the usual step."""
    edge = summary_rows.MOST_AT_AN_END + 1
    steps = np.r_[np.diff(time[:edge]), np.diff(time[-edge:])]
    return len(steps) > 0 and bool(((steps > 0) & (steps < 3 * np.median(steps))).all())
