"""A batch of simulations in which every field of MjData that is read holds its true value."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from etude.bodies.engine import Batch, mujoco
from etude.numerics.arrays import Array

_ON_REQUEST = {
    "subtree_linvel": [mujoco.mj_subtreeVel],
    "subtree_angmom": [mujoco.mj_subtreeVel],
    "cacc": [mujoco.mj_rnePostConstraint],
    "cfrc_int": [mujoco.mj_rnePostConstraint],
    "cfrc_ext": [mujoco.mj_rnePostConstraint],
    "energy": [mujoco.mj_energyPos, mujoco.mj_energyVel],
    "qfrc_inverse": [mujoco.mj_inverse],
}
"""The fields that a step fills only if a sensor needs them, and the functions that do fill them."""


class CompleteBatch(Batch):
    """MuJoCo's own batch gives zeros for a field until the call after its first use, and never
    fills some. Reading one of those here costs a forward pass for each copy and step."""

    def __init__(self, model: mujoco.MjModel, copies: int, threads: int, persistent: bool) -> None:
        self._fields: dict[str, Array] = {}
        self._requested: dict[str, Array] = {}
        self._started = False
        sleeps = bool(model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP)
        deforms = np.any(getattr(model, "flex_ipc", False))
        super().__init__(model, copies, threads, persistent or sleeps or bool(deforms))

    @cached_property
    def _scratch(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        return copy.copy(self.model), mujoco.MjData(self.model)

    def model_of(self, i: int) -> mujoco.MjModel:
        """One copy's model, with its varied fields. The next call overwrites it."""
        return self.get_model(i, self._scratch[0])

    def bind(self, name: str) -> Array:
        if name in self._fields:
            return self._fields[name]
        if name in _ON_REQUEST:
            shape = getattr(self._scratch[1], name).shape
            field = self._requested[name] = np.zeros((self.nsim, *shape))
        else:
            field = super().bind(name)
        self._fields[name] = field
        if self._started and field.size and not np.may_share_memory(field, self.state):
            self.forward()
        return field

    def step(self, ids: Any = None, nstep: int = 1, stage: Any = 0) -> None:
        super().step(ids, nstep, stage)
        self._complete(ids)

    def forward(self, ids: Any = None, stage: Any = mujoco.mjtStage.mjSTAGE_ACC) -> None:
        super().forward(ids, stage)
        self._complete(ids)

    def _complete(self, ids: Any) -> None:
        self._started = True
        if not self._requested:
            return
        functions = [
            f for name in _ON_REQUEST if name in self._requested for f in _ON_REQUEST[name]
        ]
        for i in range(self.nsim) if ids is None else ids:
            model, data = self.model_of(i), self.get_data(i, self._scratch[1])
            for function in dict.fromkeys([mujoco.mj_forward, *functions]):
                function(model, data)
            for name, field in self._requested.items():
                field[i] = getattr(data, name)
