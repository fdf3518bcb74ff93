"""How quickly a body can move, which sets its control rate and the length of its episodes."""

import copy
from contextlib import suppress

import numpy as np

from etude.bodies.engine import SimulationError, mujoco
from etude.bodies.fields import CompleteBatch
from etude.bodies.own.body import Body
from etude.numerics.arrays import Array

_TICK, _LONGEST = 0.02, 5.0


def crossing_times(body: Body, dofs: Array) -> Array:
    """The seconds in which each driven joint of these crosses half its range, at full effort.

    It does so alone, without gravity or contacts. One that springs stop short is timed to
    most of the way that it can go.
    """
    chosen = np.flatnonzero(dofs & body.driven & np.isfinite(body.high))
    if not len(chosen):
        return np.array([_TICK])
    model, half = copy.copy(body.model), (body.high - body.low)[chosen] / 2
    model.opt.gravity[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    batch = CompleteBatch(model, len(chosen), 1, False)
    locked = np.arange(model.nv) != chosen[:, None]
    batch.expand("dof_armature")[:] += 1e7 * model.dof_M0.max() * locked
    for row, dof in enumerate(chosen.tolist()):
        qpos = body.rest.copy()
        if body.scalar[dof]:
            qpos[body.address[dof]] = body.low[dof] + half[row] / 2
        mujoco.mj_fwdVelocity(body.model, data := body.posed(qpos))
        batch.qpos[row], batch.ctrl[row] = qpos, _full_effort(body, dof)
        batch.act[row] = body.actuators.at_rest(data.actuator_length)[1]
    steps, covered = max(1, round(_TICK / model.opt.timestep)), [np.zeros(len(chosen))]
    tick = steps * model.opt.timestep
    while len(covered) * tick < _LONGEST and len(going := np.flatnonzero(covered[-1] < half)):
        with suppress(SimulationError):
            batch.step(going, steps)
        speeds = batch.qvel[np.arange(len(chosen)), chosen]
        covered.append(covered[-1] + tick * np.nan_to_num(speeds))
    farthest = np.max(covered, 0)
    goals = np.where(farthest < half, 0.9 * farthest, half)
    return tick * np.maximum((np.array(covered) >= goals).argmax(0), 1)


def _full_effort(body: Body, dof: int) -> Array:
    """The controls that push a degree of freedom hardest, as the body is posed."""
    actuators, (least, most) = body.actuators, body.strength.controls
    pushes = body.moments()[:, dof] * np.diff(body.forces(), axis=0)[0]
    controls = np.where(pushes[actuators.output] > 0, most, least)
    for i in np.flatnonzero(body.model.actuator_outnum[actuators.owner] > 1):
        scalar_first = body.model.actuator_ctrlnum[actuators.owner[i]] - 3
        axis = actuators.rank[i] - scalar_first  # an orientation servo aims to turn about one
        turn = np.sign(pushes[actuators.output[i] + axis]) if axis >= 0 else 0.1
        controls[i] = np.clip(3 * turn, *body.action_range[:, i])
    return controls


def timing(times: Array) -> tuple[float, float]:
    """Seconds for a step, and for an episode in which the body goes from one posture to another."""
    seconds = float(np.clip(np.ceil(6 * times.max() + 1) / 2, 1, 15))
    return float(
        np.clip(min(seconds / 50, times.min() / 3), max(0.02, seconds / 150), 0.1)
    ), seconds
