"""From what a user gives `explore` to the Robot."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from etude.bodies.catalogue import batched_class, import_for_user, is_batched, make_task, task_name
from etude.bodies.engine import mujoco
from etude.bodies.fishing import Fishing
from etude.bodies.own.models import find_point
from etude.bodies.own.task import rewarded
from etude.core.errors import UsageError, unknown
from etude.core.narrowed import Narrowed
from etude.core.robot import Bezier, Box, Footage, Robot
from etude.core.synergies import Synergies
from etude.core.task import Task
from etude.numerics.arrays import Array


class PlanarArm(Robot):
    """Fifty joints of 15 degrees each way bring a hand to any point: explauto's benchmark."""

    name, labels = "planar-arm", ("x", "y")
    parameters = Box.of("parameters", (np.full(50, -np.pi / 12), np.pi / 12))
    outcomes = Box.of("outcomes", ([-1, -1], 1))

    def __init__(self, threads: int = 1) -> None:
        """It needs no threads."""

    def perform(self, parameters: Array, rng: np.random.Generator | None) -> Array:
        angles = parameters.cumsum(1)
        hand = 0.02 * np.column_stack([np.cos(angles).sum(1), np.sin(angles).sum(1)])
        return hand + (rng.normal(0, 0.02, hand.shape) if rng else 0)

    def test_goals(self) -> Array:
        """Those of 300 points on a sunflower spiral that lie within the arm's reach."""
        from matplotlib.path import Path

        i, curl = np.arange(300), np.linspace(0, 16, 2000)[:, None] - np.arange(50)
        turns = i * np.pi * (3 - np.sqrt(5))
        points = np.sqrt((i + 0.5) / 300)[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
        rim = self.perform(np.pi / 12 * curl.clip(0, 1), None)
        rim = rim[: np.flatnonzero(rim[:, 1] >= 0)[-1] + 1]
        return points[Path(np.vstack([rim, rim[::-1] * [1, -1]])).contains_points(points)]


def _widened(robot: Any) -> Any:
    changes = {"name": f"{robot.name}-large", "outcomes": Box(*(100 * x for x in robot.outcomes))}
    return type(
        robot.__name__, (robot,), changes | {"__doc__": "The same, in a space 100 times as wide."}
    )


ROBOTS: dict[str, Any] = {
    x.name: x for kind in (Fishing, PlanarArm) for x in (kind, _widened(kind))
}


class Function(Robot):
    """A user's own: function(parameters) -> outcome."""

    batch, simulated = 1, False

    def __init__(
        self, name: str, function: Callable[..., Any], parameters: Box, outcomes: Box
    ) -> None:
        self.name, self.function, self.parameters, self.outcomes = (
            name,
            function,
            parameters,
            outcomes,
        )
        self.labels = tuple(f"outcome {i}" for i in range(len(outcomes.low)))

    def perform(self, parameters: Array, rng: np.random.Generator | None) -> Array:
        return self.function(parameters[0].copy())


class Gesture(Robot):
    """Any MuJoCo task: its actions follow Bezier curves, and a site's last place is the outcome."""

    primitive: Bezier

    def __init__(
        self,
        source: Any,
        site: str,
        seconds: float,
        threads: int,
        synergies: Synergies | None = None,
    ) -> None:
        source = rewarded(batched_class(source)) or source
        task = make_task(source, 32 if is_batched(source) else 1, threads)
        self.name, self.batch, scene = task.name, task.copies, task.scene()
        try:
            if scene is None or task.actions.discrete or not task.dt:
                raise UsageError(f"{task.name} is not a MuJoCo task with continuous actions.")
            self.scene, self.data, self.dt = scene, mujoco.MjData(scene.model), task.dt
            self.site = find_point(scene.model, site)
            task = Narrowed(task, (), synergies) if synergies else task
        except UsageError:
            task.close()
            raise
        self.steps = int(np.clip(round(seconds / self.dt), 1, (task.horizon or np.inf) - 1))
        self._move(task)
        self.labels = tuple(f"{site}.{x}" for x in "xyz")
        centre, extent = scene.model.stat.center, scene.model.stat.extent
        self.outcomes = Box(centre - 10 * extent, centre + 10 * extent)

    def _move(self, task: Task) -> None:
        self.task, actions = task, task.actions
        self.primitive = Bezier(actions.names, actions.low, actions.high)
        self.parameters = self.primitive.box

    def _poses(self, parameters: Array, every: int) -> tuple[list[Array], Array]:
        """Joint positions at every so many steps from the last; and which episodes ended early."""
        task, count = self.task, len(parameters)
        curves = self.primitive.curves(parameters, np.linspace(0, 1, self.steps)).astype("f")
        task.reset([0] * task.copies)
        poses, ended = [], np.zeros(task.copies, bool)
        for t, action in enumerate(curves[np.arange(task.copies) % count].swapaxes(0, 1), 1):
            ended |= task.step(action).ended
            if (self.steps - t) % every == 0:
                poses.append(task.signals(action)["position"].values[:count])
        return poses, ended[:count]

    def perform(self, parameters: Array, rng: np.random.Generator | None) -> Array:
        (last,), ended = self._poses(parameters, self.steps)
        outcomes = np.full((len(last), 3), np.nan)
        for i in np.flatnonzero(~ended):
            self.data.qpos = last[i]
            mujoco.mj_kinematics(self.scene.model, self.data)
            outcomes[i] = self.site.place(self.data)
        return outcomes

    def test_goals(self) -> Array | None:
        """The outcomes of random movements, half of them at the bounds. They are those of all the
        actuators, so that a run through synergies is judged like one without."""
        if isinstance(self.task, Narrowed):
            whole = copy.copy(self)
            whole._move(self.task.whole)
            return whole.test_goals()
        drawn = np.random.default_rng(0).uniform(-2, 2, (96, len(self.parameters.low)))
        batches = np.split(self.parameters.within(drawn), 96 // self.batch)
        goals = np.vstack([self.perform(x, None) for x in batches])
        return goals[np.isfinite(goals[:, 0])] if np.isfinite(goals).any() else None

    def film(self, parameters: Array, goals: Array) -> Footage:
        every = max(1, round(0.05 / self.dt))
        poses = (self._poses(x[None], every)[0] for x in parameters)
        movements = [[{"position": x[0]} for x in frames] for frames in poses]
        return Footage(self.scene, movements, 1 / (every * self.dt))

    def close(self) -> None:
        self.task.close()


def make_robot(
    source: Any, settings: Any, threads: int, synergies: Synergies | None = None
) -> Robot:
    """`settings` are those of `explore`."""
    given = {
        x: Box.of(x, getattr(settings, x))
        for x in ("parameters", "outcomes")
        if getattr(settings, x)
    }
    name = task_name(source)
    if name not in ROBOTS and not settings.site:
        if len(given) < 2 or (isinstance(source, str) and ":" not in source):
            hint = (
                "Or name a MuJoCo task, and its site with --site. A function of your own (also as "
                "module:function) needs the bounds of its parameters and of its outcomes."
            )
            raise unknown("robot", name, ROBOTS, hint)
        return Function(name, _function(source), given["parameters"], given["outcomes"])
    if "parameters" in given or (name in ROBOTS and settings.site):
        raise UsageError(f"{name} has its own movements. Leave parameters and site unset.")
    robot = (
        ROBOTS[name](threads)
        if name in ROBOTS
        else Gesture(source, settings.site, settings.seconds, threads, synergies)
    )
    if (outcomes := given.get("outcomes", robot.outcomes)).low.shape != robot.outcomes.low.shape:
        robot.close()
        raise UsageError(f"outcomes needs a bound for each of {', '.join(robot.labels)}.")
    robot.outcomes = outcomes
    return robot


def _function(source: Any) -> Callable[..., Any]:
    if callable(source):
        return source
    module, _, name = source.rpartition(":")
    if not callable(function := getattr(import_for_user(module), name, None)):
        raise UsageError(f"The module {module!r} has no function {name!r}.")
    return function
