"""The episode bookkeeping that every built-in task shares."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from etude.bodies.archive import PATIENCE, Archive
from etude.core.errors import UsageError
from etude.core.task import Step, Task
from etude.numerics.arrays import Array


class BatchedTask(Task):
    """A task whose copies live in arrays. A subclass says how they begin, advance and are judged.

    Each copy has its own generator, seeded as Gymnasium seeds an environment, so an episode does
    not depend on the size of the batch.
    """

    horizon: int
    drawn: tuple[str, ...] = ()
    """The arrays of `state` that an episode draws afresh even if it begins in a visited state."""

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.generators = [np.random.default_rng(i) for i in range(copies)]
        self.age = np.zeros(copies, np.int64)
        self.state: dict[str, Array] = {"age": self.age}
        """Every array that carries over from step to step. Update them in place."""
        self.archive: Archive | None = None
        self._low, self._high = np.array(self.actions.low), np.array(self.actions.high)
        self._steps = 0

    @abstractmethod
    def begin(self, copies: Array) -> None:
        """Put these copies at the start of an episode, drawing from their generators."""

    @abstractmethod
    def advance(self, action: Array) -> Array:
        """Simulate one step, and say which copies diverged."""

    @abstractmethod
    def observe(self) -> list[Array]:
        """Blocks of columns: the observations, then any privileged ones."""

    @abstractmethod
    def reward(self, action: Array) -> Array:
        """The reward for the step just simulated."""

    def terminated(self) -> Array:
        return np.zeros(self.copies, bool)

    def score(self) -> Array:
        """Each copy's score, were its episode to end now."""
        return np.zeros(self.copies)

    def progress(self) -> Array:
        """How far through the skill each copy is, from 0 to 1; NaN if not worth revisiting."""
        return self.age / self.horizon

    def revisit(self, copies: Array, rng: np.random.Generator) -> None:
        """These copies began an episode, and then `state` was set to one from the archive."""

    def use_archive(self, share: float, rng: np.random.Generator) -> None:
        if self.horizon <= PATIENCE + 1:
            raise UsageError(
                f"Episodes of {self.horizon} steps are too short for an archive, which keeps a "
                f"state only if {PATIENCE} more follow. Set archive = 0, or raise cut_episodes."
            )
        kept = {name: array for name, array in self.state.items() if name not in self.drawn}
        self.archive = Archive(kept, share, rng)

    def forget_states(self) -> None:
        if self.archive:
            self.archive.clear()

    def reset(self, seeds: Sequence[int]) -> Array:
        self.generators = [np.random.default_rng(seed) for seed in seeds]
        self._steps = 0
        return self.restart(np.arange(self.copies))

    def step(self, action: Array) -> Step:
        step = self.transition(action)
        if self.archive:
            self.archive.watch(step, self.progress())
        if step.ended.any():
            observation = self.restart(np.flatnonzero(step.ended))
            return step._replace(observation=observation)
        return step

    def transition(self, action: Array) -> Step:
        """Like `step`, but copies whose episodes end are left where they are."""
        self.applied = action
        diverged = self.advance(self.within_bounds(action))
        self.age += 1
        self._steps += 1
        reached, reward, terminated = self._columns(), self.reward(self.applied), self.terminated()
        score, valid = self.score(), ~diverged
        if diverged.any():
            reached[diverged], reward[diverged], score[diverged] = 0, 0, 0
            terminated = terminated & valid
        self.require_finite(reached, reward, self._steps)
        ended = terminated | diverged | (self.age >= self.horizon)
        return Step(reached, reached, reward, terminated, ended, valid, diverged, score)

    def within_bounds(self, action: Array) -> Array:
        return np.minimum(np.maximum(action, self._low), self._high)

    def save(self) -> dict[str, Any]:
        own = {"generators": self.generators, "parameters": self.parameters}
        archive = {"archive": self.archive.save()} if self.archive else {}
        return copy.deepcopy(self.state | own | archive)

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self.state.items():
            array[...] = state[name]
        self.generators = copy.deepcopy(state["generators"])
        self.parameters = dict(state["parameters"])
        if self.archive:
            self.archive.restore(copy.deepcopy(state["archive"]))

    def restart(self, copies: Array) -> Array:
        """Begin new episodes in these copies, and return every copy's observation."""
        self.age[copies] = 0
        self.begin(copies)
        if self.archive and len(revisiting := self.archive.revisit(copies)):
            self.revisit(revisiting, self.archive.rng)
        return self._columns()

    def _columns(self) -> Array:
        return np.concatenate(self.observe(), 1, dtype=np.float32)
