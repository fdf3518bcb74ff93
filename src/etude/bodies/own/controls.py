"""The range of each of a model's controls: as a task file gives it, or as the model bounds it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from etude.bodies.engine import column_names, mujoco
from etude.bodies.own.actuators import (
    EXTRA_INPUT,
    MOTOR,
    MUSCLE,
    ORIENTATION_SERVO,
    POSITION_SERVO,
    VELOCITY_SERVO,
    Actuators,
)
from etude.bodies.own.models import matching
from etude.core.errors import UsageError
from etude.numerics.arrays import Array

HELD = 1e-9
"""A control that nothing bounds is held this near to 0, if its actuator is disabled or if it is a
position servo's velocity or feedforward input."""


def action_range(actuators: Actuators, given: Mapping[str, Sequence[float]]) -> Array:
    """The lowest and the highest value of each control, of shape (2, controls)."""
    model, names = actuators.model, column_names(actuators.model, "ctrl")
    ranges = np.array([_declared(actuators, i) for i in range(model.nu)], float)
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


def _declared(actuators: Actuators, i: int) -> Any:
    model, kind, owner = actuators.model, actuators.kinds[i], actuators.owner[i]
    gain, offset, joint = actuators.gain[i], actuators.offset[i], actuators.joint[i]
    ends, target = model.actuator_ctrlrange[i], model.actuator_trnid[owner, 0]
    if ends[0] < ends[1]:
        return ends
    if kind == MUSCLE:
        return 0, 1
    damps_a_servo = (
        kind == VELOCITY_SERVO and joint >= 0 and joint in actuators.joint[actuators.aims]
    )
    if kind == EXTRA_INPUT or damps_a_servo or not actuators.enabled[i]:
        return -HELD, HELD
    if kind == ORIENTATION_SERVO:
        return (-1, 1) if model.actuator_ctrlnum[owner] == 4 else (-np.pi, np.pi)
    if kind == POSITION_SERVO:
        on_tendon = model.actuator_trntype[owner] == mujoco.mjtTrn.mjTRN_TENDON
        travel = np.zeros(2)
        if joint >= 0 and model.jnt_limited[joint]:
            travel = model.jnt_range[joint]
        elif on_tendon and model.tendon_limited[target]:
            travel = model.tendon_range[target]
        return _rounded((travel * actuators.gear[i] * actuators.stiffness[i] - offset) / gain)
    limits = actuators.force_limits(i)
    if kind == MOTOR and not actuators.damping[i] and np.isfinite(limits).all():
        return _rounded((limits - offset) / gain)
    return 0, 0


def _rounded(ends: Array) -> list[float]:
    """In order, and without the last digits, which measuring the gain has spoilt."""
    return sorted(float(f"{x:.9g}") for x in ends)
