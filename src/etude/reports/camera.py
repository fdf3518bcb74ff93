"""Pictures of a posed MuJoCo model. This is the only module that touches OpenGL."""

import copy
from collections.abc import Mapping
from typing import Any

from etude.bodies.engine import mujoco
from etude.core.task import Scene, Task, View
from etude.numerics.arrays import Array

_FIELDS = {"position": "qpos", "mocap": "mocap_pos", "activation": "act"}
"""The signals that decide how a body looks."""


def pose_of(task: Task, action: Array) -> dict[str, Array]:
    """All that a camera needs to draw the task's first copy as it is now."""
    signals = task.signals(action)
    return {x: signals[x].values[0] for x in _FIELDS if x in signals} | task.appearance()


class Camera:
    def __init__(self, scene: Scene, width: int = 640, height: int = 480) -> None:
        self.model = model = copy.copy(scene.model)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # Shadows, reflections and multisampling are most of a software renderer's time.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
        model.vis.quality.numquads = 1
        self.data = mujoco.MjData(model)
        self.view: Any = scene.camera or -1
        self.follows = 0
        if isinstance(scene.camera, View):
            self.view = mujoco.MjvCamera()
            view = self.view
            view.lookat, view.distance, view.azimuth, view.elevation, self.follows = scene.camera
        self.renderer = mujoco.Renderer(model, height, width)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.renderer.scene.flags[flag] = False

    def picture(self, pose: Mapping[str, Array]) -> Array:
        for name, values in pose.items():
            owner, field = (self.data, _FIELDS[name]) if name in _FIELDS else (self.model, name)
            getattr(owner, field).flat = values
        mujoco.mj_fwdPosition(self.model, self.data)
        if self.follows:
            self.view.lookat[:2] = self.data.xpos[self.follows, :2]
        self.renderer.update_scene(self.data, self.view)
        return self.renderer.render()

    def close(self) -> None:
        self.renderer.close()
