"""Random postures of a closed linkage that it can move to without being taken apart."""

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import Body
from etude.numerics.arrays import Array

_STEP = 0.15
"""The longest move from a known posture, as a share of each joint's `Body.stride`."""
_LOOPS = (mujoco.mjtEq.mjEQ_CONNECT.value, mujoco.mjtEq.mjEQ_WELD.value)


class Linkage:
    """Grows a rapidly exploring random tree (LaValle 1998) from the resting posture.

    A loop can be closed in several ways, such as an open and a crossed four-bar. Closing it from a
    random posture would give them all, though the mechanism can reach only the one it is built in.
    """

    def __init__(self, body: Body, dofs: Array) -> None:
        """`dofs` is a mask of the degrees of freedom that postures vary in."""
        model, looped = body.model, dofs & _looped(body)
        joints = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), "right") - 1
        self._places = np.flatnonzero(np.isin(joints, model.dof_jntid[looped]))
        """Every entry of qpos that belongs to a loop."""
        steered = looped & body.scalar & np.isfinite(body.high)
        self._steered, self._stride = body.address[steered], body.stride(steered)
        self._weights = np.where(body.driven[steered], 1, 0.1) / self._stride
        self._known, self._count = body.rest[None].copy(), 1
        self.give = body.give * dofs * np.where(looped & ~body.driven, 10, 1)
        """For `close_loops`. Passive joints give way, so that driven ones cover their ranges."""

    def toward(self, drawn: Array) -> Array:
        """Return `drawn`, with each loop a short step toward it from the nearest known posture."""
        if not len(self._places):
            return drawn
        gaps = drawn[self._steered] - self._known[: self._count, self._steered]
        nearest, qpos = np.square(gaps * self._weights).sum(1).argmin(), drawn.copy()
        qpos[self._places] = self._known[nearest, self._places]
        qpos[self._steered] += gaps[nearest].clip(-_STEP * self._stride, _STEP * self._stride)
        return qpos

    def add(self, qpos: Array) -> None:
        """Remember a posture in which the loops are closed, within all limits."""
        if len(self._places):
            if self._count == len(self._known):
                self._known = np.tile(self._known, (2, 1))
            self._known[self._count] = qpos
            self._count += 1


def _looped(body: Body) -> Array:
    """Return a mask of the joints in closed loops. An object with one attachment closes none."""
    model = body.model
    active = model.eq_active0.astype(bool)
    loops = active & np.isin(model.eq_type, _LOOPS)
    ends = np.array([model.eq_obj1id[loops], model.eq_obj2id[loops]])
    by_site = model.eq_objtype[loops] == mujoco.mjtObj.mjOBJ_SITE.value
    ends[:, by_site] = model.site_bodyid[ends[:, by_site]]
    trees, looped = model.body_treeid[ends], np.zeros(model.nv, bool)
    for pair, both in zip(ends.T, trees.T, strict=True):
        loose = np.setdiff1d(both, [-1, *model.dof_treeid[body.moved]])
        if all((trees == x).sum() > 1 for x in loose):
            looped |= body.carrying(pair[0]) ^ body.carrying(pair[1])
    return body.coupled(looped, body.scalar)
