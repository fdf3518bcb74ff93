"""etude's own tasks as Gymnasium environments. Importing this module registers them.

>>> env = gymnasium.make("etude.envs:etude/ArmReach-v0")
>>> env = gymnasium.make("etude.envs:etude/Task-v0", task="reach.toml")
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from etude.bodies.catalogue import BUILT_IN, TaskSource, batched_class, run_task
from etude.bodies.gym_spaces import action_space, read_observations
from etude.core.errors import RenderError, unknown
from etude.core.run import Run
from etude.numerics.arrays import Array

IDS = {"arm-reach": "etude/ArmReach-v0", "baoding-p1-aligned": "etude/BaodingP1Aligned-v0"}


class TaskEnv(gymnasium.Env):
    """One copy of a built-in task, a task file, a run's copy of one, or a ModelTask.

    Keywords are its parameters.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, task: TaskSource, render_mode: str | None = None, **parameters: float
    ) -> None:
        if isinstance(task, str | os.PathLike) and task not in BUILT_IN and Path(task).is_dir():
            task = run_task(Run(task), None)
        if not (kind := batched_class(task)):
            raise unknown("task", task, BUILT_IN, "Or give a task file.")
        self.task = kind(1)
        self.task.set_parameters(parameters)
        self.render_mode = render_mode
        self._camera: Any = None
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / (self.task.dt or 1)),
        }
        self._width, largest = len(self.task.observations.names), np.finfo(np.float32).max
        self.observation_space = gymnasium.spaces.Box(-largest, largest, (self._width,))
        self.action_space = action_space(self.task.actions)
        self._max_episode_steps = self.task.horizon

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.task.generators = [self.np_random]
        return self.task.restart(np.arange(1))[0, : self._width], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        step = self.task.transition(np.reshape(action, (1, -1)))
        terminated, ended = bool(step.terminated[0]), bool(step.ended[0])
        info = {"score": float(step.score[0]), "diverged": bool(step.diverged[0])}
        observation = step.reached[0, : self._width]
        return observation, float(step.reward[0]), terminated, ended and not terminated, info

    def render(self) -> Array:
        from etude.reports.camera import Camera, pose_of

        scene = self.task.scene()
        if self.render_mode is None:
            return None
        if scene is None:
            with suppress(RenderError):
                return self.task.picture()
            return None
        camera = self._camera = self._camera or Camera(scene)
        return camera.picture(pose_of(self.task, np.zeros((1, len(self.task.actions.names)))))

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None


class FlatObservation(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """Shows any observation as the vector that etude's recordings hold."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._seen = read_observations(env.observation_space, str(env))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self._seen.names),))

    def observation(self, observation: Any) -> Array:
        return self._seen.flatten(observation).astype(np.float32)


gymnasium.register("etude/Task-v0", f"{__name__}:TaskEnv")
for _task, _id in IDS.items():
    gymnasium.register(
        _id,
        f"{__name__}:TaskEnv",
        max_episode_steps=BUILT_IN[_task].horizon,
        kwargs={"task": _task},
    )
