"""The postures that a body can hold: within its limits, clear of obstacles, and not too heavy."""

import copy
import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from etude.bodies.engine import SimulationError, mujoco
from etude.bodies.fields import CompleteBatch
from etude.bodies.own.actuators import MOTOR
from etude.bodies.own.body import BALL, FREE, HINGE, SLIDE, Body
from etude.bodies.own.equalities import close_loops
from etude.bodies.own.linkages import Linkage
from etude.bodies.own.statics import Statics, statics_of, units_of
from etude.core.errors import EtudeError, UsageError
from etude.core.files import cache_folder, read_arrays, write_arrays
from etude.numerics.arrays import Array

COUNT, _MOST_TRIED, _FEWEST = 4096, 32_768, 0.1
"""Postures to keep and to try; and the share that must hold, or the rest are left to settle."""
_LIMIT = mujoco.mjtConstraint.mjCNSTR_LIMIT_TENDON.value


class Postures(NamedTuple):
    qpos: Array
    starts: Array
    """The postures that the actuators can also leave, toward the middle of each joint's range."""
    lost: dict[str, float]
    """The share of random postures that `collides`, is `beyond limits` or `cannot be held`."""
    settled: bool
    """Whether they are where the body came to rest, as too few random ones could be held."""


def find_postures(body: Body, dofs: Array) -> Postures:
    """Return postures that are random in the mask `dofs`, and at rest in the other joints.

    The search is seeded and takes about a second, so its result is cached on disk.
    """
    mujoco.mj_saveModel(body.model, None, model := np.zeros(mujoco.mj_sizeModel(body.model), "B"))
    digest = hashlib.sha256(model.data)
    for part in (dofs, body.rest, body.data.mocap_pos, body.action_range, body.low, body.high):
        digest.update(part.tobytes())
    digest.update(np.append(body.own, body.root).tobytes())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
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
    rng, dofs = np.random.default_rng(0), body.coupled(dofs, ~body.floating)
    for i in np.flatnonzero(dofs & np.isinf(body.high) & body.driven & ~body.follows):
        raise UsageError(
            f"the slider {body.names[i]!r} has no range, so there is no end to what can be "
            "reached. Give it one in the model."
        )
    linkage = Linkage(body, dofs)
    first, tensions, pairs = [], [], Counter[tuple[int, ...]]()
    for _ in range(256):
        _pose_at_random(body, dofs, linkage, rng)
        first.append(statics_of(body, dofs))
        tensions.append(np.abs(body.data.qfrc_passive) * _passive_springs(body))
        pairs.update(_touching(body))
    built_in = {pair for pair, count in pairs.items() if count > 0.9 * 256}
    unit = np.maximum(units_of(first), np.mean(tensions, 0)[first[0].rows])
    kept, starts, weak, lost, tried = list[Array](), [], [], Counter[str](), 0
    while len(kept) < COUNT and tried < (_MOST_TRIED if len(kept) >= _FEWEST * tried else 2048):
        within_limits, tried = _pose_at_random(body, dofs, linkage, rng), tried + 1
        if not within_limits or _touching(body) - built_in:
            lost["collides" if within_limits else "beyond limits"] += 1
            continue
        qpos, statics = body.data.qpos.copy(), statics_of(body, dofs)
        # The ground carries a free-standing body.
        shares, holds = (None, True) if body.root else statics.solve(unit)
        if holds:
            kept.append(qpos)
            starts += [qpos] * _can_leave(body, dofs, statics)
        else:
            lost["cannot be held"] += 1
            weak.append((qpos, _controls(body, statics, shares)))
    if settled := len(kept) < _FEWEST * len(weak):
        kept += [*_settled(body, *map(np.array, zip(*weak[:1024], strict=True)))]
    if not kept:
        reason = lost.most_common(1)[0][0].replace("beyond", "is beyond")
        raise UsageError(
            f"nearly every posture within the joints' ranges {reason}. Narrow the ranges, or "
            "exclude contacts that the real body does not have."
        )
    starts = starts if len(starts) > len(kept) / 2 else kept
    shares_lost = {name: x / tried for name, x in lost.items()}
    return Postures(np.array(kept), np.array(starts), shares_lost, settled)


def _pose_at_random(body: Body, dofs: Array, linkage: Linkage, rng: np.random.Generator) -> bool:
    """Pose `body.data`, and return whether it meets the equality constraints within all limits."""
    qpos, scalar = body.rest.copy(), dofs & body.scalar & np.isfinite(body.high)
    low, high = body.low[scalar], body.high[scalar]
    spare = np.maximum(high - low - 2 * np.pi, 0) * (body.kind[scalar] == HINGE)  # one turn is all
    qpos[body.address[scalar]] = rng.uniform(low + spare / 2, high - spare / 2)
    for dof in np.flatnonzero(dofs & (body.kind == BALL))[::3]:
        axis, angle = rng.standard_normal(3), body.high[dof] * rng.random() ** (1 / 3)
        turn = qpos[body.address[dof] :][:4]
        mujoco.mju_axisAngle2Quat(turn, axis / np.linalg.norm(axis), angle)
    data, within = _relaxed(body, dofs, linkage.toward(qpos)), True
    if data.ne:
        within, bounded = close_loops(body.model, data, linkage.give), scalar & body.limited
        low, high = body.low[bounded], body.high[bounded]
        off_middle = np.abs(2 * data.qpos[body.address[bounded]] - low - high)
        within &= bool((off_middle < 1.02 * (high - low)).all())
    _drag_objects(body)
    if within := within and not (data.efc_pos[data.efc_type == _LIMIT] < 0).any():
        linkage.add(data.qpos)
    return within


