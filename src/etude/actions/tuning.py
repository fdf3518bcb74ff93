"""Gains that minimise tracking error, found on the body pinned in the air."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from etude.actions.motors import Motors
from etude.bodies.engine import Batch, SimulationError, caught_warnings, mujoco
from etude.core.seeds import generator
from etude.numerics import servo
from etude.numerics.arrays import Array, Weights

_ROUNDS, _CANDIDATES, _TARGETS = 8, 10, 6
_SECONDS = {"position": 0.6, "velocity": 0.1}
"""How long each target is tracked; ten control steps at least."""


class Rig:
    """The body without contacts, and with any joints that carry the motors' joints held still."""

    def __init__(self, motors: Motors, law: Mapping[str, Any]) -> None:
        self.motors, self.law = motors, dict(law) | {"spring": True, "relative": False}
        self.model = model = copy.copy(motors.model)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        carrying = set()
        for dof in motors.velocities:
            while (dof := model.dof_parentid[dof]) >= 0:
                carrying.add(dof)
        model.dof_armature[sorted(carrying - set(motors.velocities))] = 1e6
        mujoco.mj_setConst(model, mujoco.MjData(model))
        self.inertia = 1 / model.dof_invweight0[motors.velocities] / np.abs(motors.torque)
        """What each joint's acceleration costs, in its motor's command units."""
        self.substeps = motors.substeps
        self.hold = 1 if law["feedback"] == "physics" else self.substeps
        """Physics steps for which a command is held."""
        self.steps = max(10, round(_SECONDS[law["kind"]] / motors.dt))
        swing = np.where(np.isinf(motors.reach), 1.0, motors.reach)
        self.span = motors.speed if law["kind"] == "velocity" else swing
        inside = motors.centre - 0.7 * swing, motors.centre + 0.7 * swing
        self.rest = np.clip(model.qpos0[motors.positions], *inside)
        """The model's own posture, with room to move either way."""

    def track(self, gains: Weights, aim: Array) -> tuple[Array, Array]:
        """From rest, for each row of aims: errors and commands, (steps, rows, motors)."""
        motors, batch, errors, commands = self.motors, Batch(self.model, len(aim), 1), [], []
        qpos, qvel, ctrl = (batch.bind(x) for x in ("qpos", "qvel", "ctrl"))
        qpos[:, motors.positions] = self.rest
        gains = limits_of(motors) | gains
        with caught_warnings():
            for _ in range(self.steps):
                for _ in range(self.substeps // self.hold):
                    now = qpos[:, motors.positions], qvel[:, motors.velocities]
                    ctrl[:] = servo.command(np, gains, self.law, aim, now, now)
                    with suppress(SimulationError):
                        batch.step(None, self.hold)
                away = servo.wrapped(
                    np, motors.centre + aim - qpos[:, motors.positions], motors.turns
                )
                errors.append(
                    away if self.law["kind"] == "position" else aim - qvel[:, motors.velocities]
                )
                commands.append(ctrl.copy())
        return np.array(errors), np.array(commands)

    def first_guess(self) -> Array:
        """Stiffness and damping: critically damped, and well within what the feedback allows."""
        interval = self.motors.dt * self.hold / self.substeps
        if self.law["kind"] == "velocity":
            return np.array([0 * self.inertia, 0.7 * self.inertia / interval])
        frequency = min(0.5 / interval, 60.0)
        return np.array([self.inertia * frequency**2, 2 * self.inertia * frequency])

    def tuned(self, stiffness: Array = None, damping: Array = None) -> Array:
        """A random search about the first guess. Joints are coupled, so the gains that suited each
        best are only put forward together, as one more candidate.

        Each error counts relative to its step, and most steps are small. Large ones saturate the
        motors whatever the gains.
        """
        rng, n = generator(0, "gains"), len(self.inertia)
        sizes = np.geomspace(0.005, 0.3, _TARGETS)[:, None] * self.span
        step = sizes * rng.choice([-1, 1], (_TARGETS, n))
        aim = np.tile(self._aim_for(step), (_CANDIDATES, 1))
        best, free = self.first_guess(), np.array([[stiffness is None], [damping is None]])
        if stiffness is not None:  # a gain that is given stays, and the other starts critical
            best = np.array([stiffness, 2 * np.sqrt(stiffness * self.inertia)])
        if damping is not None:
            best = np.array([damping**2 / (4 * self.inertia), damping])
        hopeful = best
        for attempt, spread in enumerate(np.geomspace(0.7, 0.15, _ROUNDS)):
            change = rng.standard_normal((_CANDIDATES, 2, n if attempt else 1))
            candidates = best * np.exp(spread * change * free)
            candidates[:2] = best, hopeful
            rows = candidates.repeat(_TARGETS, 0).transpose(1, 0, 2)
            errors, _ = self.track(dict(zip(servo.GAINS["position"], rows, strict=True)), aim)
            shares = np.abs(errors).mean(0).reshape(_CANDIDATES, _TARGETS, n) / sizes
            misses = np.nan_to_num(np.log1p(shares).mean(1), nan=np.inf)
            best = candidates[misses.sum(1).argmin()]
            hopeful = candidates[misses.argmin(0), :, np.arange(n)].T
        return best

    def _aim_for(self, step: Array) -> Array:
        return step + (self.rest - self.motors.centre) * (self.law["kind"] == "position")

    def step_responses(self, gains: Weights) -> tuple[Array, Array]:
        """Each joint in turn gets a step of a twentieth of its span, while the others hold still.

        Returns the share of it covered at each step from 0, and the commands, (steps, motors).
        """
        step = np.diag(0.05 * self.span)
        errors, commands = self.track(gains, self._aim_for(step))
        covered = 1 - errors.diagonal(0, 1, 2) / step.diagonal()
        return np.pad(covered, ((1, 0), (0, 0))), commands.diagonal(0, 1, 2)


def limits_of(motors: Motors) -> Weights:
    """What the control law needs beside the gains."""
    given = {"low": motors.low, "high": motors.high, "centre": motors.centre, "turns": motors.turns}
    return {
        name: np.array(x, "f") for name, x in (given | {"sign": np.sign(motors.torque)}).items()
    }
