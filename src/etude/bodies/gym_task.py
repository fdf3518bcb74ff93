"""What the Tasks that wrap a user's environment have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from etude.core.seeds import episode_seeds
from etude.core.task import Step, Task
from etude.numerics.arrays import Array


def is_simulated(env: Any) -> bool:
    """Whether an environment and all its wrappers are those of libraries that only simulate."""
    if type(env).__module__.partition(".")[0] not in ("gymnasium", "myosuite", "etude"):
        return False
    if env is not env.unwrapped:
        return is_simulated(env.env)
    return not hasattr(env, "env_fns") or all(map(is_simulated, getattr(env, "envs", [None])))


class WrappedTask(Task):
    """A task that can lend its environment, so that training and evaluation take turns on it."""

    alone_because = ""
    """Why it has the only instance of its environment, where more were asked for."""
    borrowed = False
    """Whether its environment is another task's, and so not its own to close."""

    def __init__(self) -> None:
        super().__init__()
        self._seed = self._steps = 0
        self._user = [self]
        """The task whose episode the environment is in. The list is shared with any borrower."""

    @abstractmethod
    def _reset(self, seeds: Sequence[int]) -> Array: ...

    @abstractmethod
    def _step(self, action: Array) -> Step: ...

    @abstractmethod
    def _twin(self) -> Self:
        """Return another task on the same environment."""

    def lend(self) -> Self:
        """Return a task that takes turns with this one, and has parameters of its own."""
        twin = self._twin()
        twin._user, twin.borrowed = self._user, True
        return twin

    def reset(self, seeds: Sequence[int]) -> Array:
        self._seed, self._steps, self._user[0] = seeds[0], 0, self
        observation = self._reset(seeds)
        self.require_finite(observation, np.zeros(self.copies), 0)
        return observation

    def step(self, action: Array) -> Step:
        if self._user[0] is not self:
            return self._abandoned()
        step = self._step(action)
        self._steps += 1
        self.require_finite(step.reached, step.reward, self._steps)
        self.require_finite(step.observation, step.reward, self._steps)
        return step

    def _abandoned(self, diverged: bool = False) -> Step:
        """Begin new episodes, by a step that is not valid, as those under way cannot go on."""
        observation = self.reset(episode_seeds(self._seed, f"after {self._steps}", self.copies))
        zero, no = np.zeros(self.copies), np.zeros(self.copies, bool)
        return Step(observation, observation, zero, no, ~no, no, no | diverged, zero)
