"""Some copies of a Gymnasium environment, stepped one after another in this process."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from etude.bodies.engine import BLOW_UPS, mujoco
from etude.core.errors import UsageError
from etude.core.spaces import Actions, Observations
from etude.core.task import Step
from etude.numerics.arrays import Array


def mujoco_data(env: gymnasium.Env) -> mujoco.MjData | None:
    data = getattr(env.unwrapped, "data", None)
    return data if isinstance(data, mujoco.MjData) else None


class Group:
    def __init__(
        self, envs: Sequence[gymnasium.Env], observations: Observations, actions: Actions
    ) -> None:
        self.envs, self.observations, self.actions = envs, observations, actions
        self.warnings: list[Array] = [None] * len(envs)

    def reset(self, seeds: Sequence[int]) -> Array:
        return np.stack([self._reset(i, seed) for i, seed in enumerate(seeds)])

    def step(self, action: Array) -> Step:
        n = len(self.envs)
        reached = np.empty((n, len(self.observations.names)), np.float32)
        reward, (terminated, truncated, diverged) = np.zeros(n), np.zeros((3, n), bool)
        orders = self.actions.unflatten(action).astype(self.envs[0].action_space.dtype)
        for i, env in enumerate(self.envs):
            seen, paid, terminated[i], truncated[i], _ = env.step(orders[i])
            reached[i], reward[i : i + 1] = self._columns(seen), paid
            diverged[i] = self.warnings[i] is not None and any(self.warnings[i].tolist())
        reached[diverged], reward[diverged], terminated[diverged] = 0, 0, False
        ended, observation = terminated | truncated | diverged, reached.copy()
        for i in np.flatnonzero(ended):
            observation[i] = self._reset(i, None)
        return Step(
            observation, reached, reward, terminated, ended, ~diverged, diverged, np.zeros(n)
        )

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _reset(self, i: Any, seed: int | None) -> Array:
        observation, _ = self.envs[i].reset(seed=seed)
        if data := mujoco_data(self.envs[i]):
            self.warnings[i] = data.warning.number[BLOW_UPS]  # a live view
            self.warnings[i][:] = 0
        return self._columns(observation)

    def _columns(self, observation: Any) -> Array:
        try:
            return self.observations.flatten(observation)
        except UsageError as error:
            raise UsageError(f"The environment breaks its observation_space. {error}") from error
