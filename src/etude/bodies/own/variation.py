"""Fields of the model that each episode draws afresh, within ranges that a curriculum can move."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.bodies.engine import Batch, SimulationError, mujoco
from etude.bodies.own.keys import VaryKeys
from etude.bodies.own.models import MARKERS, matching, names_of
from etude.core.errors import UsageError, unknown
from etude.core.task import Parameter
from etude.numerics.arrays import Array

_OWNERS = {
    **{x: x for x in ("body", "geom", "site", "tendon", "actuator", "pair", "sensor")},
    **{"jnt": "joint", "dof": "joint", "qpos": "joint", "eq": "equality"},
}
"""The kind of part that has a row in the fields with each prefix."""
_NEVER_NEGATIVE = ("mass", "inertia", "size", "damping", "armature", "friction", "frictionloss")
_DERIVED = ("invweight0", "M0", "acc0", "length0", "subtreemass", "rbound", "aabb", "dof_length")


class Variation:
    """One [vary.NAME] table. Each part that it covers gets a draw of its own."""

    def __init__(self, model: mujoco.MjModel, name: str, keys: VaryKeys) -> None:
        self.name, self.how, self.fields = name, keys.how, keys.field
        self.usual = {field: _values(model, field) for field in keys.field}
        owners = {_OWNERS.get(field.partition("_")[0]) for field in keys.field}
        if len(owners) > 1:
            raise UsageError("its fields belong to different kinds of part. Give each a table.")
        self.parts = _parts(model, owner := owners.pop(), keys)
        self.draws = {x: self._draw_of(model, x, owner, keys.index) for x in keys.field}
        """For each of a field's numbers, which draw it takes; or -1."""
        taken = np.concatenate([self.usual[x][self.draws[x] >= 0] for x in keys.field])
        if self.how == "scale" and not taken.any():
            raise UsageError("the model has 0 there, which no scale changes. Use value or add.")
        least = -1e9
        if any(x.rpartition("_")[2] in _NEVER_NEGATIVE for x in keys.field):
            least = -taken.min() if self.how == "add" else 0
        if (ends := getattr(keys, self.how))[0] < least:
            raise UsageError(f"{keys.field[0]} would be negative. Raise {self.how}.")
        about = f"{self.how} drawn for {' and '.join(keys.field)}."
        self.declared = {
            f"{name}_min": Parameter(ends[0], least, 1e9, f"The least {about}"),
            f"{name}_max": Parameter(ends[-1], least, 1e9, f"The greatest {about}"),
        }

    def _draw_of(
        self, model: mujoco.MjModel, field: str, owner: str | None, index: tuple[int, ...]
    ) -> Array:
        shape = self.usual[field].shape
        rows = np.arange(shape[0]) if owner else np.zeros(1, int)
        if field.startswith(("dof", "qpos")):
            firsts = model.jnt_dofadr if field.startswith("dof") else model.jnt_qposadr
            rows = np.searchsorted(firsts, rows, "right") - 1
        places = {part: i for i, part in enumerate(self.parts)}
        width = self.usual[field].size // len(rows)
        if max(index, default=0) >= width:
            raise UsageError(f"{field} has {width} numbers in a row, so index is 0 to {width - 1}.")
        chosen = np.isin(np.arange(width), index or range(width))
        return np.where(chosen, [[places.get(row, -1)] for row in rows], -1).reshape(shape)

    def draw(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Array:
        low, high = (parameters[x] for x in self.declared)
        return rng.uniform(low, high, len(self.parts))

    def apply(self, values: dict[str, Array], drawn: Array) -> None:
        """Change these fields' `values`, which like `drawn` have a row for each copy."""
        for field, places in self.draws.items():
            old, draws = values[field], drawn[:, places]
            new = old * draws if self.how == "scale" else old * (self.how == "add") + draws
            values[field] = np.where(places >= 0, new, old)


def vary(batch: Batch, drawn: Mapping[Variation, Array], copies: Array) -> None:
    """Give these copies the models that their draws call for."""
    usual = {field: x for variation in drawn for field, x in variation.usual.items()}
    values = {field: np.broadcast_to(x, (len(copies), *x.shape)) for field, x in usual.items()}
    for variation, rows in drawn.items():
        variation.apply(values, rows[copies])
    for field, rows in values.items():
        batch.expand(field)[copies] = rows
    try:
        batch.set_const(copies)
    except SimulationError as error:
        raise UsageError(
            f"MuJoCo rejects the values drawn for {', '.join(values)}: "
            f"{batch.error(int(error.ids[0]))}. Narrow their ranges."
        ) from error


def _values(model: mujoco.MjModel, field: str) -> Array:
    def of(name: str) -> Any:
        return np.asarray(getattr(model.opt if "." in name else model, name.rpartition(".")[2]))

    offered = sorted(
        name
        for name in mujoco.batch.MODEL_FIELDS
        if name.partition("_")[0] in _OWNERS or name.startswith("opt.")
        if of(name).dtype.kind == "f" and of(name).size
        if not name.endswith((*_DERIVED, "timestep"))
    )
    if field not in offered:
        raise unknown("field that can vary in this model", field, offered)
    return of(field).copy()


def _parts(model: mujoco.MjModel, owner: str | None, keys: VaryKeys) -> list[int]:
    if owner is None:
        if keys.of:
            raise UsageError(f"{keys.field[0]} belongs to the whole model. Remove `of`.")
        return [0]
    names = names_of(model, owner)
    found = matching(names, keys.of or ["*"], owner)
    if not (found := [i for i in found if names[i] not in MARKERS and (owner, i) != ("body", 0)]):
        raise UsageError(f"there is no {owner} there that can vary. Name another in `of`.")
    return found
