"""MuJoCo, imported so that a broken OpenGL set-up cannot stop training."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from etude.numerics.arrays import Array

try:
    import mujoco
except (AttributeError, OSError, RuntimeError):
    # MUJOCO_GL names a backend that this machine lacks, as happens on a cluster's compute nodes.
    _backend = os.environ.get("MUJOCO_GL", "")
    os.environ["MUJOCO_GL"] = "disable"
    try:
        import mujoco
    finally:
        os.environ["MUJOCO_GL"] = _backend

from mujoco.batch import Batch, SimulationError

__all__ = [
    "BLOW_UPS",
    "Batch",
    "SimulationError",
    "actuator_names",
    "caught_warnings",
    "column_names",
    "control_owners",
    "mujoco",
]

BLOW_UPS = slice(mujoco.mjtWarning.mjWARN_BADQPOS.value, mujoco.mjtWarning.mjWARN_BADCTRL.value + 1)
"""The warnings after which MuJoCo resets the body or drops its controls, and carries on."""

_JOINT_COLUMNS = {
    "qpos": {"mjJNT_FREE": "x y z qw qx qy qz", "mjJNT_BALL": "qw qx qy qz"},
    "qvel": {"mjJNT_FREE": "x y z rx ry rz", "mjJNT_BALL": "rx ry rz"},
}
_ACTUATOR_COUNTS = {
    "ctrl": "actuator_ctrlnum",
    "act": "actuator_actnum",
    "actuator_force": "actuator_outnum",
}


_told: set[str] = set()


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Collect MuJoCo's warnings of blow-ups in the yielded list, and show its others once each.

    Left alone, it would print them all and write MUJOCO_LOG.TXT into the user's folder.
    """
    blow_ups: list[str] = []

    def catch(message: str) -> None:
        if "Nan, Inf or huge value" in message:
            blow_ups.append(message)
        elif (gist := message.partition(". ")[0]) not in _told:
            _told.add(gist)
            print(f"MuJoCo: {message}", file=sys.stderr)

    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(catch)
    try:
        yield blow_ups
    finally:
        mujoco.set_mju_user_warning(earlier)


def control_owners(model: mujoco.MjModel) -> Array:
    """The actuator that each control belongs to. An actuator may have several, or none."""
    return np.arange(model.nactuator).repeat(model.actuator_ctrlnum)


def actuator_names(model: mujoco.MjModel) -> list[str]:
    """An actuator without a name takes that of its joint, or else one like actuator3."""
    names = []
    for i in range(model.nactuator):
        on_joint = model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_JOINT
        joint = model.joint(model.actuator_trnid[i, 0]).name if on_joint else ""
        names.append(model.actuator(i).name or joint or f"actuator{i}")
    return names


def column_names(model: mujoco.MjModel, field: str) -> list[str]:
    """A name for each entry of `qpos`, `qvel`, `ctrl`, `act` or `actuator_force`."""
    names: list[str] = []
    if field in _JOINT_COLUMNS:
        for i in range(model.njnt):
            kind = mujoco.mjtJoint(model.jnt_type[i]).name
            body = model.body(model.jnt_bodyid[i]).name if kind == "mjJNT_FREE" else ""
            name = model.joint(i).name or body or f"joint{i}"
            axes = _JOINT_COLUMNS[field].get(kind)
            names += [f"{name}.{axis}" for axis in axes.split()] if axes else [name]
        return names
    counts = getattr(model, _ACTUATOR_COUNTS[field])
    for i, (name, count) in enumerate(zip(actuator_names(model), counts, strict=True)):
        for k in range(count):
            part = mujoco.mj_actuatorInputName(model, i, k) if field == "ctrl" else None
            names.append(f"{name}.{part or k}" if count > 1 else name)
    return names
