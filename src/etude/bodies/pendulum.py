"""Gymnasium's Pendulum-v1 as a batch. It is two lines of arithmetic, not a MuJoCo model."""

from typing import ClassVar

import numpy as np

from etude.bodies.batched import BatchedTask
from etude.bodies.engine import mujoco
from etude.core.spaces import Actions, Observations
from etude.core.task import Parameter, Scene, Signal
from etude.numerics.arrays import Array

_MODEL = """
<mujoco>
  <option timestep="0.05" gravity="0 0 -10"/>
  <asset><texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8"/></asset>
  <worldbody>
    <camera name="front" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body>
      <joint name="angle" axis="0 -1 0"/>
      <inertial pos="0 0 .5" mass="1" diaginertia=".083333333 .083333333 .001"/>
      <geom type="capsule" fromto="0 0 0 0 0 1" size=".07" rgba="1 .4 .3 1"/>
      <geom type="cylinder" fromto="0 -.1 0 0 .1 0" size=".04" rgba=".2 .2 .2 1"/>
    </body>
  </worldbody>
  <actuator><motor name="torque" joint="angle" ctrlrange="-2 2"/></actuator>
</mujoco>
"""
"""The same equations, but for the speed limit: for pictures, and for tuning a controller."""


class Pendulum(BatchedTask):
    """A weak motor swings a rod upright."""

    name, horizon, dt, speed_limit = "Pendulum-v1", 200, 0.05, 8.0
    observations = Observations.vector(["cos.angle", "sin.angle", "qvel.angle"])
    actions = Actions.vector(["torque"], -2.0, 2.0)
    declared: ClassVar = {"g": Parameter(10.0, 0, 100, "Gravity, m/s^2.")}
    drawn = ("gravity",)
    recommended: ClassVar = {
        "eval_episodes": 50,
        "test_episodes": 200,
        "gamma": 0.95,
        "ppo": {"steps": 300_000, "sd": 0.8},
        "lstm": {"steps": 400_000, "sd": 0.8, "memory": 32, "learning_rate": 2e-3},
        "sac": {"steps": 15_000, "envs": 8, "updates": 0.25},
    }

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.angle, self.speed, self.gravity = np.zeros((3, copies))
        self.state |= {"angle": self.angle, "speed": self.speed, "gravity": self.gravity}

    def begin(self, copies: Array) -> None:
        self.gravity[copies] = self.parameters["g"]
        for i in copies:
            self.angle[i], self.speed[i] = self.generators[i].uniform([-np.pi, -1], [np.pi, 1])

    def advance(self, action: Array) -> Array:
        torque, tilt = action[:, 0], (self.angle + np.pi) % (2 * np.pi) - np.pi
        self.cost = tilt**2 + 0.1 * self.speed**2 + 0.001 * torque**2
        self.speed += (1.5 * self.gravity * np.sin(self.angle) + 3 * torque) * self.dt
        self.speed.clip(-self.speed_limit, self.speed_limit, self.speed)
        self.angle += self.speed * self.dt
        return ~np.isfinite(self.speed)

    def observe(self) -> list[Array]:
        return [x[:, None] for x in (np.cos(self.angle), np.sin(self.angle), self.speed)]

    def reward(self, action: Array) -> Array:
        return -self.cost

    def signals(self, action: Array) -> dict[str, Signal]:
        return {
            "position": Signal(["angle"], self.angle[:, None].copy()),
            "velocity": Signal(["angle"], self.speed[:, None].copy()),
        }

    def scene(self) -> Scene:
        return Scene(mujoco.MjModel.from_xml_string(_MODEL), "front")
