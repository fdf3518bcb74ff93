"""Memory: every movement that was made. Inside the learners, all bounds are at -1 and 1."""

from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

from etude.core.ring import Ring
from etude.numerics.arrays import Array


class Why(IntEnum):
    """What a movement was made for."""

    RANDOM, GOAL, REPEAT, IMITATION, TOLD = range(5)


class Memory:
    """A view of a ring whose rows are [parameters, outcome, goal, why], with NaN for the outcome of
    a movement that failed and for no goal."""

    def __init__(self, ring: Ring, outcomes: int) -> None:
        self.ring, self.width = ring, outcomes
        self.size = ring.rows.shape[1] - 2 * outcomes - 1
        self._tree: KDTree | None = None
        self._indexed, self._rows = 0, np.zeros(0, int)

    def __len__(self) -> int:
        return len(self.ring)

    def add(self, parameters: Array, outcomes: Array, goals: Array, why: Array) -> None:
        self.ring.append(np.column_stack([parameters, outcomes, goals, why]))

    @property
    def parameters(self) -> Array:
        return self.ring.rows[: len(self), : self.size]

    @property
    def outcomes(self) -> Array:
        return self.ring.rows[: len(self), self.size : self.size + self.width]

    @property
    def goals(self) -> Array:
        return self.ring.rows[: len(self), self.size + self.width : -1]

    @property
    def why(self) -> Array:
        return self.ring.rows[: len(self), -1]

    @property
    def done(self) -> Array:
        """The rows of movements that did not fail, or give what looks like a glitch: an outcome ten
        times as far out as most, that is outside the task space or has almost no company."""
        rows = np.flatnonzero(~np.isnan(self.outcomes[:, 0]))
        if len(outcomes := self.outcomes[rows]) < 10:
            return rows
        distances = np.abs(outcomes - np.median(outcomes, 0)).max(1)
        wild = distances > 10 * (np.quantile(distances, 0.9) or np.inf)
        lonely = len(np.unique(outcomes[wild], axis=0)) < 3
        return rows[~(wild & (lonely | (np.abs(outcomes) > 1).any(1)))]

    @property
    def latest(self) -> int:
        """The row of the last movement that the learner itself asked for, if there is one."""
        return next((i for i in reversed(range(len(self))) if self.why[i] != Why.TOLD), -1)

    def nearest(self, goal: Array, count: int) -> Array:
        """The rows whose outcomes are nearest, nearest first. The latest are searched one by one,
        so that the tree is seldom rebuilt."""
        if len(self) - self._indexed > 256 + self._indexed // 32:
            self._indexed, self._rows = len(self), self.done
            self._tree = KDTree(self.outcomes[self._rows], balanced_tree=False)
        rows = np.arange(self._indexed, len(self))
        if self._tree and len(self._rows):
            found = self._tree.query(goal, range(1, min(count, len(self._rows)) + 1))[1]
            rows = np.append(self._rows[found], rows)
        distances = np.square(self.outcomes[rows] - goal).sum(1)
        order = np.argsort(distances, kind="stable")[:count]
        return rows[order[~np.isnan(distances[order])]]
