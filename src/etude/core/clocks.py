"""The column of a user's table that has its time."""

import re
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from etude.core.columns import is_clock, runs_like_time
from etude.core.tables import Table
from etude.core.units import SECONDS, unit_named
from etude.numerics.arrays import Array


class Clock(NamedTuple):
    column: int
    values: Array
    """In its own unit, with NaN for a gap. Dates and times of day count seconds from the first."""
    tick: float | None
    """Seconds in that unit, as the header has it. A count of frames has none."""


def find_clock(table: Table, name: str | None = None) -> Clock | None:
    """The column of that name, or called time; or else the first that is named like a clock and
    runs like one."""
    folded = [x.casefold() for x in table.names]
    likely = sorted(
        (i for i, x in enumerate(table.names) if is_clock(x)), key=lambda i: folded[i] != "time"
    )
    frames = [i for i, x in enumerate(folded) if x == "frame"]
    for i in [table.find(name)] if name else likely + frames:
        if i not in table.numeric and (stamps := _stamps(table, i)) is not None:
            return Clock(i, stamps, 1.0)
        values = table.values[:, table.numeric.index(i)] if i in table.numeric else None
        if name or (values is not None and (folded[i] == "time" or runs_like_time(values))):
            tick = None if i in frames else _tick(table, i)
            return Clock(i, table.numbers([i], gaps=True)[:, 0], tick)
    return None


def _tick(table: Table, column: int) -> float:
    """By its unit, or else by the last word of its name."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", table.names[column]))
    return SECONDS.get(table.unit(column) or unit_named(words[-1] if words else "") or "s", 1.0)


def _stamps(table: Table, column: int) -> Array:
    cells = pl.Series(table.text(column), dtype=pl.String).replace("", None).str
    for read in (
        lambda: cells.to_datetime(time_zone="UTC").dt.epoch("ns"),
        lambda: cells.to_time("%H:%M:%S%.f").cast(pl.Int64),
    ):
        with suppress(pl.exceptions.PolarsError):
            return ((stamps := read()) - stamps.drop_nulls().first()).to_numpy() / 1e9
    return None
