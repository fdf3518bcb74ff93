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


def aim(view: mujoco.MjvCamera, scene: Scene) -> None:
    mujoco.mjv_defaultFreeCamera(scene.model, view)
    if isinstance(scene.camera, View):
        view.lookat, view.distance, view.azimuth, view.elevation, _ = scene.camera
    elif scene.camera:
        view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        view.fixedcamid = scene.model.camera(scene.camera).id


def strike(pose: Mapping[str, Array], scene: Scene, model: Any, data: Any, view: Any) -> None:
    """Put a copy of the scene's model in a pose, and let the camera follow it."""
    for name, values in pose.items():
        owner, field = (data, _FIELDS[name]) if name in _FIELDS else (model, name)
        getattr(owner, field).flat = values
    mujoco.mj_fwdPosition(model, data)
    if isinstance(scene.camera, View) and scene.camera.follows:
        view.lookat[:2] = data.xpos[scene.camera.follows, :2]


class Camera:
    def __init__(self, scene: Scene, width: int = 640, height: int = 480) -> None:
        self.model = model = copy.copy(scene.model)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # Shadows, reflections and multisampling are most of a software renderer's time.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
        model.vis.quality.numquads = 1
        self.data = mujoco.MjData(model)
        self.scene, self.view = scene, mujoco.MjvCamera()
        aim(self.view, scene)
        self.renderer = mujoco.Renderer(model, height, width)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.renderer.scene.flags[flag] = False

    def picture(self, pose: Mapping[str, Array]) -> Array:
        strike(pose, self.scene, self.model, self.data, self.view)
        self.renderer.update_scene(self.data, self.view)
        return self.renderer.render()

    def close(self) -> None:
        self.renderer.close()
