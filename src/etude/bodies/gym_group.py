"""Some copies of a Gymnasium environment, stepped one after another in this process."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from etude.bodies import myo
from etude.bodies.engine import BLOW_UPS, caught_warnings, mujoco
from etude.core.errors import UsageError
from etude.core.spaces import Actions, Observations
from etude.core.task import Step
from etude.numerics.arrays import Array


def mujoco_data(env: gymnasium.Env) -> mujoco.MjData | None:
    data = getattr(env.unwrapped, "data", None)
    return data if isinstance(data, mujoco.MjData) else None


def time_limit(env: gymnasium.Env) -> int | None:
    """The shortest, if there are several."""
    own = getattr(env, "_max_episode_steps", None)
    inner = time_limit(env.env) if isinstance(env, gymnasium.Wrapper) else None
    return min(filter(None, (own, inner)), default=None)


def _tuple_of(length: int, returned: Any) -> Any:
    if not isinstance(returned, tuple) or len(returned) != length:
        raise UsageError(
            "The environment does not follow Gymnasium's interface: reset must return "
            "(observation, info), and step (observation, reward, terminated, truncated, info)."
        )
    return returned


class Group:
    def __init__(
        self, envs: Sequence[gymnasium.Env], observations: Observations, actions: Actions
    ) -> None:
        self.envs, self.observations, self.actions = envs, observations, actions
        self.horizon = time_limit(envs[0])
        self.scored = bool(self.horizon) and myo.made(envs[0])
        """The score is the share of the time limit's steps on which `solved` was reported."""
        self.solved = np.zeros(len(envs))
        self.parameters: dict[str, float] = {}
        self.told: list[dict[str, Any]] = [{} for _ in envs]
        """The `info` of each one's last reset."""
        self.originals: list[dict[str, float]] = [{} for _ in envs]

    def set_parameters(self, values: Sequence[Mapping[str, float]]) -> None:
        """Attributes to set on each environment itself, under any wrappers, before it resets."""
        self.parameters = dict(values[0])

    def reset(self, seeds: Sequence[int]) -> Array:
        return np.stack([self._reset(i, seed) for i, seed in enumerate(seeds)])

    def step(self, action: Array) -> Step:
        n = len(self.envs)
        reached = np.empty((n, len(self.observations.names)), np.float32)
        reward, (terminated, truncated, diverged) = np.zeros(n), np.zeros((3, n), bool)
        orders = self.actions.unflatten(action).astype(self.envs[0].action_space.dtype)
        with caught_warnings() as blow_ups:
            for i, env in enumerate(self.envs):
                seen, paid, terminated[i], truncated[i], info = _tuple_of(5, env.step(orders[i]))
                reached[i], reward[i : i + 1] = self._columns(seen), paid
                if self.scored:
                    self.solved[i] += bool(np.all(info.get("solved", False)))
                if blow_ups:
                    diverged[i] = True
                    blow_ups.clear()
        reached[diverged], reward[diverged], terminated[diverged] = 0, 0, False
        ended, observation = terminated | truncated | diverged, reached.copy()
        score = self.solved * ~diverged / (self.horizon or 1)
        for i in np.flatnonzero(ended).tolist():
            observation[i] = self._reset(i, None)
        return Step(observation, reached, reward, terminated, ended, ~diverged, diverged, score)

    def conditions(self, names: Sequence[Sequence[str]]) -> list[dict[str, float]]:
        """The numbers in each one's `info`, and the attributes that are named for it."""
        found = []
        for env, info, own in zip(self.envs, self.told, names, strict=True):
            given = dict(info) if isinstance(info, dict) else {}
            given |= {name: getattr(env.unwrapped, name) for name in own}
            found.append({str(k): float(x) for k, x in given.items() if isinstance(x, Real)})
        return found

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _reset(self, i: int, seed: int | None) -> Array:
        self.solved[i] = 0
        env, originals = self.envs[i].unwrapped, self.originals[i]
        for name, value in (originals | self.parameters).items():
            originals.setdefault(name, getattr(env, name))
            setattr(env, name, value)
        observation, self.told[i] = _tuple_of(2, self.envs[i].reset(seed=seed))
        if data := mujoco_data(self.envs[i]):
            data.warning.number[BLOW_UPS] = 0  # MuJoCo warns only while the count is 0
        return self._columns(observation)

    def _columns(self, observation: Any) -> Array:
        try:
            return self.observations.flatten(observation)
        except UsageError as error:
            raise UsageError(f"The environment breaks its observation_space. {error}") from error
