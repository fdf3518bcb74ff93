"""Some copies of a Gymnasium environment, stepped one after another in this process."""

import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from etude.bodies.engine import BLOW_UPS, caught_warnings, mujoco
from etude.bodies.gym_interface import one_each, refuse_old_interface, tuple_of
from etude.bodies.myo_success import scorer_for
from etude.core.errors import EtudeError, UsageError
from etude.core.spaces import Actions, Observations, Part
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


class OpeningError(UsageError):
    """The user's factory, or their environment's constructor, raised an error."""


def opened(factory: Callable[[], Any]) -> Any:
    """Return a new environment, or raise an OpeningError that says where the factory failed."""
    try:
        return factory()
    except EtudeError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise OpeningError(
            f"Making the environment raised {type(error).__name__}: {error} "
            f"({place.filename}, line {place.lineno})."
        ) from error


def close_all(envs: Iterable[Any]) -> None:
    """Close environments that are given up. Closing one may already have closed the others."""
    for env in envs:
        with suppress(Exception):
            env.close()


class Group:
    def __init__(
        self, envs: Sequence[gymnasium.Env], observations: Observations, actions: Actions
    ) -> None:
        self.envs, self.observations, self.actions = envs, observations, actions
        self.copies, self.restarts = len(envs), True
        shape = (len(observations.names),)
        self.vector = shape if observations.parts == (Part((), shape),) else None
        """The shape of an observation that is already a row of columns, if the space is so."""
        self.horizon = time_limit(envs[0])
        self.scorers = [x for env in envs if (x := scorer_for(env, self.horizon))]
        self.scored = bool(self.scorers)
        self.binary_score = self.scored and self.scorers[0].binary
        self.parameters: dict[str, float] = {}
        self.told: list[dict[str, Any]] = [{} for _ in envs]
        """The `info` of each one's last reset."""
        self.originals: list[dict[str, float]] = [{} for _ in envs]

    def set_parameters(self, values: Sequence[Mapping[str, float]]) -> None:
        """Attributes to set on each environment itself, under any wrappers, before it resets."""
        self.parameters = dict(values[0])

    def reset(self, seeds: Sequence[int]) -> Array:
        # Each is copied at once, since instances may return one and the same array.
        return np.stack([self._reset(i, seed).copy() for i, seed in enumerate(seeds)])

    def step(self, action: Array) -> Step:
        n = len(self.envs)
        reached = np.empty((n, len(self.observations.names)), self.observations.dtype)
        reward, (terminated, truncated, diverged) = np.zeros(n), np.zeros((3, n), bool)
        orders = np.array(self.actions.unflatten(action))  # a copy, which they may alter
        with caught_warnings() as blow_ups:
            for i, env in enumerate(self.envs):
                try:
                    seen, paid, over, cut, info = tuple_of(5, env.step(orders[i]))
                except (TypeError, ValueError) as error:
                    refuse_old_interface(error)
                    raise
                try:
                    reward[i : i + 1], terminated[i], truncated[i] = paid, over, cut
                except (TypeError, ValueError):
                    reward[i : i + 1] = one_each("reward", paid, 1)
                    terminated[i : i + 1] = one_each("terminated", over, 1)
                    truncated[i : i + 1] = one_each("truncated", cut, 1)
                plain = getattr(seen, "shape", ...) == self.vector
                reached[i] = seen if plain else self._columns(seen)
                if self.scored:
                    self.scorers[i].add(info)
                if blow_ups:
                    diverged[i] = True
                    blow_ups.clear()
        reached[diverged], reward[diverged], terminated[diverged] = 0, 0, False
        ended, observation = terminated | truncated | diverged, reached.copy()
        score = np.zeros(n)
        for i in np.flatnonzero(ended).tolist():
            if self.scored and not diverged[i]:
                score[i] = self.scorers[i].score()
            if self.restarts:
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
        envs, self.envs = self.envs, []
        for env in envs:
            env.close()

    def _reset(self, i: int, seed: int | None) -> Array:
        if self.scored:
            self.scorers[i].reset()
        env, originals = self.envs[i].unwrapped, self.originals[i]
        for name, value in (originals | self.parameters).items():
            originals.setdefault(name, getattr(env, name))
            setattr(env, name, value)
        try:
            observation, self.told[i] = tuple_of(2, self.envs[i].reset(seed=seed))
        except (TypeError, ValueError) as error:
            refuse_old_interface(error)
            raise
        if data := mujoco_data(self.envs[i]):
            data.warning.number[BLOW_UPS] = 0  # MuJoCo warns only while the count is 0
        return self._columns(observation)

    def _columns(self, observation: Any) -> Array:
        try:
            return self.observations.flatten(observation)
        except UsageError as error:
            raise UsageError(f"The environment breaks its observation_space. {error}") from error
