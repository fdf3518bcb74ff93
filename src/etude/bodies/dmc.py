"""DeepMind Control Suite tasks as batches, on the models that dm_control installs."""

import importlib.util
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.physics import MujocoTask
from etude.core.errors import extra
from etude.core.spaces import Observations, Part
from etude.numerics.arrays import Array

_SETTINGS: dict[str, Any] = {"envs": 64, "eval_episodes": 8, "sac": {"envs": 32}}


class Suite(MujocoTask):
    """A subclass gives `parts`, its observation as dm_control's dictionary."""

    horizon, substeps = 1000, 1
    domain: ClassVar[str]
    refresh_stage = mujoco.mjtStage.mjSTAGE_VEL
    recommended: ClassVar = _SETTINGS

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.scratch = mujoco.MjData(self.model)
        self.bind()
        parts = sorted(self.parts().items())  # as in any Dict space
        self.observations = Observations(
            tuple(f"{key}.{i}" for key, x in parts for i in range(x[0].size)),
            tuple(Part((key,), x.shape[1:]) for key, x in parts),
        )

    def load_model(self) -> mujoco.MjModel:
        package = importlib.util.find_spec("dm_control")  # importing it would start OpenGL
        with extra("dmc", self.name):
            if package is None or package.origin is None:
                raise ImportError("No module named 'dm_control'")
        file = Path(package.origin).with_name("suite") / f"{self.domain}.xml"
        with warnings.catch_warnings(action="ignore"):  # of attributes that MuJoCo has deprecated
            return mujoco.MjSpec.from_file(str(file)).compile()

    def bind(self) -> None:
        """Bind the fields that `parts` and `reward` read."""

    def parts(self) -> Mapping[str, Array]:
        raise NotImplementedError

    def observe(self) -> list[Array]:
        return [x.reshape(self.copies, -1) for _, x in sorted(self.parts().items())]

    def start(self, copy: int, rng: np.random.Generator) -> None:
        """Any angle for each hinge, and any place for each slider that has limits."""
        model = self.model
        drawn = model.jnt_limited.astype(bool) | (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
        ranges = np.where(model.jnt_limited[:, None], model.jnt_range, (-np.pi, np.pi))
        self.qpos[copy, drawn] = rng.uniform(*ranges[drawn].T)

    def sensor(self, name: str) -> Array:
        return self.batch.sensor(name).data


class PendulumSwingup(Suite):
    """A weak motor swings a pole up, and is paid only within 8 degrees of upright."""

    name, domain, camera = "dmc-pendulum-swingup", "pendulum", "fixed"
    # A novice is paid only when it starts near the top, so it needs many starts.
    recommended: ClassVar = _SETTINGS | {
        "ppo": {"sd": 1.0, "cut_episodes": 200, "gamma": 0.995},
        "sac": {"envs": 32, "persistence": 0.9, "cut_episodes": 250},
    }

    def parts(self) -> Mapping[str, Array]:
        angle = self.qpos[:, 0]
        return {"orientation": np.stack([np.cos(angle), np.sin(angle)], 1), "velocity": self.qvel}

    def reward(self, action: Array) -> Array:
        return 1.0 * (np.cos(self.qpos[:, 0]) >= np.cos(np.radians(8)))


class ReacherEasy(Suite):
    """A two-link arm holds its tip on a large target."""

    name, domain, camera, radius = "dmc-reacher-easy", "reacher", "fixed", 0.05
    drawn = ("target",)
    # A target is soon reached, and a long episode then teaches nothing more.
    recommended: ClassVar = _SETTINGS | {"cut_episodes": 100, "gamma": 0.97, "eval_episodes": 20}

    def bind(self) -> None:
        self.finger = self.batch.geom("finger").xpos
        self.target = self.state["target"] = np.zeros((self.copies, 2))

    def start(self, copy: int, rng: np.random.Generator) -> None:
        super().start(copy, rng)
        angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(0.05, 0.2)
        self.target[copy] = distance * np.sin(angle), distance * np.cos(angle)

    def parts(self) -> Mapping[str, Array]:
        away = self.target - self.finger[:, :2]
        return {"position": self.qpos, "to_target": away, "velocity": self.qvel}

    def reward(self, action: Array) -> Array:
        touching = self.radius + self.model.geom("finger").size[0]
        return 1.0 * (np.linalg.norm(self.target - self.finger[:, :2], axis=1) <= touching)

    def appearance(self) -> dict[str, Array]:
        places, sizes = self.model.geom_pos.copy(), self.model.geom_size.copy()
        target = self.model.geom("target").id
        places[target, :2], sizes[target, 0] = self.target[0], self.radius
        return {"geom_pos": places, "geom_size": sizes}


class ReacherHard(ReacherEasy):
    """The same, with a small target."""

    name, radius = "dmc-reacher-hard", 0.015


class FingerSpin(Suite):
    """A finger keeps a hinged body spinning."""

    name, domain, camera, substeps = "dmc-finger-spin", "finger", "cam0", 2
    recommended: ClassVar = _SETTINGS | {"gamma": 0.97, "ppo": {"sd": 0.8}}

    def load_model(self) -> mujoco.MjModel:
        model = super().load_model()
        model.joint("hinge").damping = 0.03
        model.site("target").rgba[3] = model.site("tip").rgba[3] = 0
        return model

    def bind(self) -> None:
        self.tip, self.axle = self.sensor("tip"), self.sensor("spinner")
        self.pads = self.sensor("touchtop"), self.sensor("touchbottom")
        self.touch = self.state["touch"] = np.zeros((self.copies, 2))

    def start(self, copy: int, rng: np.random.Generator) -> None:
        self.touch[copy] = 0
        while True:
            super().start(copy, rng)
            self.scratch.qpos = self.qpos[copy]
            mujoco.mj_fwdPosition(self.model, self.scratch)
            if not self.scratch.ncon:
                return

    def advance(self, action: Array) -> Array:
        diverged = super().advance(action)
        self.touch[:] = np.log1p(np.hstack(self.pads))
        return diverged

    def parts(self) -> Mapping[str, Array]:
        position = np.hstack([self.qpos[:, :2], (self.tip - self.axle)[:, ::2]])
        return {"position": position, "velocity": self.qvel, "touch": self.touch}

    def reward(self, action: Array) -> Array:
        return 1.0 * (self.qvel[:, 2] <= -15)


class CheetahRun(Suite):
    """A planar cat runs, and is paid in proportion up to 10 m/s."""

    name, domain, camera = "dmc-cheetah-run", "cheetah", "side"
    recommended: ClassVar = _SETTINGS | {"ppo": {"sd": 0.6, "gae_lambda": 0.92}}

    def bind(self) -> None:
        self.velocity = self.sensor("torso_subtreelinvel")

    def start(self, copy: int, rng: np.random.Generator) -> None:
        """It falls from a random posture for 2 s.

        dm_control takes the first of those steps with the forces of the model's own posture.
        """
        model, data, limited = self.model, self.scratch, self.model.jnt_limited.astype(bool)
        mujoco.mj_resetData(model, data)
        mujoco.mj_forward(model, data)
        data.qpos[limited] = rng.uniform(*model.jnt_range[limited].T)
        mujoco.mj_step2(model, data)
        self.qpos[copy], self.qvel[copy] = data.qpos, data.qvel

    def begin(self, copies: Array) -> None:
        super().begin(copies)
        self.batch.step(copies, 199, self.refresh_stage)

    def parts(self) -> Mapping[str, Array]:
        return {"position": self.qpos[:, 1:], "velocity": self.qvel}

    def reward(self, action: Array) -> Array:
        return np.clip(self.velocity[:, 0] / 10, 0, 1)


class WalkerWalk(Suite):
    """Two legs in a plane get up from any posture, and walk at 1 m/s."""

    name, domain, camera, substeps = "dmc-walker-walk", "walker", "side", 10
    recommended: ClassVar = _SETTINGS | {"gamma": 0.97, "cut_episodes": 250, "ppo": {"sd": 0.6}}

    def bind(self) -> None:
        self.frames, self.torso = self.batch.bind("xmat"), self.batch.body("torso").xpos
        self.velocity = self.sensor("torso_subtreelinvel")

    def parts(self) -> Mapping[str, Array]:
        frames = self.frames.reshape(self.copies, -1, 9)
        orientations = frames[:, 1:, (0, 2)].reshape(self.copies, -1)
        return {"orientations": orientations, "height": self.torso[:, 2], "velocity": self.qvel}

    def reward(self, action: Array) -> Array:
        standing = 0.1 ** ((np.maximum(1.2 - self.torso[:, 2], 0) / 0.6) ** 2)
        upright = (1 + self.frames.reshape(self.copies, -1, 9)[:, 1, 8]) / 2
        return (3 * standing + upright) / 4 * (5 * np.clip(self.velocity[:, 0], 0, 1) + 1) / 6


TASKS = (PendulumSwingup, ReacherEasy, ReacherHard, FingerSpin, CheetahRun, WalkerWalk)
