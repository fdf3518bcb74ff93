"""A mobile manipulator in a room, and the controllers that it is born with."""

from collections.abc import Iterable

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.rooms import DOORS, HALL, MOTORS, WORKED, Thing, model_text
from etude.numerics.arrays import Array

DT = 0.05
DRIVING, TURNING, REACHING = 0.6, 1.5, 0.25
"""Top speeds, in metres or radians a second."""
STANCE, SIGHT = 0.8, 0.7
"""How far from a thing the base parks, and from how far the hand's sensor tells where one is."""
SWEEPS = {"up": (0, 0.16), "down": (0, -0.16), "left": (-0.16, 0), "right": (0.16, 0)}
_TOUCH, _GAIN, _PATIENCE = 0.06, 3.0, 100


class Manipulator:
    """A base that drives and turns, with a hand on three slides. It logs every step."""

    def __init__(self, things: list[Thing], rng: np.random.Generator) -> None:
        self.things, self.rng = {x.name: x for x in things}, rng
        self.model = mujoco.MjModel.from_xml_string(model_text(things))
        self.data = mujoco.MjData(self.model)
        self.joints = [self.model.joint(name).qposadr[0] for name in MOTORS]
        parts = [f"body-{x}.{y}" for x in self.things for y in ("distance", "bearing")]
        self.senses = (*parts, *(f"hand-{x}.{axis}" for x in self.things for axis in "xyz"))
        self.reset()

    def reset(self) -> None:
        """Near the middle of the hall, with nothing done."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self.joints[:3]] = self.rng.uniform(-0.5, 0.5, 3)
        mujoco.mj_forward(self.model, self.data)
        self.facts: frozenset[str] = frozenset()
        self.at: Thing | None = None
        self.log: list[tuple[Array, Array, Array]] = []
        """The senses, the motors' commands and the joints."""

    @property
    def pose(self) -> Array:
        return self.data.qpos[self.joints]

    @property
    def seconds(self) -> float:
        return len(self.log) * DT

    def hand_from(self, name: str) -> Array:
        """In that thing's own frame."""
        thing = self.data.body(name)
        return (self.data.body("hand").xpos - thing.xpos) @ thing.xmat.reshape(3, 3)

    def sense(self) -> Array:
        pose, offsets = self.pose, np.array([self.hand_from(x) for x in self.things])
        ways = np.array([x.place[:2] for x in self.things.values()]) - pose[:2]
        body = np.column_stack([np.hypot(*ways.T), _wrapped(np.arctan2(*ways.T[::-1]) - pose[2])])
        offsets[np.linalg.norm(offsets, axis=1) > SIGHT] = SIGHT, 0, 0
        return np.concatenate([body.ravel(), offsets.ravel()])

    def step(self, base: Array = (0, 0, 0), hand: Array = (0, 0, 0)) -> None:
        self.data.ctrl[:] = *base, *hand, *(1.6 * (name in self.facts) for name in DOORS)
        self.log.append((self.sense(), self.data.ctrl[:6].copy(), self.pose))
        mujoco.mj_step(self.model, self.data, round(DT / self.model.opt.timestep))
        for x in self.things.values():
            worked = self.data.joint(x.name).qpos[0] > WORKED[x.kind]
            if worked and x.gives and (x.needs is None or x.needs in self.facts):
                self.facts |= {x.gives}

    def in_view(self, facts: frozenset[str]) -> list[str]:
        return [x.name for x in self.things.values() if x.behind is None or x.behind in facts]

    def route(self, start: Thing | None, end: Thing) -> list[Array]:
        """Points to drive through: by any closet's door, to the stance before the thing."""
        closets = [x.behind for x in (start, end) if x and x.behind]
        doorways = [np.array([0, DOORS[name] * (HALL - 1)]) for name in closets]
        return [
            *doorways,
            end.place[:2] + STANCE * np.array([np.cos(end.facing), np.sin(end.facing)]),
        ]

    def drive(self, name: str) -> None:
        """Turn, drive and turn again. It parks a couple of centimetres off."""
        for point in self.route(self.at, thing := self.things[name]):
            point = point + self.rng.normal(0, 0.015, 2)
            self._turn(np.arctan2(*(point - self.pose[:2])[::-1]))
            for _ in range(10 * _PATIENCE):
                if np.linalg.norm(way := point - self.pose[:2]) < 0.01:
                    break
                self.step(base=(*_limited(way, DRIVING), 0))
        self._turn(thing.facing + np.pi)
        self.at = thing

    def _turn(self, heading: float) -> None:
        for _ in range(_PATIENCE):
            if abs(turn := _wrapped(heading - self.pose[2])) < 0.01:
                break
            self.step(base=(0, 0, *_limited(np.array([turn]), TURNING)))

    def move_hand(self, how: str) -> None:
        """Extend it to the thing, sweep it from there, or withdraw it."""
        if how != "withdraw":
            return self.follow([(_TOUCH, *SWEEPS.get(how, (0, 0)))])
        for _ in range(_PATIENCE):
            if np.linalg.norm(way := -self.pose[3:]) < 0.005:
                break
            self.step(hand=_limited(way, REACHING))
        return None

    def follow(self, path: Iterable[Array], hurried: bool = False) -> None:
        """Take the hand through points in the frame of the thing, each as far as it will go.

        Its top speed is the same if it is `hurried`, but it does not ease into each point.
        """
        assert self.at
        frames = (
            self.data.body(self.at.name).xmat.reshape(3, 3),
            self.data.body("hand").xmat.reshape(3, 3),
        )
        for point in path:
            left: Array = np.inf
            for tried in range(_PATIENCE):
                way = frames[0] @ (point - self.hand_from(self.at.name)) @ frames[1]
                gained, left = left - np.linalg.norm(way), np.linalg.norm(way)
                if left < (0.002 if hurried else 0.005) or (tried > 2 and gained < 0.0005):
                    break
                self.step(hand=_limited((5 if hurried else 1) * way, REACHING))


def _limited(way: Array, speed: float) -> Array:
    return way * min(_GAIN, speed / np.linalg.norm(way))


def _wrapped(angle: Array) -> Array:
    return (angle + np.pi) % (2 * np.pi) - np.pi
