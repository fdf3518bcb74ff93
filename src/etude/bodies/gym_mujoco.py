"""Gymnasium's MuJoCo tasks as batches: its models, and the same episodes from the same seeds."""

import warnings
from importlib.resources import files
from typing import ClassVar

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.physics import MujocoTask, Physics
from etude.core.spaces import Observations
from etude.core.task import Parameter
from etude.numerics.arrays import Array


class GymnasiumModel(MujocoTask):
    xml: ClassVar[str]
    refresh = False  # Gymnasium reads positions as the last substep left them

    def load_model(self) -> mujoco.MjModel:
        path = files("gymnasium") / "envs" / "mujoco" / "assets" / self.xml
        with warnings.catch_warnings(action="ignore"):  # of attributes that MuJoCo has deprecated
            return self.adjust(mujoco.MjSpec.from_file(str(path))).compile()

    def adjust(self, spec: mujoco.MjSpec) -> mujoco.MjSpec:
        """Add to the model without changing its physics."""
        return spec


class Reacher(GymnasiumModel):
    """A two-link arm touches a random target."""

    name, xml, substeps, horizon = "Reacher-v5", "reacher.xml", 2, 50
    camera = "above"
    observations = Observations.vector(
        [f"{f}.joint{i}" for f in ("cos", "sin") for i in (0, 1)]
        + ["target.x", "target.y", "qvel.joint0", "qvel.joint1", "error.x", "error.y"]
    )
    recommended: ClassVar = {
        "eval_episodes": 50,
        "test_episodes": 200,
        "gamma": 0.95,
        "ppo": {"steps": 400_000},
        "sac": {"steps": 150_000, "target_sd": 0.03, "temperature": 0.001},
    }

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.fingertip, self.target = (self.batch.body(x).xpos for x in ("fingertip", "target"))

    def adjust(self, spec: mujoco.MjSpec) -> mujoco.MjSpec:
        spec.worldbody.add_camera(name="above", pos=[0, 0, 0.8])
        return spec

    def start(self, copy: int, rng: np.random.Generator) -> None:
        self.qpos[copy] += rng.uniform(-0.1, 0.1, 4)
        while np.linalg.norm(goal := rng.uniform(-0.2, 0.2, 2)) >= 0.2:
            pass
        self.qpos[copy, 2:] = goal
        self.qvel[copy, :2] = rng.uniform(-0.005, 0.005, 4)[:2]

    def observe(self) -> list[Array]:
        angles, error = self.qpos[:, :2], (self.fingertip - self.target)[:, :2]
        return [np.cos(angles), np.sin(angles), self.qpos[:, 2:], self.qvel[:, :2], error]

    def reward(self, action: Array) -> Array:
        return -np.linalg.norm(self.fingertip - self.target, axis=1) - (action * action).sum(1)


def _start_noise(default: float) -> dict[str, Parameter]:
    return {"reset_noise_scale": Parameter(default, 0, 1, "Spread of the starting state.")}


_PPO = {"envs": 64}
_QUICK_PPO = _PPO | {"learning_rate": 2e-3, "final_rate": 0.1, "epochs": 8, "gae_lambda": 0.93}
_SAC = {"steps": 250_000, "updates": 1 / 24, "buffer": 50_000}


class Runner(GymnasiumModel):
    """Paid for forward speed and for staying healthy, and charged for effort."""

    horizon, camera = 1000, "track"
    effort_cost: ClassVar[float]
    healthy_reward: ClassVar[float] = 1.0
    unseen: ClassVar[int] = 1
    """Leading entries of qpos, the place on the floor, that are not observed."""
    normal_start_speed: ClassVar[bool] = False

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.observations = Observations.vector(self.observation_names())
        self.x = self.qpos[:, 0]
        self.last_x = self.state["last_x"] = np.zeros(copies)

    def observation_names(self) -> list[str]:
        return self.names("qpos")[self.unseen :] + self.names("qvel")

    def start(self, copy: int, rng: np.random.Generator) -> None:
        noise, nv = self.parameters["reset_noise_scale"], self.model.nv
        self.qpos[copy] += rng.uniform(-noise, noise, self.model.nq)
        normal = self.normal_start_speed
        self.qvel[copy] = (
            noise * rng.standard_normal(nv) if normal else rng.uniform(-noise, noise, nv)
        )
        self.last_x[copy] = self.qpos[copy, 0]

    def advance(self, action: Array) -> Array:
        diverged = super().advance(action)
        self.speed = (self.x - self.last_x) / self.dt
        self.last_x[:] = self.x
        self.fallen = ~self.healthy()
        return diverged

    def healthy(self) -> Array:
        return np.ones(self.copies, bool)

    def terminated(self) -> Array:
        return self.fallen

    def observe(self) -> list[Array]:
        speeds = np.minimum(np.maximum(self.qvel, -self.speed_limit), self.speed_limit)
        return [self.qpos[:, self.unseen :], speeds]

    def reward(self, action: Array) -> Array:
        effort = self.effort_cost * (action * action).sum(1)
        return self.speed + self.healthy_reward * ~self.fallen - effort


