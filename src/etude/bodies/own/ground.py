"""The ground under a free-standing body: where it is, and giving a floor to a model with none."""

import copy

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import FREE, SLIDE, Body
from etude.bodies.own.outlines import outlines_of
from etude.core.errors import UsageError
from etude.numerics.arrays import Array

FLOOR = "etude.floor"
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE.value
_FIRST_GROUP = np.array([1, 0, 0, 0, 0, 0], np.uint8)


class Ground:
    """The fixed geoms that a body can collide with. Heights are along `up`, in metres."""

    def __init__(self, body: Body) -> None:
        self._model = model = copy.copy(body.model)
        solid = _solid_scenery(body)
        # A ray sees the visible geoms of the groups that it is given.
        model.geom_group, model.geom_matid, model.geom_rgba = ~solid, -1, 1
        self._data = data = copy.copy(body.posed(body.rest))
        self.up = -body.gravity / np.linalg.norm(body.gravity)
        centre = data.subtree_com[body.root]
        self.level, geom = self._cast(centre)
        """The ground's height under the body as it starts."""
        if not np.isfinite(self.level):  # it may be drawn in the ground
            size = np.ptp(outlines_of(body).heights(data, self.up))
            self.level, geom = self._cast(centre + size * self.up)
        if not np.isfinite(self.level):  # it may stand astride a gap, or on rails
            for point in outlines_of(body).lowest_points(data, self.up):
                if not np.isfinite(self.level):
                    self.level, geom = self._cast(point + (centre - point) @ self.up * self.up)
        self.found = bool(np.isfinite(self.level))
        self._plane = geom if self.found and model.geom_type[geom] == _PLANE else -2
        if self._plane >= 0:
            self.up = data.geom_xmat[geom, 2::3].copy()
            self.level = data.geom_xpos[geom] @ self.up
        self._flat = self._plane >= 0 and solid.sum() == 1

    def _cast(self, point: Array) -> tuple[float, int]:
        """The height of the first geom below a point, and that geom.

        The height is infinite for a point within the geom, and NaN if there is none.
        """
        geom, normal, scene = np.zeros(1, np.int32), np.zeros(3), (self._model, self._data)
        far = mujoco.mj_ray(*scene, point, -self.up, _FIRST_GROUP, True, -1, geom, normal)
        height = np.inf if normal @ self.up < 0 else point @ self.up - far
        return (height if far >= 0 else np.nan), int(geom[0])

    def under(self, points: Array) -> tuple[Array, Array]:
        """The ground's height below points of shape (n, 3), and whether it is a plane there."""
        if self._flat:
            return np.full(len(points), self.level), np.ones(len(points), bool)
        heights, geoms = np.array([self._cast(x) for x in points]).T
        return np.where(geoms >= 0, heights, self.level), geoms == self._plane


def can_drop(body: Body) -> bool:
    """Whether the body stands free, in such a way that gravity can pull it down."""
    axes = body.posed(body.rest).xaxis[body.model.dof_jntid]
    pulled = np.abs(axes @ body.gravity) > 0.5 * np.linalg.norm(body.gravity)
    free = (body.kind == FREE) | ((body.kind == SLIDE) & pulled)
    return bool(body.root and body.gravity.any() and (body.floating & free).any())


def add_floor(spec: mujoco.MjSpec, body: Body) -> bool:
    """Give the spec a floor if its body would otherwise fall for ever. Says whether it did."""
    if not can_drop(body) or _flies(body) or (ground := Ground(body)).found:
        return False
    heights = outlines_of(body).heights(body.posed(body.rest), ground.up)
    if not _falls(body, ground.up, size := float(np.ptp(heights))):
        return False
    model = body.model
    if not (model.geom_contype | model.geom_conaffinity)[body.parts[model.geom_bodyid]].any():
        raise UsageError(
            "the body stands free with no floor, and none of its geoms could touch one. Give its "
            'feet contype="1".'
        )
    lowest = heights.min()
    level = 0 if -0.25 * size < lowest < size else lowest  # most models are drawn for a floor at 0
    squares = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "width": 64, "height": 64}
    shades = {"rgb1": [0.75] * 3, "rgb2": [0.6] * 3, "type": mujoco.mjtTexture.mjTEXTURE_2D}
    spec.add_texture(name=FLOOR, **squares, **shades)
    tiles = spec.add_material(name=FLOOR, texuniform=True, texrepeat=[1 / size] * 2)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = FLOOR
    mujoco.mju_quatZ2Vec(tilt := np.zeros(4), ground.up)
    place = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "pos": level * ground.up, "quat": tilt}
    solid = {"contype": 2**31 - 1, "conaffinity": 2**31 - 1, "condim": 3, "group": 0}
    spec.worldbody.add_geom(name=FLOOR, size=[0, 0, size], material=FLOOR, **place, **solid)
    return True


def _flies(body: Body) -> bool:
    """Whether its actuators can push it through the air with half its weight, or more."""
    model, joints = body.model, body.model.dof_jntid
    shifts = (body.kind == SLIDE) | (np.arange(model.nv) - model.jnt_dofadr[joints] < 3)
    mujoco.mj_fwdVelocity(model, body.posed(body.rest))
    arms = np.linalg.norm(body.moments()[:, body.floating & shifts & ~body.hinges], axis=1)
    weight = model.body_subtreemass[body.root] * np.linalg.norm(body.gravity)
    return bool(np.abs(body.forces()).max(0) @ arms > weight / 2)


def _solid_scenery(body: Body) -> Array:
    """Which geoms are fixed in the world, and can collide with one of the body's."""
    model = body.model
    own, types, affinities = (
        body.parts[model.geom_bodyid],
        model.geom_contype,
        model.geom_conaffinity,
    )
    solid = types & np.bitwise_or.reduce(affinities[own]) | affinities & np.bitwise_or.reduce(
        types[own]
    )
    solid = solid != 0
    solid[model.pair_geom1[own[model.pair_geom2]]] = True
    solid[model.pair_geom2[own[model.pair_geom1]]] = True
    return solid & (model.body_treeid[model.geom_bodyid] < 0)


def _falls(body: Body, up: Array, size: float) -> bool:
    """Whether nothing, such as a tendon or a weld, keeps the limp body from dropping its size."""
    model, data = body.model, copy.copy(body.posed(body.rest))
    data.ctrl, data.act = body.actuators.at_rest(data.actuator_length)
    before = data.subtree_com[body.root] @ up
    seconds = np.sqrt(2 * 4 * size / np.linalg.norm(body.gravity))
    mujoco.mj_step(model, data, min(round(seconds / model.opt.timestep) + 1, 10_000))
    return bool(before - data.subtree_com[body.root] @ up > 2 * size)
