"""Where to stand a camera, for a model that etude has not seen before."""

from collections.abc import Sequence

import numpy as np

from etude.bodies.engine import mujoco
from etude.core.task import View
from etude.numerics.arrays import Array

_FACING = {(1, 1, 0): (90.0, -75.0), (1, 0, 1): (90.0, -10.0), (0, 1, 1): (180.0, -10.0)}
"""The azimuth and elevation for a body that moves only along these axes."""


def view_of(model: mujoco.MjModel, postures: Sequence[Array], parts: Array, follows: int) -> View:
    """Close enough that these bodies, in all these postures, fill the picture."""
    data, shown, places = mujoco.MjData(model), parts[model.geom_bodyid], []
    if not shown.any():
        return View(tuple(model.stat.center), 2 * model.stat.extent, 140.0, -20.0, follows)
    for data.qpos in postures:
        mujoco.mj_kinematics(model, data)
        places.append(data.geom_xpos[shown])
    sizes = model.geom_rbound[shown, None]
    low, high = (places - sizes).min((0, 1)), (places + sizes).max((0, 1))
    size = float(np.linalg.norm(high - low))
    facing = _FACING.get(tuple(np.ptp(places, axis=0).max(0) > 0.05 * size), (140.0, -20.0))
    return View(tuple((low + high) / 2), 1.2 * size, *facing, follows)
