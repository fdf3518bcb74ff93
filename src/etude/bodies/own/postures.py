"""The postures that a body can hold: within its limits, clear of obstacles, and not too heavy."""

import copy
import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from etude.bodies.engine import Batch, SimulationError, mujoco
from etude.bodies.own.body import BALL, HINGE, Body
from etude.core.errors import EtudeError, UsageError
from etude.core.files import cache_folder, read_arrays, write_arrays
from etude.numerics.arrays import Array

COUNT, _MOST_TRIED, _FEWEST = 4096, 32_768, 0.1
"""Postures to keep and to try; and the share that must hold, or the rest are left to settle."""
_SLACK = 0.02
"""A posture holds if no joint lacks more than this share of its usual load."""
_LIMIT = mujoco.mjtConstraint.mjCNSTR_LIMIT_TENDON.value


class Postures(NamedTuple):
    qpos: Array
    starts: Array
    """Those that it can also leave, toward the middle of each joint's range."""
    lost: dict[str, float]
    """The share of random postures that `collides`, is `beyond limits` or `cannot be held`."""
    settled: bool
    """Whether they are where the body came to rest, as too few random ones could be held."""


class _Statics(NamedTuple):
    """Holding a posture takes `pulls @ shares == load`, with each share from 0 to 1."""

    qpos: Array
    pulls: Array
    load: Array
    touching: frozenset[tuple[int, int]]
    within_limits: bool


def find_postures(body: Body, dofs: Array) -> Postures:
    """Random in these degrees of freedom, and at rest in the others.

    They are always the same, and take a second to find, so they are kept between commands.
    """
    mujoco.mj_saveModel(body.model, None, model := np.zeros(mujoco.mj_sizeModel(body.model), "B"))
    digest = hashlib.sha256(model.data)
    for part in (dofs, body.rest, body.action_range, body.low, body.high):
        digest.update(part.tobytes())
    for source in ("body.py", "postures.py"):
        digest.update(Path(__file__).with_name(source).read_bytes())
    file = cache_folder("postures") / digest.hexdigest()
    with suppress(EtudeError):
        header, arrays = read_arrays(file, "asset")
        return Postures(arrays["qpos"], arrays["starts"], header["lost"], header["settled"])
    found = _search(body, dofs)
    with suppress(EtudeError):
        header = {"lost": found.lost, "settled": found.settled}
        write_arrays(file, "asset", header, {"qpos": found.qpos, "starts": found.starts})
    return found


def _search(body: Body, dofs: Array) -> Postures:
    for i in np.flatnonzero(dofs & np.isinf(body.high)):
        raise UsageError(
            f"the slider {body.names[i]!r} has no range, so there is no end to what can be "
            "reached. Give it one in the model."
        )
    rng, dofs = np.random.default_rng(0), body.coupled(dofs, ~body.floating)
    first = [_statics(body, dofs, _drawn(body, dofs, rng)) for _ in range(256)]
    pairs = Counter(pair for x in first for pair in x.touching)
    built_in = {pair for pair, count in pairs.items() if count > 0.9 * len(first)}
    strength = np.mean([np.abs(x.pulls).sum(1) for x in first], 0)
    usual = np.sqrt(np.mean([x.load**2 for x in first], 0))
    unit = (
        np.maximum(np.minimum(usual, strength + usual * (strength == 0)), 1e-3 * strength) + 1e-12
    )
    kept, starts, weak, lost, tried = list[Array](), [], [], Counter[str](), 0
    while len(kept) < COUNT and tried < (_MOST_TRIED if len(kept) >= _FEWEST * tried else 2048):
        found, tried = _statics(body, dofs, _drawn(body, dofs, rng)), tried + 1
        if not found.within_limits or found.touching - built_in:
            lost["collides" if found.within_limits else "beyond limits"] += 1
            continue
        shares, short = _best_shares(found.pulls / unit[:, None], found.load / unit)
        if short < _SLACK or body.root:  # the ground carries a free-standing body
            kept.append(found.qpos)
            starts += [found.qpos] * _can_leave(body, dofs, found)
        else:
            lost["cannot be held"] += 1
            weak.append((found.qpos, shares[: body.model.nu]))
    if settled := len(kept) < _FEWEST * len(weak):
        kept += [*_settled(body, dofs, *map(np.array, zip(*weak[:1024], strict=True)))]
    if not kept:
        reason = lost.most_common(1)[0][0].replace("beyond", "is beyond")
        raise UsageError(
            f"nearly every posture within the joints' ranges {reason}. Narrow the ranges, or "
            "exclude contacts that the real body does not have."
        )
    starts = starts if len(starts) > len(kept) / 2 else kept
    shares_lost = {name: x / tried for name, x in lost.items()}
    return Postures(np.array(kept), np.array(starts), shares_lost, settled)