def _drag_objects(body: Body) -> None:
    """Pull any loose object along that an overstretched tendon ties to the posed body."""
    model, data = body.model, body.data
    axis = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    loose = ~body.moved & ((body.kind == SLIDE) | (body.kind == FREE) & (axis < 3))
    for _ in range(5 if model.ntendon and loose.any() else 0):
        excess, pull = (data.efc_type == _LIMIT) * np.maximum(-data.efc_pos, 0), np.zeros(model.nv)
        if not excess.any():
            return
        mujoco.mj_mulJacTVec(model, data, pull, excess)
        if not (pull := pull * loose).any():
            return
        mujoco.mj_integratePos(model, data.qpos, pull, 1.001 * (excess @ excess) / (pull @ pull))
        mujoco.mj_fwdPosition(model, data)


def _passive_springs(body: Body) -> Array:
    """Return a mask of the hinges and sliders that a spring alone holds."""
    return body.scalar & body.sprung & ~body.driven & ~body.tied


def _relaxed(body: Body, dofs: Array, qpos: Array) -> mujoco.MjData:
    """Pose the body, with each passive joint on a spring moved to where it bears its load.

    A spring that is too soft for this to converge leaves its joint where it was drawn.
    """
    model = body.model
    stiffness = model.jnt_stiffness[model.dof_jntid]
    springs = dofs & _passive_springs(body)
    relaxed, places = qpos.copy(), body.address[springs]
    for _ in range(12 if springs.any() else 0):
        mujoco.mj_fwdVelocity(model, data := body.posed(relaxed))
        shift = (data.qfrc_passive - data.qfrc_bias)[springs] / stiffness[springs]
        if (np.abs(shift) <= 1e-3 * np.abs(relaxed - model.qpos_spring)[places] + 1e-12).all():
            ends = body.low[springs], body.high[springs]
            if np.array_equal(relaxed[places].clip(*ends), relaxed[places]):
                return data
            break
        relaxed[places] += shift
    return body.posed(qpos)


def _touching(body: Body) -> set[tuple[int, ...]]:
    """The pairs of geoms that overlap, as the body is posed."""
    contact = body.data.contact
    return set(map(tuple, contact.geom[contact.dist < -1e-3 * body.model.stat.meansize].tolist()))


def _can_leave(body: Body, dofs: Array, statics: Statics) -> bool:
    """Return whether each driven joint can be pulled toward the middle of its range.

    A tendon that has slipped over its pulley, say, leaves a joint with no way back.
    """
    judged = body.driven & body.limited & body.scalar & dofs
    pulls, load = (x[: dofs.sum()][judged[dofs]] for x in (statics.pulls, statics.load))
    middle = (body.low[judged] + body.high[judged]) / 2
    inward = np.sign(middle - body.data.qpos[body.address[judged]])
    most = np.maximum(inward[:, None] * pulls, 0).sum(1) - inward * load
    return bool((most > 0.02 * np.abs(pulls).sum(1)).all())


def _controls(body: Body, statics: Statics, shares: Array) -> Array:
    """Return the controls under which the actuators give these shares of their ranges of force."""
    actuators, (least, most), (low, high) = body.actuators, body.strength.controls, statics.forces
    shares = shares[: len(low)]
    lengths, forces = body.data.actuator_length, low + shares * (high - low)
    aimed = actuators.holding(lengths[actuators.output], forces[actuators.output])
    linear = actuators.aims | np.equal(actuators.kinds, MOTOR)
    controls = np.where(linear, aimed, least + shares[actuators.output] * (most - least))
    return controls.clip(*body.action_range)


def _settled(body: Body, qpos: Array, controls: Array) -> Array:
    """Where the body comes to rest from each posture, under the controls that best hold it."""
    model = copy.copy(body.model)
    model.dof_damping += 10 * model.dof_M0
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.opt.timestep = max(model.opt.timestep, 0.005)
    batch = CompleteBatch(model, len(qpos), 1, False)
    batch.qpos, batch.ctrl, batch.mocap_pos = qpos, controls, body.data.mocap_pos
    with suppress(SimulationError):
        batch.step(None, round(2 / model.opt.timestep))
    sound = (batch.status == 0) & ~batch.warning[..., 1].any(1)
    return batch.qpos[sound].copy()
