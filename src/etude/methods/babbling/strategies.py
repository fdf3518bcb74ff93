"""What to try next. A strategy's `episode` yields movements, and finds their outcomes in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from etude.core.ring import Ring
from etude.core.trees import Loose
from etude.methods.babbling.memory import Memory, Why
from etude.methods.babbling.settings import BabblingSettings
from etude.numerics.arrays import Array, Weights


class State(NamedTuple):
    movements: Ring
    """See `Memory`."""
    pursued: Ring
    """[goal, competence], for each goal of the published methods."""
    shown: Ring
    """[parameters, outcome, movements made by then], for each time that a teacher helped."""
    rng: np.random.Generator
    notes: Loose


class Moves(NamedTuple):
    parameters: Array
    goals: Array
    why: Array

    def rows(self, chosen: slice) -> "Moves":
        return Moves(*(x[chosen] for x in self))


class Strategy:
    """Random movements; and what all strategies share."""

    def __init__(self, settings: BabblingSettings, state: State, memory: Memory) -> None:
        self.settings, self.state, self.memory, self.rng = settings, state, memory, state.rng

    def moves(self, parameters: Array, why: Why, goals: Array = np.nan) -> Moves:
        rows = np.atleast_2d(parameters).clip(-1, 1)
        return Moves(
            rows, np.broadcast_to(goals, (len(rows), self.memory.width)), np.full(len(rows), why)
        )

    def random(self, count: int, goals: Array = np.nan) -> Moves:
        """The very first is the middle of the bounds. Competence is measured from its outcome."""
        drawn = self.rng.uniform(-1, 1, (count, self.memory.size))
        drawn[0] *= len(self.memory) > 0
        return self.moves(drawn, Why.RANDOM, goals)

    def varied(self, parameters: Array, count: int) -> Array:
        return parameters + 2 * self.settings.variation * self.rng.uniform(
            -1, 1, (count, self.memory.size)
        )

    def episode(self, room: int) -> Iterator[Moves]:
        """`room` is how many movements there are before the learner wants a new episode."""
        yield self.random(room)

    def wants_help(self) -> bool:
        return True

    def choose(self, distances: Array) -> int:
        """Which of a teacher's goals to see, given how far each is from being reached."""
        return int(self.rng.integers(len(distances)))

    def follow(self, parameters: Array, goal: Array) -> Iterator[Moves]:
        """Imitate a demonstration, unless it only points at a goal."""
        if not np.isnan(parameters).any():
            yield self.moves(self.varied(parameters, self.settings.imitations), Why.IMITATION)

    def inverse(self) -> tuple[str, Weights]:
        done = self.memory.done
        return "local", {
            "parameters": self.memory.parameters[done],
            "outcomes": self.memory.outcomes[done],
        }


class Imitating(Strategy):
    """Demonstrations alone: every movement is a small variation of the latest."""

    def episode(self, room: int) -> Iterator[Moves]:
        shown = self.state.shown.rows[: len(self.state.shown), : self.memory.size]
        shown = shown[~np.isnan(shown[:, 0])]
        yield self.moves(self.varied(shown[-1] if len(shown) else 0, room), Why.IMITATION)
