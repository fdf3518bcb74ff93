"""`fishing`: a six-joint arm casts a float, after Nguyen, Baranes and Oudeyer (2011).

The line is let go as the movement ends. Reeds stand round the lake and stop any cast that reaches
them. In one place they are low enough for a high lob to clear them, and a pond lies behind.
"""

from importlib.resources import as_file, files

import numpy as np
from mujoco.rollout import Rollout

from etude.bodies.engine import column_names, mujoco
from etude.core.files import read_arrays
from etude.core.robot import Bezier, Box, Demonstrations, Footage, Robot
from etude.core.task import Scene, View
from etude.numerics.arrays import Array

LAKE, POND, BANK = 3.0, 3.5, 5.0
"""The radii, in metres, at which the reeds begin, the pond begins, and the pond ends."""
GAP_BEARING, GAP_WIDTH, GAP_HEIGHT = np.radians(90), np.radians(60), 0.8
NOISE = 0.02
"""Of each parameter, as a share of half its range. Its effect depends on the cast."""
DRAG, GRAVITY = 1.5, 9.81
"""The float's, in 1/s and m/s^2."""
_STEPS, _FPS = 240, 20
_ASSETS = files("etude.bodies") / "assets"


def flight(place: Array, speed: Array, time: Array) -> Array:
    """Where a float that was let go is, so much later."""
    sink, time = np.array([0, 0, GRAVITY / DRAG]), np.asarray(time)[..., None]
    return place + (speed + sink) * -np.expm1(-DRAG * time) / DRAG - sink * time


def splash_time(place: Array, speed: Array) -> Array:
    """By Newton's method, which cannot overshoot from this late a start."""
    sink = GRAVITY / DRAG
    time = (place[:, 2].clip(0) + np.abs(speed[:, 2] + sink) / DRAG) / sink + 0.1
    for _ in range(8):
        falling = (speed[:, 2] + sink) * np.exp(-DRAG * time) - sink
        time = (time - flight(place, speed, time)[:, 2] / np.minimum(falling, -1e-3)).clip(0)
    return time


def flight_time(place: Array, speed: Array) -> Array:
    """Until the water or the reeds stop it."""
    time, xy, v = splash_time(place, speed), place[:, :2], speed[:, :2]
    radius = np.linalg.norm(flight(place, speed, time)[:, :2], axis=1)
    a, b = (v * v).sum(1) + 1e-12, (xy * v).sum(1)
    carried = (np.sqrt(b * b + a * (LAKE**2 - (xy * xy).sum(1))) - b) / a
    reeds = -np.log(np.maximum(1 - DRAG * carried, 1e-9)) / DRAG
    x, y, height = flight(place, speed, reeds).T
    clears = (np.cos(np.arctan2(y, x) - GAP_BEARING) > np.cos(GAP_WIDTH / 2)) & (
        height > GAP_HEIGHT
    )
    return np.where((radius <= LAKE) | (clears & (radius > POND)), time, reeds)


