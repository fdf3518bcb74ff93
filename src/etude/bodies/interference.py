"""Finding out by experiment whether two instances of an environment drive the same world.

One instance is watched while the other is reset and moved, or left alone. If they are independent,
the watched one behaves the same either way.
"""

import random
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from etude.core.spaces import Actions
from etude.core.task import Step
from etude.numerics.arrays import Array

_REPLAY_STEPS = 6
_REPLAYS = (True, True, False, False, True, False, True, False, False)
"""Whether each replay is disturbed. The order is irregular, so that an environment which cycles
through its trials does not seem to follow it."""
_SAMPLES, _ROUNDS = 32, 3
"""Steps in each round of the statistical test, and the most rounds."""


class Instance(Protocol):
    actions: Actions
    copies: int

    def reset(self, seeds: Sequence[int]) -> Array: ...

    def step(self, action: Array) -> Step: ...


def interfere(watched: Instance, other: Instance) -> bool:
    """Whether using `other` changes what `watched` observes or earns. Both need a reset after."""
    experiment = _Experiment(watched, other)
    quiet = experiment.replay(disturbed=False)
    for i, disturbed in enumerate(_REPLAYS):
        same = np.array_equal(experiment.replay(disturbed), quiet)
        if same and i == 0:
            return False
        if same == disturbed:  # a seed does not decide the episode
            return experiment.differs_beyond_chance()
    return True


class _Experiment:
    def __init__(self, watched: Instance, other: Instance) -> None:
        self.watched, self.other, self.rng = watched, other, np.random.default_rng(0)
        actions = watched.actions
        self.low, self.high = np.array([actions.low, actions.high])
        middle = (self.low + self.high) / 2
        self.idle = np.tile(np.floor(middle) if actions.discrete else middle, (watched.copies, 1))

    def disturb(self, reset: bool, steps: int) -> None:
        """Move the other instance. Draws from the global generators do not count as a world."""
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        if reset:
            self.other.reset(self.rng.integers(1, 2**31, self.other.copies).tolist())
        action = self.rng.uniform(self.low, self.high + self.other.actions.discrete)
        action = np.floor(action) if self.other.actions.discrete else action
        for _ in range(steps):
            self.other.step(np.tile(action, (self.other.copies, 1)))
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002

    def watch(self) -> tuple[Array, Array]:
        """Take a step. Return the observation reached with the reward, and the one to act on."""
        step = self.watched.step(self.idle)
        return np.nan_to_num(np.append(step.reached[0], step.reward[0])), step.observation[0]

    def replay(self, disturbed: bool) -> Array:
        """Return the outcomes of the first steps of one seeded episode."""
        self.watched.reset([0] * self.watched.copies)
        outcomes = []
        for t in range(_REPLAY_STEPS):
            if disturbed:
                self.disturb(reset=t % 3 == 0, steps=1)
            outcomes.append(self.watch()[0])
        return np.array(outcomes)

    def differs_beyond_chance(self) -> bool:
        """Disturb steps at random, and test whether their outcomes are the more surprising.

        This is a rank-sum test on each column. It errs for about one independent pair in 10,000.
        """
        seen = self.watched.reset([0] * self.watched.copies)[0]
        coins, starts, outcomes = [], [], []
        for _ in range(_ROUNDS):
            for disturbed in self.rng.permutation(_SAMPLES) % 2 == 0:
                if disturbed:
                    self.disturb(reset=True, steps=int(self.rng.choice([1, 6])))
                coins.append(disturbed)
                starts.append(np.nan_to_num(seen))
                outcome, seen = self.watch()
                outcomes.append(outcome)
            signs = np.where(coins, 1, -1)
            ranks = _ranks(_surprises(np.array(starts), np.array(outcomes), signs < 0))
            z = signs @ ranks / np.sqrt(len(signs) * ranks.var(0, ddof=1) + 1e-12)
            if z.max() > np.sqrt(2 * np.log(2000 * len(z))):
                return True
        return False


def _ranks(values: Array) -> Array:
    """Rank each column, giving ties their mean. SciPy's function takes a second to import."""
    return np.array([(values < row).sum(0) + (values == row).sum(0) / 2 for row in values])


def _surprises(starts: Array, outcomes: Array, quiet: Array) -> Array:
    """Return measures of how odd each step is, with shape (steps, measures).

    For each column, they are how far it jumped, and how far it lies from its value after the
    `quiet` step that started nearest. The last is the distance to the most similar quiet step.
    """

    def to_quiet(rows: Array) -> Array:
        scaled = (rows - rows[0]) / np.where(spans := np.ptp(rows, axis=0), spans, 1)
        distances = np.array([np.linalg.norm(scaled - row, axis=1) for row in scaled])
        distances += np.where(quiet, 0, np.inf)
        np.fill_diagonal(distances, np.inf)
        return distances

    before = np.column_stack([starts, np.roll(outcomes[:, -1], 1)])
    nearest = outcomes[to_quiet(starts).argmin(1)]
    novelty = to_quiet(np.hstack([starts, outcomes])).min(1)
    return np.abs(np.column_stack([outcomes - before, outcomes - nearest, novelty]))
