"""Any Gymnasium environment as a Task."""

import dataclasses
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from etude.bodies import myo
from etude.bodies.engine import column_names, mujoco
from etude.bodies.gym_group import Group, close_all, mujoco_data, opened, time_limit
from etude.bodies.gym_spaces import read_actions, read_bounds, read_observations, read_parameters
from etude.bodies.gym_task import WrappedTask, is_simulated
from etude.bodies.physics import body_signals
from etude.bodies.views import view_of
from etude.bodies.workers import Worker
from etude.core.errors import RenderError, TrainingError, UsageError
from etude.core.settings import checked
from etude.core.task import Scene, Signal, Step, View
from etude.numerics.arrays import Array

WORTH_A_WORKER = 4e-4
"""Seconds of stepping that a process must take on to pay for the messages to it and back."""


class Cut(gymnasium.wrappers.TimeLimit):
    """The shorter time limit of training episodes."""


class GymnasiumTask(WrappedTask):
    """Copies of one environment, shared between this process and workers if that is faster."""

    def __init__(
        self,
        name: str,
        factories: Sequence[Callable[[], gymnasium.Env]],
        made: Sequence[gymnasium.Env],
        threads: int = 1,
        workers: int | None = None,
    ) -> None:
        """There is a factory for each copy; `made` holds what the first few have made."""
        super().__init__()
        first = made[0]
        self.declare(read_parameters(first, name))
        self.moved: dict[str, float] = {}
        """The parameters that were set. Each copy keeps its own value of the others."""
        self.name, self.copies = name, len(factories)
        self.observations = read_observations(first.observation_space, name)
        self.bounds = read_bounds(first.observation_space)
        self.actions = read_actions(first.action_space, name)
        self.horizon, self.spec = time_limit(first), first.spec
        if myo.made(first) and len(muscles := column_names(_model(first), "ctrl")) == len(
            self.actions.names
        ):
            self.actions = dataclasses.replace(self.actions, names=tuple(muscles))
        dt = getattr(first.unwrapped, "dt", None)
        self.dt = dt if isinstance(dt, float) else myo.step_seconds(first)
        self.workers: list[Worker] = []
        self.local = Group([first], self.observations, self.actions)
        try:
            self._start_workers(
                factories, self._worthwhile(threads) if workers is None else workers
            )
        except (TrainingError, pickle.PicklingError, TypeError) as error:
            self._stop_workers()  # what cannot be rebuilt elsewhere stays in this process
            if workers:
                raise UsageError(f"{name} cannot be sent to a worker process: {error}") from error
        self.shares = self._shares(len(self.workers))
        envs = list(made[: len(self.shares[0])])
        close_all(made[len(envs) :])
        try:
            for i in self.shares[0][len(envs) :]:
                envs.append(opened(factories[i]))
        except UsageError:
            self._stop_workers()
            close_all(envs[len(made) :])
            raise
        self.local = Group(envs, self.observations, self.actions)
        self.scored, self.binary_score = self.local.scored, self.local.binary_score
        self.simulated = is_simulated(first)

    def _worthwhile(self, threads: int) -> int:
        """How many workers pay for themselves, judging by a few timed steps."""
        if min(threads, self.copies) == 1:
            return 0
        low, high = np.array([self.actions.low]), np.array([self.actions.high])
        action = low if self.actions.discrete else (low + high) / 2
        times: list[float] = []
        self.local.reset([0])
        while len(times) < 10 and sum(times) < 0.1:
            start = time.perf_counter()
            self.local.step(action)
            times.append(time.perf_counter() - start)
        return min(threads, int(self.copies * np.median(times) / WORTH_A_WORKER)) - 1

    def _shares(self, workers: int) -> list[Array]:
        """Which copies each process steps, this one first."""
        return np.array_split(np.arange(self.copies), np.clip(workers + 1, 1, self.copies))

    def _start_workers(self, factories: Sequence[Any], count: int) -> None:
        used = getattr(self.local.envs[0].unwrapped.spec, "id", "")
        registered = {used: gymnasium.registry[used]} if used in gymnasium.registry else {}
        for share in self._shares(count)[1:]:
            theirs = [factories[i] for i in share]
            self.workers.append(Worker(theirs, registered, self.observations, self.actions))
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

    def set_parameters(self, values: Mapping[str, float]) -> None:
        super().set_parameters(values)
        for name, value in values.items():
            _, low, high, _ = self.offered[name]
            self.moved[name] = checked(name, value, type(self.offered[name].default), low, high)
        self._everywhere("set_parameters", [self.moved] * self.copies)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.moved = {}
        self.set_parameters({})

    def _twin(self) -> Self:
        (env,) = self.local.envs
        whole = env.env if isinstance(env, Cut) else env
        twin = type(self)(self.name, [lambda: whole], [whole])
        twin.local.originals = self.local.originals
        return twin

    def _reset(self, seeds: Sequence[int]) -> Array:
        return np.concatenate(self._everywhere("reset", seeds))

    def conditions(self) -> dict[str, Array]:
        groups = self._everywhere("conditions", [list(self.offered)] * self.copies)
        each = [x for group in groups for x in group]
        return {name: np.array([x.get(name, np.nan) for x in each]) for name in each[0]}

    def _step(self, action: Array) -> Step:
        self.local.restarts = self.restarts
        return Step(*map(np.concatenate, zip(*self._everywhere("step", action), strict=True)))

    def signals(self, action: Array) -> dict[str, Signal]:
        if self.workers or not (scene := self.scene()):
            return {}
        datas = [mujoco_data(env) for env in self.local.envs]
        found = body_signals(scene.model, lambda x: np.stack([getattr(d, x) for d in datas]))
        # Controls and forces belong to the step before: only the environment can apply an action.
        return {name: found[name] for name in found if name not in ("excitation", "force")}

    def scene(self) -> Scene | None:
        env = self.local.envs[0]
        model = _model(env)
        if not (mujoco_data(env) and isinstance(model, mujoco.MjModel)):
            return None
        if myo.made(env):
            return Scene(model, _view_of_the_body(model))
        cameras = [model.camera(i).name for i in range(model.ncam)]
        return Scene(model, "track" if "track" in cameras else None)

    def appearance(self) -> dict[str, Array]:
        env = self.local.envs[0]
        fields = myo.EDITED if myo.made(env) else ()
        return {name: getattr(_model(env), name).copy() for name in fields}

    def picture(self) -> Array:
        env = self.local.envs[0]
        if env.render_mode != "rgb_array" or type(env.unwrapped).render is gymnasium.Env.render:
            raise RenderError(f'{self.name} gives no pictures. It needs render_mode="rgb_array".')
        try:
            return np.array(env.render(), np.uint8)
        except Exception as error:  # whatever the reason, there is only a picture to lose
            raise RenderError(f"{self.name} could not draw itself: {error!r}") from error

    def simulators(self) -> list[object]:
        return [env.unwrapped for env in self.local.envs]

    def close(self) -> None:
        self._stop_workers()
        if self.borrowed:
            self.local.envs = []
        self.local.close()


def _model(env: gymnasium.Env) -> Any:
    return getattr(env.unwrapped, "model", None)


def _view_of_the_body(model: mujoco.MjModel) -> View:
    roams = model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    return view_of(model, [model.qpos0], model.body_weldid > 0, roams * int(model.jnt_bodyid[0]))
