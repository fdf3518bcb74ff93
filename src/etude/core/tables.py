"""Users' tables, as people and recorders save them; and tables for spreadsheets to open."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from etude.core.blocks import blocks_of
from etude.core.channels import Channel, channels_of, shared_clock
from etude.core.columns import filled_down, is_clock, label_key
from etude.core.errors import UsageError, unknown
from etude.core.files import write_bytes
from etude.core.grid import PREVIEW, open_grid
from etude.core.units import METRES, RADIANS, split_unit
from etude.numerics.arrays import Array


class Table:
    """Named columns of numbers, perhaps beside columns of text, with a row for each instant.

    Channels with clocks of their own are interpolated onto the fastest one's. That clock, or one
    that follows from a rate in the header, is a last column called time.
    """

    values: Array
    """(rows, numeric columns), with NaN where there is no number."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path, blocks = path, blocks_of(open_grid(path, sheet))
        self._block, channels = blocks[0], channels_of(blocks)
        self._read_notes = [x for block in blocks for x in block.notes]
        self.notes = list(self._read_notes)
        """What was left out or resampled, as sentences for the user."""
        self._channels = dict[int, Channel]()
        self._places = [(self._block, i) for i in range(len(self._block.names))]
        self._rows = np.arange(len(self._block.rows))
        self.numeric, self.values = list(self._block.numeric), self._block.values
        if channels:
            texts = [x for x in self._places if x[1] not in self.numeric and len(blocks) == 1]
            self._places = [(x.block, x.column) for x in channels] + texts
            self._channels = dict(enumerate(channels))
        self.names = [block.names[i] for block, i in self._places]
        if channels:
            self.names.append("time")
            self._resample([*self._channels], overlap=False)
        elif not any(map(is_clock, self.names)) and (time := blocks[0].stated_time()) is not None:
            self.numeric.append(len(self.names))
            self.names.append("time")
            self.values = np.column_stack([self.values, time])

    def narrow(self, columns: Sequence[int]) -> None:
        """Keep the span that these channels share, at the fastest of their own rates.

        Nothing changes in a table whose columns have one clock.
        """
        if chosen := [i for i in columns if i in self._channels]:
            self._resample(chosen, overlap=True)

    def _resample(self, columns: Sequence[int], overlap: bool) -> None:
        chosen = [self._channels[i] for i in columns]
        lead, time = shared_clock(chosen, overlap)
        self._block = lead.block
        self._rows = lead.rows[np.searchsorted(lead.time, time).clip(max=len(lead.rows) - 1)]
        self.numeric = [*self._channels, len(self.names) - 1]
        self.values = np.array([*(x.at(time) for x in self._channels.values()), time]).T
        self.notes = list(self._read_notes)
        if any(not np.array_equal(x.time, time) for x in chosen):
            self.notes.append(
                f"The channels of {self.path} have clocks of their own. They are interpolated at "
                f"{1 / lead.interval:.5g} Hz, from {time[0]:.4g} to {time[-1]:.4g} s."
            )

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
        """The symbol of the unit that the header gives a column, such as "mV" or "deg/s"."""
        if column == len(self._places):
            return "s"
        block, place = self._places[column]
        return block.header.units[place]

    def angle_unit(self, column: int) -> str | None:
        """Either "deg" or "rad", for an angle or its rate, if the file says which.

        OpenSim's header answers for every column, though its translations are in metres.
        """
        if unit := (self.unit(column) or "").partition("/")[0]:
            return unit if unit in RADIANS else None
        header = self._block.header
        stated = header.stated("inDegrees") or header.stated("Angles are in")
        return {"yes": "deg", "degrees": "deg", "no": "rad", "radians": "rad"}.get(stated)

    def length_unit(self, column: int) -> str | None:
        """One of "m", "cm" and "mm", for a length or its rate, if the file says."""
        unit = (self.unit(column) or "").partition("/")[0]
        return unit if unit in METRES else None

    def device(self, column: int) -> str:
        """The sensor or group that a recorder's export gives a column. Empty in other tables."""
        if column == len(self._places):
            return ""
        block, place = self._places[column]
        known = self._channels or block.header.is_vicon or any(block.header.rates)
        return block.header.devices[place] if known else ""

    @property
    def has_channels(self) -> bool:
        """Whether the file gave its columns clocks of their own."""
        return bool(self._channels)

    def text(self, column: int) -> Array:
        """A column's cells, as they are written."""
        if column in self._channels or column == len(self._places):
            return self.values[:, self.numeric.index(column)].astype(str).astype(object)
        return self._block.text(self._places[column][1])[self._rows]

    def labels(self, column: int) -> Array:
        """A column's cells as names of groups, each spelled as it first appears.

        Letter case and spacing make no difference, and an empty cell continues the group above.
        """
        cells = pl.Series(filled_down(self.text(column)), dtype=pl.String)
        firsts = dict[str, str]()
        own = {x: firsts.setdefault(label_key(x), x) for x in cells.unique(maintain_order=True)}
        return cells.replace(own).to_numpy()

    def numbers(self, columns: Sequence[int], gaps: bool = False) -> Array:
        """Those columns, which must have a number in every row; or with `gaps`, NaN for one."""
        read = [self._places[i] for i in columns if i < len(self._places)]
        for block in dict.fromkeys(block for block, _ in read):
            own = [i for owner, i in read if owner is block]
            block.require_numbers(own, gaps or self.has_channels)
        places = [self.numeric.index(column) for column in columns]
        whole = places == [*range(len(self.numeric))]
        values = self.values if whole else self.values.take(places, 1)
        if self.has_channels and not gaps:
            for row, place in np.argwhere(np.isnan(values))[:1]:
                raise UsageError(
                    f"Column {self.names[columns[place]]!r} of {self.path} has a gap at "
                    f"{self.values[row, -1]:g} s. Fill it, or leave the column out with --columns."
                )
        return np.ascontiguousarray(values)

    def marks(self, column: int) -> Array:
        """Where a column says 1, true or yes."""
        cells = pl.Series(self.text(column), dtype=pl.String)
        return cells.str.contains(r"(?i)^(1([.,]0*)?(e\+0+)?|true|yes|wahr|vrai)$").to_numpy()

    def line(self, row: int) -> int:
        """Where an editor shows a row."""
        return self._block.line(self._rows[row])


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
    top = open_grid(path).top
    if len(top) == PREVIEW:
        raise UsageError(f"{path} has {PREVIEW:,} rows or more, too many for such a list.")
    for i, row in enumerate(top):
        header = [cell.lower().removesuffix("s") for cell in row]
        if set(fields) <= set(header):
            places = {name: header.index(name) for name in (*fields, *optional) if name in header}
            rows = [x for x in top[i + 1 :] if any(x)]
            return [{name: x[place] for name, place in places.items()} for x in rows]
    raise UsageError(f"{path} needs a header with the columns {' and '.join(fields)}.")
