"""What a task file's [goal] asks of the body: to reach a point, hold a pose or keep a speed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.own.body import HINGE, Body
from etude.bodies.own.keys import PoseKeys, ReachKeys, VelocityKeys, require_range
from etude.bodies.own.models import find_point, index_of, names_of
from etude.bodies.own.pace import crossing_times, timing
from etude.bodies.own.spaces import JointSpace, PointSpace, Space
from etude.core.errors import UsageError
from etude.core.task import Parameter
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask


class Goal(ABC):
    """It never changes. What a copy drew is in `task.target`, and any sum in `task.tally`."""

    names: list[str]
    """Of the columns that it adds to the observations."""
    size: int
    """Of a target."""
    timing: tuple[float, float]
    """Seconds for a step and for an episode, unless the file gives them."""
    dofs: Array
    """The degrees of freedom that matter to it."""
    space: Space | None = None
    declared: Mapping[str, Parameter] = {}
    random_start = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def draw(self, task: "ModelTask", rng: np.random.Generator) -> Array:
        """A target."""

    def start(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> None:  # noqa: B027
        """Put a copy where its target would have it begin."""

    @abstractmethod
    def observe(self, task: "ModelTask") -> list[Array]: ...

    @abstractmethod
    def miss(self, task: "ModelTask") -> Array:
        """How far each copy is from its target, in tolerances."""

    @abstractmethod
    def describe(self) -> str: ...

    def begun(self, task: "ModelTask", copies: Array) -> None:  # noqa: B027
        """These copies' episodes have begun, and their positions are up to date."""

    def follow(self, task: "ModelTask") -> None:  # noqa: B027
        """After each step."""

    def reward(self, miss: Array) -> Array:
        """The logarithm gives a slope at every scale. It is 1 on target and about 0 far off."""
        return 1 - np.log1p(miss) / np.log(35)

    def score(self, task: "ModelTask") -> Array:
        return 1.0 * (self.miss(task) < 1)

    def conditions(self, task: "ModelTask") -> dict[str, Array]:
        return {}

    def aim(self, task: "ModelTask") -> Array:
        """Each copy's target now."""
        return task.target


class Arrive(Goal):
    """End an episode at a target in some space. Targets are where random postures lie."""

    space: Space
    random_start = True

    def __init__(self, space: Space, fixed: Array = None) -> None:
        self.space, self.fixed, self.dofs, self.size = space, fixed, space.dofs, len(space.labels)
        self.names = space.names
        self.timing = timing(crossing_times(space.body, space.dofs))

    @cached_property
    def targets(self) -> Array:
        return self.space.places if self.fixed is None else self.fixed[None]

    def draw(self, task: "ModelTask", rng: np.random.Generator) -> Array:
        return self.targets[rng.integers(len(self.targets))]

    def observe(self, task: "ModelTask") -> list[Array]:
        return self.space.observe(task, task.target)

    def miss(self, task: "ModelTask") -> Array:
        return self.space.miss(task, task.target)

    def conditions(self, task: "ModelTask") -> dict[str, Array]:
        drawn = {f"target.{x}": y for x, y in zip(self.space.labels, task.target.T, strict=True)}
        return {"starting miss": self.miss(task)} | drawn

    def describe(self) -> str:
        many = "one target" if self.fixed is not None else f"one of {len(self.targets):,} targets"
        return f"end with {self.space.describe()} of {many}"


def reach(body: Body, keys: ReachKeys) -> Arrive:
    return Arrive(PointSpace(body, find_point(body.model, keys.site, keys.offset), keys.tolerance))


def pose(body: Body, keys: PoseKeys) -> Arrive:
    if keys.pose and (keys.joints or keys.keyframe):
        raise UsageError("a pose names its own joints. Remove joints and keyframe.")
    if keys.degrees and not keys.pose:
        raise UsageError("degrees applies to the angles of a pose, and there is none. Remove it.")
    named, fixed = [*keys.pose] or keys.joints, None
    joints = body.joints(named) if named else np.flatnonzero(body.own & body.scalar)
    space = JointSpace(body, joints, keys.tolerance)
    if keys.keyframe:
        fixed = body.model.key_qpos[index_of(body.model, "key", keys.keyframe), space.addresses]
    elif keys.pose:
        given = {dof: x for name, x in keys.pose.items() for dof in body.joints([name])}
        fixed = space.checked(np.array([[given[dof] for dof in joints]]), keys.degrees, "pose")[0]
    return Arrive(space, fixed)


