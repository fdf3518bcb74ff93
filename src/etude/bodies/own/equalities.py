"""A model's equality constraints: whether a posture meets them, and the nearest one that does."""

import numpy as np

from etude.bodies.engine import mujoco
from etude.numerics.arrays import Array


def equalities(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[Array, Array]:
    """The constraints' Jacobian, of shape (rows, nv), and each row's error, as `data` is posed."""
    jacobian = data.efc_J
    if data.ne and mujoco.mj_isSparse(model):
        layout = data.efc_J_rownnz, data.efc_J_rowadr, data.efc_J_colind
        mujoco.mju_sparse2dense(jacobian := np.zeros((data.nefc, model.nv)), data.efc_J, *layout)
    return jacobian.ravel()[: data.ne * model.nv].reshape(-1, model.nv), data.efc_pos[: data.ne]


def followers(model: mujoco.MjModel) -> Array:
    """Which degrees of freedom a joint constraint makes a function of another."""
    tied = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & model.eq_active0.astype(bool)
    return np.isin(model.dof_jntid, model.eq_obj1id[tied])


def close_loops(model: mujoco.MjModel, data: mujoco.MjData, give: Array) -> bool:
    """Move the posed `data` until it meets the constraints, by Newton's method.

    `give`, of shape (nv,), says how readily each degree of freedom moves; at 0 it stays. Returns
    whether the constraints that those which move take part in are met.
    """
    free, step = give > 0, np.zeros(model.nv)
    sliding = model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_SLIDE
    for _ in range(20):
        jacobian, error = equalities(model, data)
        ours = jacobian[:, free].any(1)
        if np.abs(error[ours]).max(initial=0) < 1e-6:
            return True
        weighted = jacobian[ours][:, free] * give[free]
        step[free] = give[free] * np.linalg.lstsq(weighted, -error[ours], 1e-9)[0]
        turn = np.abs(step[~sliding]).max(initial=0)
        mujoco.mj_integratePos(model, data.qpos, step, 1 / max(1, turn / 2))
        mujoco.mj_fwdPosition(model, data)
    return False
