"""The goals of keeping a speed: of a joint that turns, or of a body that travels."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.own.body import FREE, HINGE, SLIDE, Body
from etude.bodies.own.goals import Goal
from etude.bodies.own.heading import Heading
from etude.bodies.own.keys import VelocityKeys, require_range
from etude.bodies.own.models import index_of, names_of
from etude.bodies.own.stance import Stance
from etude.core.errors import UsageError
from etude.core.task import Parameter
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask

_DRIFT = 2.5
"""A body may go sideways at so many tolerances of its speed."""
_LOWEST, _COLLAPSED = 0.75, 0.5
"""Shares of the standing height: the least mean that scores, and that below which it has fallen."""
_MOST_BENT = np.radians(75)
"""A leg's joint that stays further than this from its standing angle has folded or flipped."""


class Velocity(Goal):
    """Keep a speed. It is judged by its mean over the second half of the episode."""

    size, timing = 1, (0.025, 10.0)
    what: str
    unit: str

    def __init__(self, body: Body, keys: VelocityKeys) -> None:
        if not keys.speed:
            raise UsageError("there must be a line such as speed = 1.0.")
        require_range("speed", keys.speed)
        if not (top := float(np.abs(keys.speed).max())):
            raise UsageError('a speed of 0 has no scale. To keep still, use kind = "pose".')
        self.top, self.tolerance, self.dofs = top, keys.tolerance * top, body.own
        self.declared = {
            "speed_min": Parameter(keys.speed[0], -1e6, 1e6, "The least speed asked for."),
            "speed_max": Parameter(keys.speed[-1], -1e6, 1e6, "The greatest speed asked for."),
        }
        self.names = ["speed", "target"]

    @abstractmethod
    def _distance(self, task: "ModelTask") -> Array:
        """How far each copy has come."""

    def draw(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> Array:
        return rng.uniform(task.parameters["speed_min"], task.parameters["speed_max"])

    def begun(self, task: "ModelTask", copies: Array) -> None:
        task.tally[copies, 0] = self._distance(task)[copies]

    def follow(self, task: "ModelTask") -> None:
        last, speed, total = task.tally.T
        speed[:] = ((distance := self._distance(task)) - last) / task.dt
        last[:] = distance
        total += speed * _judged(task)

    def observe(self, task: "ModelTask") -> list[Array]:
        return [task.tally[:, 1:2], task.target]

    def miss(self, task: "ModelTask") -> Array:
        return np.abs(task.tally[:, 1] - task.target[:, 0]) / self.tolerance

    def reward(self, task: "ModelTask", miss: Array) -> Array:
        """A fifth of it is for staying up."""
        return 1 - 0.8 * np.minimum(miss * self.tolerance / self.top, 2)

    def score(self, task: "ModelTask") -> Array:
        return 1.0 * (np.abs(_mean(task, task.tally[:, 2]) - task.target[:, 0]) < self.tolerance)

    def conditions(self, task: "ModelTask") -> dict[str, Array]:
        return {"speed": task.target[:, 0]}

    def describe(self) -> str:
        speeds = " to ".join(dict.fromkeys(f"{x.default:g}" for x in self.declared.values()))
        return f"move {self.what} at {speeds} {self.unit}, to within {self.tolerance:.3g}"


class Spin(Velocity):
    """Keep one joint moving."""

    def __init__(self, body: Body, keys: VelocityKeys) -> None:
        super().__init__(body, keys)
        if keys.body or keys.direction != (1, 0, 0) or keys.any_heading is not None:
            raise UsageError(
                "a joint has its own direction. Remove body, direction and any_heading."
            )
        dof = body.joints([str(keys.joint)])[0]
        if body.limited[dof] or not body.moved[dof]:
            cause = "has limits" if body.limited[dof] else "is moved by no actuator"
            raise UsageError(f"the joint {keys.joint!r} {cause}, so it cannot keep a speed.")
        self.address, self.what = body.address[dof], f"the joint {keys.joint}"
        self.unit = "rad/s" if body.kind[dof] == HINGE else "m/s"

    def _distance(self, task: "ModelTask") -> Array:
        return task.qpos[:, self.address]


class Travel(Velocity):
    """Keep a body's centre of mass moving in one direction, and the body on its feet.

    A row of `task.gait` has that centre, and then sums over the judged steps: of its velocity, of
    its height in standing heights, and of each leg joint's angle from standing.
    """

    unit = "m/s"

    def __init__(
        self, body: Body, keys: VelocityKeys, stance: Stance | None, coached: bool
    ) -> None:
        """Unless `coached`, the body always starts one way round, and is paid for speed alone."""
        super().__init__(body, keys)
        self.part = index_of(body.model, "body", keys.body) if keys.body else body.root
        driven = np.flatnonzero(body.moved & (body.kind == SLIDE) & np.isinf(body.high))
        if not self.part and len(driven):  # a base that motors push along its sliders
            self.part = int(body.model.dof_bodyid[driven[-1]])
        if not (endless := body.carrying(self.part) & np.isinf(body.high)).any():
            raise UsageError(
                "no body can travel: that takes a free joint, or a slider without limits. To "
                f'keep a joint turning, add joint = "...", of: {", ".join(body.names)}.'
            )
        if len(keys.direction) != 3 or not any(keys.direction):
            raise UsageError(
                f"direction must be three numbers, not all 0; not {[*keys.direction]}."
            )
        self.direction = np.array(keys.direction) / np.linalg.norm(keys.direction)
        self.what = f"the body {names_of(body.model, 'body')[self.part]} along {[*keys.direction]}"
        free = (endless & (body.kind == FREE)).any()
        rails = body.posed(body.rest).xaxis[body.model.dof_jntid[endless & (body.kind == SLIDE)]]
        if not free and np.abs(rails @ self.direction).max() < 0.1:
            raise UsageError(
                f"the body slides along {rails.round(2).tolist()} only, so it cannot travel along "
                f"{[*keys.direction]}. Give one of those as direction."
            )
        self.stance = stance if stance and stance.strict else None
        self.legs = body.address[self.stance.legs] if self.stance else np.zeros(0, int)
        self.standing, self.coached = body.rest[self.legs], coached
        self.gait_size = 7 + len(self.legs)
        self._sideways = (np.eye(3) - np.outer(self.direction, self.direction)) * free
        self.heading, self.any_heading = None, False
        if stance and free and abs(self.direction @ stance.ground.up) < 0.9:
            self._sideways -= self._sideways @ np.outer(stance.ground.up, stance.ground.up)
            self.heading = Heading(body, stance.ground.up, self.direction) if coached else None
        if self.heading:
            given = keys.any_heading
            self.any_heading = self.heading.can_turn() if given is None else given
        elif keys.any_heading:
            raise UsageError("any_heading needs a free joint and a floor. Remove it.")

    def _distance(self, task: "ModelTask") -> Array:
        return task.batch.subtree_com[:, self.part] @ self.direction

    def start(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> None:
        if self.heading and self.any_heading:
            self.heading.turn(task.qpos[copy], task.qvel[copy], rng.uniform(-np.pi, np.pi))

    def begun(self, task: "ModelTask", copies: Array) -> None:
        super().begun(task, copies)
        task.gait[copies] = 0
        task.gait[copies, :3] = task.batch.subtree_com[copies, self.part]

    def follow(self, task: "ModelTask") -> None:
        super().follow(task)
        centre, gait = task.batch.subtree_com[:, self.part], task.gait
        height = self.stance.heights(task.batch) if self.stance else np.ones(task.copies)
        now = np.column_stack(
            [(centre - gait[:, :3]) / task.dt, height, task.qpos[:, self.legs] - self.standing]
        )
        gait[:, :3] = centre
        gait[:, 3:] += now * _judged(task)[:, None]
        task.stride = now

    def _faults(self, gait: Array) -> tuple[Array, Array, Array]:
        """The sideways speed, the height, and the legs' angles from standing, in such rows."""
        return np.linalg.norm(gait[:, :3] @ self._sideways, axis=1), gait[:, 3], gait[:, 4:]

    def failed(self, task: "ModelTask") -> Array:
        return task.stride[:, 3] < _COLLAPSED

    def reward(self, task: "ModelTask", miss: Array) -> Array:
        """Part is for facing the way. Crouching, tilting, wobbling and bent legs cost a share."""
        if not (self.coached and self.stance):
            return super().reward(task, miss)
        sideways, height, angles = self._faults(task.stride)
        paid = super().reward(task, np.hypot(miss, sideways / _DRIFT / self.tolerance))
        if self.heading:  # first turn, then travel
            turned = 1 - np.arccos(self.heading.facing(task.batch).clip(-1, 1)) / np.pi
            paid = 0.2 + turned * (0.2 + 0.75 * (paid - 0.2))
        crouch = np.maximum(0.95 - height, 0) / (0.95 - _LOWEST)
        bent = np.square(np.abs(angles).max(1, initial=0) / _MOST_BENT) ** 2
        wobble = np.square(task.qvel[:, self.stance.turning] * self.stance.seconds).sum(1)
        faults = crouch**2 + bent + wobble + 4 * (1 - task.upright())
        return np.minimum(paid, paid / (1 + faults))

    def score(self, task: "ModelTask") -> Array:
        if not (task.age >= task.horizon).any():  # only a whole episode scores
            return np.zeros(task.copies)
        sideways, height, angles = self._faults(_mean(task, task.gait[:, 3:]))
        sound = (sideways < _DRIFT * self.tolerance) & (height > _LOWEST)
        return super().score(task) * (sound & (np.abs(angles) < _MOST_BENT).all(1))

    def describe(self) -> str:
        upright = f", standing at least {_LOWEST:.0%} as tall as it starts" * bool(self.stance)
        return super().describe() + upright


def _judged(task: "ModelTask") -> Array:
    return task.age >= task.horizon // 2


def _mean(task: "ModelTask", total: Array) -> Array:
    return total / (task.horizon - task.horizon // 2)
