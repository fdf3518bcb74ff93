"""Users' tables, as people and spreadsheets save them; and tables for spreadsheets to open."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from etude.core.errors import UsageError, unknown
from etude.core.files import write_bytes
from etude.core.grid import PREVIEW, Grid
from etude.core.units import METRES, RADIANS, split_unit, unit_named
from etude.numerics.arrays import Array

_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+\u2212]?\d+)?")
_GAPS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_SUMMARIES = (
    "total",
    "sum",
    "mean",
    "average",
    "median",
    "sd",
    "std",
    "stdev",
    "max",
    "min",
    "mvc",
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """Named columns of numbers, perhaps beside columns of text, below any title and header."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path, self.grid = path, Grid(path, sheet)
        top = self.grid.top
        kinds = [tuple(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in top]
        usual = Counter(kind for kind in kinds if any(kind)).most_common(1)
        if not usual:
            raise UsageError(
                f"{path} has no rows of numbers. Give a table with a header, a row for each moment "
                "and a column for each signal."
            )
        self.first = self._first_row(kinds, usual[0][0])
        self.names = self._header(usual[0][0])
        cells = [[x for x in column if x.lower() not in _GAPS] for column in self._preview()]
        self.numeric = [
            i
            for i, column in enumerate(cells)
            if (2 * sum(bool(_NUMBER.fullmatch(x)) for x in column) >= len(column) > 0)
            or (not column and self.names[i])
        ]
        """The columns of numbers."""
        numbers = [x for i in self.numeric for x in cells[i]]
        self._refuse_thousands(numbers)
        self.decimal_comma = not any("." in x for x in numbers)
        self._typeset = any("\u2212" in x for x in numbers)  # a true minus sign
        self.values, self._rows = self._read()
        """(rows, numeric columns), with NaN where a cell is not a number."""
        used = [
            bool(cells[i]) or not np.isnan(self.values[:, k]).all()
            for k, i in enumerate(self.numeric)
        ]
        if not all(used):
            self.numeric = list(itertools.compress(self.numeric, used))
            self.values = self.values[:, used]

    def _refuse_thousands(self, numbers: Sequence[str]) -> None:
        marked = [x for x in numbers if "." in x or "," in x]
        if 0 < len(marked) < len(numbers) and all(map(_GROUPED.fullmatch, marked)):
            raise UsageError(
                f"In {self.path}, {marked[0]!r} stands among whole numbers, so its mark may set "
                "off thousands or decimals. Save the numbers without thousands separators, or all "
                "with decimals."
            )

    def _preview(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.grid.top[self.first :], strict=True)

    def _first_row(self, kinds: Sequence[tuple[bool, ...]], usual: tuple[bool, ...]) -> int:
        """The first whole row of numbers, or any just above it that only have gaps."""
        top, first = self.grid.top, kinds.index(usual)

        def is_data(row: int) -> bool:
            cells = [x for x, numeric in zip(top[row], usual, strict=True) if numeric]
            numbers = sum(bool(_NUMBER.fullmatch(x)) for x in cells)
            words = sum(x.lower() not in _GAPS for x in cells) - numbers
            return numbers > words or (bool(set(cells) - {"", "-"}) and not words and not numbers)

        while first and is_data(first - 1):
            first -= 1
        numbered = [x for x, numeric in zip(top[first], usual, strict=True) if numeric and x]
        counting = (list(map(str, range(k, k + len(numbered)))) for k in (0, 1))
        named = any(sum(map(bool, row)) >= sum(usual) for row in top[:first])
        return first + (len(numbered) > 2 and numbered in counting and not named)

    def _header(self, numeric: Sequence[bool]) -> list[str]:
        """The nearest row above the data that names most of its columns, and not by their units."""

        def over_numbers(row: Sequence[str]) -> list[str]:
            return [x for x in itertools.compress(row, numeric) if x]

        rows = [x for x in self.grid.top[: self.first] if 2 * len(over_numbers(x)) > sum(numeric)]
        if not rows:
            cells = (any(column) for column in self._preview())
            return [f"column{i + 1}" * used for i, used in enumerate(cells)]

        def has_names(row: Sequence[str]) -> bool:
            cells = over_numbers(row)
            units = sum(bool(unit_named(x)) or x[0] + x[-1] in ("()", "[]") for x in cells)
            return len(set(cells)) > 1 and 2 * units < len(cells)

        names = next(filter(has_names, reversed(rows)), rows[-1])
        counted = [row[0] for row in self.grid.top[self.first :][:3]] == ["1", "2", "3"]
        if counted and numeric[-1] and all(names[:-1]) and not names[-1]:
            return ["", *names[:-1]]  # R gives the row numbers no cell in the header
        return [names[0].removeprefix("# "), *names[1:]]

    def _read(self) -> tuple[Array, Array]:
        def number(i: int) -> pl.Expr:
            text = pl.col(str(i)).str.strip_chars()
            text = text.str.replace(",", ".", literal=True) if self.decimal_comma else text
            text = text.str.replace_all("\u2212", "-") if self._typeset else text
            return text.cast(pl.Float64, strict=False)

        values = self.grid.below(self.first, [number(i) for i in self.numeric]).to_numpy(order="c")
        rows = np.arange(len(values))
        if np.isnan(values[:, 0]).any():  # some rows may be empty, or hold only a note
            filled = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")
            cells = self.grid.below(self.first, [filled]).to_series().to_numpy()
            rows = rows[(cells > 1) | ~np.isnan(values).all(1)]
        return values if len(rows) == len(values) else values[rows], rows

    def find(self, name: str) -> int:
        """The column of that name, in any letter case, with or without its unit."""
        if (column := self.lookup(name)) is None:
            raise unknown(f"column of {self.path}", name, filter(None, self.names))
        return column

    def lookup(self, name: str) -> int | None:
        """As `find`, but None if there is no such column."""
        for names in (self.names, map(self.bare_name, range(len(self.names)))):
            if name.casefold() in (folded := [x.casefold() for x in names]):
                return folded.index(name.casefold())
        return None

    def bare_name(self, column: int) -> str:
        """A column's name without its unit, or the path that OpenSim puts around a coordinate."""
        return re.sub(r"^/.*/([^/]+)/value$", r"\1", split_unit(self.names[column])[0])

    def unit(self, column: int) -> str | None:
        """The symbol of the unit in a column's heading, or in a row of units."""
        cells = [row[column] for row in self.grid.top[: self.first]]
        name = self.names[column]
        below = cells[cells.index(name) + 1 :] if name in cells else []
        return split_unit(name)[1] or next(filter(None, map(unit_named, below)), None)

    def angle_unit(self, column: int) -> str | None:
        """Either "deg" or "rad", for an angle or its rate, if the file says which."""
        if unit := (self.unit(column) or "").partition("/")[0]:
            return unit if unit in RADIANS else None
        above = " ".join(" ".join(row) for row in self.grid.top[: self.first])
        stated = re.search(r"inDegrees\s*=\s*(yes|no)", above, re.IGNORECASE)
        return ("deg" if stated[1].lower() == "yes" else "rad") if stated else None

    def length_unit(self, column: int) -> str | None:
        """One of "m", "cm" and "mm", for a length or its rate, if the file says."""
        unit = (self.unit(column) or "").partition("/")[0]
        return unit if unit in METRES else None

    def text(self, column: int) -> Array:
        cells = pl.col(str(column)).str.strip_chars().fill_null("")
        return self.grid.below(self.first, [cells]).to_series().gather(self._rows).to_numpy()

    def numbers(self, columns: Sequence[int], gaps: bool = False) -> Array:
        """Those columns, which must have a number in every row; or with `gaps`, NaN for one."""
        for column in set(columns) - set(self.numeric):
            if not any(self.text(column)):
                raise UsageError(f"Column {self.names[column]!r} of {self.path} is empty.")
            row = next((i for i, x in enumerate(self.text(column)) if not _NUMBER.fullmatch(x)), 0)
            raise UsageError(
                f"Column {self.names[column]!r} of {self.path} holds text, not numbers: row "
                f"{self.line(row)} has {self.text(column)[row]!r}."
            )
        places = [self.numeric.index(column) for column in columns]
        values = self.values if places == [*range(len(self.numeric))] else self.values[:, places]
        bad = ~np.isfinite(values)
        for place in np.flatnonzero(bad.any(0)).tolist() if gaps else ():
            bad[:, place] &= ~np.isin(np.char.lower(self.text(columns[place]).astype(str)), _GAPS)
        if bad.any():
            row, place = divmod(int(bad.argmax()), len(places))
            cell = self.text(columns[place])[row]
            found = "a gap" if cell.lower() in _GAPS else f"{cell!r}, which is not a finite number,"
            remedy = "delete the row, or leave the column out with --columns"
            raise UsageError(
                f"Column {self.names[columns[place]]!r} of {self.path} has {found} in row "
                f"{self.line(row)}. Mend the cell, {'or empty it' if gaps else remedy}."
            )
        return np.ascontiguousarray(values)

    def marks(self, column: int) -> Array:
        """Where a column says 1 or true."""
        return np.isin(np.char.lower(self.text(column).astype(str)), ("1", "1.0", "1,0", "true"))

    def refuse_summary(self) -> None:
        """A row of totals or means would pass for a moment of the recording."""
        for column in range(min(2, self.grid.width)):
            if (
                column in self.numeric
                and not np.isnan(self.values[:, self.numeric.index(column)]).any()
            ):
                continue
            labels = (
                pl.Series(self.text(column), dtype=pl.String)
                .str.to_lowercase()
                .str.strip_chars(":")
            )
            for row in (labels.is_in(_SUMMARIES) & labels.is_unique()).arg_true():
                raise UsageError(
                    f"Row {self.line(row)} of {self.path} is a summary, {labels[row]}. Delete it."
                )

    def line(self, row: int) -> int:
        return self.grid.line(int(self._rows[row]), self.first)


def write_table(path: Path, columns: Sequence[tuple[str, Any]]) -> None:
    """A CSV file in which no text can pass for a spreadsheet's formula."""
    series = [pl.Series(str(i), values) for i, (_, values) in enumerate(columns)]
    safe = [_as_text(x) if x.dtype == pl.String else x for x in series]
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_as_text(pl.Series([x for x, _ in columns])))
    rows = io.BytesIO()
    rows.write(header.getvalue().encode())
    pl.DataFrame(safe).write_csv(rows, include_header=False)
    write_bytes(path, rows.getvalue())


def _as_text(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"^([=+\-@\t\r])", "'${1}")


def read_records(
    path: Path, fields: Sequence[str], optional: Sequence[str] = ()
) -> list[dict[str, str]]:
    """The rows of a short table of text, by these fields of its header in any letter case."""
    top = Grid(path).top
    if len(top) == PREVIEW:
        raise UsageError(f"{path} has {PREVIEW:,} rows or more, too many for such a list.")
    for i, row in enumerate(top):
        header = [cell.lower().removesuffix("s") for cell in row]
        if set(fields) <= set(header):
            places = {name: header.index(name) for name in (*fields, *optional) if name in header}
            rows = [x for x in top[i + 1 :] if any(x)]
            return [{name: x[place] for name, place in places.items()} for x in rows]
    raise UsageError(f"{path} needs a header with the columns {' and '.join(fields)}.")
