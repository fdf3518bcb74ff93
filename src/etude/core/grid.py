"""The cells of a delimited text file or of a worksheet, whatever they mean."""

import csv
import io
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from etude.core.contents import content_of
from etude.core.errors import UsageError, unknown
from etude.core.files import require_file

MAX_BYTES = {"text": 4e9, "workbook": 2e8}
MAX_COLUMNS = 4096
PREVIEW = 1000
"""Lines from which the layout is worked out."""
THOUSANDS = re.compile(r"[-+\u2212]?\d{1,3}(([,.'\s])\d{3})(\2\d{3})*(?!\2)[.,]\d+")
"""Matches a number with both a thousands separator, which is group 2, and decimals."""
NUMBER = re.compile(
    rf"[-+\u2212]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+\u2212]?\d+)?|{THOUSANDS.pattern}"
)
GAPS = ("", "nan", "-nan", "-nan(ind)", "na", "n/a", "#n/a", "null", "none", "-")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
"""A table has too few letters to choose among all code pages: "µV" would become Chinese."""
_WORD = r'"[^"]*"|\S+'
_NOT_TABLES = {
    "safetensors": "is a safetensors file",
    "array": "is a NumPy array, whose columns have no names",
    "archive": "is a zip archive, or a workbook that was cut short",
}


class Grid(ABC):
    """Rows of cells. `top` has the first rows as text, and `below` reads them all."""

    def __init__(self, path: Path, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        self.path, self.width = path, max(map(len, rows), default=0)
        if self.width > MAX_COLUMNS:
            raise UsageError(
                f"{path} has {self.width:,} columns, and the limit is {MAX_COLUMNS:,}. Save it "
                "with a row for each moment and a column for each signal."
            )
        self.top = [[(x or "").strip() for x in r] + [""] * (self.width - len(r)) for r in rows]
        self.lines_before = lines
        """How many of the file's lines come before each row of `top`."""

    def below(self, first: int, columns: Sequence[pl.Expr], skip: int = 0) -> pl.DataFrame:
        """These expressions from row `first + skip` down. Column i is text, and named str(i)."""
        with _reading(self.path):
            return self._cells(first).slice(skip).select(columns).collect(engine="streaming")

    def plain_numbers(self, first: int, columns: Sequence[int], comma: bool) -> pl.DataFrame | None:
        """These columns from row `first` down, with decimal points or `comma`s, read quickly.

        Returns None if any cell needs tidying first.
        """
        return None

    def line(self, row: int, first: int) -> int:
        """Where an editor shows the row that is this far below row `first`."""
        return row + 1 + self.lines_before[first]

    @abstractmethod
    def _cells(self, first: int) -> pl.LazyFrame: ...

    @abstractmethod
    def split(self, heading: str, above: int) -> list["Grid"]:
        """A grid for each row whose first cell is `heading`, starting `above` rows before it."""


class _Text(Grid):
    """`data` is UTF-8, and begins after `offset` lines of the file."""

    def __init__(self, path: Path, data: bytes, separator: str = "", offset: int = 0) -> None:
        file = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="")
        lines = list(itertools.islice(iter(lambda: file.readline(2**20), ""), PREVIEW))
        self.data, self.offset = data, offset
        self.line_end = "\r" if lines and lines[0].endswith("\r") else "\n"
        self.separator = separator or _separator([x.strip("\r\n") for x in lines if x.strip()])
        if self.separator == " ":
            rows = [[x.strip('"') for x in re.findall(_WORD, x.removeprefix("#"))] for x in lines]
            ends = list(range(len(lines) + 1))
        else:
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            rows, ends = [], [0]
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        # Where no cell is quoted, a quotation mark is only an inch mark.
        self.quoted = [
            '"' in line and bool(re.search(f'(^|[{self.separator}])"', line)) for line in lines
        ]
        super().__init__(path, rows, [offset + x for x in ends])

    def plain_numbers(self, first: int, columns: Sequence[int], comma: bool) -> pl.DataFrame | None:
        if self.separator == " " or (comma and self.separator == ","):
            return None
        numbers = {str(i): pl.Float64 for i in columns}
        cells = self._scan(first, {str(i): pl.String for i in range(self.width)} | numbers, comma)
        with suppress(pl.exceptions.PolarsError):
            return cells.select(*numbers).collect(engine="streaming")
        return None

    def _scan(self, first: int, schema: dict[str, Any], comma: bool = False) -> pl.LazyFrame:
        aligned, skip = self.separator == " ", self.lines_before[first] - self.offset
        return pl.scan_csv(
            self.data,
            has_header=False,
            separator="\0" if aligned else self.separator,
            quote_char='"' if not aligned and any(self.quoted[skip:]) else None,
            eol_char=self.line_end,
            skip_lines=skip,
            schema=schema,
            decimal_comma=comma,
            missing_columns="insert",
        )

    def _cells(self, first: int) -> pl.LazyFrame:
        names = [str(i) for i in range(self.width)]
        if self.separator != " ":
            return self._scan(first, dict.fromkeys(names, pl.String))
        cells, words = self._scan(first, {"line": pl.String}), pl.col("words").list
        return cells.select(words=pl.col("line").str.extract_all(_WORD)).select(
            words.get(i, null_on_oob=True).str.strip_chars('"').alias(x)
            for i, x in enumerate(names)
        )

    def split(self, heading: str, above: int) -> list[Grid]:
        lines = self.data.splitlines(keepends=True)
        begins = re.compile(f' *"?{heading}"? *[{self.separator}]'.encode(), re.IGNORECASE).match
        starts = [max(i - above, 0) for i, line in enumerate(lines) if begins(line)]
        with _reading(self.path):
            return [
                _Text(self.path, b"".join(lines[a:b]), self.separator, a)
                for a, b in itertools.pairwise([*starts, len(lines)])
            ]


