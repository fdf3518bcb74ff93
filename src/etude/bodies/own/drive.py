"""How a network's outputs become a model's controls, so that each kind of actuator learns well."""

from collections.abc import Sequence

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.actuators import MUSCLE
from etude.bodies.own.body import Body
from etude.bodies.own.design import Design
from etude.bodies.own.pace import crossing_times
from etude.core.stages import Stage
from etude.numerics.arrays import Array

_SWING = 0.8
"""A walker's servo aims within so many radians of its standing angle, plus its sag under load."""


def drive_for(design: Design, seen: Sequence[str]) -> Stage | None:
    """The outputs span only the controls to which an actuator responds.

    A muscle's is squared, which makes a novice's 0 a light co-contraction. A position servo's whole
    range is too coarse to aim with, so its output is a step from where its joint is; or in a body
    that walks, from its standing angle.
    """
    body, actuators, (low, high) = design.body, design.body.actuators, design.useful_range
    middle, reach = (low + high) / 2, (high - low) / 2
    follow = np.zeros((len(seen), body.model.nu))
    for i in np.flatnonzero(actuators.aims & (actuators.joint >= 0)).tolist():
        dof, gear = body.model.jnt_dofadr[actuators.joint[i]], actuators.gear[i]
        slope = actuators.stiffness[i] * gear / actuators.gain[i]
        at_zero, name = actuators.holding(0)[i], f"qpos.{body.names[dof]}"
        if not body.root:
            step = abs(slope) * _stride(
                body, i, dof, design.dt + design.model.actuator_delay[actuators.owner[i]]
            )
            if step < reach[i] and name in seen:
                follow[seen.index(name), i], middle[i], reach[i] = slope, at_zero, step
        elif design.walks and design.stance and body.hinges[dof]:
            weight = body.model.body_subtreemass[body.root] * np.linalg.norm(body.gravity)
            sag = 0.1 * weight * design.stance.height / (actuators.stiffness[i] * gear**2)
            middle[i] = at_zero + slope * body.rest[body.address[dof]]
            reach[i] = min(
                abs(slope) * (_SWING + sag), max(middle[i] - low[i], high[i] - middle[i])
            )
    squared, declared = np.equal(actuators.kinds, MUSCLE), body.action_range
    plain = np.array_equal([middle, reach], [declared.mean(0), np.ptp(declared, axis=0) / 2])
    if plain and not squared.any():
        return None
    arrays = {"follow": follow, "middle": middle, "reach": reach, "squared": squared}
    arrays = {k: x.astype("f") for k, x in (arrays | {"low": low, "high": high}).items()}
    return Stage("action", "drive", {"squash": False}, arrays)


def _stride(body: Body, i: int, dof: int, lag: float) -> Array:
    """How far ahead of its joint a servo must aim to bear its load and move at a good speed."""
    model, actuators, rng = body.model, body.actuators, np.random.default_rng(0)
    finite, loads = body.own & body.scalar & np.isfinite(body.high), []
    for _ in range(32):
        qpos = body.rest.copy()
        qpos[body.address[finite]] = rng.uniform(body.low[finite], body.high[finite])
        mujoco.mj_fwdVelocity(model, data := body.posed(qpos))
        loads.append(abs(data.qfrc_bias[dof] - data.qfrc_passive[dof]))
    stiffness, braking = (
        x[i] * actuators.gear[i] ** 2 for x in (actuators.stiffness, actuators.damping)
    )
    time = crossing_times(body, np.arange(model.nv) == dof)[0]
    speed = min((body.high[dof] - body.low[dof]) / 2, 1.5 if body.hinges[dof] else np.inf) / time
    force = (
        1.5 * max(loads) + model.dof_frictionloss[dof] + (braking + model.dof_damping[dof]) * speed
    )
    return force / stiffness + speed * lag
