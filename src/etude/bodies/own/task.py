"""ModelTask: a user's model as a task."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own import effects
from etude.bodies.own.actuators import MOTOR, MUSCLE
from etude.bodies.own.advice import recommended_for
from etude.bodies.own.design import Design
from etude.bodies.own.drive import drive_for
from etude.bodies.own.histories import Histories
from etude.bodies.own.loading import design_in, design_of
from etude.bodies.own.models import MARKERS
from etude.bodies.own.senses import Senses
from etude.bodies.own.spaces import PointSpace
from etude.bodies.own.variation import vary_model, vary_starts
from etude.bodies.own.velocity import Travel
from etude.bodies.physics import MujocoTask
from etude.core.errors import UsageError
from etude.core.spaces import Observations
from etude.core.stages import Stage
from etude.core.task import Features, Scene, Signal, Step
from etude.numerics.arrays import Array

_STIR = 0.01
"""A start that is not random is disturbed by up to this share of each joint's range."""


class ModelTask(MujocoTask):
    """A MuJoCo model as a task. A subclass names its `file`, and may replace any of `reward`,
    `terminated`, `score`, `observe` and `start`.

    `qpos`, `qvel`, `act`, `target` and the fields of `batch`, as in `batch.site("tip").xpos`, have
    a row for each copy.
    """

    file: ClassVar[str | Path]
    """A task file, or a model alone. It is sought beside the class's module, and then from here."""
    design: ClassVar[Design]
    declared_terms: ClassVar = {"miss": "The distance from the goal's target, in tolerances."}

    def __init_subclass__(cls) -> None:
        if "file" in vars(cls):
            module = getattr(inspect.getmodule(cls), "__file__", None)
            beside = Path(module or "x").parent / cls.file
            cls.design = design_of(beside if beside.exists() else Path(cls.file))
        if "design" in vars(cls):
            design, own = cls.design, vars(cls)
            cls.substeps = own.get("substeps", design.substeps)
            cls.horizon = own.get("horizon", design.horizon)
            cls.declared = design.declared | dict(cls.declared)
            cls.recommended = recommended_for(design) | dict(own.get("recommended", {}))
            cls.declared_terms = (
                cls.declared_terms if design.goal else own.get("declared_terms", {})
            )
        if hasattr(cls, "design"):
            cls.scored = cls.design.goal is not None or cls.score is not ModelTask.score
            if "binary_score" not in vars(cls) and cls.score is ModelTask.score:
                cls.binary_score = cls.design.keys.kind != "track"
            elif "binary_score" not in vars(cls) and "score" in vars(cls):
                cls.binary_score = False

    def __init__(self, copies: int, threads: int = 1) -> None:
        if not hasattr(self, "design"):
            raise UsageError('A ModelTask needs a line such as file = "task.toml".')
        design = self.design
        if not design.goal and type(self).reward is ModelTask.reward:
            raise UsageError(
                f"The task of {design.model_name} has no goal. Write a task file with a table "
                '[goal], and a line such as kind = "reach"; or a reward, in Python.'
            )
        self.goal, self.body, self.name = design.goal, design.body, type(self).__name__
        if design.sensors or not self.definition:  # a subclass may read any of them
            self.refresh_stage = design.model.sensor_needstage.max(initial=2)
        super().__init__(copies, threads)
        self.act = self.batch.bind("act")
        self.target = self.state["target"] = np.zeros((copies, self.goal.size if self.goal else 0))
        self.tally = self.state["tally"] = np.zeros(
            (copies, self.goal.tally_size if self.goal else 3)
        )
        self.gait = np.zeros((copies, self.goal.gait_size if self.goal else 0))
        if self.gait.size and not design.literal:
            self.state["gait"] = self.gait
        self.stride = np.ones((copies, max(self.gait.shape[1] - 3, 0)))
        self.draws = {x: np.zeros((copies, x.count)) for x in design.variations}
        self.state |= {f"drawn.{x.name}": rows for x, rows in self.draws.items()}
        self.drawn = tuple(f"drawn.{x.name}" for x in self.draws)
        self._histories, self.senses = Histories(self.body, self.batch), Senses(self)
        if self.draws and not design.stored:
            self._require_effects()

    def _require_effects(self) -> None:
        """Once for each class. The mark is set first, since the test makes tasks of that class."""
        kind, known = type(self), self.design.effective
        if (key := None if self.definition else kind) not in known:
            known.add(key)
            try:
                effects.require_effects(kind(effects.COPIES, 1), kind(effects.COPIES, 1))
            except BaseException:
                known.remove(key)
                raise

    def load_model(self) -> mujoco.MjModel:
        return self.design.model

    def action_range(self) -> tuple[Array, Array]:
        low, high = self.body.action_range
        return low, high

    @cached_property
    def observations(self) -> Observations:  # type: ignore[override]
        """Their names, found by calling each of a subclass's methods once."""
        rng, kept = np.random.default_rng(0), {name: x.copy() for name, x in self.state.items()}
        for array in (self.qpos, self.qvel, self.act, self.target, self.tally):
            array += rng.uniform(0.01, 0.02, array.shape)  # so that no two blocks are alike
        with np.errstate(all="ignore"):
            self.batch.forward()
            self._rehearse()
            names = self.senses.names_of(self.observe())
        for name, array in self.state.items():
            array[...] = kept[name]
        self.batch.forward()
        return Observations.vector(names[: len(names) - len(self.privileged)])

    def _rehearse(self) -> None:
        if self.goal:
            self.goal.begun(self, np.arange(0))
        blocks, idle = self.observe(), np.zeros((self.copies, self.model.nu))
        judged = {
            "reward": self.reward(idle),
            "terminated": self.terminated(),
            "score": self.score(),
        }
        for name, values in judged.items():
            if np.shape(values) != (self.copies,):
                raise UsageError(
                    f"{name} must give an array with a number for each copy, of shape "
                    f"({self.copies},), and gave shape {np.shape(values)}."
                )
        if not isinstance(blocks, list) or any(np.ndim(x) != 2 for x in blocks):
            raise UsageError("observe must give a list of arrays of shape (copies, columns).")

    @cached_property
    def drive(self) -> Stage | None:  # type: ignore[override]
        return drive_for(self.design, self.observations.names)

    @cached_property
    def features(self) -> Features | None:  # type: ignore[override]
        if not (
            isinstance(self.goal, Travel) and self.design.walks and (heading := self.goal.heading)
        ):
            return None
        own = self.names("qpos")[heading.quaternion], self.names("qvel")[heading.dof]
        return heading.features(self.observations.names, own)

    def reset(self, seeds: Sequence[int]) -> Array:
        _ = self.observations
        return super().reset(seeds)

    def begin(self, copies: Array) -> None:
        for variation, rows in self.draws.items():
            rows[copies] = [variation.draw(self.generators[i], self.parameters) for i in copies]
        if self.draws:
            vary_model(self.batch, self.draws, copies)
        self.tally[copies] = 0
        if goal := self.goal:
            for copy in copies:
                self.target[copy] = goal.draw(self, copy, self.generators[copy])
        self.batch.reset(copies, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for copy in copies:
            self.start(copy, self.generators[copy])
        if self.draws:
            vary_starts(self.batch, self.draws, copies)
            self._mend_starts(copies)
        self.settle(copies)
        if self._histories.needed:
            self._histories.fill(copies)
            self.settle(copies)
        if self.goal:
            self.goal.begun(self, copies)

    def _mend_starts(self, copies: Array) -> None:
        """Bring drawn starts back within the drawn joint limits and the equality constraints."""
        design = self.design
        for copy in copies if design.moves_starts else ():
            qpos = self.body.within_limits(self.qpos[copy], self.batch.model_of(copy))
            mujoco.mj_normalizeQuat(self.model, qpos)
            self.qpos[copy] = self.body.consistent(qpos)

    def settle(self, copies: Array) -> None:
        # A subclass may read forces, which would otherwise be left from another copy's step.
        self.batch.forward(
            copies, self.refresh_stage if self.definition else mujoco.mjtStage.mjSTAGE_ACC
        )

    def start(self, copy: int, rng: np.random.Generator) -> None:
        """Write one copy's starting state. Its target has been drawn."""
        body, model, starts = self.body, self.model, self.design.starts
        if starts is not None:
            self.qpos[copy] = starts[rng.integers(len(starts))]
        else:
            self.qpos[copy], stirred = body.rest, body.own & body.scalar & np.isfinite(body.high)
            shift = _STIR * body.stride(stirred) * rng.uniform(-1, 1, stirred.sum())
            self.qpos[copy, body.address[stirred]] += shift
            if body.keyframe is not None:
                self.qvel[copy] = model.key_qvel[body.keyframe]
                self.act[copy] = model.key_act[body.keyframe]
        for field, key in (("mocap_pos", model.key_mpos), ("mocap_quat", model.key_mquat)):
            if body.keyframe is not None and model.nmocap:
                self.batch.bind(field)[copy].flat = key[body.keyframe]
        if self.goal:
            self.goal.start(self, copy, rng)
        if starts is None:
            self.qpos[copy] = body.consistent(self.qpos[copy])

    def restore(self, state: dict[str, Any]) -> None:
        _ = self.observations
        super().restore(state)
        if self.draws:
            vary_model(self.batch, self.draws, np.arange(self.copies))
        self.settle(np.arange(self.copies))

    def advance(self, action: Array) -> Array:
        diverged = super().advance(action)
        if self.goal:
            self.goal.follow(self)
        return diverged

    def observe(self) -> list[Array]:
        """Blocks of columns. Add to these, or give others."""
        return self.senses.blocks()

    def miss(self) -> Array:
        """How far each copy is from its goal's target, in tolerances."""
        return self.goal.miss(self) if self.goal else np.zeros(self.copies)

    def reward(self, action: Array) -> Array:
        """For each copy, of the step that it has just taken under its row of `action`."""
        assert self.goal
        self.terms["miss"] = miss = self.miss()
        return self.goal.reward(self, miss) - self._effort @ np.square(self._exerted(action).T)

    def transition(self, action: Array) -> Step:
        self.terms.pop("miss", None)
        step = super().transition(action)
        if "miss" in self.shaping and "miss" not in self.terms:  # under a subclass's own reward
            self.terms["miss"] = self.miss()
        return step

    def _exerted(self, action: Array) -> Array:
        return action.clip(*self.design.useful_range) if self._saturates else action

    @cached_property
    def _saturates(self) -> bool:
        return not np.array_equal(self.design.useful_range, self.body.action_range)

    @cached_property
    def _effort(self) -> Array:
        """The cost of each action's square. A servo's target is no effort."""
        costs = [{MUSCLE: 0.1, MOTOR: 0.02}.get(x, 0) for x in self.body.actuators.kinds]
        return np.array(costs) / np.abs(self.design.useful_range).max(0) ** 2 / len(costs)

    def terminated(self) -> Array:
        """A free-standing body ends its episode by falling: by tilting too far, by touching the
        ground with more than its feet, or by collapsing."""
        top, root, stance = self.design.keys.top, self.body.root, self.design.stance
        fallen = np.zeros(self.copies, bool)
        if not root:
            return fallen
        if self.body.gravity.any():
            fallen |= self.upright() < np.cos(np.radians(top.fall_tilt))
        if top.fall_height is not None:
            axis = self.body.vertical
            sign = -1 if self.body.gravity[axis] > 0 else 1
            fallen |= sign * self.batch.xpos[:, root, axis] < top.fall_height
        if stance:
            fallen |= stance.is_down(self.batch)
        return fallen | self.goal.failed(self) if self.goal else fallen

    def upright(self) -> Array:
        """The cosine of each copy's tilt from how its root stands at the start."""
        return self.batch.xmat[:, self.body.root] @ self._level

    @cached_property
    def _level(self) -> Array:
        body, stance = self.body, self.design.stance
        up = stance.ground.up if stance else -body.gravity / np.linalg.norm(body.gravity)
        return np.outer(up, up @ body.posed(body.rest).xmat[body.root].reshape(3, 3)).ravel()

    def score(self) -> Array:
        """Each copy's score were its episode to end now: booleans, or numbers from 0 to 1."""
        if not self.goal:
            return np.zeros(self.copies)
        scores = self.goal.score(self)
        if self.design.keys.kind == "track" or not scores.any():
            return scores
        return scores * ~self.terminated()

    def conditions(self) -> dict[str, Array]:
        drawn = {x.name: rows.mean(1) for x, rows in self.draws.items()}
        return drawn | (self.goal.conditions(self) if self.goal else {})

    def signals(self, action: Array) -> dict[str, Signal]:
        signals, goal = super().signals(action), self.goal
        if goal and isinstance(goal.space, PointSpace):
            signals["point"] = Signal("xyz", goal.space.point.place(self.batch))
        if goal:
            labels = goal.space.labels if goal.space else ["speed"]
            signals["goal"] = Signal(labels, goal.aim(self).copy())
        return signals

    def scene(self) -> Scene:
        return Scene(self.model, self.design.view)

    def appearance(self) -> dict[str, Array]:
        fields = {x for v in self.draws for x in v.fields if "." not in x and x != "qpos0"}
        shown = {x: self.batch.expand(x)[0].copy() for x in fields}
        if self.goal and isinstance(space := self.goal.space, PointSpace):
            markers = [self.model.site(name).id for name in MARKERS]
            places = space.point.place(self.batch)[0], self.goal.aim(self)[0]
            for field, values in (
                ("site_pos", places),
                ("site_size", np.array([[0.4], [1]]) * space.tolerance),
            ):
                shown.setdefault(field, getattr(self.model, field).copy())[markers] = values
            shown["site_sameframe"] = 0 * self.model.site_sameframe
        return shown


def rewarded(kind: Any) -> Any:
    """The class; or for a model without a goal, one that earns nothing but can be moved."""
    if not hasattr(kind, "design") or kind.design.goal or kind.reward is not ModelTask.reward:
        return kind
    members = {"reward": lambda self, _: np.zeros(self.copies), "definition": kind.definition}
    return type("Idle", (kind,), members)


def as_stored(kind: Any, archive: bytes, origin: str) -> type[ModelTask]:
    """The class with the design that a run stored, if that came from the same files."""
    design = kind.design
    if not design.has_files_of(archive, origin):
        return kind
    if (stored := design_in(archive, origin)).resolved == design.resolved:
        return kind
    if vars(kind).get("definition"):
        return task_of(stored, kind.name)
    kept = ("__module__", "__qualname__", "horizon", "substeps", "recommended")
    return type(kind.__name__, (kind,), {x: getattr(kind, x) for x in kept} | {"design": stored})


def task_of(design: Design, name: str) -> type[ModelTask]:
    """The class for a task file. Its policies keep the design's files, and can rebuild it."""
    return type(name, (ModelTask,), {"design": design, "definition": design.archive, "name": name})
