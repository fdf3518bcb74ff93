"""Explicit contact pairs, which let a varied geom decide the friction and softness of its contacts.

MuJoCo otherwise takes the greater friction of two geoms, or that of the one with priority.
"""

import copy

from etude.bodies.engine import mujoco
from etude.numerics.arrays import Array

PAIR_FIELDS = {
    "geom_friction": ("pair_friction", [0, 0, 1, 2, 2]),
    "geom_solref": ("pair_solref", [0, 1]),
    "geom_solimp": ("pair_solimp", [0, 1, 2, 3, 4]),
}
"""A pair's field for each of a geom's, and the geom's number that each of the pair's stands for."""


def add_pairs(spec: mujoco.MjSpec, model: mujoco.MjModel, geoms: Array) -> bool:
    """Pair these geoms with all outside their own mechanism that they can collide with.

    Each pair gets the parameters that MuJoCo gives that contact now, so the physics stays the
    same. `model` is compiled from `spec`. Returns whether any pair was added.
    """
    roots = model.body_treeid[model.geom_bodyid]
    known = {frozenset(x) for x in zip(model.pair_geom1, model.pair_geom2, strict=True)}
    added = False
    for geom in geoms:
        for other, contact in _contacts_of(model, geom).items():
            if other in geoms or roots[other] == roots[geom] or {geom, other} in known:
                continue
            both, pair, added = [geom, other], spec.add_pair(), True
            for element in (spec.geoms[i] for i in both):
                element.name = element.name or f"geom{element.id}"
            pair.geomname1, pair.geomname2 = (spec.geoms[i].name for i in both)
            pair.margin, pair.gap = model.geom_margin[both].sum(), model.geom_gap[both].sum()
            for name, value in contact.items():
                setattr(pair, "condim" if name == "dim" else name, value)
    return added


def _contacts_of(model: mujoco.MjModel, geom: int) -> dict[int, dict[str, Array]]:
    """The parameters of the geom's contact with each other, found by giving it a vast margin."""
    model = copy.copy(model)
    model.geom_margin[geom] = 100 * model.stat.extent
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    mujoco.mj_setConst(model, data := mujoco.MjData(model))
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    names = [
        x for x in ("dim", "friction", "solref", "solimp", "adhesion") if hasattr(data.contact, x)
    ]
    return {
        int(x.geom.sum() - geom): {name: copy.copy(getattr(x, name)) for name in names}
        for x in data.contact
        if geom in x.geom and x.geom.min() >= 0
    }
