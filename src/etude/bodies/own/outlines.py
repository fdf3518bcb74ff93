"""The outermost points of a mechanism's bodies, to tell cheaply how low each one reaches."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import Body
from etude.numerics.arrays import Array

_CORNERS = np.array([x for x in itertools.product((-1, 0, 1), repeat=3) if any(x)], float)
_DIRECTIONS = _CORNERS / np.linalg.norm(_CORNERS, axis=1, keepdims=True)


class Outlines(NamedTuple):
    bodies: Array
    points: Array
    """In each body's own frame, of shape (bodies, 3, 26)."""

    def heights(self, data: mujoco.MjData, up: Array) -> Array:
        """Of each point, of shape (bodies, 26)."""
        return self.gauge(up)(data.xpos[None], data.xmat[None])[..., 0]

    def gauge(self, up: Array) -> Callable[[Array, Array], Array]:
        """A function from a batch's xpos and xmat to the heights, of shape (bodies, 26, copies)."""
        turned = np.einsum("i,bjp->bpij", up, self.points).reshape(-1, len(_DIRECTIONS), 9)
        weights = np.concatenate([np.broadcast_to(up, (*turned.shape[:2], 3)), turned], 2)
        return lambda xpos, xmat: weights @ np.dstack([xpos, xmat]).transpose(1, 2, 0)[self.bodies]

    def lowest_points(self, data: mujoco.MjData, up: Array) -> Array:
        """Return each body's lowest point in the world, lowest first, of shape (bodies, 3)."""
        heights, axes = self.heights(data, up), data.xmat[self.bodies].reshape(-1, 3, 3)
        lowest = self.points[np.arange(len(heights)), :, heights.argmin(1)]
        places = data.xpos[self.bodies] + (axes @ lowest[..., None])[..., 0]
        return places[heights.min(1).argsort()]

    def of(self, chosen: Array) -> "Outlines":
        return Outlines(self.bodies[chosen], self.points[chosen])


def outlines_of(body: Body) -> Outlines:
    """Of the geoms that can be seen or can collide, for each body of the root's mechanism."""
    model, tree = body.model, body.model.body_treeid[body.root]
    counts = (model.geom_contype | model.geom_conaffinity) != 0
    counts |= (model.geom_group < 3) & (model.geom_rgba[:, 3] > 0)
    counts[model.pair_geom1] = counts[model.pair_geom2] = True
    found = {body.root: np.zeros((3, len(_DIRECTIONS)))}
    for part in np.flatnonzero(model.body_treeid == tree).tolist():
        if len(geoms := np.flatnonzero(counts & (model.geom_bodyid == part))):
            points = np.vstack([_outermost(model, geom) for geom in geoms.tolist()])
            found[part] = points[(points @ _DIRECTIONS.T).argmax(0)].T
    return Outlines(np.array([*found]), np.array([*found.values()]))


def _outermost(model: mujoco.MjModel, geom: int) -> Array:
    """The geom's farthest point in each direction of its body's frame, of shape (26, 3)."""
    mujoco.mju_quat2Mat(axes := np.zeros(9), model.geom_quat[geom])
    toward, size = _DIRECTIONS @ axes.reshape(3, 3), model.geom_size[geom]
    ends = np.sign(toward.round(9)) * [0, 0, size[1]]
    match mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_"):
        case "SPHERE":
            points = size[0] * toward
        case "CAPSULE":
            points = size[0] * toward + ends
        case "CYLINDER":
            points = size[0] * _unit(toward.round(9) * [1, 1, 0]) + ends
        case "ELLIPSOID":
            points = size * _unit(size * toward)
        case "MESH" | "SDF":
            mesh = model.geom_dataid[geom]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            points = vertices[(vertices @ toward.T).argmax(0)]
        case _:
            points = size * np.sign(toward.round(9))
    return model.geom_pos[geom] + points @ axes.reshape(3, 3).T


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
