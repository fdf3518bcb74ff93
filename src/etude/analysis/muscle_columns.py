"""Which of a table's columns hold muscle activity."""

import re
from typing import TYPE_CHECKING

import numpy as np

from etude.analysis.raw_emg import emg_state
from etude.core.columns import bookkeeping, is_clock, runs_like_time
from etude.core.summary_rows import is_summary_name
from etude.core.units import VOLTS
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.core.tables import Table

_OTHER_SENSORS = re.compile(
    r"(?<![a-z])((acc|gyr|gyro|mag)[ ._]?[xyz]|accel[a-z]*|gyro[a-z]*|e[ck]g|fsr|imu|sync[a-z]*"
    r"|trig(ger)?|(foot.?)?switch|marker|event|activity$|forces?|moments?|torques?|grf|cop|angles?"
    r"|analog(?= \d \()|[fmc]\d?[xyz]|[fm][xyz]\d)(?![a-z])",
    re.IGNORECASE,
)


def muscle_columns(table: "Table", of_muscles: bool) -> list[int]:
    """The columns of numbers, less times, counters and totals across the others.

    With `of_muscles`, other sensors are left out too, wherever what remains can pass for muscles.
    """
    names, counters = table.names, bookkeeping(table)
    columns = [i for i in table.numeric if i not in counters and not _tells_time(table, i)]
    if len(own := [i for i in columns if not is_summary_name(names[i])]) > len(columns) / 2:
        columns = own
    if not of_muscles:
        return columns
    if len(states := [i for i in columns if names[i].endswith("/activation")]) > 1:
        return states  # of an OpenSim simulation
    muscles = [i for i in columns if not is_other_sensor(table, i)]
    if table.has_channels or any(map(table.device, muscles)):
        labelled = [i for i in muscles if _says_emg(table, i)]
        muscles = labelled if len(labelled) > 1 else muscles
    if len(muscles) == len(columns) or sum(is_emg(table, i) for i in muscles) > 1:
        return muscles
    values = table.values[:, [table.numeric.index(i) for i in muscles]]
    return muscles if len(muscles) > 2 and _pass_for_muscles(values) else columns


def _tells_time(table: "Table", column: int) -> bool:
    """A column called T may be the triceps."""
    name, values = table.names[column], table.values[:, table.numeric.index(column)]
    return is_clock(name) and (len(name) > 1 or runs_like_time(values))


def _pass_for_muscles(values: Array) -> bool:
    """Envelopes are hardly negative, where movements and forces are."""
    values = np.nan_to_num(values)
    return bool((values.min(0) >= -0.1 * values.max()).all() or emg_state(values, None))


def is_emg(table: "Table", column: int) -> bool:
    """Whether the header calls a column EMG, or gives it in volts."""
    return table.unit(column) in VOLTS or _says_emg(table, column)


def is_other_sensor(table: "Table", column: int) -> bool:
    """Whether a column's name or unit shows it to be a force, a movement, a trigger or the like."""
    name, unit = table.names[column], table.unit(column)
    radial = unit == "rad" and name[-3:].lower() == "rad"  # as in ext_carpi_rad
    if unit and not (unit in (*VOLTS, "-") or unit.startswith(("%", "a", "count")) or radial):
        return True
    channel = name.rpartition(": ")[2]
    return bool(_OTHER_SENSORS.search(channel)) and not re.match(r"(IM )?EMG\W*\d", channel)


def _says_emg(table: "Table", column: int) -> bool:
    return "emg" in (table.names[column] + table.device(column)).lower()
