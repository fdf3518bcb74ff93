"""The continuous playroom, reconstructed from Konidaris and Barto (2009)."""

import itertools
from types import MappingProxyType
from typing import ClassVar

import numpy as np

from etude.bodies.batched import BatchedTask
from etude.core.spaces import Actions, Observations
from etude.core.task import Abstraction, Parameter
from etude.numerics.arrays import Array

EFFECTORS, OBJECTS = ("eye", "hand", "marker"), ("red", "green", "switch", "bell", "ball")
EYE, HAND, MARKER = range(3)
RED, GREEN, SWITCH, BELL, BALL = range(5)
PAIRS = [f"{effector}-{thing}" for effector, thing in itertools.product(EFFECTORS, OBJECTS)]
STRIDE = 0.05
"""A move, and how near an effector must be on both axes to be over an object."""
USE = 12
"""The action after the four moves of each effector."""
_MOVES = STRIDE * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Playroom(BatchedTask):
    """Bring an eye, a hand or a marker to one of five objects, which lie anywhere."""

    name, horizon, scored, binary_score = "playroom", 2000, True, True
    observations = Observations.vector(
        [*(f"{pair}.{axis}" for pair in PAIRS for axis in "xy"), "light", "music", "monkey"]
    )
    actions = Actions(("move",), (0.0,), (float(USE),), (), discrete=True)
    bounds = np.array([[-1.0] * 30 + [0.0] * 3, [1.0] * 33])
    abstractions = MappingProxyType(
        {
            pair: Abstraction((2 * i, 2 * i + 1), range(i // 5 * 4, i // 5 * 4 + 4))
            for i, pair in enumerate(PAIRS)
        }
    )
    declared: ClassVar = {
        "effector": Parameter(HAND, 0, 2, "What to bring: 0 the eye, 1 the hand, 2 the marker."),
        "object": Parameter(SWITCH, 0, 4, "Where: 0 red, 1 green, 2 switch, 3 bell, 4 ball."),
        "game": Parameter(0, 0, 1, "At 1, the goal is instead to make the monkey cry."),
    }
    drawn = ("goal",)
    recommended: ClassVar = {"algo": "chain", "chain": {"steps": 60_000, "evaluations": 10}}

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        self.places, self.moods = np.zeros((copies, 8, 2)), np.zeros((copies, 4))
        self.light, self.music, self.monkey, self.volume = self.moods.T
        self.goal = np.zeros((copies, 3), np.int64)
        self.state |= {"places": self.places, "moods": self.moods, "goal": self.goal}
        self.each = np.arange(copies)

    @property
    def offsets(self) -> Array:
        """(copies, effectors, objects, 2)"""
        return self.places[:, None, 3:] - self.places[:, :3, None]

    def begin(self, copies: Array) -> None:
        self.goal[copies] = [round(self.parameters[name]) for name in self.declared]
        for i in copies:
            self.places[i] = self.generators[i].random((8, 2))
            self.moods[i] = 0, 0, 0, self.generators[i].uniform(0.3, 1)

    def advance(self, action: Array) -> Array:
        choice = action[:, 0].astype(int)
        moving = self.each[choice != USE]
        self.places[moving, choice[moving] // 4] += _MOVES[choice[moving] % 4]
        self.places.clip(0, 1, self.places)
        self.over = np.abs(self.offsets).max(3) < STRIDE
        for i in self.each[choice == USE]:
            self._use(i, self.over[i, EYE] & self.over[i, HAND])
        return np.zeros(self.copies, bool)

    def _use(self, i: int, held: Array) -> None:
        if held[SWITCH]:
            self.light[i] = not self.light[i]
        elif self.light[i] and (held[RED] or held[GREEN]):
            self.music[i] = held[GREEN] * self.volume[i]
        elif held[BALL] and self.over[i, MARKER, BELL]:
            self.monkey[i] = self.music[i] > 0 and not self.light[i]

    def observe(self) -> list[Array]:
        seen = self.moods[:, :3].copy()
        seen[:, 0] *= 1 - ((self.places[:, EYE] - 0.5) ** 2).sum(1)
        return [self.offsets.reshape(self.copies, -1), seen]

    def terminated(self) -> Array:
        effector, thing, game = self.goal.T
        return np.where(game, self.monkey > 0, self.over[self.each, effector, thing])

    def reward(self, action: Array) -> Array:
        return np.where(self.terminated(), 1000.0, -1.0)

    def score(self) -> Array:
        return 1.0 * self.terminated()