def _can_leave(body: Body, dofs: Array, found: _Statics) -> bool:
    """A tendon that has slipped over its pulley, say, leaves a joint with no way back."""
    inward = np.sign((body.low[dofs] + body.high[dofs]) / 2 - found.qpos[body.address[dofs]])
    most = np.maximum(inward[:, None] * found.pulls, 0).sum(1) - inward * found.load
    spare = most > 0.02 * np.abs(found.pulls).sum(1)
    return bool(spare[(body.driven & body.limited & body.scalar)[dofs]].all())


def _drawn(body: Body, dofs: Array, rng: np.random.Generator) -> Array:
    qpos, scalar = body.rest.copy(), dofs & body.scalar
    low, high = body.low[scalar], body.high[scalar]
    spare = np.maximum(high - low - 2 * np.pi, 0) * (body.kind[scalar] == HINGE)  # one turn is all
    qpos[body.address[scalar]] = rng.uniform(low + spare / 2, high - spare / 2)
    for dof in np.flatnonzero(dofs & (body.kind == BALL))[::3]:
        axis, angle = rng.standard_normal(3), body.high[dof] * rng.random() ** (1 / 3)
        turn = qpos[body.address[dof] :][:4]
        mujoco.mju_axisAngle2Quat(turn, axis / np.linalg.norm(axis), angle)
    return qpos


def _statics(body: Body, dofs: Array, qpos: Array) -> _Statics:
    model, data = body.model, body.posed(qpos)
    free, whole = np.eye(dofs.sum()), True
    if data.ne:
        whole = _close_loops(body, dofs)
        ties = body.equalities()[0][:, dofs]
        free -= np.linalg.pinv(ties, 1e-6) @ ties  # the constraints bear any load along them
    mujoco.mj_fwdVelocity(model, data)
    low, high = body.forces()
    moments, friction = body.moments()[:, dofs].T, model.dof_frictionloss[dofs]
    carried = data.qfrc_passive + data.qfrc_gravcomp * model.jnt_actgravcomp[model.dof_jntid]
    load = (data.qfrc_bias - carried)[dofs] - moments @ low + friction
    pulls = np.hstack([moments * (high - low), np.diag(2 * friction)[:, friction > 0]])
    deep = data.contact.dist < -1e-3 * model.stat.meansize
    touching = frozenset(map(tuple, data.contact.geom[deep].tolist()))
    whole = whole and not (data.efc_pos[data.efc_type == _LIMIT] < 0).any()
    return _Statics(data.qpos.copy(), free @ pulls, free @ load, touching, whole)


def _close_loops(body: Body, dofs: Array) -> bool:
    """Newton's method on the equality constraints. Says whether they hold within the limits."""
    model, data, step = body.model, body.data, np.zeros(body.model.nv)
    # A joint that is tied to another gives way to it, so that the other keeps its whole range.
    tied = model.eq_obj1id[
        (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & model.eq_active0.astype(bool)
    ]
    give = np.where(np.isin(model.dof_jntid, tied), 1e3, 1.0)[dofs]
    for _ in range(20):
        jacobian, error = body.equalities()
        ours = jacobian[:, dofs].any(1)
        if np.abs(error[ours]).max(initial=0) < 1e-6:
            scalar = dofs & body.scalar & body.limited
            angles = data.qpos[body.address[scalar]]
            return bool(
                (angles > body.low[scalar] - 1e-3).all() & (angles < body.high[scalar] + 1e-3).all()
            )
        step[dofs] = give * np.linalg.lstsq(jacobian[ours][:, dofs] * give, -error[ours], 1e-9)[0]
        mujoco.mj_integratePos(model, data.qpos, step, 1 / max(1, np.abs(step).max() / 2))
        mujoco.mj_fwdPosition(model, data)
    return False


def _best_shares(pulls: Array, load: Array) -> tuple[Array, float]:
    """Least squares with each share from 0 to 1; and the most that a joint then lacks."""
    from scipy.optimize import nnls

    shares, used = np.full(pulls.shape[1], 0.5), pulls.any(0)
    if count := used.sum():
        firm = 100 * np.diag(np.linalg.norm(pulls[:, used], axis=0) + 1)
        system = np.block([[pulls[:, used], 0 * pulls[:, used]], [firm, firm]])
        with suppress(RuntimeError):
            shares[used] = nnls(system, np.append(load, firm.diagonal()))[0][:count].clip(0, 1)
    return shares, np.abs(pulls @ shares - load).max()


def _settled(body: Body, dofs: Array, qpos: Array, shares: Array) -> Array:
    """Where the body comes to rest from each posture, under the controls that best hold it."""
    model = copy.copy(body.model)
    model.dof_damping += 10 * model.dof_M0
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.opt.timestep = max(model.opt.timestep, 0.005)
    batch, (low, high) = Batch(model, len(qpos), 1), body.action_range
    batch.bind("qpos")[:], batch.bind("ctrl")[:] = qpos, low + shares * (high - low)
    with suppress(SimulationError):
        batch.step(None, round(2 / model.opt.timestep))
    sound = (batch.status == 0) & ~batch.warning[..., 1].any(1)
    return batch.bind("qpos")[sound].copy()
