"""What the rows above a table's numbers say: names, units, devices and sampling rates."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from etude.core.columns import filled_down, is_clock
from etude.core.errors import UsageError
from etude.core.grid import GAPS, NUMBER, Grid
from etude.core.units import split_unit, unit_named

_FIGURE = r"\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"(-?{_FIGURE}) *(k?Hz|m?s|[mµu]?V)?", re.IGNORECASE)
_CHANNEL_FACT = re.compile(r"(channel.?|sampl\w+.?)?(rate|range|gain|frequency|number)s?\W*")
_RATE = re.compile(
    r"(?:(?:sampl\w*|frame|data|precise|analog)[ _]?)?(?:rate|freq(?:uency)?|fs)"
    rf"(?: *[(\[]Hz[)\]])?[ :=]*(?:({_FIGURE}) *(?:Hz)?)?",
    re.IGNORECASE,
)
_AXIS = re.compile(r"([XYZ])\d*", re.IGNORECASE)


class Header:
    """The layout of a grid. Each list has an entry for every column."""

    def __init__(self, grid: Grid) -> None:
        top = grid.top
        kinds = [tuple(map(bool, map(NUMBER.fullmatch, row))) for row in top]
        usual = Counter(kind for kind in kinds if any(kind)).most_common(1)
        if not usual:
            raise UsageError(
                f"{grid.path} has no rows of numbers. Give a table with a header, a row for each "
                "moment and a column for each signal."
            )
        self.first = _first_row(top, kinds, usual[0][0])
        """The row at which the data begin."""
        self.rows = top[: self.first]
        filled = [any(column) for column in zip(*top[self.first :], strict=True)]
        texts = [x and not number for x, number in zip(filled, usual[0][0], strict=True)]
        row = _row_of_names(self.rows, usual[0][0])
        if row is None:
            self.names = [f"column{i + 1}" * used for i, used in enumerate(filled)]
            above, below = self.rows, []
        else:
            self.names = _over_their_columns(top[row], top[self.first :], filled)
            above, below = self.rows[:row], self.rows[row + 1 :]
        facts = {x[0].lower(): x for x in below if _CHANNEL_FACT.fullmatch(x[0].lower())}
        if self.names[0].endswith("=") or (self.names[0].lower() == "name" and "rate" in facts):
            self.names[0] = "time"  # Motion Analysis and LabChart label the header's rows there
        self.units = [
            split_unit(name)[1] or next(filter(None, (unit_named(x[i]) for x in below)), None)
            for i, name in enumerate(self.names)
        ]
        self.rates = [
            next(filter(None, (_hertz(x[i], "rate" in x[0].lower()) for x in below)), None)
            for i in range(grid.width)
        ]
        """Samples a second, where each channel states its own."""
        self.is_vicon = is_vicon_heading(self.names)
        self.rate = _stated_rate(above, self.is_vicon)
        """Rows a second, where the header states one for all."""
        self.devices = _devices(above, self.names, texts)
        """The sensor, marker or group that is named over each column."""
        self.scales = self._motion_analysis_scales(facts.get("range"))
        """The factor from a cell's number to its unit, if the cells hold converter counts."""
        self._name_by_device(above)

    def stated(self, key: str) -> str:
        """The value after `key` in the header, as "yes" follows "inDegrees=". Empty if none."""
        text = " ".join(" ".join(row) for row in self.rows)
        found = re.search(rf"\b{key}[\s:=]+(\w+)", text, re.IGNORECASE)
        return found[1].lower() if found else ""

    def _motion_analysis_scales(self, ranges: Sequence[str] | None) -> list[float] | None:
        """In an .anc file, the converter's full swing stands for each channel's range, in mV."""
        if not ranges or not (bits := self.stated("BitDepth")).isdigit() or int(bits) > 32:
            return None
        self.units = [y or ("mV" if _number(x) else None) for x, y in zip(ranges, self.units)]  # noqa: B905
        return [_number(x) / 2 ** (int(bits) - 1) or 1.0 for x in ranges]

    def _name_by_device(self, above: Sequence[Sequence[str]]) -> None:
        """Names that only mean something under their device, such as X, or that repeat, get it."""
        uses, names = Counter(x.casefold() for x in self.names), list(self.names)
        markers = sum(bool(_AXIS.fullmatch(x)) for x in names) > 2 and self._lists_markers(above)
        for i, (name, device) in enumerate(zip(self.names, self.devices, strict=True)):
            if not name and markers and above[-1][i] and i < 2:
                names[i] = device  # the frame and time of a .trc file
            elif device and (axis := _AXIS.fullmatch(name)) and markers:
                names[i] = f"{device}.{axis[1]}"
                self.units[i] = self.units[i] or unit_named(_under(above, "units"))
            elif device and uses[name.casefold()] > 1 and name:
                names[i] = f"{device}: {name}"
        if len({x.casefold() for x in names}) >= len(uses) + (not markers):
            self.names = names

    def _lists_markers(self, above: Sequence[Sequence[str]]) -> bool:
        """Whether the row above the names has a label over each X, and none over the Y after."""
        places = [i for i, x in enumerate(self.names[:-1]) if re.fullmatch(r"[Xx]\d*", x)]
        labelled = bool(above and places) and all(above[-1][i] for i in places)
        return labelled and min(places) > 0 and not any(above[-1][i + 1] for i in places)