class Velocity(Goal):
    """Keep a speed. It is judged by its mean over the second half of the episode."""

    size, timing = 1, (0.025, 10.0)

    def __init__(self, body: Body, keys: VelocityKeys) -> None:
        if not keys.speed:
            raise UsageError("there must be a line such as speed = 1.0.")
        require_range("speed", keys.speed)
        if not (top := float(np.abs(keys.speed).max())):
            raise UsageError('a speed of 0 has no scale. To keep still, use kind = "pose".')
        self.top, self.tolerance, self.dofs = top, keys.tolerance * top, body.own
        self.declared = {
            "speed_min": Parameter(keys.speed[0], -1e6, 1e6, "The least speed asked for."),
            "speed_max": Parameter(keys.speed[-1], -1e6, 1e6, "The greatest."),
        }
        self.names, self.address = ["speed", "target"], None
        if keys.joint:
            self._turning(body, keys)
        else:
            self._travelling(body, keys)

    def _turning(self, body: Body, keys: VelocityKeys) -> None:
        if keys.body or keys.direction != (1, 0, 0):
            raise UsageError("a joint has its own direction. Remove body and direction.")
        dof = body.joints([str(keys.joint)])[0]
        if body.limited[dof] or not body.moved[dof]:
            cause = "has limits" if body.limited[dof] else "is moved by no actuator"
            raise UsageError(f"the joint {keys.joint!r} {cause}, so it cannot keep a speed.")
        self.address, self.what = body.address[dof], f"the joint {keys.joint}"
        self.unit = "rad/s" if body.kind[dof] == HINGE else "m/s"

    def _travelling(self, body: Body, keys: VelocityKeys) -> None:
        self.part = index_of(body.model, "body", keys.body) if keys.body else body.root
        if not (body.carrying(self.part) & np.isinf(body.high)).any():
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
        self.unit = "m/s"

    def _distance(self, task: "ModelTask") -> Array:
        if self.address is not None:
            return task.qpos[:, self.address]
        return task.batch.subtree_com[:, self.part] @ self.direction

    def draw(self, task: "ModelTask", rng: np.random.Generator) -> Array:
        return rng.uniform(task.parameters["speed_min"], task.parameters["speed_max"])

    def begun(self, task: "ModelTask", copies: Array) -> None:
        task.tally[copies, 0] = self._distance(task)[copies]

    def follow(self, task: "ModelTask") -> None:
        last, speed, total = task.tally.T
        speed[:] = (self._distance(task) - last) / task.dt
        last[:] = self._distance(task)
        total += speed * (task.age >= task.horizon // 2)

    def observe(self, task: "ModelTask") -> list[Array]:
        return [task.tally[:, 1:2], task.target]

    def miss(self, task: "ModelTask") -> Array:
        return np.abs(task.tally[:, 1] - task.target[:, 0]) / self.tolerance

    def reward(self, miss: Array) -> Array:
        """A fifth of it is for staying up."""
        return 1 - 0.8 * np.minimum(miss * self.tolerance / self.top, 2)

    def score(self, task: "ModelTask") -> Array:
        mean = task.tally[:, 2] / (task.horizon - task.horizon // 2)
        return 1.0 * (np.abs(mean - task.target[:, 0]) < self.tolerance)

    def conditions(self, task: "ModelTask") -> dict[str, Array]:
        return {"speed": task.target[:, 0]}

    def describe(self) -> str:
        speeds = " to ".join(dict.fromkeys(f"{x.default:g}" for x in self.declared.values()))
        return f"move {self.what} at {speeds} {self.unit}, to within {self.tolerance:.3g}"
