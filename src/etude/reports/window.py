"""A policy played live, in MuJoCo's viewer."""

import copy
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from etude.bodies.engine import mujoco
from etude.core.episodes import play
from etude.core.errors import RenderError, UsageError
from etude.core.policy import Policy
from etude.core.task import Signal, Task
from etude.numerics.arrays import Array
from etude.reports.camera import aim, pose_of, strike


class _ClosedError(Exception):
    pass


def watch(
    task: Task, policy: Policy, seeds: Iterable[int], rng: np.random.Generator | None, speed: float
) -> list[float]:
    """Until the episodes are over or the window is closed. Gives each whole episode's return."""
    if (scene := task.scene()) is None:
        raise UsageError(f"{task.name} has no MuJoCo model to show. Film it with `etude video`.")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise RenderError("There is no screen to open a window on. `etude video` needs none.")
    from mujoco import viewer

    model, returns, due = copy.copy(scene.model), [], time.monotonic()
    data, earlier = mujoco.MjData(model), set(threading.enumerate())
    try:
        window = viewer.launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:
        remedy = " Run it as: mjpython -m etude view POLICY." * (sys.platform == "darwin")
        raise RenderError(f"MuJoCo's viewer did not open ({error}).{remedy}") from error

    def look(action: Array) -> dict[str, Signal]:
        nonlocal due
        if not window.is_running():
            raise _ClosedError
        with window.lock():
            strike(pose_of(task, action), scene, model, data, window.cam)
        window.sync()
        due = max(due + (task.dt or 0.05) / speed, time.monotonic())
        time.sleep(max(0.0, due - time.monotonic()))
        return {}

    drawing = set(threading.enumerate()) - earlier
    try:
        with window, suppress(_ClosedError):
            with window.lock():
                aim(window.cam, scene)
            for seed in seeds:
                returns.append(float(play(task, policy, [seed], rng, look=look).returns[0]))
    finally:
        for thread in drawing:  # the process would crash if it ended while that still drew
            thread.join(5)
    return returns
