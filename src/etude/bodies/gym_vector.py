"""A Gymnasium vector environment as a Task."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from etude.bodies.engine import caught_warnings
from etude.bodies.gym_interface import one_each, refuse_old_interface, tuple_of
from etude.bodies.gym_spaces import read_actions, read_bounds, read_observations
from etude.bodies.gym_task import WrappedTask, is_simulated
from etude.core.errors import UsageError
from etude.core.task import Step
from etude.numerics.arrays import Array


class VectorTask(WrappedTask):
    """Follows whichever autoreset convention the environment declares."""

    def __init__(self, name: str, envs: VectorEnv) -> None:
        super().__init__()
        self.name, self.envs, self.copies = name, envs, envs.num_envs
        self.observations = read_observations(envs.single_observation_space, name)
        self.resetting, self.simulated = np.zeros(self.copies, bool), is_simulated(envs)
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
        if self.mode is AutoresetMode.SAME_STEP and isinstance(envs.unwrapped, SyncVectorEnv):
            envs.unwrapped.envs = [_Copying(env) for env in envs.unwrapped.envs]

    def _twin(self) -> Self:
        return type(self)(self.name, self.envs)

    def _reset(self, seeds: Sequence[int]) -> Array:
        self.resetting = np.zeros(self.copies, bool)
        return self.observations.flatten(self.envs.reset(seed=seeds[0])[0]).copy()

    def _step(self, action: Array) -> Step:
        with caught_warnings() as blow_ups:
            try:
                returned = self.envs.step(np.array(self.actions.unflatten(action)))
            except (TypeError, ValueError) as error:
                refuse_old_interface(error)
                raise
        if blow_ups:  # the warning does not say in which copy, so none can be trusted
            return self._abandoned(diverged=True)
        seen, reward, terminated, truncated, info = tuple_of(5, returned)
        reward = one_each("reward", reward, self.copies)
        terminated = one_each("terminated", terminated, self.copies) > 0
        over = terminated | (one_each("truncated", truncated, self.copies) > 0)
        observation = self.observations.flatten(seen).copy()
        reached, valid = observation.copy(), ~self.resetting
        if self.mode is AutoresetMode.NEXT_STEP:
            self.resetting = over  # these copies will ignore their next action
        elif self.mode is AutoresetMode.SAME_STEP:
            for i in np.flatnonzero(over).tolist():
                reached[i] = self.observations.flatten(self._final(info, i, seen))
        elif over.any() and self.restarts:
            fresh = self.envs.reset(options={"reset_mask": over.copy()})[0]
            observation[over] = self.observations.flatten(fresh)[over]
        zero, no = np.zeros(self.copies), np.zeros(self.copies, bool)
        reward, terminated = reward * valid, terminated & valid
        return Step(observation, reached, reward, terminated, over | ~valid, valid, no, zero)

    def _final(self, info: dict[str, Any], copy: int, seen: Any) -> Any:
        """Return the last observation of the episode that this copy has just left."""
        final = info["final_obs"][copy] if "final_obs" in info else None
        if final is None or (isinstance(seen, np.ndarray) and np.shares_memory(final, seen)):
            raise UsageError(
                f"{self.name} resets in the same step, so it must keep an episode's last "
                'observation in info["final_obs"], as a copy that the reset does not overwrite.'
            )
        return final

    def simulators(self) -> list[object]:
        inner = getattr(self.envs.unwrapped, "envs", ())
        return [self.envs.unwrapped, *(getattr(env, "unwrapped", env) for env in inner)]

    def close(self) -> None:
        if not self.borrowed:
            self.borrowed = True  # so that it is closed once
            self.envs.close()


class _Copying(gymnasium.Wrapper):
    """Keeps an episode's last observation from the reset, in an environment that reuses arrays."""

    def step(self, action: Any) -> Any:
        seen, reward, terminated, truncated, info = self.env.step(action)
        seen = deepcopy(seen) if terminated or truncated else seen
        return seen, reward, terminated, truncated, info
