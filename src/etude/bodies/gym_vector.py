"""A Gymnasium vector environment as a Task."""

from collections.abc import Sequence

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from etude.bodies.engine import caught_warnings
from etude.bodies.gym_spaces import read_actions, read_bounds, read_observations
from etude.core.errors import UsageError
from etude.core.task import Step, Task
from etude.numerics.arrays import Array


class VectorTask(Task):
    """Follows whichever autoreset convention the environment declares."""

    def __init__(self, name: str, envs: VectorEnv) -> None:
        super().__init__()
        self.name, self.envs, self.copies = name, envs, envs.num_envs
        self.observations = read_observations(envs.single_observation_space, name)
        self.resetting = np.zeros(self.copies, bool)
        self.bounds = read_bounds(envs.single_observation_space)
        self.actions = read_actions(envs.single_action_space, name)
        # Gymnasium shares `metadata` between instances, so an attribute is the better witness.
        declared = getattr(envs.unwrapped, "autoreset_mode", envs.metadata.get("autoreset_mode"))
        try:
            self.mode = AutoresetMode(declared)
        except ValueError:
            raise UsageError(
                f"{name} does not say when it resets, and a wrong guess would corrupt learning. "
                'Set metadata["autoreset_mode"] to AutoresetMode.NEXT_STEP, SAME_STEP or DISABLED.'
            ) from None

    def reset(self, seeds: Sequence[int]) -> Array:
        self._steps = 0
        return self._reset_all(seeds[0])

    def step(self, action: Array) -> Step:
        orders = self.actions.unflatten(action).astype(self.envs.single_action_space.dtype)
        with caught_warnings() as blow_ups:
            seen, reward, terminated, truncated, info = self.envs.step(orders)
        zero, no = np.zeros(self.copies), np.zeros(self.copies, bool)
        if blow_ups:  # the warning does not say in which copy, so none can be trusted
            observation = self._reset_all(None)
            return Step(observation, observation, zero, no, ~no, no, ~no, zero)
        observation = self.observations.flatten(seen).copy()
        reached, valid, over = observation.copy(), ~self.resetting, terminated | truncated
        if self.mode is AutoresetMode.NEXT_STEP:
            self.resetting = over  # these copies will ignore their next action
        elif self.mode is AutoresetMode.SAME_STEP:
            for i in np.flatnonzero(over):
                reached[i] = self.observations.flatten(info["final_obs"][i])
        elif over.any():
            fresh = self.envs.reset(options={"reset_mask": over})[0]
            observation[over] = self.observations.flatten(fresh)[over]
        self._steps += 1
        self.require_finite(reached, reward, self._steps)
        self.require_finite(observation, reward, self._steps)
        reward, terminated = reward * valid, terminated & valid
        return Step(observation, reached, reward, terminated, over | ~valid, valid, no, zero)

    def _reset_all(self, seed: int | None) -> Array:
        self.resetting = np.zeros(self.copies, bool)
        observation = self.observations.flatten(self.envs.reset(seed=seed)[0]).copy()
        self.require_finite(observation, np.zeros(self.copies), self._steps)
        return observation

    def simulators(self) -> list[object]:
        return [self.envs.unwrapped, *getattr(self.envs.unwrapped, "envs", ())]

    def close(self) -> None:
        self.envs.close()
