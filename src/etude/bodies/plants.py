"""The swing-up benchmarks of PILCO (Deisenroth and Rasmussen, 2011) and MC-PILCO (Amadio et al.,
2022), as MuJoCo models of uniform rods.

Observations are noisy positions and then velocities. Angles are absolute and never wrapped. The
reward is minus the saturating cost of the true state.
"""

from typing import Any, ClassVar

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.physics import MujocoTask
from etude.core.spaces import Observations
from etude.core.task import Scene, View
from etude.numerics.arrays import Array, Namespace
from etude.numerics.costs import Saturating

_TIMESTEP = 0.0125
_UPRIGHT, _CENTRED = np.radians(10), 0.1
_SLOW_LEARNERS = {
    "eval_episodes": 20,
    "test_episodes": 100,
    "gamma": 0.97,
    "ppo": {"steps": 1_000_000, "sd": 0.8},
    "sac": {"steps": 60_000, "envs": 8, "updates": 0.25},
}


class Plant(MujocoTask):
    """Rods in a chain, perhaps on a cart. An episode scores 1 if, throughout its last second, every
    rod is within 10 degrees of upright and the cart within 0.1 m of the middle."""

    scored, binary_score, refresh = True, True, False
    cart: ClassVar[bool] = False
    rods: ClassVar[int] = 1
    mass: ClassVar[float] = 0.5
    length: ClassVar[float] = 0.5
    friction: ClassVar[float] = 0.0
    """Of the first joint."""
    gravity: ClassVar[float] = 9.82
    limit: ClassVar[float]
    width: ClassVar[float] = 0.5
    """Of the cost, in metres of the tip's distance from its goal."""
    reach: ClassVar[float | None] = None
    """The rods' length as the cost has it, if that is not their length."""
    start_sd: ClassVar[Any] = 0.1
    sensor_sd: ClassVar[Any] = 0.01

    def __init__(self, copies: int, threads: int = 1) -> None:
        self.top = np.pi * (self.rods == 1)
        """The angle of an upright rod. As published, a single one hangs at 0."""
        self.angles = ["angle"] if self.rods == 1 else ["angle1", "angle2"]
        self.joints = ["x"] * self.cart + self.angles
        super().__init__(copies, threads)
        self.observations = Observations.vector(self.joints + [f"{x}_speed" for x in self.joints])
        self.absolute = np.eye(len(self.joints))
        """From MuJoCo's joints to the published coordinates."""
        self.absolute[-self.rods :, -self.rods :] = np.triu(np.ones(self.rods))
        self.stated_cost = self.published_cost()
        self.noise, self.held = np.zeros((copies, 2 * len(self.joints))), np.zeros(copies)
        self.state |= {"noise": self.noise, "held": self.held}

    def load_model(self) -> mujoco.MjModel:
        spec = mujoco.MjSpec.from_string(_SCENERY)
        spec.option.timestep, spec.option.gravity = _TIMESTEP, [0, 0, -self.gravity]
        body, hinge = spec.worldbody, np.zeros(3)
        if self.cart:
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[9, 0.01, 0.012], pos=[0, 0.1, 0])
            body = body.add_body(mass=0.5, inertia=[1e-3] * 3, explicitinertial=True, ipos=hinge)
            body.add_joint(name="x", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0])
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.12, 0.02, 0.06])
        tip, inertia = np.array([0, 0, self.length * np.cos(self.top)]), self.mass * self.length**2
        for name in self.angles:
            body = body.add_body(pos=hinge, mass=self.mass, ipos=tip / 2, explicitinertial=True)
            body.inertia, hinge = np.array([1, 1, 1e-3]) * inertia / 12, tip
            body.add_joint(name=name, axis=[0, -1, 0])
            rod = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, fromto=[0, 0, 0, *tip])
            rod.size[0], rod.rgba = 0.025, [1, 0.4, 0.3, 1]
        for i, name in enumerate(["x"] if self.cart else self.angles):
            motor = spec.add_actuator(
                name="force" if self.cart else name.replace("angle", "torque")
            )
            motor.trntype, motor.target = mujoco.mjtTrn.mjTRN_JOINT, name
            motor.ctrlrange = [-self.limit, self.limit]
            if i:  # as published, this torque has no reaction on the first rod
                tendon = spec.add_tendon(name="absolute")
                for joint in self.angles:
                    tendon.wrap_joint(joint, 1.0)
                motor.trntype, motor.target = mujoco.mjtTrn.mjTRN_TENDON, "absolute"
        model = spec.compile()
        model.dof_damping[0] = self.friction
        return model

    def published_cost(self) -> Any:
        columns, reach, up = 2 * len(self.joints), self.reach or self.length, np.cos(self.top)
        matrix = np.zeros((columns + 2 * self.rods, 2))
        matrix[0, 0] = self.cart
        matrix[columns : -self.rods, 0], matrix[-self.rods :, 1] = -up * reach, up * reach
        turns = np.eye(columns)[:, self.cart : len(self.joints)]
        return Saturating(turns, matrix / self.width, np.array([0, self.rods * reach / self.width]))

    @property
    def truth(self) -> Array:
        """The observations without their noise."""
        return np.concatenate([self.qpos @ self.absolute, self.qvel @ self.absolute], 1)

    def place(self, copy: int, state: Array) -> None:
        self.qpos[copy], self.qvel[copy] = state.reshape(2, -1) @ np.linalg.inv(self.absolute)

    def start(self, copy: int, rng: np.random.Generator) -> None:
        state, self.noise[copy] = rng.standard_normal((2, self.noise.shape[1]))
        state *= self.start_sd
        state[self.cart : len(self.joints)] += np.pi - self.top
        self.place(copy, state)
        self.held[copy] = 0

    def advance(self, action: Array) -> Array:
        self.before = self.truth
        diverged = super().advance(action)
        self.noise[:] = [rng.standard_normal(self.noise.shape[1]) for rng in self.generators]
        truth = self.truth
        upright = (self.tilt(truth[:, self.cart : len(self.joints)]) < _UPRIGHT).all(1)
        self.held[:] = (self.held + 1) * upright * (np.abs(self.cart * truth[:, 0]) < _CENTRED)
        return diverged

    def tilt(self, angles: Array) -> Array:
        return np.arccos(np.cos(angles - self.top))

    def observe(self) -> list[Array]:
        return [self.truth + self.noise * self.sensor_sd]

    def reward(self, action: Array) -> Array:
        return -self.stated_cost(np, self.truth)

    def score(self) -> Array:
        return (self.held >= round(1 / self.dt)).astype(float)

    def scene(self) -> Scene:
        distance = 3.2 * self.rods * self.length + 1.0 * self.cart
        return Scene(self.model, View((0, 0, 0), distance, 90.0, 0.0))


