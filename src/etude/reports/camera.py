"""Pictures of a posed MuJoCo model. This is the only module that touches OpenGL."""

import copy
from collections.abc import Mapping

from etude.bodies.engine import mujoco
from etude.core.task import Scene
from etude.numerics.arrays import Array

POSE = ("position", "mocap", "activation")
"""The signals that decide how a body looks."""


class Camera:
    def __init__(self, scene: Scene, width: int = 640, height: int = 480) -> None:
        self.model = model = copy.copy(scene.model)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # Shadows, reflections and multisampling are most of a software renderer's time.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
        model.vis.quality.numquads = 1
        self.data, self.view = mujoco.MjData(model), scene.camera or -1
        self.renderer = mujoco.Renderer(model, height, width)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.renderer.scene.flags[flag] = False

    def picture(self, pose: Mapping[str, Array]) -> Array:
        for signal, field in zip(POSE, ("qpos", "mocap_pos", "act"), strict=True):
            if signal in pose:
                getattr(self.data, field).flat = pose[signal]
        mujoco.mj_fwdPosition(self.model, self.data)
        self.renderer.update_scene(self.data, self.view)
        return self.renderer.render()

    def close(self) -> None:
        self.renderer.close()
