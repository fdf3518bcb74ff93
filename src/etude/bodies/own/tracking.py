"""The goal of following a recorded motion."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.own.body import Body
from etude.bodies.own.goals import Goal
from etude.bodies.own.keys import TrackKeys
from etude.bodies.own.models import find_point
from etude.bodies.own.spaces import JointSpace, PointSpace, Space
from etude.core.columns import keeps_books
from etude.core.errors import UsageError
from etude.core.units import METRES, RADIANS
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask
    from etude.core.tables import Table

_AHEAD = (0.05, 0.2)
"""The policy is shown how the motion goes on for these seconds."""
_LONGEST = 10.0
"""Of a longer motion, an episode is a random stretch of so many seconds."""
_TOLERANCE, _OF_SPREAD = 0.03, 0.3
"""By default the tolerance is that share of the space, or this of the motion's sd if less."""
_AWAY, _MOST_RESTING = 1.5, 0.2
"""The motion is away from its start beyond so many tolerances. If it is not for more than this
share of an episode, the steps at which it is away limit the score."""
_PREFIXES = ("", "qpos.", "position.", "point.", "target.")


class Track(Goal):
    """A target is the time in the motion at which an episode begins. It begins on the motion, and
    scores the share of its steps that end within the tolerance.

    A row of `task.tally` counts the steps, and those within the tolerance. It then counts the same
    two among the steps at which the motion is away from its start, and ends with that start.
    """

    size = 1
    space: Space

    def __init__(self, body: Body, keys: TrackKeys, path: Path, literal: bool) -> None:
        """If `literal`, neither the table's units nor the motion's size has any effect."""
        from etude.core.tables import Table

        if keys.degrees if keys.site else any(keys.offset):
            raise UsageError("degrees is for joints, and offset for a site. Remove the other.")
        self.file, table, tolerance = path.name, Table(path), keys.tolerance or _TOLERANCE
        if keys.site:
            point = find_point(body.model, keys.site, keys.offset)
            self.space, columns = PointSpace(body, point, tolerance), _axes(table, keys.site)
            table.narrow([*columns.values()])
            self.motion = self._points(table, columns, literal)
        else:
            columns = _joint_columns(body, table)
            table.narrow([*columns.values()])
            joints = np.array([body.names.index(name) for name in columns])
            self.space = space = JointSpace(body, joints, tolerance)
            rows = table.numbers([*columns.values()])
            units = _units(table, columns, body.hinges[joints], keys.degrees, literal)
            self.motion = space.checked(rows, units, str(path))
            if not literal:
                _require_radians(space, self.motion, table, keys.degrees, [*columns.values()])
                space.require_consistent(self.motion[:: 1 + len(rows) // 50], str(path), 1)
            self.motion[:, space.turns] = np.unwrap(self.motion[:, space.turns], axis=0)
        if not (keys.tolerance or literal):
            self._fit_tolerance()
        self.motion = np.asfortranarray(self.motion)  # or interpolating would copy each column
        self._literal, self.tally_size = literal, 3 if literal else 4 + self.motion.shape[1]
        self.time = _times(table, keys.rate)
        self.dofs, self.timing = self.space.dofs, (0.02, min(float(self.time[-1]), _LONGEST))
        ahead = [f"in{1000 * t:.0f}ms.{x}" for t in _AHEAD for x in self.space.labels]
        self.names = self.space.names + ahead
        others = (x for i, x in enumerate(table.names) if x and i not in columns.values())
        self.notes = tuple(table.notes)
        if left := [x for x in others if not keeps_books(x) and x.lower() != "t"]:
            self.notes += (f"Columns of {path.name} that are not tracked: {', '.join(left)}.",)

    def _fit_tolerance(self) -> None:
        """Keep it so small beside the motion that standing still does not pass for following."""
        spread = np.linalg.norm(self.motion.std(0) / self.space.tolerance)
        if spread > 0.01:
            self.space.tighten(min(_OF_SPREAD * spread, 1))

    def _points(self, table: "Table", columns: dict[str, int], literal: bool) -> Array:
        """In metres. An axis along which the point cannot move needs no column."""
        places, tolerance = self.space.places, self.space.tolerance
        motion = np.tile(places.mean(0), (len(table.values), 1))
        for k, axis in enumerate("xyz"):
            if axis in columns or np.ptp(places[:, k]) > tolerance:
                column = columns[axis] if axis in columns else table.find(axis)
                unit = METRES[(not literal and table.length_unit(column)) or "m"]
                motion[:, k] = unit * table.numbers([column])[:, 0]
        some = np.arange(0, len(motion), 1 + len(motion) // 500)
        gaps = np.linalg.norm(motion[some, None] - places, axis=-1).min(1)
        if gaps.max() > 0.15 * np.linalg.norm(np.ptp(places, axis=0)) and not self.space.body.root:
            row, spans = some[gaps.argmax()], np.array([places.min(0), places.max(0)]).T.round(3)
            raise UsageError(
                f"row {table.line(row)} of {table.path} is {gaps.max():.3g} m beyond reach. Give "
                f"metres in the model's own frame, where x, y and z span {spans.tolist()}."
            )
        return motion

    def _at(self, time: Array) -> Array:
        return np.column_stack([np.interp(time, self.time, x) for x in self.motion.T])

    def _now(self, task: "ModelTask") -> Array:
        return task.target[:, 0] + task.tally[:, 0] * task.dt

    def aim(self, task: "ModelTask") -> Array:
        return self._at(self._now(task))

    def draw(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> Array:
        return rng.uniform(0, max(0, self.time[-1] - task.horizon * task.dt))

    def start(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> None:
        first, second = self._at(task.target[copy] + [0, task.dt])
        if task.design.keys.top.start is not None:
            return
        if isinstance(space := self.space, JointSpace):
            task.qpos[copy, space.addresses] = first + 0.3 * space.tolerance * rng.uniform(
                -1, 1, len(first)
            ) / np.sqrt(len(first))
            task.qvel[copy, space.joints] = (second - first) / task.dt
        else:
            nearest = np.argsort(np.linalg.norm(space.places - first, axis=1))[:4]
            assert isinstance(space, PointSpace)
            task.qpos[copy] = space.moved_to(first, space.postures.qpos[rng.choice(nearest)])

    def begun(self, task: "ModelTask", copies: Array) -> None:
        if not self._literal:
            task.tally[copies, 4:] = self._at(task.target[copies, 0])

    def follow(self, task: "ModelTask") -> None:
        tally = task.tally
        tally[:, 0] += 1
        close = self.space.miss(task, aim := self.aim(task)) < 1
        tally[:, 1] += close
        if not self._literal:
            away = np.square((aim - tally[:, 4:]) / self.space.tolerance).sum(1) > _AWAY**2
            tally[:, 2] += away
            tally[:, 3] += away & close

    def observe(self, task: "ModelTask") -> list[Array]:
        now, aim = self._now(task), self.aim(task)
        return [*self.space.observe(task, aim), *(self._at(now + t) - aim for t in _AHEAD)]

    def miss(self, task: "ModelTask") -> Array:
        return self.space.miss(task, self.aim(task))

    def score(self, task: "ModelTask") -> Array:
        """Standing still would pass every step at which the motion rests where it began."""
        share = task.tally[:, 1] / task.horizon
        if self._literal:
            return share
        steps, _, away, followed = task.tally[:, :4].T
        rests = (away > 0) & (steps - away > _MOST_RESTING * task.horizon)
        return np.where(rests, np.minimum(share, followed / np.maximum(away, 1)), share)

    def conditions(self, task: "ModelTask") -> dict[str, Array]:
        return {"seconds into the motion": task.target[:, 0]}

    def describe(self) -> str:
        return f"keep {self.space.describe()} of the {self.time[-1]:.3g} s of {self.file}"


def _columns(table: "Table", names: list[str]) -> dict[str, int]:
    """Those of the names that head a column, perhaps after a prefix such as "qpos."."""
    found = {name: [table.lookup(prefix + name) for prefix in _PREFIXES] for name in names}
    present = {name: [x for x in places if x is not None] for name, places in found.items()}
    return {name: places[0] for name, places in present.items() if places}


def _joint_columns(body: Body, table: "Table") -> dict[str, int]:
    joints = [body.names[i] for i in np.flatnonzero(body.own & body.scalar)]
    if not (columns := _columns(table, joints)):
        raise UsageError(
            f"{table.path} has the columns {', '.join(filter(None, table.names))}, and none "
            f"is named after a joint: {', '.join(joints)}. To track x, y and z, name a site."
        )
    return columns


def _axes(table: "Table", site: str) -> dict[str, int]:
    named = _columns(table, [f"{site}{mark}{x}" for mark in "._" for x in "xyz"])
    return _columns(table, [*"xyz"]) | {name[-1]: i for name, i in named.items()}


def _units(
    table: "Table", columns: dict[str, int], hinges: Array, degrees: bool | None, literal: bool
) -> Array:
    """Radians or metres in one unit of each column: as the table says, or else the task file."""
    units = []
    for (name, i), hinge in zip(columns.items(), hinges, strict=True):
        stated = None if literal else table.angle_unit(i) if hinge else table.length_unit(i)
        if hinge and stated and degrees not in (None, stated == "deg"):
            raise UsageError(
                f"{table.path} gives {name} in {stated}, which degrees = {str(degrees).lower()} "
                "contradicts. Remove that line, or correct the table."
            )
        units.append((RADIANS | METRES)[stated or ("deg" if degrees and hinge else "rad")])
    return np.array(units)


def _require_radians(
    space: JointSpace, motion: Array, table: "Table", degrees: bool | None, columns: list[int]
) -> None:
    """An endless hinge has no range that would give degrees away, but goes round implausibly."""
    for k in np.flatnonzero(space.turns & (degrees is None)):
        if not table.angle_unit(columns[k]) and np.abs(motion[:, k]).max() > 2.1 * np.pi:
            raise UsageError(
                f"{table.path} takes {space.labels[k]} to {np.abs(motion[:, k]).max():.4g}, which "
                "in radians is over a whole turn. Add degrees = true, or degrees = false."
            )


def _times(table: "Table", rate: float | None) -> Array:
    from etude.core.clocks import find_clock

    if len(table.values) < 2:
        raise UsageError(f"{table.path} has one row, and a motion needs two or more.")
    if rate:
        return np.arange(len(table.values)) / rate
    if not (clock := find_clock(table)) or not clock.tick:
        raise UsageError(
            f"{table.path} has no column of time. Add one, or a line such as rate = 100."
        )
    if clock.column in table.numeric:
        table.numbers([clock.column])  # refuses a gap
    times = (clock.values - clock.values[0]) * clock.tick
    for row in np.flatnonzero(~(np.diff(times) > 0))[:1]:
        raise UsageError(
            f"the time does not go forward in row {table.line(row + 1)} of {table.path}. Keep one "
            "movement, in order of time."
        )
    if np.median(np.diff(times)) >= 1 and len(times) > 20:
        raise UsageError(
            f"the rows of {table.path} are a second or more apart, so its time may be in another "
            'unit. Head that column "time (ms)", or give the rows a second as rate.'
        )
    return times
