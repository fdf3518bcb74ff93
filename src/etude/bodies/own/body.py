"""Body: which joints of a model its actuators move, and how far."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from etude.bodies.engine import column_names, mujoco
from etude.bodies.own.actuators import Actuators, Strength, steady_copy
from etude.bodies.own.controls import action_range
from etude.bodies.own.equalities import close_loops, equalities, followers
from etude.bodies.own.models import matching, names_of
from etude.numerics.arrays import Array

FREE, BALL, SLIDE, HINGE = range(4)
"""MuJoCo's kinds of joint."""


class Body:
    """The actuated mechanisms of a model: their joints, ranges, base and starting posture.

    Masks and other arrays have an entry for each degree of freedom, unless they say otherwise.
    `model` is a copy to measure on, in which nothing is delayed.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        ranges: Mapping[str, Sequence[float]],
        start: str | None,
        literal: bool,
    ) -> None:
        """If `literal`, every free joint and every endless passive slider counts as a base."""
        self.model = model = steady_copy(model)
        self.data, joint = mujoco.MjData(model), model.dof_jntid
        self.names = column_names(model, "qvel")
        self.kind, self.limited = model.jnt_type[joint], model.jnt_limited[joint].astype(bool)
        self.scalar = self.kind >= SLIDE
        self.address = model.jnt_qposadr[joint]
        """In qpos, of a hinge or a slider."""
        self.hinges = self.kind == HINGE
        self.turns = self.hinges & ~self.limited
        self.actuators = Actuators(model)
        self.action_range = action_range(self.actuators, ranges)
        """The lowest and the highest value of each control, of shape (2, controls)."""
        self.strength = Strength(self.actuators, self.action_range)
        self.keyframe = self._keyframe(start)
        if self.keyframe is not None:
            mujoco.mj_resetDataKeyframe(model, self.data, self.keyframe)
            self.data.qvel = 0
        self.rest = self.data.qpos.copy()
        """The qpos in which episodes begin, unless they begin at random."""
        self.low, self.high = self._joint_ranges()
        self.drives = self._drives()
        """Which degrees of freedom each control acts on, of shape (controls, nv)."""
        self.driven = self.drives.any(0)
        if not literal:
            self.drives &= ~self._held_objects()
            self.driven = self.drives.any(0)
        linked = self.coupled(
            np.isin(model.dof_treeid, model.dof_treeid[self.driven]), self.kind != FREE
        )
        self.moved = np.isin(model.dof_treeid, model.dof_treeid[linked])
        """Those of the mechanisms that have actuators, and so not of loose objects."""
        self.parts = np.isin(model.body_treeid, model.dof_treeid[self.moved])
        """Which of the model's bodies belong to those mechanisms."""
        self.follows = followers(model)
        self.tied = self._ties.any(0)
        """Those that take part in an equality constraint."""
        self.sprung = model.jnt_stiffness[joint] > 0
        """Those whose joint has a spring."""
        self.root, self.floating = self._base(literal)
        """A free-standing mechanism's trunk, or 0; and the degrees of freedom that carry it."""
        self.own = self.moved & ~self.floating
        """Those that make up a posture."""
        bounded = self.own & self.scalar & self.limited
        places = self.address[bounded]
        self.rest[places] = self.rest[places].clip(self.low[bounded], self.high[bounded])
        self.rest = self.consistent(self.rest)

    def _held_objects(self) -> Array:
        """Return a mask of the free, rigid objects that a mechanism pulls by suction or a cable."""
        model, kinds = self.model, mujoco.mjtTrn
        through = model.actuator_trntype[self.actuators.owner]
        pulls = np.isin(through, (kinds.mjTRN_BODY.value, kinds.mjTRN_TENDON.value))
        robots = model.dof_treeid[(self.kind != FREE) | self.drives[~pulls].any(0)]
        objects = ~np.isin(model.dof_treeid, robots)
        return objects & self.driven[~objects].any()

    def _base(self, literal: bool) -> tuple[int, Array]:
        """Find the joints between the world and a free-standing mechanism, and the body on them.

        They are a free joint, or passive joints of which one is an endless slider. A slider within
        a limb or a linkage is not among them, and a base that is welded down has no trunk.
        """
        model, parts, free = self.model, self.model.dof_bodyid, self.kind == FREE
        loose = (free | (self.kind == SLIDE) & ~self.limited & ~self.driven) & self.moved
        loose &= ~self.follows
        if not literal:
            for dof in np.flatnonzero(loose & ~free):
                above = self.carrying(model.body_parentid[parts[dof]])
                in_limb = (above & (self.driven | free | self.limited)).any()
                loose[dof] = not (in_limb or self.sprung[dof] or self.tied[dof])
        if not loose.any():
            return 0, loose
        root, passive = int(parts[loose][0]), ~self.driven | free
        floating = np.isin(parts, parts[loose]) & passive
        if literal:
            return root, floating
        # A planar base may be written as a chain of bodies, each with one joint and no geom.
        while not (model.body_geomnum[root] or free[parts == root].any()):
            children = np.flatnonzero(model.body_parentid == root)
            if len(children) != 1 or not passive[joints := parts == children[0]].all():
                break
            root, floating = int(children[0]), floating | joints
        base, ties = self.carrying(root), self._ties
        to_world = ties[~ties[:, ~base].any(1)][:, base]
        welded = len(to_world) and np.linalg.matrix_rank(to_world) == base.sum()
        return 0 if welded else root, floating

    @cached_property
    def _ties(self) -> Array:
        """Stack the equality constraints' Jacobians in two postures, of shape (rows, nv).

        A linkage may be drawn at a dead centre, where a joint of it seems to take no part.
        """
        rows = [np.zeros((0, self.model.nv))]
        for offset in (0.1, 0) if self.model.neq else ():
            close_loops(self.model, self.posed(self._near_rest(offset)), np.ones(self.model.nv))
            jacobian = equalities(self.model, self.data)[0]
            rows.append(jacobian * (np.abs(jacobian) > 1e-5 * np.abs(jacobian).max(initial=0)))
        return np.vstack(rows)

    def _near_rest(self, offset: float) -> Array:
        """Return the resting posture with every degree of freedom moved by `offset`."""
        mujoco.mj_integratePos(self.model, qpos := self.rest.copy(), np.ones(self.model.nv), offset)
        return qpos

    def _keyframe(self, start: str | None) -> int | None:
        keyframes = names_of(self.model, "key")
        if start is None or (start.lower() in ("random", "default") and start not in keyframes):
            usual = "home" in keyframes and str(start).lower() != "default"
            return keyframes.index("home") if usual else None
        return matching(["random", "default", *keyframes], [start], "start")[-1] - 2

    def _joint_ranges(self) -> tuple[Array, Array]:
        """A ball joint's are of its rotation vector. Those of an endless slider are infinite."""
        model, rest, actuators = self.model, self.rest[self.address], self.actuators
        low, high = model.jnt_range[model.dof_jntid].T
        low = np.where(self.kind == BALL, -high, low)
        reach = np.where((self.kind == HINGE) | (self.kind == BALL), np.pi, np.inf)
        low = np.where(self.limited, low, rest * self.scalar - reach)
        high = np.where(self.limited, high, rest * self.scalar + reach)
        for i in np.flatnonzero(actuators.aims & (actuators.joint >= 0)):
            dof = model.jnt_dofadr[actuators.joint[i]]
            if not self.limited[dof]:  # a servo takes its joint only so far
                pull = actuators.gain[i] * self.action_range[:, i] + actuators.offset[i]
                low[dof], high[dof] = np.sort(pull / actuators.stiffness[i] / actuators.gear[i])
                self.turns[dof] = False
        return low, high

    def _drives(self) -> Array:
        """Find where each control has a moment arm, at rest or while moving near that posture."""
        model, found = self.model, np.zeros((self.model.nout, self.model.nv), bool)
        for offset in (0.1, 0):
            self.data.qvel = offset
            mujoco.mj_fwdVelocity(model, self.posed(self._near_rest(offset)))
            arms = np.abs(self.moments())
            found |= arms > np.maximum(1e-9 * arms.max(1, keepdims=True), 1e-15)
        found = np.logical_or.reduceat(found, model.actuator_outadr)
        return found[self.actuators.owner] & self.actuators.enabled[:, None]

    @cached_property
    def gravity(self) -> Array:
        """In the world's frame, of shape (3,); zero if the model turns it off."""
        off = self.model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY
        return self.model.opt.gravity * (not off)

    @cached_property
    def vertical(self) -> int:
        """The world's axis that is nearest to the vertical: 2, for z, unless gravity says so."""
        return int(np.abs(self.gravity).argmax()) if self.gravity.any() else 2

    def posed(self, qpos: Array) -> mujoco.MjData:
        """Set `data` to these positions, run MuJoCo's position stage, and return it."""
        self.data.qpos = qpos
        mujoco.mj_fwdPosition(self.model, self.data)
        return self.data

    @cached_property
    def give(self) -> Array:
        """How readily each moves to meet equality constraints. A joint that is tied to another
        gives way to it, so that the other keeps its whole range; and so does an attached object."""
        attached = self.coupled(self.moved, self.kind == FREE) & ~self.moved
        give = np.select([self.follows | attached, self.floating], [1e3, 1e-2], 1.0)
        return give * (self.moved | attached)

    def consistent(self, qpos: Array, give: Array = None) -> Array:
        """The nearest positions that meet the equality constraints; or `qpos`, if none do."""
        if not self.model.neq:
            return qpos
        met = close_loops(self.model, self.posed(qpos), self.give if give is None else give)
        return self.data.qpos.copy() if met else qpos

    def within_limits(self, qpos: Array, model: mujoco.MjModel) -> Array:
        """Return a copy of `qpos`, clipped to the joint ranges of `model`, which may be varied."""
        qpos, bounded = qpos.copy(), self.scalar & self.limited
        places = self.address[bounded]
        qpos[places] = qpos[places].clip(*model.jnt_range[model.dof_jntid[bounded]].T)
        return qpos

    def moments(self) -> Array:
        """The actuators' moment arms as `data` is posed, of shape (outputs, nv)."""
        data, dense = self.data, np.zeros((self.model.nout, self.model.nv))
        layout = data.moment_rownnz, data.moment_rowadr, data.moment_colind
        mujoco.mju_sparse2dense(dense, data.actuator_moment, *layout)
        return dense

    def forces(self) -> Array:
        """The least and the greatest steady forces, of shape (2, outputs), as `data` is posed."""
        return self.strength.forces(self.model, self.data)

    def coupled(self, dofs: Array, among: Array) -> Array:
        """Add to `dofs` those of `among` that equality constraints tie to them, as in a linkage."""
        ties, dofs = self._ties != 0, dofs.copy()
        for _ in ties:
            dofs |= ties[ties[:, dofs].any(1)].any(0) & among
        return dofs

    def carrying(self, part: int) -> Array:
        """Return a mask of the degrees of freedom between the world and the body `part`."""
        model, found = self.model, np.zeros(self.model.nv, bool)
        while part:
            found[model.body_dofadr[part] + np.arange(model.body_dofnum[part])] = True
            part = model.body_parentid[part]
        return found

    def joints(self, patterns: Sequence[str]) -> Array:
        """The degrees of freedom of these hinges and sliders."""
        scalar = np.flatnonzero(self.scalar)
        return scalar[matching([self.names[i] for i in scalar], patterns, "hinge or slider")]

    def stride(self, dofs: Array) -> Array:
        """The size of an ordinary movement of each: its range, but at most 2 rad."""
        return np.minimum(self.high - self.low, np.where(self.kind == SLIDE, np.inf, 2))[dofs]
