"""A body's joint motors, or why it has none."""

from dataclasses import dataclass

import numpy as np

from etude.bodies.engine import column_names, control_owners, mujoco
from etude.core.errors import UsageError
from etude.core.task import Task
from etude.numerics.arrays import Array

TOP_SPEED = 10.0
"""Velocity targets span this either way, in rad/s; for a slider, in half ranges a second."""
_TRANSMISSIONS = {"TENDON": "pulls a tendon", "SLIDERCRANK": "drives a slider-crank"}


@dataclass(frozen=True, eq=False)
class Motors:
    """Arrays have an entry for each of the task's actions."""

    model: mujoco.MjModel
    dt: float
    names: tuple[str, ...]
    joints: Array
    torque: Array
    """For each unit of command."""
    low: Array
    high: Array
    centre: Array
    reach: Array
    """Half the joint's range. It is infinite for a slider without limits."""
    turns: Array
    """Hinges without limits."""
    speed: Array

    @property
    def substeps(self) -> int:
        return max(1, round(self.dt / self.model.opt.timestep))

    @property
    def positions(self) -> Array:
        return self.model.jnt_qposadr[self.joints]

    @property
    def velocities(self) -> Array:
        return self.model.jnt_dofadr[self.joints]


def find_motors(task: Task, wanted: str) -> Motors:
    def refusal(reason: str) -> UsageError:
        return UsageError(
            f"{task.name} cannot take {wanted} actions: {reason}. They need a MuJoCo body whose "
            "actions go straight to motors on hinges or sliders. Leave actions unset."
        )

    scene = task.scene()
    if scene is None or task.dt is None or task.actions.discrete:
        raise refusal("etude cannot see a MuJoCo model behind its actions")
    model = scene.model
    for i, name in zip(control_owners(model), column_names(model, "ctrl"), strict=True):
        if reason := _why_no_motor(model, i):
            raise refusal(f"its actuator {name!r} {reason}")
    if model.nactuator != len(task.actions.names):
        raise refusal(f"it has {len(task.actions.names)} actions for {model.nactuator} motors")
    joints = model.actuator_trnid[:, 0]
    hinge, limited = (
        model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE,
        model.jnt_limited[joints],
    )
    ranges = model.jnt_range[joints]
    reach = np.where(limited, np.ptp(ranges, axis=1) / 2, np.where(hinge, np.pi, np.inf))
    speed = np.where(hinge | np.isinf(reach), 1.0, reach) * min(TOP_SPEED, task.speed_limit)
    return Motors(
        model=model,
        dt=task.dt,
        names=task.actions.names,
        joints=joints,
        torque=model.actuator_gear[:, 0] * model.actuator_gainprm[:, 0],
        low=np.array(task.actions.low),
        high=np.array(task.actions.high),
        centre=np.where(limited, ranges.mean(1), 0.0),
        reach=reach,
        turns=hinge & ~limited.astype(bool),
        speed=speed,
    )


def _why_no_motor(model: mujoco.MjModel, i: int) -> str | None:
    actuator = model.actuator(i)
    transmission = mujoco.mjtTrn(actuator.trntype[0]).name.removeprefix("mjTRN_")
    if actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_MUSCLE:
        return "is a muscle, which can only pull, and whose force is not commanded"
    if transmission not in ("JOINT", "JOINTINPARENT"):
        return _TRANSMISSIONS.get(transmission, f"acts on a {transmission.lower()}")
    if model.jnt_type[actuator.trnid[0]] < mujoco.mjtJoint.mjJNT_SLIDE.value:
        return "drives a ball or free joint"
    if actuator.biastype[0] or actuator.gaintype[0] or actuator.dyntype[0]:
        return "is already a servo, or has dynamics of its own"
    return None if actuator.gear[0] * actuator.gainprm[0] else "exerts nothing"
