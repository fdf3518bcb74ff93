"""What a task file's [goal] asks of the body: in general, and to reach a point or hold a pose."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.own.body import Body
from etude.bodies.own.keys import PoseKeys, ReachKeys
from etude.bodies.own.models import find_point, index_of
from etude.bodies.own.pace import crossing_times, timing
from etude.bodies.own.spaces import JointSpace, PointSpace, Space
from etude.core.errors import UsageError
from etude.core.task import Parameter
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask


class Goal(ABC):
    """What an episode asks of the body, and how it is rewarded and scored.

    A goal holds no state. Each copy's draw is in `task.target`, and its sums in `task.tally`.
    """

    names: list[str]
    """Of the columns that it adds to the observations."""
    size: int
    """Of a target."""
    timing: tuple[float, float]
    """Seconds for a step and for an episode, unless the file gives them."""
    dofs: Array
    """The degrees of freedom that matter to it."""
    tally_size = 3
    """Of a row of `task.tally`."""
    gait_size = 0
    """Of a row of `task.gait`."""
    space: Space | None = None
    declared: Mapping[str, Parameter] = {}
    random_start = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def draw(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> Array:
        """A target for one copy, whose model has been drawn."""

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

    def failed(self, task: "ModelTask") -> Array:
        """Which copies have ended their episodes, by a rule of the goal's own."""
        return np.zeros(task.copies, bool)

    def reward(self, task: "ModelTask", miss: Array) -> Array:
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
    def _chosen(self) -> Array:
        """The postures that give the targets. Where a body was left to settle, most postures lie
        where it hangs, which it reaches by doing nothing, so each place counts once."""
        if not self.space.postures.settled:
            return np.arange(len(self.space.places))
        cells = np.floor(self.space.places / self.space.tolerance)
        return np.unique(cells, axis=0, return_index=True)[1]

    @cached_property
    def targets(self) -> Array:
        """Of the model as it is written."""
        return self.space.places[self._chosen] if self.fixed is None else self.fixed[None]

    def draw(self, task: "ModelTask", copy: int, rng: np.random.Generator) -> Array:
        drawn, space = rng.integers(len(self.targets)), self.space
        if not task.design.reshapes or self.fixed is not None:
            return self.targets[drawn]
        model = task.batch.model_of(copy)
        posture = space.body.within_limits(space.postures.qpos[self._chosen[drawn]], model)
        return space.place_of(posture[None], model)[0]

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


def pose(body: Body, keys: PoseKeys, unchecked: bool) -> Arrive:
    if keys.pose and (keys.joints or keys.keyframe):
        raise UsageError("a pose names its own joints. Remove joints and keyframe.")
    if keys.degrees and not keys.pose:
        raise UsageError("degrees applies to the angles of a pose, and there is none. Remove it.")
    named, fixed = [*keys.pose] or keys.joints, None
    usual = body.own & body.scalar & (body.driven | np.isfinite(body.high))
    joints = body.joints(named) if named else np.flatnonzero(usual)
    space = JointSpace(body, joints, keys.tolerance)
    if keys.keyframe:
        fixed = body.model.key_qpos[index_of(body.model, "key", keys.keyframe), space.addresses]
    elif keys.pose:
        given = {dof: x for name, x in keys.pose.items() for dof in body.joints([name])}
        fixed = np.array([given[dof] for dof in joints])
        unit = np.where(body.hinges[joints] & keys.degrees, np.pi / 180, 1)
        fixed = space.checked(fixed[None], unit, "pose")[0]
    if fixed is not None and not unchecked:
        space.require_consistent(fixed[None], "the pose", 0.5)
    return Arrive(space, fixed)
