"""Design: all that a task file and its model come to. It is worked out once for all copies."""

import json
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from etude.bodies.engine import mujoco
from etude.bodies.own import goals, packing
from etude.bodies.own.body import Body
from etude.bodies.own.ground import add_floor
from etude.bodies.own.keys import Keys, TopKeys, within
from etude.bodies.own.models import matching, names_of
from etude.bodies.own.postures import find_postures
from etude.bodies.own.stance import stance_of
from etude.bodies.own.tracking import Track
from etude.bodies.own.variation import Variation, make_room
from etude.bodies.own.velocity import Spin, Travel, Velocity
from etude.bodies.views import view_of
from etude.core.errors import UsageError
from etude.core.files import VERSIONS
from etude.core.task import View
from etude.numerics.arrays import Array

MAX_HORIZON, TIMING = 100_000, "timing.json"
_SHAPES = ("_pos", "_quat", "_axis", "jnt_range")


class Stored(NamedTuple):
    """What a run keeps beside a task's files, so that the task stays as its policy knew it."""

    format: int
    """In format 1 the model, its control ranges and [vary] are taken as written, a body starts one
    way round, and a motion's tolerance ignores its size."""
    substeps: int
    horizon: int


class Design:
    def __init__(
        self,
        keys: Keys,
        spec: mujoco.MjSpec,
        model: mujoco.MjModel,
        motion: Path | None,
        files: packing.Files,
        stored: Stored | None = None,
    ) -> None:
        """`model` is compiled from `spec`, whose files must be in place."""
        self.keys, self.files, self.stored, top = keys, files, stored, keys.top
        self.model_name = Path(top.model.replace("\\", "/")).name
        self.literal = stored is not None and stored.format == 1
        self.model, self.body = model, Body(model, top.actions, top.start, self.literal)
        self.floor_added = False
        if not self.literal:
            self._complete(spec)
        body = self.body
        self.stance = stance_of(body, top)
        self._check_falling()
        with within("goal"):
            self.goal = self._goal(motion)
        self.variations = []
        for name, table in keys.vary.items():
            with within(f"vary.{name}"):
                self.variations.append(Variation(self.model, body, name, table, self.literal))
        fields = (field for x in self.variations for field in x.fields)
        self.reshapes = not self.literal and any(x.endswith(_SHAPES) for x in fields)
        """Whether the draws change the limbs' lengths, axes or ranges, and so what they reach."""
        drawn = {field for x in self.variations for field in x.draws if (x.draws[field] >= 0).any()}
        self.moves_starts = not self.literal and bool(drawn & {"qpos", "jnt_range"})
        """Whether the draws change where episodes start, or the limits that a start must keep."""
        self.declared = dict(self.goal.declared if self.goal else {})
        for variation in self.variations:
            if variation.declared.keys() & self.declared.keys():
                raise UsageError(f"the goal has a {variation.name}. Call that [vary] another name.")
            self.declared |= variation.declared
        self.sensors = matching(names_of(self.model, "sensor"), top.sensors, "sensor")
        self.resolved = stored or Stored(VERSIONS["timing"], *self._timing())
        _, self.substeps, self.horizon = self.resolved
        self.dt = self.substeps * self.model.opt.timestep
        self.starts = self._starts()
        self.effective: set[type | None] = set()
        """The subclasses in which every variation is known to act; None for the task file's own."""

    def _complete(self, spec: mujoco.MjSpec) -> None:
        """Add what the task needs and the model lacks: a floor, contact pairs, delay buffers."""
        top, given = self.keys.top, self.model
        if self.model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_ACTUATION:
            raise UsageError(
                'the model has actuation="disable", so nothing can move it. Remove that.'
            )
        if top.floor and add_floor(spec, self.body):
            self.model, self.floor_added = spec.compile(), True
        for name, table in self.keys.vary.items():
            later = [x.parameters.get(f"{name}_max", 0) for x in top.curriculum]
            with within(f"vary.{name}"):
                if make_room(spec, self.model, table, later):
                    self.model = spec.compile()
        if self.model is not given:
            self.body = Body(self.model, top.actions, top.start, self.literal)

    def _check_falling(self) -> None:
        top, body = self.keys.top, self.body
        tilts = top.fall_tilt != TopKeys().fall_tilt
        if not body.root and (tilts or top.fall_height is not None or not top.floor):
            raise UsageError(
                "the body is fixed, so it cannot fall. Remove fall_tilt, fall_height and floor."
            )
        if tilts and not body.gravity.any() and not self.stored:
            raise UsageError("the model has no gravity, so no tilt is a fall. Remove fall_tilt.")

    def _goal(self, motion: Path | None) -> goals.Goal | None:
        body, kind, keys = self.body, self.keys.kind, self.keys.goal
        if motion:
            return Track(body, keys, motion, self.literal)
        if kind == "velocity":
            return (
                Spin(body, keys)
                if keys.joint
                else Travel(body, keys, self.stance, not self.literal)
            )
        if kind == "pose":
            return goals.pose(body, keys, self.literal)
        return goals.reach(body, keys) if kind else None

    @property
    def walks(self) -> bool:
        """Whether the goal is to travel on its feet."""
        return isinstance(self.goal, Travel) and bool(self.goal.stance) and not self.literal

    @cached_property
    def useful_range(self) -> Array:
        """The part of each control's range in which its force responds, of shape (2, controls)."""
        declared = self.body.action_range
        return declared if self.literal else self.body.actuators.useful_range(declared)

    def _timing(self) -> tuple[int, int]:
        top, timestep = self.keys.top, self.model.opt.timestep
        step, seconds = self.goal.timing if self.goal else Velocity.timing
        substeps = max(1, round((1 / top.rate if top.rate else step) / timestep))
        if top.rate and abs(substeps * timestep * top.rate - 1) > 0.01:
            near = sorted(
                {1 / (k * timestep) for k in (max(1, substeps - 1), substeps, substeps + 1)}
            )
            raise UsageError(
                f"a rate of {top.rate:g} is no whole number of physics steps of {timestep:g} s. "
                f"Choose {' or '.join(f'{x:.4g}' for x in near)}, or change the model's timestep."
            )
        horizon = round((top.seconds or seconds) / (substeps * timestep))
        if not 2 <= horizon <= MAX_HORIZON:
            raise UsageError(
                f"an episode would have {horizon:,} steps, and may have 2 to {MAX_HORIZON:,}. "
                "Change seconds or rate."
            )
        return substeps, horizon

    def _starts(self) -> Array | None:
        """The postures that episodes begin in, if they are random."""
        start, goal, body = self.keys.top.start, self.goal, self.body
        usual = goal is not None and goal.random_start and not body.root
        if not (usual if start is None else start.lower() == "random"):
            return None
        if goal and goal.space:
            return goal.space.postures.starts
        return find_postures(body, body.own).starts

    def describe_start(self) -> str:
        if self.starts is not None:
            return "at rest, in a random posture"
        if self.keys.kind == "track" and self.keys.top.start is None:
            return "on the motion"
        facing = ", facing any way" * (isinstance(self.goal, Travel) and self.goal.any_heading)
        if (key := self.body.keyframe) is not None:
            return f"near the keyframe {names_of(self.model, 'key')[key]}{facing}"
        return f"near the model's own posture{facing}"

    @cached_property
    def view(self) -> View:
        """Of the mechanism, and all that it can reach."""
        body, space = self.body, self.goal.space if self.goal else None
        postures = space.postures.qpos[:100] if space and not body.root else [body.rest]
        return view_of(self.model, postures, body.parts, body.root)

    @cached_property
    def archive(self) -> bytes:
        """A zip from which `design_in` rebuilds it."""
        return packing.zipped(self.files | {TIMING: json.dumps(self.resolved._asdict()).encode()})

    def has_files_of(self, archive: bytes, origin: str) -> bool:
        stored = packing.unzipped(archive, origin)
        return self.files == {name: x for name, x in stored.items() if name != TIMING}
