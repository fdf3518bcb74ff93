"""Any Gymnasium environment as a Task."""

import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from etude.bodies.engine import mujoco
from etude.bodies.gym_group import Group, mujoco_data
from etude.bodies.gym_spaces import read_actions, read_observations
from etude.bodies.physics import body_signals
from etude.bodies.workers import Worker
from etude.core.errors import RenderError, TrainingError, UsageError
from etude.core.task import Scene, Signal, Step, Task
from etude.numerics.arrays import Array

WORTH_A_WORKER = 4e-4
"""Seconds of stepping that a process must take on to pay for the messages to it and back."""


class GymnasiumTask(Task):
    """Copies of one environment, shared between this process and workers if that is faster."""

    def __init__(
        self,
        name: str,
        factory: Callable[[], gymnasium.Env],
        first: gymnasium.Env,
        copies: int,
        threads: int = 1,
        workers: int | None = None,
    ) -> None:
        super().__init__()
        self.name, self.copies, self._steps = name, copies, 0
        self.observations = read_observations(first.observation_space, name)
        self.actions = read_actions(first.action_space, name)
        if first.has_wrapper_attr("_max_episode_steps"):
            self.horizon = first.get_wrapper_attr("_max_episode_steps")
        dt = getattr(first.unwrapped, "dt", None)
        self.dt = dt if isinstance(dt, float) else None
        self.workers: list[Worker] = []
        self.local = Group([first], self.observations, self.actions)
        try:
            self._start_workers(factory, self._worthwhile(threads) if workers is None else workers)
        except (TrainingError, pickle.PicklingError, TypeError) as error:
            self._stop_workers()  # what cannot be rebuilt elsewhere stays in this process
            if workers:
                raise UsageError(f"{name} cannot be sent to a worker process: {error}") from error
        self.shares = np.array_split(np.arange(copies), len(self.workers) + 1)
        envs = [first, *(factory() for _ in self.shares[0][1:])]
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            self.close()
            raise UsageError(
                "The factory returns the same environment every time. It must make a new one on "
                "each call: `lambda: MyEnv()`, not `lambda: env`."
            )
        self.local = Group(envs, self.observations, self.actions)

    def _worthwhile(self, threads: int) -> int:
        """How many workers pay for themselves, judging by a few timed steps."""
        if min(threads, self.copies) == 1:
            return 0
        low, high = np.array([self.actions.low]), np.array([self.actions.high])
        action, times = low if self.actions.discrete else (low + high) / 2, []
        self.local.reset([0])
        while len(times) < 10 and sum(times) < 0.1:
            start = time.perf_counter()
            self.local.step(action)
            times.append(time.perf_counter() - start)
        return min(threads, int(self.copies * np.median(times) / WORTH_A_WORKER)) - 1

    def _start_workers(self, factory: Callable[[], gymnasium.Env], count: int) -> None:
        shares = np.array_split(np.arange(self.copies), np.clip(count + 1, 1, self.copies))
        for share in shares[1:]:
            self.workers.append(Worker(factory, len(share), self.observations, self.actions))
        for worker in self.workers:
            worker.answer()

    def _stop_workers(self) -> None:
        while self.workers:
            self.workers.pop().close()

    def _everywhere(self, method: str, rows: Any) -> list[Any]:
        parts = [rows[share[0] : share[-1] + 1] for share in self.shares]
        for worker, part in zip(self.workers, parts[1:], strict=True):
            worker.ask(method, part)
        return [getattr(self.local, method)(parts[0]), *(w.answer() for w in self.workers)]

    def reset(self, seeds: Sequence[int]) -> Array:
        observation, self._steps = np.concatenate(self._everywhere("reset", seeds)), 0
        self.require_finite(observation, np.zeros(self.copies), 0)
        return observation

    def step(self, action: Array) -> Step:
        step = Step(*map(np.concatenate, zip(*self._everywhere("step", action), strict=True)))
        self._steps += 1
        self.require_finite(step.reached, step.reward, self._steps)
        self.require_finite(step.observation, step.reward, self._steps)
        return step

    def signals(self, action: Array) -> dict[str, Signal]:
        if self.workers or not (scene := self.scene()):
            return {}
        datas = [mujoco_data(env) for env in self.local.envs]
        found = body_signals(scene.model, lambda x: np.stack([getattr(d, x) for d in datas]))
        # Controls and forces belong to the step before: only the environment can apply an action.
        return {name: found[name] for name in found if name not in ("excitation", "force")}

    def scene(self) -> Scene | None:
        env = self.local.envs[0]
        model = getattr(env.unwrapped, "model", None)
        if not (mujoco_data(env) and isinstance(model, mujoco.MjModel)):
            return None
        cameras = [model.camera(i).name for i in range(model.ncam)]
        return Scene(model, "track" if "track" in cameras else None)

    def picture(self) -> Array:
        env = self.local.envs[0]
        if env.render_mode != "rgb_array":
            raise RenderError(f'{self.name} gives no pictures. It needs render_mode="rgb_array".')
        try:
            return env.render()
        except (gymnasium.error.Error, ImportError) as error:
            raise RenderError(f"{self.name} could not draw itself: {error}") from error

    def close(self) -> None:
        self._stop_workers()
        self.local.close()


class VectorTask(Task):
    """A Gymnasium vector environment, under whichever autoreset convention it declares."""

    def __init__(self, name: str, envs: VectorEnv) -> None:
        super().__init__()
        self.name, self.envs, self.copies = name, envs, envs.num_envs
        self.observations = read_observations(envs.single_observation_space, name)
        self.actions = read_actions(envs.single_action_space, name)
        # Gymnasium shares `metadata` between instances, so an attribute is the better witness.
        declared = getattr(envs.unwrapped, "autoreset_mode", envs.metadata.get("autoreset_mode"))
        try:
            self.mode = AutoresetMode(declared)
        except ValueError:
            raise UsageError(
                f"{name} does not say when it resets, and a wrong guess would corrupt learning. Set "
                'metadata["autoreset_mode"] to AutoresetMode.NEXT_STEP, SAME_STEP or DISABLED.'
            ) from None

    def reset(self, seeds: Sequence[int]) -> Array:
        self.resetting, self._steps = np.zeros(self.copies, bool), 0
        observation = self.observations.flatten(self.envs.reset(seed=seeds[0])[0]).copy()
        self.require_finite(observation, np.zeros(self.copies), 0)
        return observation

    def step(self, action: Array) -> Step:
        orders = self.actions.unflatten(action).astype(self.envs.single_action_space.dtype)
        seen, reward, terminated, truncated, info = self.envs.step(orders)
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
        nothing = np.zeros(self.copies)
        reward, terminated = reward * valid, terminated & valid
        return Step(
            observation, reached, reward, terminated, over | ~valid, valid, nothing > 0, nothing
        )

    def close(self) -> None:
        self.envs.close()