class Fishing(Robot):
    """An arm with a flexible rod casts a float to any point of a lake, and of a hidden pond."""

    name, labels = "fishing", ("x", "y")
    outcomes = Box.of("outcomes", ([-6, -6], 6))
    primitive: Bezier

    def __init__(self, threads: int = 1) -> None:
        self.model = model = mujoco.MjModel.from_xml_string((_ASSETS / "fishing.xml").read_text())
        low, high = model.actuator_ctrlrange.T
        self.primitive = Bezier(column_names(model, "ctrl"), low, high, rest=0.0)
        self.parameters, self.datas = (
            self.primitive.box,
            [mujoco.MjData(model) for _ in range(threads)],
        )
        data, whole = self.datas[0], mujoco.mjtState.mjSTATE_FULLPHYSICS
        mujoco.mj_kinematics(model, data)
        data.qpos[-3:] = data.site("tip").xpos - [0, 0, 0.4]
        mujoco.mj_step(model, data, 2000)
        self.rest = np.zeros(mujoco.mj_stateSize(model, whole))
        mujoco.mj_getState(model, data, self.rest, whole)
        self.pools = Rollout(nthread=0), Rollout(nthread=threads * (threads > 1))

    def swing(self, parameters: Array) -> tuple[Array, Array]:
        """Joint positions and velocities: (movements, steps, joints). The float's are last."""
        targets = self.primitive.curves(parameters, np.arange(1, _STEPS + 1) / _STEPS)
        many, nq = len(parameters) > 1, self.model.nq
        states = self.pools[many].rollout(
            self.model, self.datas[: None if many else 1], self.rest, targets
        )[0]
        return states[..., 1 : 1 + nq], states[..., 1 + nq : 1 + 2 * nq]

    def perform(self, parameters: Array, rng: np.random.Generator | None) -> Array:
        if rng:
            shaken = self.parameters.scaled(parameters) + rng.normal(0, NOISE, parameters.shape)
            parameters = self.parameters.unscaled(shaken)
        places, speeds = (x[..., -3:] for x in self.swing(parameters))
        wet, let_go = places[..., 2] <= 0, (places[:, -1], speeds[:, -1])
        dipped = places[np.arange(len(places)), wet.argmax(1)]
        return np.where(wet.any(1)[:, None], dipped, flight(*let_go, flight_time(*let_go)))[:, :2]

    def _prepared(self) -> dict[str, Array]:
        """What benchmarks/fishing_assets.py made."""
        with as_file(_ASSETS / "fishing.safetensors") as path:
            return {k: x.astype(float) for k, x in read_arrays(path, "asset")[1].items()}

    def test_goals(self) -> Array:
        return self._prepared()["goals"]

    def zones(self, outcomes: Array) -> dict[str, Array]:
        radius = np.linalg.norm(outcomes, axis=1)
        return {"lake": radius < POND, "pond": radius >= POND}

    def demonstrations(self) -> Demonstrations:
        prepared = self._prepared()
        return Demonstrations(prepared["casts"], prepared["landings"])

    def film(self, parameters: Array, goals: Array) -> Footage:
        movements, stride = [], round(1 / (_FPS * self.model.opt.timestep))
        for joints, speeds, goal in zip(*self.swing(parameters), goals, strict=True):
            marker, let_go = {"mocap": np.append(goal, 0.02)}, (joints[-1:, -3:], speeds[-1:, -3:])
            end = flight_time(*let_go)[0]
            path = flight(*let_go, np.minimum(np.arange(0, end + 0.4, 1 / _FPS), end))
            flown = np.hstack([np.tile(joints[-1, :-3], (len(path), 1)), path])
            movements.append([{"position": x} | marker for x in (*joints[::stride], *flown)])
        return Footage(Scene(_scenery(), View((0, 1, 0), 9.5, 10.0, -50.0)), movements, _FPS)

    def close(self) -> None:
        for pool in self.pools:
            pool.close()


def _scenery() -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string((_ASSETS / "fishing.xml").read_text())
    water, kinds = [0.6, 0.8, 0.95, 1], mujoco.mjtGeom
    toward = np.array([np.cos(GAP_BEARING), np.sin(GAP_BEARING), 0])
    for size, place in (([LAKE, LAKE, 0.01], 0 * toward), ([2.6, 1.0, 0.01], (BANK - 1) * toward)):
        spec.worldbody.add_geom(type=kinds.mjGEOM_ELLIPSOID, size=size, pos=place, rgba=water)
    for bearing in np.linspace(0, 2 * np.pi, 72, endpoint=False):
        height = GAP_HEIGHT * (1 if np.cos(bearing - GAP_BEARING) > np.cos(GAP_WIDTH / 2) else 1.6)
        place = [(LAKE + 0.1) * np.cos(bearing), (LAKE + 0.1) * np.sin(bearing), height / 2]
        size = [0.015, 0.015, height / 2]
        spec.worldbody.add_geom(
            type=kinds.mjGEOM_BOX, size=size, pos=place, rgba=[0.3, 0.55, 0.2, 1]
        )
    return spec.compile()
