"""Starting a model's actuators and sensors as if the body had been at rest for a long time."""

from collections.abc import Callable

import numpy as np

from etude.bodies.engine import Batch, mujoco
from etude.bodies.own.body import Body
from etude.numerics.arrays import Array

_MARK = 1e9


class Histories:
    """MuJoCo begins every filter, integrator and delay at 0. A servo would then first pull its
    joint toward 0, and a delayed sensor read 0."""

    def __init__(self, body: Body, batch: Batch) -> None:
        self.body, self.batch, model = body, batch, body.model
        self._lengths = batch.actuator_length
        self._controls = _slots(
            model,
            model.actuator_history,
            model.actuator_ctrladr,
            model.actuator_ctrlnum,
            mujoco.mj_initCtrlHistory,
        )
        self._readings = _slots(
            model,
            model.sensor_history,
            model.sensor_adr,
            model.sensor_dim,
            lambda *x: mujoco.mj_initSensorHistory(*x, 0),
        )
        self.needed = bool(model.nhistory or body.actuators.has_stateful_servos)

    def fill(self, copies: Array) -> None:
        """For these copies, whose derived fields are up to date. Activations that were set stay."""
        batch, body = self.batch, self.body
        batch.ctrl[copies], resting = body.actuators.at_rest(self._lengths[copies])
        batch.act[copies] = np.where(batch.act[copies] == 0, resting, batch.act[copies])
        places, sources = self._controls
        batch.history[copies[:, None], places] = batch.ctrl[copies][:, sources]
        places, sources = self._readings
        for copy in copies if len(places) else ():
            mujoco.mj_forward(body.model, data := batch.get_data(copy))
            batch.history[copy, places] = data.sensordata[sources]


def _slots(
    model: mujoco.MjModel, buffers: Array, firsts: Array, widths: Array, write: Callable[..., None]
) -> tuple[Array, Array]:
    """The places in MjData's `history` that hold past values, and the index of what each holds.

    They are found by writing marks through MuJoCo's own function.
    """
    data = mujoco.MjData(model)
    for i in np.flatnonzero(buffers[:, 0] * widths):
        marks = np.tile(_MARK + firsts[i] + np.arange(widths[i]), (buffers[i, 0], 1))
        write(model, data, i, None, marks)
    places = np.flatnonzero(data.history >= _MARK)
    return places, (data.history[places] - _MARK).astype(int)
