"""How quickly a body can move, which sets its control rate and the length of its episodes."""

import copy
from contextlib import suppress

import numpy as np

from etude.bodies.engine import Batch, SimulationError, mujoco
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
    model, data, (low, high) = copy.copy(body.model), body.data, body.action_range
    model.opt.gravity[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    batch, half = Batch(model, len(chosen), 1), (body.high - body.low)[chosen] / 2
    batch.expand("dof_armature")[:] += 1e6 * (np.arange(model.nv) != chosen[:, None])
    for row, dof in enumerate(chosen):
        data.qpos = body.rest
        if body.scalar[dof]:
            data.qpos[body.address[dof]] = body.low[dof] + half[row] / 2
        mujoco.mj_fwdPosition(body.model, data)
        mujoco.mj_fwdVelocity(body.model, data)
        helps = body.moments()[:, dof] * np.diff(body.forces(), axis=0)[0] > 0
        batch.bind("qpos")[row], batch.bind("ctrl")[row] = data.qpos, np.where(helps, high, low)
    steps, covered = max(1, round(_TICK / model.opt.timestep)), [np.zeros(len(chosen))]
    tick = steps * model.opt.timestep
    while len(covered) * tick < _LONGEST and len(going := np.flatnonzero(covered[-1] < half)):
        with suppress(SimulationError):
            batch.step(going, steps)
        speeds = batch.bind("qvel")[np.arange(len(chosen)), chosen]
        covered.append(covered[-1] + tick * np.nan_to_num(speeds))
    farthest = np.max(covered, 0)
    goals = np.where(farthest < half, 0.9 * farthest, half)
    return tick * np.maximum((np.array(covered) >= goals).argmax(0), 1)


def timing(times: Array) -> tuple[float, float]:
    """Seconds for a step, and for an episode in which the body goes from one posture to another."""
    seconds = float(np.clip(np.ceil(6 * times.max() + 1) / 2, 1, 15))
    return float(
        np.clip(min(seconds / 50, times.min() / 3), max(0.02, seconds / 150), 0.1)
    ), seconds
