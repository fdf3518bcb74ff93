"""The signal to analyse: one of a recording's, or the muscles of a user's table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from etude.core.columns import chosen_columns, keeps_books
from etude.core.errors import UsageError, few
from etude.core.recording import Recording
from etude.core.synergies import MUSCLE_SIGNALS
from etude.core.units import VOLTS, conversion
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.core.clocks import Clock
    from etude.core.tables import Table


@dataclass(frozen=True, eq=False)
class Series:
    """Rows of named columns, in order of time."""

    values: Array
    names: tuple[str, ...]
    signal: str
    origin: str
    """What to call it in a message."""
    task: str | None = None
    dt: float | None = None
    clock: Array | None = None
    """A table's own time column, in its own units."""
    groups: Array | None = None
    """A label for each row: its episode, or its cell of the column that the user named."""
    grouping: str = "group"
    """What those labels are."""
    notes: tuple[str, ...] = ()
    is_emg: bool | None = None
    """Whether it is EMG, if a table's header shows that."""

    def rows(self, chosen: Array) -> "Series":
        clock, groups = (x if x is None else x[chosen] for x in (self.clock, self.groups))
        return replace(self, values=self.values[chosen], clock=clock, groups=groups)

    def parts(self) -> dict[str, Array]:
        """The rows of each group, in order of first appearance."""
        labels, first, places = np.unique(
            np.asarray(self.groups, str), return_index=True, return_inverse=True
        )
        rows = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
        return {str(labels[i]): rows[i] for i in np.argsort(first)}


def from_recording(recording: Recording, signal: str, columns: Sequence[str] = ()) -> Series:
    """Joint motion leaves out free bodies, such as balls, unless `columns` names them."""
    values, names, notes = recording[signal], recording.names[signal], []
    if columns:
        kept = chosen_columns(names, columns, f"the signal {signal}")
    else:
        moving = recording.names.get("position", ()) if signal in ("position", "velocity") else ()
        free = [
            x.removesuffix(".z") for x in moving if x.endswith(".z") and f"{x[:-1]}qw" in moving
        ]
        kept = [i for i, name in enumerate(names) if name.rpartition(".")[0] not in free]
        notes = [f"Left out the free bodies: {', '.join(free)}."] * bool(free)
    return Series(
        values if kept == [*range(len(names))] else values[:, kept],
        tuple(names[i] for i in kept),
        signal,
        f"the signal {signal}",
        recording.task,
        recording.dt,
        groups=np.repeat(np.arange(1, len(recording.lengths) + 1), recording.lengths),
        grouping="episode",
        notes=tuple(notes),
    )


def from_array(values: Array, signal: str) -> Series:
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise UsageError(
            f"Give an array of numbers with a row for each moment and a column for each muscle, "
            f"not one of {values.dtype} with shape {values.shape}."
        )
    names = tuple(f"column{i + 1}" for i in range(values.shape[1]))
    return Series(values if values.dtype.kind == "f" else 1.0 * values, names, signal, "the array")


def from_table(table: "Table", signal: str, columns: Sequence[str], by: str | None) -> Series:
    """The `columns`, or else those that hold muscles. Voltages are all in the first one's unit."""
    from etude.analysis.muscle_columns import is_emg, is_other_sensor, muscle_columns

    names, origin = table.names, str(table.path)
    grouping = None if by is None else table.find(by)
    if columns:
        kept = chosen_columns(names, columns, origin)
    else:
        kept = [i for i in muscle_columns(table, signal in MUSCLE_SIGNALS) if i != grouping]
    for name, uses in Counter(names[i].casefold() for i in kept).items():
        if uses > 1 or not name:
            cause = f"{uses} columns named {name!r}" if name else "a column of numbers with no name"
            raise UsageError(f"{origin} has {cause}. Give each muscle its own name in the header.")
    left = [name for i, name in enumerate(names) if name and i not in kept and i != grouping]
    left = list(dict.fromkeys(left))
    notes = [f"Not taken for muscles: {few(left, 12)}."] * bool(left and not columns)
    table.narrow(kept)
    values, clock = table.numbers(kept), _clock(table, kept)
    if len(set(volts := [x for x in map(table.unit, kept) if x in VOLTS])) > 1:
        values = values * [conversion(table.unit(i), volts[0]) for i in kept]
    others = [is_other_sensor(table, i) or table.angle_unit(i) == "deg" for i in kept]
    return Series(
        values,
        tuple(names[i] for i in kept),
        signal,
        origin,
        dt=_interval(clock.values * clock.tick) if clock else None,
        clock=clock.values if clock else None,
        groups=None if grouping is None else table.labels(grouping),
        notes=(*(x.replace(origin, "the table") for x in table.notes), *notes),
        is_emg=any(is_emg(table, i) for i in kept) or (False if all(others) else None),
    )


def _clock(table: "Table", signals: Sequence[int]) -> "Clock | None":
    """The time; or else a first column that is no signal, and is called X or counts in seconds."""
    from etude.core.clocks import find_clock

    clock, first = find_clock(table), table.numeric[0]
    if not clock and (name := table.names[first]) and first not in signals:
        step = _interval(table.values[:, 0]) or 1
        if name.lower() == "x" or (step < 0.01 and not keeps_books(name)):
            clock = find_clock(table, name)
    return clock if clock and clock.tick and clock.column not in signals else None


def _interval(seconds: Array) -> float | None:
    """Between rows. The mean step is exact even where times were rounded."""
    steps = np.diff(seconds)
    steps = steps[steps >= 0]  # the clock may restart with each trial
    return (float(steps[steps <= 10 * steps.mean()].mean()) or None) if len(steps) else None
