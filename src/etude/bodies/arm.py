"""`arm-reach`: four joints and fourteen muscles bring a fingertip to a random target."""

from importlib.resources import files
from typing import ClassVar

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.physics import MujocoTask
from etude.core.spaces import Observations
from etude.core.task import Parameter
from etude.numerics.arrays import Array

TOLERANCE = 0.02
"""An episode scores 1 if it ends with the fingertip this close to the target, in metres."""


class ArmReach(MujocoTask):
    """A muscle-driven arm reaches for a random target in 3D."""

    name, substeps, horizon, scored, camera = "arm-reach", 4, 50, True, "side"
    binary_score = True
    declared: ClassVar = {
        "spread": Parameter(0.85, 0, 1, "Share of each joint's range that starts and targets span.")
    }
    recommended: ClassVar = {
        "eval_episodes": 100,
        "test_episodes": 500,
        "gamma": 0.9,
        "ppo": {"steps": 800_000},
        "sac": {"steps": 150_000},
    }

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        places = [f"{name}.{axis}" for name in ("fingertip", "target", "error") for axis in "xyz"]
        body = self.names("qpos") + self.names("qvel") + self.names("act")
        self.observations = Observations.vector(body + places)
        self.act, self.target = self.batch.bind("act"), self.batch.bind("mocap_pos")[:, 0]
        self.fingertip = self.batch.site("fingertip").xpos
        self.scratch = mujoco.MjData(self.model)

    def load_model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(
            (files("etude.bodies") / "assets/arm.xml").read_text()
        )

    def action_range(self) -> tuple[Array, Array]:
        return -1.0, 1.0

    def controls(self, action: Array) -> Array:
        """Excitation. The square makes a novice's action of 0 a light co-contraction."""
        return ((action + 1) / 2) ** 2

    def start(self, copy: int, rng: np.random.Generator) -> None:
        low, high = self.model.jnt_range.T
        offsets = self.parameters["spread"] * rng.uniform(-0.5, 0.5, (2, self.model.nq))
        self.qpos[copy], self.scratch.qpos = (low + high) / 2 + offsets * (high - low)
        mujoco.mj_kinematics(self.model, self.scratch)
        self.target[copy] = self.scratch.site("fingertip").xpos

    def conditions(self) -> dict[str, Array]:
        places = {f"target.{axis}": x for axis, x in zip("xyz", self.target.T, strict=True)}
        return {"starting distance": self.distance()} | places

    def distance(self) -> Array:
        return np.sqrt(((self.target - self.fingertip) ** 2).sum(1))

    def observe(self) -> list[Array]:
        error = self.target - self.fingertip
        return [self.qpos, self.qvel, self.act, self.fingertip, self.target, error]

    def reward(self, action: Array) -> Array:
        distance = self.distance()
        return np.exp(-distance / 0.04) - 2 * distance - 0.5 * (self.act**2).mean(1)

    def score(self) -> Array:
        return (self.distance() < TOLERANCE).astype(float)