class _Worksheet(Grid):
    def __init__(self, path: Path, cells: pl.DataFrame, offset: int = 0) -> None:
        self.cells = cells
        super().__init__(path, cells.head(PREVIEW).rows(), range(offset, offset + PREVIEW + 1))

    def _cells(self, first: int) -> pl.LazyFrame:
        return self.cells[first:].lazy()

    def split(self, heading: str, above: int) -> list[Grid]:
        found = self.cells["0"].str.strip_chars().str.to_lowercase() == heading.lower()
        starts = [max(i - above, 0) for i in found.arg_true()]
        return [
            _Worksheet(self.path, self.cells[a:b], a)
            for a, b in itertools.pairwise([*starts, len(self.cells)])
        ]


def open_grid(path: Path, sheet: str | None = None) -> Grid:
    """The cells of a text file or a workbook, whichever the file's content shows it to be."""
    require_file(path, "table")
    content = content_of(path) or "text"
    if content in _NOT_TABLES:
        raise UsageError(f"{path} {_NOT_TABLES[content]}. Give a table, as CSV or .xlsx.")
    if sheet is not None and content != "workbook":
        raise UsageError(f"{path} is not a workbook, so it has no sheet. Leave sheet unset.")
    if path.stat().st_size > (limit := MAX_BYTES[content]):
        raise UsageError(f"{path} is over {limit / 1e6:,.0f} MB. Keep fewer of its rows.")
    with _reading(path):
        return _open_workbook(path, sheet) if content == "workbook" else _open_text(path)


def holds_table(path: Path) -> bool:
    """Whether a file is a workbook, or text with rows of numbers."""
    return (content := content_of(path)) == "workbook" or (content == "text" and has_rows(path))


def has_rows(path: Path) -> bool:
    """Whether a file is text, two or more of whose first rows are mostly numbers."""
    try:
        with _reading(path):
            rows = _open_text(path).top if path.stat().st_size <= MAX_BYTES["text"] else []
    except UsageError:
        return False
    numbers = (sum(bool(NUMBER.fullmatch(x)) for x in row) for row in rows)
    return sum(2 * n >= sum(map(bool, row)) > 0 for n, row in zip(numbers, rows, strict=True)) > 1


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import fastexcel

    try:
        yield
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror or error}.") from error
    except (csv.Error, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        raise UsageError(
            f"{path} cannot be read as a table ({str(error).splitlines()[0]}). Save it as "
            "'CSV UTF-8' or .xlsx, with the same columns in every row."
        ) from error


def _open_text(path: Path) -> Grid:
    data = path.read_bytes()
    if data.isascii() and b"\0" not in data[:PREVIEW]:  # nothing to decode
        return _Text(path, data)
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise UsageError(
            f"{path} is neither a workbook nor text in UTF-8, UTF-16 or Windows-1252. Export it "
            "as 'CSV UTF-8' or as .xlsx."
        )
    if encoding not in ("ascii", "utf-8"):  # Polars reads only UTF-8
        data = data.decode(encoding, "replace").encode()
    return _Text(path, data)


def _open_workbook(path: Path, sheet: str | None) -> Grid:
    import fastexcel

    book = fastexcel.read_excel(path.read_bytes())
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    names = [sheet] if sheet else book.sheet_names
    options: dict[str, Any] = {"header_row": None, "skip_rows": 0}
    texts = {x: book.load_sheet(x, dtypes="string", **options).to_polars() for x in names}
    full = [x for x in names if min(texts[x].shape) > 1] or names[:1]
    if len(full) > 1:
        raise UsageError(f"{path} has tables in {', '.join(full)}. Choose one with --sheet.")
    # As text, numbers are rounded.
    exact = book.load_sheet(full[0], dtypes="float", **options).to_polars()
    exact = exact.select(pl.all().cast(pl.String).str.strip_suffix(".0"))
    both = enumerate(zip(exact.iter_columns(), texts[full[0]].iter_columns(), strict=True))
    return _Worksheet(path, pl.DataFrame({str(i): x.fill_null(y) for i, (x, y) in both}))


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most of the last lines. A space stands for any run of them."""
    if lines and "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", x) for x in lines[1:]):
        return ";"  # one column, with decimal commas
    neighbours = itertools.pairwise(lines)
    if any(a.strip() == "endheader" and re.fullmatch(r"[^\t,;]+", b) for a, b in neighbours):
        return " "  # OpenSim lets spaces part the names while tabs part the numbers
    for separator in "\t;|, ":
        widths = [len(row) for row in csv.reader(lines[-50:], delimiter=separator)]
        if widths and np.median(widths) > 1:
            return separator
    return ","
