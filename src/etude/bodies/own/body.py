"""Body: what a model says about how it can be moved."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from etude.bodies.engine import column_names, mujoco
from etude.bodies.own.models import matching, names_of
from etude.core.errors import UsageError
from etude.numerics.arrays import Array

FREE, BALL, SLIDE, HINGE = range(4)
"""MuJoCo's kinds of joint."""


class Body:
    """Masks and other arrays have an entry for each degree of freedom, unless they say so."""

    def __init__(
        self, model: mujoco.MjModel, ranges: Mapping[str, Sequence[float]], start: str | None
    ) -> None:
        self.model, self.data, joint = model, mujoco.MjData(model), model.dof_jntid
        self.names = column_names(model, "qvel")
        self.kind, self.limited = model.jnt_type[joint], model.jnt_limited[joint].astype(bool)
        self.scalar = self.kind >= SLIDE
        self.address = model.jnt_qposadr[joint]
        """In qpos, of a hinge or a slider."""
        self.hinges = self.kind == HINGE
        self.turns = self.hinges & ~self.limited
        self.actuators = [_actuator_kind(model, i) for i in range(model.nu)]
        self.action_range = self._action_range(ranges)
        """Rows of each actuator's lowest and highest control."""
        self.keyframe = self._keyframe(start)
        self.rest = model.qpos0 if self.keyframe is None else model.key_qpos[self.keyframe]
        self.low, self.high = self._joint_ranges()
        self.drives = self._drives()
        """A row for each actuator, of those on which it acts."""
        self.driven = self.drives.any(0)
        linked = self.coupled(
            np.isin(model.dof_treeid, model.dof_treeid[self.driven]), self.kind != FREE
        )
        self.moved = np.isin(model.dof_treeid, model.dof_treeid[linked])
        """Those of the mechanisms that have actuators, and so not of loose objects."""
        loose = (self.kind == FREE) | ((self.kind == SLIDE) & ~self.limited & ~self.driven)
        carried = model.dof_bodyid[loose & self.moved]
        self.root = int(carried[0]) if len(carried) else 0
        """The body that carries a free-standing mechanism; or the world."""
        self.floating = np.isin(model.dof_bodyid, carried) & (~self.driven | (self.kind == FREE))
        self.own = self.moved & ~self.floating
        """Those that make up a posture."""

    def _keyframe(self, start: str | None) -> int | None:
        keyframes = names_of(self.model, "key")
        if start is None or (start.lower() in ("random", "default") and start not in keyframes):
            usual = "home" in keyframes and str(start).lower() != "default"
            return keyframes.index("home") if usual else None
        return matching(["random", "default", *keyframes], [start], "start")[-1] - 2

    def _action_range(self, given: Mapping[str, Sequence[float]]) -> Array:
        model, names = self.model, column_names(self.model, "ctrl")
        ranges = np.array([self._declared_range(i) for i in range(model.nu)], float)
        for pattern, ends in given.items():
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise UsageError(f"in [actions], {pattern} needs two numbers, the lower first.")
            for i in matching(names, [pattern], "actuator"):
                low, high = model.actuator_ctrlrange[i]
                if model.actuator_ctrllimited[i] and (ends[0] < low or ends[1] > high):
                    raise UsageError(
                        f"in [actions], {names[i]} goes beyond its ctrlrange, {low:g} to {high:g}, "
                        "where MuJoCo would cut it off. Narrow it, or change the model."
                    )
                ranges[i] = ends
        if lacking := [name for name, x in zip(names, ranges, strict=True) if not x[0] < x[1]]:
            raise UsageError(
                f"nothing in the model bounds the controls of {', '.join(lacking)}, and etude does "
                "not invent bounds. Give each a ctrlrange, or add a table [actions] with a line "
                f'such as "{lacking[0]}" = [-10, 10].'
            )
        return ranges.T

    def _declared_range(self, i: int) -> Any:
        model, kind = self.model, self.actuators[i]
        actuator, joint = model.actuator(i), joint_of(model, i)
        gain, gear = actuator.gainprm[0], actuator.gear[0]
        if actuator.ctrlrange[0] < actuator.ctrlrange[1]:
            return actuator.ctrlrange
        if kind == "muscle":
            return 0, 1
        if kind == "position servo" and joint is not None and model.jnt_limited[joint]:
            return np.sort(model.jnt_range[joint] * gear * -actuator.biasprm[1] / gain)
        if kind == "motor" and gain and actuator.forcelimited[0]:
            return np.sort(actuator.forcerange / gain)
        if kind == "motor" and gain * gear and joint is not None and model.jnt_actfrclimited[joint]:
            return np.sort(model.jnt_actfrcrange[joint] / (gain * gear))
        return 0, 0

    def _joint_ranges(self) -> tuple[Array, Array]:
        """A ball joint's are of its rotation vector. Those of an endless slider are infinite."""
        model, rest = self.model, self.rest[self.address]
        low, high = model.jnt_range[model.dof_jntid].T
        low = np.where(self.kind == BALL, -high, low)
        reach = np.where((self.kind == HINGE) | (self.kind == BALL), np.pi, np.inf)
        low = np.where(self.limited, low, rest * self.scalar - reach)
        high = np.where(self.limited, high, rest * self.scalar + reach)
        for i, kind in enumerate(self.actuators):  # a servo takes its joint only so far
            if kind == "position servo" and (joint := joint_of(model, i)) is not None:
                actuator, dof = model.actuator(i), model.jnt_dofadr[joint]
                pull = -actuator.biasprm[1] * actuator.gear[0]
                ends = np.sort(self.action_range[:, i] * actuator.gainprm[0] / pull)
                if not self.limited[dof] and actuator.dyntype[0] != mujoco.mjtDyn.mjDYN_INTEGRATOR:
                    low[dof], high[dof], self.turns[dof] = *ends, False
        return low, high

    def _drives(self) -> Array:
        """At rest, or in a posture near it."""
        found = np.zeros((self.model.nu, self.model.nv), bool)
        for offset in (0, 0.1):
            mujoco.mj_integratePos(
                self.model, qpos := self.rest.copy(), np.ones(self.model.nv), offset
            )
            self.posed(qpos)
            found |= np.abs(self.moments()) > 1e-12
        return found

    def posed(self, qpos: Array) -> mujoco.MjData:
        """`data`, with all that follows from these positions."""
        self.data.qpos = qpos
        mujoco.mj_fwdPosition(self.model, self.data)
        return self.data

    def moments(self) -> Array:
        """Of each actuator about each degree of freedom, as `data` now is."""
        data, dense = self.data, np.zeros((self.model.nu, self.model.nv))
        layout = data.moment_rownnz, data.moment_rowadr, data.moment_colind
        mujoco.mju_sparse2dense(dense, data.actuator_moment, *layout)
        return dense

    def equalities(self) -> tuple[Array, Array]:
        """The Jacobian of those constraints as `data` now is, and by how much each is broken."""
        model, data, jacobian = self.model, self.data, self.data.efc_J
        if data.ne and mujoco.mj_isSparse(model):
            layout = data.efc_J_rownnz, data.efc_J_rowadr, data.efc_J_colind
            mujoco.mju_sparse2dense(
                jacobian := np.zeros((data.nefc, model.nv)), data.efc_J, *layout
            )
        return jacobian.ravel()[: data.ne * model.nv].reshape(-1, model.nv), data.efc_pos[: data.ne]

    def coupled(self, dofs: Array, among: Array) -> Array:
        """With those that equality constraints tie to them, as in a linkage."""
        self.posed(self.rest)
        ties, dofs = self.equalities()[0] != 0, dofs.copy()
        for _ in ties:
            dofs |= ties[ties[:, dofs].any(1)].any(0) & among
        return dofs

    def forces(self) -> Array:
        """Rows of each actuator's steady force under its lowest control, and under its highest."""
        model, data, found = self.model, self.data, []
        for end, data.ctrl in enumerate(self.action_range):
            if model.na:
                ctrl = data.ctrl.repeat(model.actuator_actnum)
                limits = np.where(model.actuator_actlimited, model.actuator_actrange[:, end], 0)
                sums = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR
                unbounded = sums * ~model.actuator_actlimited.astype(bool) * (2e3 * end - 1e3)
                held = (limits + unbounded).repeat(model.actuator_actnum)
                data.act = np.where(sums.repeat(model.actuator_actnum), held, ctrl)
            mujoco.mj_fwdActuation(model, data)
            found.append(data.actuator_force.copy())
        return np.array(found)

    def carrying(self, part: int) -> Array:
        """Those that move one of the model's bodies."""
        model, found = self.model, np.zeros(self.model.nv, bool)
        while part:
            found[model.body_dofadr[part] + np.arange(model.body_dofnum[part])] = True
            part = model.body_parentid[part]
        return found

    def joints(self, patterns: Sequence[str]) -> Array:
        """The degrees of freedom of these hinges and sliders."""
        scalar = np.flatnonzero(self.scalar)
        return scalar[matching([self.names[i] for i in scalar], patterns, "hinge or slider")]


def joint_of(model: mujoco.MjModel, i: int) -> int | None:
    """The hinge or slider that an actuator drives directly."""
    joint = int(model.actuator_trnid[i, 0])
    direct = model.actuator_trntype[i] <= mujoco.mjtTrn.mjTRN_JOINTINPARENT.value
    return joint if direct and model.jnt_type[joint] >= SLIDE else None


def _actuator_kind(model: mujoco.MjModel, i: int) -> str:
    actuator = model.actuator(i)
    if actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_MUSCLE:
        return "muscle"
    if actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE and actuator.biasprm[1:3].any():
        return "position servo" if actuator.biasprm[1] else "velocity servo"
    plain = actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_FIXED
    return "motor" if plain else "actuator"