def is_vicon_heading(row: Sequence[str]) -> bool:
    """Whether a row names the columns of one of the blocks that Vicon Nexus stacks in a file."""
    return [x.lower().replace(" ", "") for x in row[:2]] == ["frame", "subframe"]


def _first_row(
    top: Sequence[Sequence[str]], kinds: Sequence[tuple[bool, ...]], usual: tuple[bool, ...]
) -> int:
    """The first whole row of numbers, or any just above it that only have gaps."""

    def count(row: int) -> tuple[int, int]:
        cells = list(itertools.compress(top[row], usual))
        numbers = sum(itertools.compress(kinds[row], usual))
        return numbers, sum(x.lower() not in GAPS for x in cells) - numbers

    def is_data(row: int) -> bool:
        (numbers, words), label = count(row), top[row][0]
        if _CHANNEL_FACT.fullmatch(label.lower()) or (usual[0] and is_clock(label)):
            return False
        gaps = set(itertools.compress(top[row], usual)) - {"", "-"}
        mostly = numbers > words or (numbers == words > 0 and is_named(row))
        return mostly or (bool(gaps) and not words and not numbers)

    def is_named(row: int) -> bool:
        return any(count(i)[1] >= sum(usual) - 1 > 0 for i in range(row))

    first = kinds.index(usual)
    if not is_named(first):  # a few rows of numbers, such as totals, may stand above the names
        early = range(first, min(first + 12, len(top) // 2))
        if (names := next((i for i in early if count(i)[1] == sum(usual) > 1), None)) is not None:
            first = kinds.index(usual, names) if usual in kinds[names:] else first
    while _CHANNEL_FACT.fullmatch(top[first][0].lower()) and first + 1 < len(top):
        first += 1
    # Blank rows may part summaries from the data, and a line of notes from the summaries.
    for row in range(first - 1, -1, -1):
        if any(top[row]) and not is_data(row):
            break
        if any(top[row]) and (row == first - 1 or is_named(row)):
            first = row
    numbered = [x for x in itertools.compress(top[first], usual) if x]
    counting = (list(map(str, range(k, k + len(numbered)))) for k in (0, 1))
    named = any(sum(map(bool, row)) >= sum(usual) for row in top[:first])
    return first + (len(numbered) > 2 and numbered in counting and not named)


def _row_of_names(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> int | None:
    """The nearest row above the data that names most columns, and not by units or rates."""

    def over_numbers(row: int) -> list[str]:
        return [x for x in itertools.compress(rows[row], numeric) if x]

    def has_names(row: int) -> bool:
        cells = over_numbers(row)
        others = (
            unit_named(x) or x[0] + x[-1] in ("()", "[]") or _QUANTITY.fullmatch(x) for x in cells
        )
        named = 2 * sum(map(bool, others)) < len(cells) or is_clock(cells[0])
        varied = len(set(cells[cells[0].endswith("=") :])) > 1
        return varied and named and not unit_named(cells[0] * (len(cells[0]) > 1))

    full = [i for i in range(len(rows)) if 2 * len(over_numbers(i)) > sum(numeric)]
    return next(filter(has_names, reversed(full)), full[-1] if full else None)


def _over_their_columns(
    names: Sequence[str], data: Sequence[Sequence[str]], filled: Sequence[bool]
) -> list[str]:
    counted = [row[0] for row in data[:3]] == ["1", "2", "3"]
    if counted and filled[-1] and all(names[:-1]) and not names[-1]:
        return ["", *names[:-1]]  # R gives the row numbers no cell in the header
    if names[0].upper().endswith("_NAMES") and sum(map(bool, names)) == sum(filled) + 1:
        return [*names[1:], ""]  # Qualisys labels the row
    return [names[0].removeprefix("# "), *names[1:]]


def _number(cell: str) -> float:
    found = _QUANTITY.fullmatch(cell)
    return float(found[1].replace(",", ".")) if found else 0.0


def _hertz(cell: str, labelled: bool) -> float | None:
    """The rate in a cell such as "1259.26 Hz", or in any cell of a row `labelled` as rates."""
    if not (labelled or cell.lower().endswith("hz")):
        return None
    return max(_number(cell), 0) * (1000 if cell.lower().endswith("khz") else 1) or None


def _under(rows: Sequence[Sequence[str]], key: str) -> str:
    """The value of `key`, where one row has keys and the next has their values."""
    for keys, values in itertools.pairwise([x for x in row if x] for row in rows):
        if key in (folded := [x.lower() for x in keys]) and len(keys) == len(values):
            return values[folded.index(key)]
    return ""


def _stated_rate(rows: Sequence[Sequence[str]], is_vicon: bool) -> float | None:
    if is_vicon and len(rows) > 1:
        return _hertz(rows[-2][0], True)
    for row in rows:
        for cell, following in itertools.pairwise([*row, ""]):
            if found := _RATE.fullmatch(cell.lstrip("#% ")):
                values = (found[1] or "", following, _under(rows, cell.lower()))
                if rate := next(filter(None, (_hertz(x, True) for x in values)), None):
                    return rate
    return None


def _devices(
    above: Sequence[Sequence[str]], names: Sequence[str], texts: Sequence[bool]
) -> list[str]:
    """Each label in the row above the names stands for the columns up to the next label."""
    modes = bool(above) and above[-1][0].lower().startswith("sensor mode")  # Trigno Discover
    if len(above) <= modes:
        return [""] * len(names)
    labels = list(above[-1 - modes])
    measured = (x for x, text in zip(labels, texts, strict=True) if x and (":" in x or not text))
    if len(subjects := {x.rpartition(":")[0] for x in measured}) == 1 and not any(labels[:2]):
        labels = [x.removeprefix(f"{min(subjects)}:") for x in labels]  # Vicon names the person
    if modes and all(labels[: (count := sum(map(bool, labels)))]):
        labels = _spread_over_channels(labels[:count], names)
    return filled_down(np.array(labels)).tolist()


def _spread_over_channels(sensors: Sequence[str], names: Sequence[str]) -> list[str]:
    """Trigno Discover 1.6 lists its sensors side by side, however many channels each has.

    A sensor begins at a channel numbered 1, or at one that the sensor before already has.
    """
    labels, remaining, seen = list[str](), iter(sensors), set[str]()
    for name in names:
        channel = split_unit(name)[0]
        timed = f"{channel} Time Series" in seen and channel not in seen
        if not labels or channel in seen or (re.search(r" 1( Time|$)", channel) and not timed):
            labels.append(next(remaining, f"column {len(labels) + 1}"))
            seen.clear()
        else:
            labels.append("")
        seen.add(channel)
    return labels
