"""The cells of a delimited text file or of a worksheet, whatever they mean."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from etude.core.errors import UsageError, unknown
from etude.core.files import require_file

MAX_BYTES = {"text": 4e9, "workbook": 2e8}
MAX_COLUMNS = 4096
PREVIEW = 1000
"""Lines from which the layout is worked out."""
_WORD = r'"[^"]*"|\S+'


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
            require_file(path, "table")
            limit = MAX_BYTES["workbook" if self.is_workbook else "text"]
            if path.stat().st_size > limit:
                raise UsageError(f"{path} is over {limit / 1e6:,.0f} MB. Keep fewer of its rows.")
            rows = self._open_workbook(sheet) if self.is_workbook else self._open_text()
        self.width = max(map(len, rows), default=0)
        if self.width > MAX_COLUMNS:
            raise UsageError(
                f"{path} has {self.width:,} columns, and the limit is {MAX_COLUMNS:,}. Save it "
                "with a row for each moment and a column for each signal."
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
            lines = list(itertools.islice(iter(lambda: file.readline(2**20), ""), PREVIEW))
        self.line_end = "\r" if lines and lines[0].endswith("\r") else "\n"
        self.separator = _separator([line.strip("\r\n") for line in lines if line.strip()])
        if self.separator == " ":
            self.line_after = list(range(len(lines) + 1))
            return [[x.strip('"') for x in re.findall(_WORD, x.removeprefix("#"))] for x in lines]
        reader = csv.reader(lines, delimiter=self.separator)
        rows, self.line_after = [], [0]
        for row in reader:
            rows.append(row)
            self.line_after.append(reader.line_num)
        # Where no cell is quoted, a quotation mark is only an inch mark.
        self.quoted = [bool(re.search(f'(^|[{self.separator}])"', line)) for line in lines]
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
        return self.text.head(PREVIEW).rows()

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
                cells = self._scan(self.line_after[first], names)
            return cells.select(columns).collect(engine="streaming")

    def _scan(self, skip: int, names: Sequence[str]) -> pl.LazyFrame:
        aligned = self.separator == " "
        cells = pl.scan_csv(
            self.path.resolve(),
            has_header=False,
            separator="\0" if aligned else self.separator,
            quote_char='"' if not aligned and any(self.quoted[skip:]) else None,
            eol_char=self.line_end,
            skip_lines=skip,
            schema=dict.fromkeys(["line"] if aligned else names, pl.String),
            missing_columns="insert",
            glob=False,
        )
        if not aligned:
            return cells
        words = pl.col("words").list
        return cells.select(words=pl.col("line").str.extract_all(_WORD)).select(
            words.get(i, null_on_oob=True).str.strip_chars('"').alias(x)
            for i, x in enumerate(names)
        )

    def line(self, row: int, first: int) -> int:
        """Where an editor shows the row that is this far below row `first`."""
        return row + 1 + (first if self.is_workbook else self.line_after[first])


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most of the last lines. A space stands for any run of them."""
    if lines and "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", x) for x in lines[1:]):
        return ";"  # one column, with decimal commas
    for separator in "\t;|, ":
        widths = [len(row) for row in csv.reader(lines[-50:], delimiter=separator)]
        if widths and np.median(widths) > 1:
            return separator
    return ","
