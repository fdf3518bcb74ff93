"""Which numbers of a model a [vary.NAME] table names."""

from collections.abc import Container
from typing import Any

import numpy as np

from etude.bodies.engine import actuator_names, control_owners, mujoco
from etude.bodies.own.keys import VaryKeys
from etude.bodies.own.models import MARKERS, matching, names_of
from etude.core.errors import UsageError, unknown
from etude.numerics.arrays import Array

_OWNERS = {
    **{x: x for x in ("body", "geom", "site", "tendon", "actuator", "pair", "sensor")},
    **{"jnt": "joint", "dof": "joint", "qpos": "joint", "qpos0": "joint", "eq": "equality"},
}
"""The kind of part that has a row in the fields with each prefix."""
_DERIVED = ("invweight0", "M0", "acc0", "length0", "subtreemass", "rbound", "aabb", "dof_length")


class Selection:
    """The parts that a table covers, in the order of their draws."""

    def __init__(self, model: mujoco.MjModel, keys: VaryKeys, spared: Container[int] = ()) -> None:
        """The parts with the ids in `spared` are covered only by name, and not as one of all."""
        self.model, self.keys = model, keys
        offered = _variable_fields(model)
        for field in (x for x in keys.field if x not in offered):
            raise unknown("field that can vary in this model", field, offered)
        owners = {_OWNERS.get(field.partition("_")[0]) for field in keys.field}
        if len(owners) > 1:
            raise UsageError("its fields belong to different kinds of part. Give each a table.")
        self.owner = owners.pop()
        if self.owner is None and keys.of:
            raise UsageError(f"{keys.field[0]} belongs to the whole model. Remove `of`.")
        self.groups = {pattern: self._named(pattern) for pattern in keys.of or ["*"]}
        """The parts that each entry of `of` names."""
        if "*" in self.groups:
            self.groups["*"] = [x for x in self.groups["*"] if x not in spared]
        self.parts = list(dict.fromkeys(x for group in self.groups.values() for x in group))
        if not self.parts:
            raise UsageError(f"there is no {self.owner} there that can vary. Name another in `of`.")

    def _named(self, pattern: str) -> list[int]:
        if (owner := self.owner) is None:
            return [0]
        model, names = self.model, names_of(self.model, owner)
        if pattern not in names:  # a part without a name also goes by that which `check` shows
            if owner == "joint":
                bodies = names_of(model, "body")
                names = [model.joint(i).name or bodies[x] for i, x in enumerate(model.jnt_bodyid)]
            elif owner == "actuator":
                names = actuator_names(model)
        found = matching(names, [pattern], owner)
        return [i for i in found if names[i] not in MARKERS and (owner, i) != ("body", 0)]

    def places(self, field: str) -> tuple[Array, Array]:
        """For each of the field's numbers, its part's place in `parts`, or -1 if it is not covered;
        and its place among the numbers that are covered of that part."""
        shape = values_of(self.model, field).shape
        owners = self._owners(field, shape).repeat(np.prod(shape[bool(self.owner) :], dtype=int))
        indices = np.arange(len(owners)) - np.searchsorted(owners, owners)
        order = {part: i for i, part in enumerate(self.parts)}
        places = np.array([order.get(x, -1) for x in owners])
        if (width := indices[places >= 0].max(initial=0) + 1) <= max(self.keys.index, default=0):
            raise UsageError(f"{field} has {width} numbers in a row, so index is 0 to {width - 1}.")
        wanted = np.unique(self.keys.index or range(width))
        places = np.where(np.isin(indices, wanted), places, -1)
        ranks = np.searchsorted(wanted, indices) * (places >= 0)
        return places.reshape(shape), ranks.reshape(shape)

    def _owners(self, field: str, shape: tuple[int, ...]) -> Array:
        """The part that each of the field's rows belongs to."""
        model, rows = self.model, np.arange(shape[0] if self.owner else 1)
        if field.startswith(("dof", "qpos")):
            firsts = model.jnt_dofadr if field.startswith("dof") else model.jnt_qposadr
            return np.searchsorted(firsts, rows, "right") - 1
        if field in ("actuator_gear", "actuator_lengthrange"):
            return np.arange(model.nactuator).repeat(model.actuator_outnum)
        return control_owners(model) if field == "actuator_ctrlrange" else rows


def values_of(model: mujoco.MjModel, field: str) -> Any:
    """A copy of a field of the model, or of its `opt`."""
    return np.array(getattr(model.opt if "." in field else model, field.rpartition(".")[2]))


def _variable_fields(model: mujoco.MjModel) -> list[str]:
    return sorted(
        name
        for name in mujoco.batch.MODEL_FIELDS
        if name.partition("_")[0] in _OWNERS or name.startswith("opt.")
        if (values := values_of(model, name)).dtype.kind == "f" and values.size
        if not name.endswith((*_DERIVED, "timestep"))
    )