_SCENERY = """
<mujoco>
  <option integrator="RK4"><flag contact="disable"/></option>
  <asset><texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8"/></asset>
</mujoco>
"""


def _recommended(trials: int, *angles: str, **more: Any) -> dict[str, Any]:
    return _SLOW_LEARNERS | {"pilco": {"trials": trials, "angles": list(angles), **more}}


class PendulumSwingup(Plant):
    """PILCO's pendulum, whose motor is too weak to lift it."""

    name, substeps, horizon = "pendulum-swingup", 8, 40
    mass, length, friction, limit = 1.0, 1.0, 0.01, 2.5
    sensor_sd = (0.01, 0.1)
    recommended = _recommended(4, "angle")


class CartpoleSwingup(Plant):
    """PILCO's cart-pole: swing up and balance."""

    name, substeps, horizon = "cartpole-swingup", 8, 40
    cart, friction, limit, width = True, 0.1, 10.0, 0.25
    recommended = _recommended(4, "angle")


class McCartpole(CartpoleSwingup):
    """MC-PILCO's cart-pole: 3 s at 20 Hz, with a wider cost."""

    name, substeps, horizon = "cartpole-mc", 4, 60
    gravity, start_sd = 9.81, 0.01

    def published_cost(self) -> Any:
        return _half_a_turn

    def tilt(self, angles: Array) -> Array:
        return np.abs(np.abs(angles) - np.pi)

    def reward(self, action: Array) -> Array:
        return -self.stated_cost(np, self.before)


def _half_a_turn(xp: Namespace, x: Array) -> Array:
    return 1 - xp.exp(-(((xp.abs(x[..., 1]) - np.pi) / 3) ** 2) - x[..., 0] ** 2)


class DoublePendulum(Plant):
    """PILCO's two rods with two weak motors."""

    name, substeps, horizon = "double-pendulum", 8, 30
    rods, limit, start_sd = 2, 2.0, (0.01, 0.01, 0.1, 0.1)
    recommended = _recommended(8, "angle1", "angle2")


class CartDoublePendulum(Plant):
    """PILCO's hardest swing-up: two free rods on a cart."""

    name, substeps, horizon = "cart-double-pendulum", 4, 100
    cart, rods, length, friction, limit, reach = True, 2, 0.6, 0.1, 20.0, 1.0
    start_sd = (0.1, 0.01, 0.01, 0.1, 0.1, 0.1)
    recommended = _recommended(
        25,
        "angle1",
        "angle2",
        abort=True,
        updates=0,
        plans=8,
        plan_iterations=100,
        caution=4.0,
        basis=450,
    )


PLANTS = (PendulumSwingup, CartpoleSwingup, McCartpole, DoublePendulum, CartDoublePendulum)
