"""MyoChallenge 2022's Baoding tasks: a hand of 39 muscles turns two balls in its palm."""

from typing import Any, ClassVar

import numpy as np

from etude.bodies import baoding_hand as hand
from etude.bodies.baoding_settings import (
    ALIGNED,
    FOR_PHASE_2,
    PHASE_1,
    PHASE_2,
    RECOMMENDED,
    TERMS,
    with_defaults,
)
from etude.bodies.engine import mujoco
from etude.bodies.physics import MujocoTask, Physics
from etude.core.spaces import Observations
from etude.core.stages import Stage
from etude.core.task import Features, Scene, View
from etude.numerics import orbit
from etude.numerics.arrays import Array

TOLERANCE = 0.015
"""A step is solved if both balls are this close to their targets, in metres."""
SUPINE = -1.57
"""The forearm's angle with the palm up."""
_THUMB, _FINGER_FLEXION = (
    slice(3, 7),
    [7 + 4 * finger + k for finger in range(4) for k in (0, 2, 3)],
)
_FINGER_TIPS = [9 + 4 * finger + k for finger in range(4) for k in (0, 1)]
_SIDES = np.array([1.0, -1.0])
_USUAL_SPEED = 2 * np.pi / 5


class BaodingP1(MujocoTask):
    """A hand turns two balls, whose targets start a quarter turn behind."""

    name, substeps, horizon, scored = "baoding-p1", 10, 200, True
    refresh = False  # all that is read follows from the joint angles
    cheaper = Physics("Euler", 4)
    bias: ClassVar[float] = 0.0
    """See `orbit.way_round`."""
    declared = with_defaults(PHASE_1)
    declared_terms, recommended, presets = TERMS, RECOMMENDED, ("sds",)
    drawn = ("age", "orbit", "limits", "solved")
    privileged = (
        *("distance.worst", "distance.mean", "distance.allowed", "target.speed"),
        *(f"{x}.{y}" for x in ("radius", "mass", "friction") for y in ("mean", "cos", "sin")),
    )

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        joints, muscles = self.names("qpos")[: orbit.JOINTS], self.names("act")
        vectors = [f"ball{i}.{x}" for i in (1, 2) for x in ("position", "displacement")]
        vectors += [f"{x}{i}" for x in ("target", "error") for i in (1, 2)]
        places = [f"{vector}.{axis}" for vector in vectors for axis in "xyz"]
        self.observations = Observations.vector(joints + places + muscles)
        self.palm = hand.measure_palm(self.model)
        changes = [name.replace("qpos", "change") for name in joints]
        palm = {name: x.astype("f") for name, x in self.palm.items()}
        self.features = Features(
            (*joints, *changes, *muscles, *orbit.PAIR_FEATURES),
            Stage("features", "baoding", {"bias": self.bias} if self.bias else {}, palm),
        )
        self.act, self.balls = self.batch.bind("act"), hand.Balls(self.batch)
        self.place = hand.ball_columns(self.qpos, orbit.JOINTS, 7)
        self.velocity = hand.ball_columns(self.qvel, orbit.JOINTS, 6)
        orbits, limits = np.ones((copies, 4)), np.zeros((copies, 3))
        self.angle, self.speed, self.radii = orbits[:, 0], orbits[:, 1], orbits[:, 2:]
        """The first target's starting angle, its radians a step, and the orbit's half axes."""
        self.drop_height, self.stray, self.closest = limits.T
        self.solved = np.zeros(copies)
        self.state |= {"orbit": orbits, "limits": limits, "solved": self.solved}
        self.state["balls"] = self.balls.values

    def load_model(self) -> mujoco.MjModel:
        return hand.load_model(self.name)

    def action_range(self) -> tuple[Array, Array]:
        return -1.0, 1.0

    def controls(self, action: Array) -> Array:
        """Excitation, rounded as MyoSuite rounds it."""
        return 1.0 / (1.0 + np.exp(-5.0 * (action.astype(np.float32) - 0.5)))

    @property
    def varies(self) -> bool:
        given = self.parameters
        ranges = (given[x] != given[x[:-3] + "max"] for x in given if x.endswith("_min"))
        chances = ("any_direction", "any_angle", "offset", "placed", "friction", "finger_noise")
        return any(ranges) or any(given[name] for name in chances)

    def start(self, copy: int, rng: np.random.Generator) -> None:
        """Phase II's draws come in MyoSuite's order, so that a seed gives the same episode."""
        given = self.parameters

        def happens(name: str) -> bool:
            return given[name] == 1 or (given[name] > 0 and rng.random() < given[name])

        def between(name: str, count: int | None = None) -> Any:
            return rng.uniform(given[f"{name}_min"], given[f"{name}_max"], count)

        direction = (0, -1, 1)[rng.integers(3)] if happens("any_direction") else given["direction"]
        self.angle[copy] = rng.uniform(0, 2 * np.pi) if happens("any_angle") else given["angle"]
        self.radii[copy] = between("x_radius"), between("y_radius")
        self.speed[copy] = direction * 2 * np.pi * self.dt / between("period")
        self.balls.mass[copy] = between("mass", 2)
        spread, usual = given["friction"] * hand.FRICTION_SPREAD, self.balls.nominal[:, 2:]
        self.balls.friction[copy] = rng.uniform(usual - spread, usual + spread)
        self.balls.radius[copy] = between("size", 2)
        self.drop_height[copy], self.stray[copy] = given["drop_height"], given["stray"]
        self.closest[copy], self.solved[copy] = np.inf, 0

        joints = self.qpos[copy, : orbit.JOINTS]
        joints[:], joints[0] = 0, SUPINE
        if noise := given["finger_noise"]:
            joints[_FINGER_FLEXION] = noise * rng.uniform(0, np.radians(30))
            joints[_THUMB] = noise * rng.uniform(-np.radians(10), np.radians(10))
        if happens("placed"):
            self.angle[copy] = rng.uniform(-np.pi, np.pi)
            self.locate()
            self.place[copy, :, :2] = self.targets[copy, :, :2]
        if offset := given["offset"]:
            self.angle[copy] += rng.uniform(-offset, offset)

    def conditions(self) -> dict[str, Array]:
        gap = orbit.way_round(np, self.goal - self.phase, 0.0, 0.0)
        return {
            "direction": np.sign(self.speed),
            "starting offset (rad)": np.abs(gap).round(6),
            "mean mass (kg)": self.balls.mass.mean(1),
            "difference in mass (kg)": np.ptp(self.balls.mass, 1),
            "mean size (m)": self.balls.radius.mean(1),
            "difference in size (m)": np.ptp(self.balls.radius, 1),
            "friction": self.balls.friction[..., 0].mean(1),
            "speed (rad/s)": np.abs(self.speed) / self.dt,
            "orbit's radius (m)": self.radii.mean(1),
        }

    def settle(self, copies: Array) -> None:
        self.balls.apply()
        self.locate()

    def revisit(self, copies: Array, rng: np.random.Generator) -> None:
        """The new episode's targets start on the balls, give or take what a policy may lag.

        Any `offset` is mostly small here, because most of an episode is spent near the targets.
        """
        self.settle(copies)
        self.angle[copies] = self.phase[copies] + rng.normal(0, 0.2, len(copies))
        if offset := self.parameters["offset"]:
            self.angle[copies] += offset * rng.uniform(-1, 1, len(copies)) ** 3
        self.locate()

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.settle(np.arange(self.copies))

    def on_orbit(self, angle: Array) -> Array:
        """(copies, 2, 3): two opposite points of the orbit, from its centre in the palm's frame."""
        point = np.zeros((self.copies, 1, 3))
        point[:, 0, 0], point[:, 0, 1] = self.radii.T * (np.cos(angle), np.sin(angle))
        return point * _SIDES[:, None]

    def locate(self, ahead: int = 0) -> None:
        """Work out where balls and targets are. Targets start to move after the first step."""
        centre, axes = orbit.palm_frame(np, self.palm, self.qpos[:, :3])
        self.goal = self.angle + self.speed * np.maximum(self.age + ahead - 1, 0)
        self.aims = self.on_orbit(self.goal)
        self.targets = centre[:, None] + self.aims @ axes.mT
        self.in_palm = (self.place - centre[:, None]) @ axes
        across = (self.in_palm[:, 0, :2] - self.in_palm[:, 1, :2]) / self.radii
        self.phase = np.arctan2(across[:, 1], across[:, 0])
        self.distances = np.linalg.norm(self.targets - self.place, axis=2)
        self.worst = self.distances.max(1)
        self.astray = np.linalg.norm(self.in_palm - self.on_orbit(self.phase), axis=2)

    def advance(self, action: Array) -> Array:
        diverged, before = super().advance(action), self.phase
        self.locate(ahead=1)
        lead = orbit.way_round(np, self.goal - self.phase, self.speed, self.bias)
        turned = orbit.way_round(np, self.phase - before, 0.0, 0.0) / (_USUAL_SPEED * self.dt)
        self.dropped = self.place[..., 2].min(1) < self.drop_height
        solved = (self.worst < TOLERANCE) & ~self.dropped
        self.solved += solved
        self.closest[:] = np.minimum(self.closest, self.worst)
        self.terms = {
            "distance": self.distances.sum(1),
            "solved": solved,
            "margin": 0.5 + 0.5 * np.tanh((0.013 - self.worst) / 0.004),
            "near": np.exp(-((self.distances / 0.02) ** 2)).mean(1),
            "orbit": np.exp(-((self.astray / 0.02) ** 2)).mean(1),
            "approach": (np.abs(lead) / 0.3 - 1).clip(0, 1) * (np.sign(lead) * turned).clip(-6, 2),
            "pronation": np.maximum(self.qpos[:, 0] - SUPINE - 0.3, 0),
            "curl": self.qpos[:, _FINGER_TIPS].mean(1),
        }
        return diverged

    def allowed(self) -> Array:
        """How far a ball may be from its target. One that began far away has room to catch up."""
        return np.maximum(self.stray, np.minimum(self.closest, self.worst) + self.stray / 2)

    def observe(self) -> list[Array]:
        motion = np.concatenate([self.place, self.velocity * self.dt], 2)
        vectors = np.concatenate(
            [motion.reshape(-1, 4, 3), self.targets, self.targets - self.place], 1
        )
        seen = [self.qpos[:, : orbit.JOINTS], vectors.reshape(self.copies, -1), self.act]
        # As in the features, a difference between the balls is resolved along the pair's axis.
        first, second = self.balls.values[:, 0, :3], self.balls.values[:, 1, :3]
        waves = [(first - second) * f(self.phase)[:, None] for f in (np.cos, np.sin)]
        physics = np.stack([(first + second) / 2, *waves], 2).reshape(self.copies, -1)
        goal = np.column_stack([self.worst, self.distances.mean(1), self.allowed(), self.speed])
        return [*seen, goal, physics]

    def reward(self, action: Array) -> Array:
        return -5 * self.distances.sum(1)

    def terminated(self) -> Array:
        return self.dropped | (self.worst > self.allowed())

    def score(self) -> Array:
        return self.solved / self.horizon

    def progress(self) -> Array:
        """Through the half turn, after which the balls have only swapped places.

        No muscle of this hand turns the palm back up with any strength, so a state in which it has
        turned is not worth revisiting, however well the balls lie.
        """
        astray = self.astray.max(1)
        calm = np.linalg.norm(self.velocity, axis=2).max(1) < 0.15
        sound = (astray < TOLERANCE) & calm & (self.qpos[:, 0] < SUPINE + 0.5) & (self.age > 3)
        return np.where(sound, self.phase / np.pi % 1, np.nan)

    def scene(self) -> Scene:
        return Scene(
            hand.without_scenery(self.model), View((-0.255, -0.53, 1.45), 0.27, 80.0, -55.0)
        )

    def appearance(self) -> dict[str, Array]:
        sites, sizes = self.model.site_pos.copy(), self.model.geom_size.copy()
        targets = [self.model.site(name).id for name in hand.TARGETS]
        sites[targets, :2] = hand.CENTRE + self.aims[0, :, :2]
        sizes[self.balls.geoms, 0] = self.balls.radius[0]
        return {"site_pos": sites, "geom_size": sizes}


class BaodingP1Aligned(BaodingP1):
    """The same, but the targets start on the balls, as in the papers."""

    name = "baoding-p1-aligned"
    declared = with_defaults(PHASE_1 | {"angle": ALIGNED})


class BaodingP2(BaodingP1):
    """The same, with random direction, period, orbit, and size, mass and friction of each ball."""

    name = "baoding-p2"
    declared, bias = with_defaults(PHASE_1 | PHASE_2), 1.0
    recommended = FOR_PHASE_2

    def allowed(self) -> Array:
        """Until the balls have met their targets, they need only keep to the orbit."""
        on_the_way = self.closest > 0.6 * self.stray
        return self.stray + on_the_way * (self.worst - self.astray.max(1))
