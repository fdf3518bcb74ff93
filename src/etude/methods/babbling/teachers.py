"""Teachers' demonstrations, as users give them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import has_suffix
from etude.core.robot import Demonstrations, Robot
from etude.numerics.arrays import Array


def checked_demonstration(robot: Robot, parameters: Any, outcome: Any) -> tuple[Array, Array]:
    """Either may be None, for which NaN stands. Parameters are brought within their bounds."""
    if parameters is None and outcome is None:
        raise UsageError("A demonstration needs parameters, an outcome to aim at, or both.")
    rows = []
    for name, box, given in (
        ("parameters", robot.parameters, parameters),
        ("outcome", robot.outcomes, outcome),
    ):
        if given is None:
            rows.append(np.full(len(box.low), np.nan))
        elif len(found := box.rows(f"A demonstration's {name}", given)) != 1:
            raise UsageError(f"A demonstration's {name} must be one row of {len(box.low)} numbers.")
        else:
            rows.append(found[0])
    for i in np.flatnonzero(np.abs(robot.parameters.scaled(rows[0])) > 1.1)[:1]:
        low, high = (x[i] for x in robot.parameters)
        raise UsageError(
            f"Parameter {i} of a demonstration is {rows[0][i]:g}, well outside its bounds, {low:g} "
            f"to {high:g}. Check its unit, or widen them."
        )
    return rows[0].clip(*robot.parameters), rows[1]


def from_answer(robot: Robot, answer: Any) -> tuple[Array, Array] | None:
    """From a teaching function: parameters, a dict of `parameters` and `outcome`, or None."""
    if answer is None:
        return None
    answer = answer if isinstance(answer, dict) else {"parameters": answer}
    if strays := answer.keys() - {"parameters", "outcome"}:
        raise UsageError(f"A teacher's dict may have parameters and outcome, not {strays.pop()!r}.")
    return checked_demonstration(robot, answer.get("parameters"), answer.get("outcome"))


def from_folder(robot: Robot, folder: Path) -> Demonstrations:
    """Each table, or each trial in one, is a trajectory that is fitted to the robot's primitive."""
    if robot.primitive is None:
        raise UsageError(
            f"{robot.name} has no movement primitive to fit trajectories to. In Python, give an "
            "etude.Bezier as its parameters."
        )
    from etude.core.grid import holds_table

    found = sorted(x for x in folder.glob("[!.~]*") if x.is_file())
    files = [x for x in found if has_suffix(x, ".csv") or holds_table(x)]  # a bad CSV is refused
    if not files:
        raise UsageError(
            f'The teacher must be "none" or a folder of CSV files, and {folder} is not.'
        )
    shown = [each for path in files for each in _fitted(robot, path)]
    return Demonstrations(*map(np.array, zip(*shown, strict=True)))


def _fitted(robot: Robot, path: Path) -> Iterator[tuple[Array, Array]]:
    from etude.core.clocks import find_clock
    from etude.core.columns import episode_starts
    from etude.core.tables import Table

    assert robot.primitive
    table, primitive = Table(path), robot.primitive
    if missing := [x for x in primitive.joints if table.lookup(x) is None]:
        raise UsageError(
            f"{path} lacks the joints {', '.join(missing)}. Its columns are "
            f"{', '.join(filter(None, table.names))}, and the robot's joints are "
            f"{', '.join(primitive.joints)}."
        )
    low, high = (x[:: primitive.points] for x in primitive.box)
    columns = [table.find(name) for name in primitive.joints]
    in_degrees = np.array([table.angle_unit(i) == "deg" for i in columns])
    in_degrees &= np.maximum(-low, high) <= 2 * np.pi  # wider bounds are in degrees themselves
    curves = table.numbers(columns) * np.where(in_degrees, np.pi / 180, 1)
    time = clock.values if (clock := find_clock(table)) else np.arange(len(curves))
    starts = episode_starts(table)
    for row in np.flatnonzero(~(np.diff(time) >= 0) & ~starts[1:])[:1]:
        raise UsageError(
            f"Time runs backwards, or is missing, in row {table.line(row + 1)} of {path}. Sort the "
            "rows and give each its time, or number the trials in a column called trial."
        )
    for row, k in np.argwhere(np.abs(2 * curves - low - high) > 2 * (high - low))[:1]:
        raise UsageError(
            f"Joint {primitive.joints[k]!r} is at {curves[row, k]:g} in row {table.line(row)} of "
            f"{path}, far outside {low[k]:g} to {high[k]:g}. Check its unit."
        )
    outcomes = np.full((len(curves), len(robot.labels)), np.nan)
    if all(table.lookup(name) is not None for name in robot.labels):
        outcomes = table.numbers([table.find(name) for name in robot.labels], gaps=True)
    for rows in np.split(np.arange(len(curves)), np.flatnonzero(starts)):
        if len(np.unique(own := time[rows])) <= primitive.points:
            raise UsageError(
                f"From row {table.line(rows[0])}, {path} needs rows at more than "
                f"{primitive.points} different times."
            )
        yield primitive.fit((own - own[0]) / np.ptp(own), curves[rows]), outcomes[rows[-1]]
