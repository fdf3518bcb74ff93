"""Joint controllers (Schneider et al. 2023), with one column for each motor.

Position control is u = stiffness (target - q) - damping q', and velocity control is
u = damping (target - q'). Gains are in the motor's own command units. A policy gives an `aim`: the
target, counted from the middle of the joint's range or, if relative, from where the joint is.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights

Joints: TypeAlias = tuple[Array, Array]
"""Positions and velocities."""


GAINS = {"position": ("stiffness", "damping"), "velocity": ("damping",)}
"""Of each kind of controller. The first multiplies the aim."""


def wrapped(xp: Namespace, angle: Array, where: Array) -> Array:
    """Within half a turn of zero, in the columns in which `where` is 1."""
    return angle - where * (2 * np.pi) * xp.round(angle / (2 * np.pi))


def command(
    xp: Namespace, gains: Weights, law: Mapping[str, Any], aim: Array, start: Joints, now: Joints
) -> Array:
    """Within the motors' limits. `start` is where the joints were when the aim was given."""
    if not law["spring"]:  # the policy's own share, without the controller's pull
        u = gains[GAINS[law["kind"]][0]] * aim
    elif law["kind"] == "position":
        error = (start[0] if law["relative"] else gains["centre"]) + aim - now[0]
        u = gains["stiffness"] * wrapped(xp, error, gains["turns"]) - gains["damping"] * now[1]
    else:
        u = gains["damping"] * ((start[1] + aim if law["relative"] else aim) - now[1])
    return xp.minimum(xp.maximum(gains["sign"] * u, gains["low"]), gains["high"])


def read_joints(xp: Namespace, reader: Weights, observation: Array) -> Joints:
    """Each joint is a column, or a sum of angles whose cosines and sines are columns."""
    q = observation @ reader["position"]
    if len(reader["cosines"]):
        sines, cosines = observation[..., reader["sines"]], observation[..., reader["cosines"]]
        angles = xp.arctan2(sines, cosines) @ reader["angles"] + reader["offset"] - reader["centre"]
        q = q + reader["by_angle"] * (wrapped(xp, angles, 1.0) + reader["centre"])
    return q, observation @ reader["velocity"]
