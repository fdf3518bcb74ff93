"""MuJoCo, imported so that a broken OpenGL set-up cannot stop training."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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

__all__ = ["BLOW_UPS", "Batch", "SimulationError", "caught_warnings", "column_names", "mujoco"]

BLOW_UPS = slice(mujoco.mjtWarning.mjWARN_BADQPOS.value, mujoco.mjtWarning.mjWARN_BADCTRL.value + 1)
"""The warnings after which MuJoCo resets the body or drops its controls, and carries on."""

_JOINT_COLUMNS = {
    "qpos": {"mjJNT_FREE": "x y z qw qx qy qz", "mjJNT_BALL": "qw qx qy qz"},
    "qvel": {"mjJNT_FREE": "x y z rx ry rz", "mjJNT_BALL": "rx ry rz"},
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


def column_names(model: mujoco.MjModel, field: str) -> list[str]:
    """A name for each entry of `qpos`, `qvel`, `ctrl` or `act`."""
    names: list[str] = []
    if field in _JOINT_COLUMNS:
        for i in range(model.njnt):
            kind = mujoco.mjtJoint(model.jnt_type[i]).name
            body = model.body(model.jnt_bodyid[i]).name if kind == "mjJNT_FREE" else ""
            name = model.joint(i).name or body or f"joint{i}"
            axes = _JOINT_COLUMNS[field].get(kind)
            names += [f"{name}.{axis}" for axis in axes.split()] if axes else [name]
        return names
    for i in range(model.nu):
        on_joint = model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_JOINT
        joint = model.joint(model.actuator_trnid[i, 0]).name if on_joint else ""
        count = model.actuator_actnum[i] if field == "act" else 1
        names += [model.actuator(i).name or joint or f"actuator{i}"] * count
    return names
