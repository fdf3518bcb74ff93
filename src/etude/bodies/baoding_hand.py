"""MyoSuite's hand and its two balls: the model, its geometry, and balls of other sizes."""

import copy
import functools

import numpy as np

from etude.bodies import myo
from etude.bodies.engine import Batch, mujoco
from etude.numerics.arrays import Array, Weights

BALLS = ("ball1", "ball2")
TARGETS = ("target1_site", "target2_site")
CENTRE = (-0.0125, -0.07)
"""Of the targets' orbit, in the palm's frame."""
FRICTION_SPREAD = np.array([0.2, 0.001, 0.00002])


@functools.cache
def _installed_model() -> mujoco.MjModel:
    import gymnasium

    with gymnasium.make("myoChallengeBaodingP1-v1", disable_env_checker=True) as env:
        return env.unwrapped.model


def load_model(wanted: str) -> mujoco.MjModel:
    """Every task shares it, as its meshes and textures are large. Do not change it."""
    myo.register(wanted)
    return _installed_model()


def without_scenery(model: mujoco.MjModel) -> mujoco.MjModel:
    model = copy.copy(model)
    model.geom_group[model.geom_bodyid == 0] = model.site_group[model.site_bodyid == 0] = 5
    return model


def measure_palm(model: mujoco.MjModel) -> Weights:
    """The `palm` of `numerics.orbit`."""
    data, site = mujoco.MjData(model), model.site(TARGETS[0])
    data.qpos[:3] = 0
    mujoco.mj_kinematics(model, data)
    body = data.body(site.bodyid[0])
    orientation = body.xmat.reshape(3, 3).copy()
    centre = body.xpos + orientation @ (*CENTRE, site.pos[2])
    anchors = np.vstack([data.xanchor[:3], centre])
    return {"axes": data.xaxis[:3].copy(), "anchors": anchors, "orientation": orientation}


class Balls:
    """Each copy's radius, mass and three coefficients of friction for each ball, as `values`."""

    def __init__(self, batch: Batch) -> None:
        model = batch.model
        self.batch = batch
        self.geoms = [model.geom(name).id for name in BALLS]
        self.bodies = model.geom_bodyid[self.geoms]
        nominal = [model.geom_size[self.geoms, 0], model.body_mass[self.bodies]]
        self.nominal = np.column_stack([*nominal, model.geom_friction[self.geoms]])
        self.values = np.tile(self.nominal, (batch.nsim, 1, 1))
        self.radius, self.mass = self.values[..., 0], self.values[..., 1]
        self.friction = self.values[..., 2:]
        self._applied = self.values.copy()

    def apply(self) -> None:
        """Bring the simulator in line with `values`, as if each model had been compiled so."""
        changed = np.flatnonzero((self.values != self._applied).any((1, 2)))
        if not len(changed):  # copies that share one model step faster
            return
        self._applied[:] = self.values
        expand, radius = self.batch.expand, self.radius[..., None]
        expand("geom_size")[:, self.geoms] = radius
        expand("geom_rbound")[:, self.geoms] = self.radius
        expand("geom_aabb")[:, self.geoms, 3:] = radius
        expand("bvh_aabb")[:, self.batch.model.body_bvhadr[self.bodies], 3:] = radius
        expand("geom_friction")[:, self.geoms] = self.friction
        expand("body_mass")[:, self.bodies] = self.mass
        # The model's lower bound on inertia is above that of any ball in phase II.
        solid, least = 0.4 * self.mass[..., None] * radius**2, self.batch.model.body_inertia
        expand("body_inertia")[:, self.bodies] = np.maximum(solid, least[self.bodies])
        self.batch.set_const(changed)


def ball_columns(array: Array, start: int, width: int) -> Array:
    """A live (copies, 2, 3) view of the balls' linear entries in `qpos` or `qvel`."""
    return array[:, start:].reshape(len(array), 2, width)[..., :3]
