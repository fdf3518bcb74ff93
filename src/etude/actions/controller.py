"""From a run's settings to the two stages that end a position or velocity policy."""

from typing import Any, NamedTuple

import numpy as np

from etude.actions.motors import Motors, find_motors
from etude.actions.reading import find_reader
from etude.actions.tuning import Rig, limits_of
from etude.core.errors import UsageError
from etude.core.stages import Stage
from etude.core.task import Task
from etude.numerics.arrays import Array
from etude.numerics.servo import GAINS


class Controller(NamedTuple):
    servo: Stage
    reach: Array
    """Of each aim."""
    saturating: Array
    """The aim that by itself commands half the motor's range."""
    like_torque: tuple[str, ...]
    gains: dict[str, tuple[float, ...]]
    """As settings, before `gain_scale`."""


def build_controller(task: Task, settings: Any) -> Controller | None:
    """None for torque. `task` is moved about, and must not be one that is in use."""
    kind, relative = settings.actions, settings.targets == "relative"
    motors = find_motors(task, kind)
    if kind == "torque":
        return None
    if settings.feedback == "physics":
        if motors.substeps == 1:
            raise UsageError(
                f"{task.name} has one physics step in each of its own, so feedback at physics "
                "steps would change nothing. Leave feedback unset."
            )
        task.feed_back(None)
    if kind == "position" and not relative and np.isinf(motors.reach).any():
        raise UsageError(
            f"The slider of {motors.names[np.isinf(motors.reach).argmax()]!r} has no limits, so "
            'absolute targets have no range. Give it one, or set targets to "relative".'
        )
    like_torque = getattr(settings, "like_torque", ())
    spring = "initial-policy" not in like_torque
    law = {"kind": kind, "relative": relative, "spring": spring, "feedback": settings.feedback}
    reader = find_reader(task, motors)
    gains = _gains(motors, law, settings)
    # The scale is one of frequency, so a position controller keeps its damping ratio.
    stiffness = np.array(gains.get("stiffness", 0 * motors.low)) * settings.gain_scale**2
    damping = np.array(gains["damping"]) * settings.gain_scale
    scaled = {"stiffness": stiffness.astype("f"), "damping": damping.astype("f")}
    name = GAINS[kind][0]
    pull = stiffness if name == "stiffness" else damping
    if not pull.all():
        raise UsageError(f"With a {name} of 0, a {kind} target would do nothing. Raise it.")
    saturating = (motors.high - motors.low) / 2 / pull
    reach = motors.reach if kind == "position" else motors.speed
    if relative:  # far enough to saturate the motor at top speed, and twice over at rest
        braking = damping * motors.speed / pull if kind == "position" else 0.0
        reach = np.minimum(reach, saturating + np.maximum(saturating, braking))
    stage = Stage("action", "servo", law, reader | limits_of(motors) | scaled)
    return Controller(stage, reach, saturating, like_torque, gains)


def _gains(motors: Motors, law: dict[str, Any], settings: Any) -> dict[str, tuple[float, ...]]:
    names, n = GAINS[law["kind"]], len(motors.names)
    given = {name: getattr(settings, name) for name in names if getattr(settings, name)}
    for name, values in given.items():
        if len(values) not in (1, n):
            raise UsageError(
                f"{name} has {len(values)} values. Give one, or one for each motor: "
                f"{', '.join(motors.names)}."
            )
        given[name] = values * (n // len(values))
    if len(given) < len(names):
        tuned = Rig(motors, law).tuned(**{name: np.array(x) for name, x in given.items()})
        for name, values in zip(names, tuned[-len(names) :], strict=True):
            given.setdefault(name, tuple(float(f"{x:.4g}") for x in values))
    return given
