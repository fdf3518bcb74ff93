"""Which way a free-standing body faces: its draw for each episode, and features that ignore it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from etude.bodies.engine import SimulationError, mujoco
from etude.bodies.fields import CompleteBatch
from etude.bodies.own.body import FREE, Body
from etude.core.stages import Stage
from etude.core.task import Features
from etude.numerics.arrays import Array
from etude.numerics.frames import rotation_form


class Heading:
    """The body faces its way when it is turned about `up` as in its starting posture."""

    def __init__(self, body: Body, up: Array, direction: Array) -> None:
        self.body, self.up = body, up
        self.dof = int(np.flatnonzero(body.floating & (body.kind == FREE))[0])
        self.quaternion = body.address[self.dof] + 3
        """Where the root's orientation begins in qpos."""
        level = direction - up * (direction @ up)
        self.forward = level / np.linalg.norm(level)
        self.left = np.cross(up, self.forward)
        self._rest = body.posed(body.rest).xmat[body.root].reshape(3, 3).copy()

    def facing(self, batch: Any) -> Array:
        """The cosine of the angle by which each copy is turned away."""
        return (
            batch.xmat[:, self.body.root]
            @ np.outer(self.forward, self.forward @ self._rest).ravel()
        )

    def turn(self, qpos: Array, qvel: Array, angle: float) -> None:
        """Turn one copy about the vertical by so many radians, in place."""
        mujoco.mju_axisAngle2Quat(turn := np.zeros(4), self.up, angle)
        orientation, velocity = qpos[self.quaternion :][:4], qvel[self.dof :][:3]
        mujoco.mju_mulQuat(orientation, turn, orientation.copy())
        mujoco.mju_rotVecQuat(velocity, velocity.copy(), turn)

    def can_turn(self) -> bool:
        """Whether random controls ever swing it round. A cart without steering cannot turn."""
        body, rng = self.body, np.random.default_rng(0)
        batch = CompleteBatch(body.model, 8, 1, False)
        batch.qpos, axes = body.rest, batch.xmat[:, body.root]
        sideways = np.outer(self.forward, self.left @ self._rest).ravel()
        for _ in range(10):
            batch.ctrl = rng.uniform(body.action_range[0], body.action_range[1], batch.ctrl.shape)
            with suppress(SimulationError):
                batch.step(None, round(0.5 / body.model.opt.timestep))
            if (np.abs(axes @ sideways) > 0.3).any():
                return True
        return False

    def features(self, names: Sequence[str], own_names: Sequence[str]) -> Features | None:
        """The root's tilt, heading and velocity in its own frame, in place of those in the world's.

        `own_names` are those of its qw and of its first velocity. None if they are not observed.
        """
        if not set(own_names) <= set(names):
            return None
        columns = dict(zip(("quaternion", "velocity"), map(names.index, own_names), strict=True))
        if columns["quaternion"] > columns["velocity"]:
            return None
        axes = [(a, b) for a in (self.up, self.forward) for b in (self.forward, self.left)]
        attitude = np.array([np.outer(a, b @ self._rest).ravel() for a, b in axes], "f").T
        arrays = {"rotation": rotation_form().reshape(16, 9).astype("f"), "attitude": attitude}
        return Features(tuple(names), Stage("features", "trunk frame", columns, arrays))
