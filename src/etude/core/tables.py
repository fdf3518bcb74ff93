"""Users' tables, as people and spreadsheets save them; and tables for spreadsheets to open."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from etude.core.errors import UsageError, unknown
from etude.core.files import write_bytes
from etude.numerics.arrays import Array

MAX_BYTES = {"text": 4e9, "workbook": 2e8}
MAX_COLUMNS = 4096
_PREVIEW = 1000
"""Lines from which the layout is worked out."""
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GAPS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_SUMMARIES = ("total", "sum", "mean", "average")


class Grid:
    """The cells of a delimited file or of a worksheet. `top` has its first rows, as text."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path, self.is_workbook = (
            path,
            path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"),
        )
        if sheet is not None and not self.is_workbook:
            raise UsageError(f"{path} is not a workbook, so it has no sheet. Leave sheet unset.")
        with self._reading():
            limit = MAX_BYTES["workbook" if self.is_workbook else "text"]
            if path.stat().st_size > limit:
                raise UsageError(f"{path} is over {limit / 1e6:,.0f} MB. Keep fewer of its rows.")
            rows = self._open_workbook(sheet) if self.is_workbook else self._open_text()
        self.width = max(map(len, rows), default=0)
        if self.width > MAX_COLUMNS:
            raise UsageError(
                f"{path} has {self.width:,} columns, and the limit is {MAX_COLUMNS:,}. Save it "
                "with a row for each moment and a column for each muscle."
            )
        self.top = [[(x or "").strip() for x in r] + [""] * (self.width - len(r)) for r in rows]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        import fastexcel

        try:
            yield
        except OSError as error:
            raise UsageError(f"Could not read {self.path}: {error.strerror or error}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(
                f"{self.path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx."
            ) from error
        except (csv.Error, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
            raise UsageError(
                f"{self.path} cannot be read as a table ({str(error).splitlines()[0]}). Save it as "
                "'CSV UTF-8' or .xlsx, with the same columns in every row."
            ) from error

    def _open_text(self) -> Sequence[Sequence[str]]:
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(itertools.islice(iter(lambda: file.readline(2**20), ""), _PREVIEW))
        self.line_end = "\r" if lines and lines[0].endswith("\r") else "\n"
        body = [line for line in lines if line.strip()][-50:]

        def splits(separator: str) -> bool:
            widths = [len(row) for row in csv.reader(body, delimiter=separator)]
            return bool(widths and np.median(widths) > 1)

        self.separator = next(filter(splits, "\t;|, "), ",")
        reader = csv.reader(lines, delimiter=self.separator)
        rows, self.line_after = [], [0]
        for row in reader:
            rows.append(row)
            self.line_after.append(reader.line_num)
        return rows

    def _open_workbook(self, sheet: str | None) -> Sequence[Sequence[str]]:
        import fastexcel

        book = fastexcel.read_excel(self.path)
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        names = [sheet] if sheet else book.sheet_names
        options: dict[str, Any] = {"header_row": None, "skip_rows": 0}
        texts = {x: book.load_sheet(x, dtypes="string", **options).to_polars() for x in names}
        full = [x for x in names if min(texts[x].shape) > 1] or names[:1]
        if len(full) > 1:
            raise UsageError(
                f"{self.path} has tables in {', '.join(full)}. Choose one with --sheet."
            )
        self.text = texts[full[0]]
        # As text, numbers are rounded.
        self.exact = book.load_sheet(full[0], dtypes="float", **options).to_polars()
        return self.text.head(_PREVIEW).rows()

    def below(self, first: int, columns: Sequence[pl.Expr]) -> pl.DataFrame:
        """These expressions from row `first` down. Column i is named str(i), and holds text."""
        names = [str(i) for i in range(self.width)]
        with self._reading():
            if self.is_workbook:
                text = self.text.rename(dict(zip(self.text.columns, names, strict=True)))
                exact = self.exact.select(pl.all().cast(pl.String))
                both = zip(names, exact.iter_columns(), text.iter_columns(), strict=True)
                cells = pl.DataFrame({name: x.fill_null(y) for name, x, y in both})[first:].lazy()
            else:
                cells = pl.scan_csv(
                    self.path.resolve(),
                    has_header=False,
                    separator=self.separator,
                    eol_char=self.line_end,
                    skip_lines=self.line_after[first],
                    schema=dict.fromkeys(names, pl.String),
                    missing_columns="insert",
                    glob=False,
                )
            return cells.select(columns).collect(engine="streaming")

    def line(self, row: int, first: int) -> int:
        """Where an editor shows the row that is this far below row `first`."""
        return row + 1 + (first if self.is_workbook else self.line_after[first])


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
                "and a column for each muscle."
            )
        self.first = self._first_row(kinds, usual[0][0])
        self.names = self._header(sum(usual[0][0]))
        cells = [[x for x in column if x.lower() not in _GAPS] for column in self._preview()]
        self.numeric = [
            i
            for i, column in enumerate(cells)
            if (2 * sum(bool(_NUMBER.fullmatch(x)) for x in column) >= len(column) > 0)
            or (not column and self.names[i])
        ]
        """The columns of numbers. One with a name and no values at all counts, and has gaps."""
        self.decimal_comma = not any("." in x for i in self.numeric for x in cells[i])
        self.values, self._rows = self._read()
        """(rows, numeric columns), with NaN where a cell is not a number."""

    def _preview(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.grid.top[self.first :], strict=True)

    def _first_row(self, kinds: Sequence[tuple[bool, ...]], usual: tuple[bool, ...]) -> int:
        """The first whole row of numbers, or any just above it that only have gaps."""
        top, first = self.grid.top, kinds.index(usual)

        def is_data(row: int) -> bool:
            cells = [x for x, numeric in zip(top[row], usual, strict=True) if numeric]
            numbers = sum(bool(_NUMBER.fullmatch(x)) for x in cells)
            words = sum(x.lower() not in _GAPS for x in cells) - numbers
            return numbers > words

        while first and is_data(first - 1):
            first -= 1
        numbered = [x for x, numeric in zip(top[first], usual, strict=True) if numeric and x]
        counting = (list(map(str, range(k, k + len(numbered)))) for k in (0, 1))
        named = any(sum(map(bool, row)) >= sum(usual) for row in top[:first])
        return first + (len(numbered) > 2 and numbered in counting and not named)

    def _header(self, numbers: int) -> list[str]:
        """Of the rows above the data, the last with the most different cells: not one of units."""
        rows = [row for row in self.grid.top[: self.first] if 2 * sum(map(bool, row)) > numbers]
        if not rows:
            cells = (any(column) for column in self._preview())
            return [f"column{i + 1}" * used for i, used in enumerate(cells)]
        return max(reversed(rows), key=lambda row: len(set(row) - {""}))

    def _read(self) -> tuple[Array, Array]:
        def number(i: int) -> pl.Expr:
            text = pl.col(str(i)).str.strip_chars()
            text = text.str.replace(",", ".", literal=True) if self.decimal_comma else text
            return text.cast(pl.Float64, strict=False)

        values = self.grid.below(self.first, [number(i) for i in self.numeric]).to_numpy(order="c")
        rows = np.arange(len(values))
        if np.isnan(values[:, 0]).any():  # some rows may be empty, or hold only a note
            filled = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")
            cells = self.grid.below(self.first, [filled]).to_series().to_numpy()
            rows = rows[(cells > 1) | ~np.isnan(values).all(1)]
        return values if len(rows) == len(values) else values[rows], rows

    def find(self, name: str) -> int:
        """The column of that name, in any letter case."""
        folded = [x.casefold() for x in self.names]
        if name.casefold() not in folded:
            raise unknown(f"column of {self.path}", name, filter(None, self.names))
        return folded.index(name.casefold())

    def text(self, column: int) -> Array:
        cells = pl.col(str(column)).str.strip_chars().fill_null("")
        return self.grid.below(self.first, [cells]).to_series().gather(self._rows).to_numpy()

    def numbers(self, columns: Sequence[int]) -> Array:
        """Those columns, which must have a number in every row."""
        for column in set(columns) - set(self.numeric):
            raise UsageError(
                f"Column {self.names[column]!r} of {self.path} holds text, not numbers."
            )
        places = [self.numeric.index(column) for column in columns]
        values = self.values if places == [*range(len(self.numeric))] else self.values[:, places]
        if not np.isfinite(values).all():
            row, place = divmod(int(np.isfinite(values).argmin()), len(places))
            cell = self.text(columns[place])[row]
            found = "a gap" if cell.lower() in _GAPS else f"{cell!r}, which is not a finite number,"
            raise UsageError(
                f"Column {self.names[columns[place]]!r} of {self.path} has {found} in row "
                f"{self.line(row)}. Mend the cell, delete the row, or leave the column out with "
                "--columns."
            )
        return np.ascontiguousarray(values)

    def refuse_summary(self) -> None:
        """A last row of totals or means would pass for a moment of the recording."""
        for column in range(min(2, self.grid.width)):
            plain = column in self.numeric and np.isfinite(self.values[-1, 0])
            if not plain and (label := self.text(column)[-1]).lower().strip(":") in _SUMMARIES:
                raise UsageError(
                    f"Row {self.line(-1)} of {self.path} is a summary ({label!r}). Delete it."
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
    if len(top) == _PREVIEW:
        raise UsageError(f"{path} has {_PREVIEW:,} rows or more, too many for such a list.")
    for i, row in enumerate(top):
        header = [cell.lower().removesuffix("s") for cell in row]
        if set(fields) <= set(header):
            places = {name: header.index(name) for name in (*fields, *optional) if name in header}
            rows = [x for x in top[i + 1 :] if any(x)]
            return [{name: x[place] for name, place in places.items()} for x in rows]
    raise UsageError(f"{path} needs a header with the columns {' and '.join(fields)}.")
