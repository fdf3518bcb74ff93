"""How a network's outputs become a model's controls, so that each kind of actuator learns well."""

from collections.abc import Sequence

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import Body, joint_of
from etude.bodies.own.pace import crossing_times
from etude.core.stages import Stage


def drive_for(body: Body, seen: Sequence[str], dt: float) -> Stage | None:
    """A muscle's is squared, which makes a novice's 0 a light co-contraction. A position servo's
    is a step from where its joint is, as its whole range is too coarse to aim with."""
    model, (low, high) = body.model, body.action_range
    middle, reach, follow = (low + high) / 2, (high - low) / 2, np.zeros((len(seen), model.nu))
    for i, kind in enumerate(body.actuators):
        joint, actuator = joint_of(model, i), model.actuator(i)
        direct = actuator.dyntype[0] != mujoco.mjtDyn.mjDYN_INTEGRATOR
        if kind != "position servo" or joint is None or body.root or not direct:
            continue
        dof = model.jnt_dofadr[joint]
        slope = -actuator.biasprm[1] * actuator.gear[0] / actuator.gainprm[0]
        step = abs(slope) * _stride(body, i, dof, dt)
        if step < reach[i] and (name := f"qpos.{body.names[dof]}") in seen:
            follow[seen.index(name), i], middle[i], reach[i] = slope, 0, step
    squared = np.array([kind == "muscle" for kind in body.actuators])
    arrays = {"follow": follow, "middle": middle, "reach": reach, "squared": squared}
    arrays = {k: x.astype("f") for k, x in (arrays | {"low": low, "high": high}).items()}
    return (
        Stage("action", "drive", {"squash": False}, arrays)
        if follow.any() or squared.any()
        else None
    )


def _stride(body: Body, i: int, dof: int, dt: float) -> float:
    """How far ahead of its joint a servo must aim to bear its load and move at a good speed."""
    model, actuator, rng = body.model, body.model.actuator(i), np.random.default_rng(0)
    finite, loads = body.own & body.scalar & np.isfinite(body.high), []
    for _ in range(32):
        qpos = body.rest.copy()
        qpos[body.address[finite]] = rng.uniform(body.low[finite], body.high[finite])
        mujoco.mj_fwdVelocity(model, data := body.posed(qpos))
        loads.append(abs(data.qfrc_bias[dof] - data.qfrc_passive[dof]))
    stiffness, braking = -actuator.biasprm[1:3] * actuator.gear[0] ** 2
    time = crossing_times(body, np.arange(model.nv) == dof)[0]
    speed = min((body.high[dof] - body.low[dof]) / 2, 1.5) / time
    force = (
        1.5 * max(loads) + model.dof_frictionloss[dof] + (braking + model.dof_damping[dof]) * speed
    )
    return force / abs(stiffness) + speed * dt
