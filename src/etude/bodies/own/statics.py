"""Whether a body's actuators can hold it still in a posture, and with what forces."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import Body
from etude.bodies.own.equalities import equalities
from etude.numerics.arrays import Array

_SLACK = 0.02
"""A posture holds if no joint lacks more than this share of its usual load."""


class Statics(NamedTuple):
    """Holding a posture takes `pulls @ shares == load`, with each share from 0 to 1.

    The first shares are of each actuator's range of force. The first rows are the degrees of
    freedom; after them, a row ties each joint that limits its force to the actuators on it.
    """

    pulls: Array
    load: Array
    rows: Array
    """The degree of freedom that each row is about."""
    forces: Array
    """The least and the greatest of each actuator, of shape (2, outputs)."""

    def solve(self, unit: Array) -> tuple[Array, bool]:
        """The shares that come nearest, and whether they hold. `unit` scales each row."""
        from scipy.optimize import nnls

        pulls, load = self.pulls / unit[:, None], self.load / unit
        shares, used = np.full(pulls.shape[1], 0.5), pulls.any(0)
        if count := used.sum():
            firm = 100 * np.diag(np.linalg.norm(pulls[:, used], axis=0) + 1)
            system = np.block([[pulls[:, used], 0 * pulls[:, used]], [firm, firm]])
            with suppress(RuntimeError):
                shares[used] = nnls(system, np.append(load, firm.diagonal()))[0][:count].clip(0, 1)
        return shares, bool(np.abs(pulls @ shares - load).max() < _SLACK)


def statics_of(body: Body, dofs: Array) -> Statics:
    """Of these degrees of freedom, as the body is posed."""
    model, data, joints = body.model, body.data, body.model.dof_jntid[dofs]
    mujoco.mj_fwdVelocity(model, data)
    low, high = forces = body.forces()
    moments, rows = body.moments()[:, dofs].T, np.flatnonzero(dofs)
    pulls = moments * (high - low)
    least = moments @ low + (data.qfrc_gravcomp[dofs] * model.jnt_actgravcomp[joints])
    ties, tied = np.zeros((0, pulls.shape[1])), np.zeros(0)
    if (capped := model.jnt_actfrclimited[joints].astype(bool)).any():
        wanted = least + np.sum([pulls.clip(max=0), pulls.clip(0)], 2)
        passed = wanted.clip(*model.jnt_actfrcrange[joints].T)
        spans = np.diag(passed[1] - passed[0])[:, capped]
        responds = (passed[1] > passed[0])[capped]
        ties = np.hstack([pulls, -spans])[capped] * responds[:, None]
        tied = (passed[0] - least)[capped] * responds
        pulls = np.hstack([pulls * ~capped[:, None], spans])
        least = np.where(capped, passed[0], least)
    friction = _friction(body, dofs)
    pulls = np.hstack([pulls, 2 * friction])
    load = (data.qfrc_bias - data.qfrc_passive)[dofs] - least + friction.sum(1)
    if data.ne:  # the constraints bear any load along them
        jacobian = equalities(model, data)[0][:, dofs]
        free = np.eye(len(load)) - np.linalg.pinv(jacobian, 1e-6) @ jacobian
        pulls, load = free @ pulls, free @ load
    if len(ties):
        pulls = np.vstack([pulls, np.pad(ties, ((0, 0), (0, friction.shape[1])))])
    return Statics(pulls, np.append(load, tied), np.append(rows, rows[capped]), forces)


def _friction(body: Body, dofs: Array) -> Array:
    """The most that each joint's and tendon's dry friction bears, of shape (dofs, frictions)."""
    model, data = body.model, body.data
    if not data.nf:
        return np.zeros((dofs.sum(), 0))
    rows = slice(data.ne, data.ne + data.nf)
    forces, columns = np.zeros(data.nefc), np.zeros((data.nf, model.nv))
    for column, row in zip(columns, range(data.nefc)[rows], strict=True):
        forces[row] = data.efc_frictionloss[row]
        mujoco.mj_mulJacTVec(model, data, column, forces)
        forces[row] = 0
    return columns[:, dofs].T


def units_of(samples: list[Statics]) -> Array:
    """For each row, the smaller of its joint's usual load and its strength, over these postures."""
    strength = np.mean([np.abs(x.pulls).sum(1) for x in samples], 0)
    usual = np.sqrt(np.mean([x.load**2 for x in samples], 0))
    unit = np.where(strength > 0, np.minimum(usual, strength), usual)
    unit = np.maximum(unit, 1e-3 * strength)
    first = np.argmax(samples[0].rows[:, None] == samples[0].rows, 1)
    return (unit + 1e-9 * usual.max() + 1e-300)[first]