class HalfCheetah(Runner):
    """A planar cat runs."""

    name, xml, substeps = "HalfCheetah-v5", "half_cheetah.xml", 5
    effort_cost, healthy_reward, normal_start_speed = 0.1, 0.0, True
    declared = _start_noise(0.1)
    # A cheetah that flips stays on its back. Short episodes keep that from filling its experience.
    recommended: ClassVar = {
        "ppo": _PPO | {"steps": 800_000, "cut_episodes": 400, "gamma": 0.985, "gae_lambda": 0.92},
        "sac": _SAC | {"cut_episodes": 150, "gamma": 0.98, "buffer": 30_000},
    }


class Hopper(Runner):
    """One leg hops."""

    name, xml, substeps = "Hopper-v5", "hopper.xml", 4
    effort_cost, speed_limit = 1e-3, 10.0
    declared = _start_noise(5e-3)
    cheaper = Physics("Euler", 3)
    # With less noise or a shorter horizon it learns to dive forward; with a longer one, to stand.
    recommended: ClassVar = {
        "practice": 0.9,
        "ppo": _QUICK_PPO | {"steps": 700_000, "sd": 1.0, "gamma": 0.993},
        "sac": _SAC | {"n_step": 5},
    }

    def healthy(self) -> Array:
        tame = (np.abs(self.qpos[:, 2:]).max(1) < 100) & (np.abs(self.qvel).max(1) < 100)
        return tame & (self.qpos[:, 1] > 0.7) & (np.abs(self.qpos[:, 2]) < 0.2)


class Walker2d(Runner):
    """Two legs walk in a plane."""

    name, xml, substeps = "Walker2d-v5", "walker2d_v5.xml", 4
    effort_cost, speed_limit = 1e-3, 10.0
    declared = _start_noise(5e-3)
    cheaper = Physics("Euler", 2)
    recommended: ClassVar = {
        "practice": 0.9,
        "ppo": _QUICK_PPO | {"steps": 1_000_000, "sd": 0.7},
        "sac": _SAC | {"n_step": 5},
    }

    def healthy(self) -> Array:
        height = self.qpos[:, 1]
        return (height > 0.8) & (height < 2.0) & (np.abs(self.qpos[:, 2]) < 1.0)


class Ant(Runner):
    """Four legs walk."""

    name, xml, substeps = "Ant-v5", "ant.xml", 5
    effort_cost, unseen, normal_start_speed = 0.5, 2, True
    declared = _start_noise(0.1)
    cheaper = Physics("Euler", 3)
    persistent = True
    # Contact forces are three quarters of the observation, and only slow learning down.
    recommended: ClassVar = {
        "practice": 0.9,
        "hide": ["contact.*"],
        "critic_sees": "policy",
        "gamma": 0.97,
        "sd": 0.3,
        "ppo": _QUICK_PPO | {"steps": 1_200_000, "gae_lambda": 0.8, "epochs": 5},
        "sac": _SAC | {"steps": 400_000, "cut_episodes": 200, "temperature": 0.005},
    }

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.x = self.batch.body("torso").xpos[:, 0]
        self.sensed = self.batch.bind("cfrc_ext")
        self.contact = np.zeros(self.sensed.shape)
        self.scratch = mujoco.MjData(self.model)

    def adjust(self, spec: mujoco.MjSpec) -> mujoco.MjSpec:
        # With such a sensor, MuJoCo computes contact forces at the start of each substep.
        torso = {"objtype": mujoco.mjtObj.mjOBJ_BODY, "objname": "torso"}
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMELINACC, **torso)
        return spec

    def observation_names(self) -> list[str]:
        bodies = (self.model.body(i).name or f"body{i}" for i in range(1, self.model.nbody))
        wrench = ("rx", "ry", "rz", "x", "y", "z")
        return super().observation_names() + [f"contact.{b}.{a}" for b in bodies for a in wrench]

    def start(self, copy: int, rng: np.random.Generator) -> None:
        super().start(copy, rng)
        self.contact[copy] = 0

    def advance(self, action: Array) -> Array:
        diverged = super().advance(action)
        if self.practising:
            self.contact[:] = self.sensed
        else:  # Gymnasium takes the forces from the last Runge-Kutta stage, which no sensor sees
            for copy in range(self.copies):
                mujoco.mj_rnePostConstraint(self.model, self.batch.get_data(copy, self.scratch))
                self.contact[copy] = self.scratch.cfrc_ext
        self.contact.clip(-1, 1, self.contact)
        return diverged

    def healthy(self) -> Array:
        return (self.qpos[:, 2] >= 0.2) & (self.qpos[:, 2] <= 1.0)

    def observe(self) -> list[Array]:
        return [*super().observe(), self.contact[:, 1:].reshape(self.copies, -1)]

    def reward(self, action: Array) -> Array:
        return super().reward(action) - 5e-4 * (self.contact**2).sum((1, 2))
