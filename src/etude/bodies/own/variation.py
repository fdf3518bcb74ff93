"""Fields of the model that each episode draws afresh, within ranges that a curriculum can move.

Where writing a field alone would not do what its name says, the draw also moves what must go
with it: see `Variation._as_meant`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from etude.bodies.engine import Batch, SimulationError, mujoco
from etude.bodies.own.actuators import MUSCLE, POSITION_SERVO, VELOCITY_SERVO
from etude.bodies.own.body import FREE, Body
from etude.bodies.own.keys import VaryKeys
from etude.bodies.own.pairs import PAIR_FIELDS, add_pairs
from etude.bodies.own.selection import Selection, values_of
from etude.core.errors import UsageError
from etude.core.task import Parameter
from etude.numerics.arrays import Array

_NEVER_NEGATIVE = (
    *("mass", "inertia", "size", "damping", "armature", "friction", "frictionloss", "delay"),
)
_FORCE_LIMITS = {
    "actuator_forcerange": "actuator_forcelimited",
    "jnt_actfrcrange": "jnt_actfrclimited",
    "tendon_actfrcrange": "tendon_actfrclimited",
}
_HISTORIES = {"actuator_delay": "actuator_history", "sensor_delay": "sensor_history"}
_VECTORS = ("pos", "qpos0", "quat", "axis", "gravity", "wind")
"""Each number of these fields gets its own draw, unless the draw is a scale."""
_STARTS = ("qpos", "mocap_pos", "mocap_quat")
"""Fields of the state, which are drawn where the model's own would not reach an episode."""
_UNIT_LENGTH = ("quat", "jnt_axis")
"""MuJoCo normalises these when it compiles a model, and relies on that afterwards."""
_STIFFNESS = {
    "mjGAIN_PID": ("actuator_biasprm", 1, -1),
    "mjGAIN_DCMOTOR": ("actuator_gainprm", 4, 1),
}
"""The field, index and sign of kp, in servos whose first gain is something else."""
_STRENGTHS = ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange")
_MUSCLE_FORCE = 2
"""Its index in a muscle's gainprm and biasprm."""


class Variation:
    """One [vary.NAME] table. Each part that it covers gets a draw of its own."""

    def __init__(
        self, model: mujoco.MjModel, body: Body, name: str, keys: VaryKeys, literal: bool
    ) -> None:
        """If `literal`, the draws are written to the named fields and to nothing else."""
        self.name, self.how, self.fields = name, keys.how, keys.field
        # Friction or damping in a free joint, or in a planar base, would tie its body to the world.
        bases = model.dof_jntid[body.floating | (body.kind == FREE)]
        of_joints = not literal and keys.field[0].startswith(("dof", "jnt"))
        self.selection = selection = Selection(model, keys, bases if of_joints else ())
        apart = not literal and self.how != "scale" and keys.field[0].endswith(_VECTORS)
        places = {field: selection.places(field) for field in keys.field}
        self.width = max(x.max() + 1 for _, x in places.values()) if apart else 1
        """The draws for each part."""
        self.count = len(selection.parts) * self.width
        self.draws = {
            field: np.where(parts >= 0, parts * self.width + indices * apart, -1)
            for field, (parts, indices) in places.items()
        }
        """For each number of each field that changes, which draw it takes; or -1."""
        self.usual = {field: values_of(model, field) for field in keys.field}
        self.signs: dict[str, Array] = {}
        self.flags: dict[str, Array] = {}
        self._servos, self._geared = np.zeros((0, 2), int), np.zeros((0, 2), int)
        if not literal:
            self._as_meant(model, body, keys)
        self.declared = self._declared(model, keys, literal)

    def _as_meant(self, model: mujoco.MjModel, body: Body, keys: VaryKeys) -> None:
        for field in keys.field:
            if field in PAIR_FIELDS:
                self._cover_pairs(model, field)
            elif field in _FORCE_LIMITS and not keys.index:
                self._limit_both_ways(model, field)
            elif field.endswith("range") and not keys.index and self.how == "value":
                raise UsageError(
                    f"one value would be both ends of {field}. Add index = 0 or 1, or use scale."
                )
            elif field in ("body_pos", "body_quat", "qpos0"):
                self._move_start(model, body, field)
            elif field in ("actuator_gainprm", "actuator_biasprm"):
                self._cover_gains(model, body, field, bool(keys.index))
            elif field == "actuator_gear":
                self._cover_gears(model, body)

    def _cover_gears(self, model: mujoco.MjModel, body: Body) -> None:
        """Find the servos whose strength a drawn gear stands for; see `_strengthen`."""
        actuators = body.actuators
        gains = [mujoco.mjtGain(x).name for x in model.actuator_gaintype[actuators.owner]]
        servos = np.isin(actuators.kinds, (POSITION_SERVO, VELOCITY_SERVO)) & (actuators.gear != 0)
        servos &= np.isin(gains, ("mjGAIN_FIXED", "mjGAIN_PID"))
        servos &= model.actuator_trntype[actuators.owner] != mujoco.mjtTrn.mjTRN_SITE.value
        self._geared = np.column_stack([actuators.owner, actuators.output])[servos]
        for field in _STRENGTHS if servos.any() else ():
            self.usual.setdefault(field, values_of(model, field))

    def _cover_pairs(self, model: mujoco.MjModel, field: str) -> None:
        """A contact pair follows its varied geom; the one that moves, if both are varied."""
        paired, indices = PAIR_FIELDS[field]
        fixed, later = (self.draws[field][x] for x in (model.pair_geom1, model.pair_geom2))
        swap = model.body_treeid[model.geom_bodyid[model.pair_geom2]] < 0
        fixed, moving = np.where(swap[:, None], (later, fixed), (fixed, later))
        self.draws[paired] = np.where(moving >= 0, moving, fixed)[:, indices]
        self.usual[paired] = values_of(model, paired)

    def _limit_both_ways(self, model: mujoco.MjModel, field: str) -> None:
        """A draw sets or widens the limit in each direction that it acts in, and turns it on."""
        flag, ends = _FORCE_LIMITS[field], self.usual[field]
        limited = values_of(model, flag).astype(bool)
        self.signs[field] = np.where(limited[:, None], np.sign(ends), [-1, 1])
        if self.how == "value":
            self.flags[flag] = limited | (self.draws[field] >= 0).any(1)

    def _move_start(self, model: mujoco.MjModel, body: Body, field: str) -> None:
        """MuJoCo places a free or mocap body by its state, and not by the model."""
        draws = self.draws.pop(field)
        if field == "qpos0":
            self.draws["qpos"], self.usual["qpos"] = draws, body.rest
            return
        width, mocap = draws.shape[1], field.replace("body", "mocap")
        starts = self.draws.setdefault("qpos", np.full(model.nq, -1))
        for joint in np.flatnonzero(model.jnt_type == FREE):
            first = model.jnt_qposadr[joint] + 3 * (field == "body_quat")
            starts[first : first + width] = draws[model.jnt_bodyid[joint]]
            draws[model.jnt_bodyid[joint]] = -1
        carried = np.flatnonzero(model.body_mocapid >= 0)
        self.draws[mocap], self.usual[mocap] = draws[carried], getattr(body.data, mocap).copy()
        draws[carried], self.draws[field], self.usual["qpos"] = -1, draws, body.rest

    def _cover_gains(self, model: mujoco.MjModel, body: Body, field: str, indexed: bool) -> None:
        """A servo's gain is its stiffness, and a muscle's its peak force."""
        actuators, draws, usual, servos = body.actuators, self.draws[field], self.usual[field], []
        for other in ("actuator_gainprm", "actuator_biasprm"):
            self.usual.setdefault(other, values_of(model, other))
        for i, kind in zip(actuators.owner, actuators.kinds, strict=True):
            gain = mujoco.mjtGain(model.actuator_gaintype[i]).name
            if kind == MUSCLE:
                if not indexed:
                    draws[i, np.arange(draws.shape[1]) != _MUSCLE_FORCE] = -1
                if usual[i, _MUSCLE_FORCE] < 0 and draws[i, _MUSCLE_FORCE] >= 0:  # left to MuJoCo
                    acceleration = model.actuator_acc0[model.actuator_outadr[i]]
                    usual[i, _MUSCLE_FORCE] = usual[i, _MUSCLE_FORCE + 1] / acceleration
            elif gain == "mjGAIN_FIXED" and kind in (POSITION_SERVO, VELOCITY_SERVO):
                servos.append((i, feedback := 1 if kind == POSITION_SERVO else 2))
                if field == "actuator_biasprm" and not indexed and self.how != "scale":
                    self._redirect(field, i, field, feedback, -1)
            elif kind == POSITION_SERVO and gain in _STIFFNESS and not indexed:
                self._redirect(field, i, *_STIFFNESS[gain])
        self._servos = np.array(servos, int).reshape(-1, 2)

    def _redirect(self, field: str, actuator: int, target: str, index: int, sign: int) -> None:
        """Give an actuator's draw for `field` to one number of `target`, and to no other."""
        row, shape = self.draws[field][actuator], self.usual[target].shape
        draw, row[:] = row.max(), -1
        self.draws.setdefault(target, np.full(shape, -1))[actuator, index] = draw
        self.signs.setdefault(target, np.ones(shape))[actuator, index] = sign

    def _declared(
        self, model: mujoco.MjModel, keys: VaryKeys, literal: bool
    ) -> dict[str, Parameter]:
        taken = np.concatenate([self.usual[x][places >= 0] for x, places in self.draws.items()])
        if self.how == "scale" and not taken.any():
            raise UsageError("the model has 0 there, which no scale changes. Use value.")
        least, most, ends = -1e9, 1e9, getattr(keys, self.how)
        if any(x.rpartition("_")[2] in _NEVER_NEGATIVE for x in keys.field):
            least = -taken.min() if self.how == "add" else 0
        if ends[0] < least:
            raise UsageError(f"{keys.field[0]} would be negative. Raise {self.how}.")
        for field in () if literal else _HISTORIES.keys() & keys.field:
            covered = self.draws[field] >= 0
            room = values_of(model, _HISTORIES[field])[covered, 0].min() * model.opt.timestep
            most = room / taken.max() if self.how == "scale" else room - self._base(taken.max())
        about = f"{self.how} drawn for {' and '.join(keys.field)}."
        return {
            f"{self.name}_min": Parameter(ends[0], least, most, f"The least {about}"),
            f"{self.name}_max": Parameter(ends[-1], least, most, f"The greatest {about}"),
        }

    def _base(self, old: Array) -> Array:
        return old * (self.how == "add")

    def draw(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Array:
        low, high = (parameters[x] for x in self.declared)
        return rng.uniform(low, high, self.count)

    def apply(self, values: dict[str, Array], drawn: Array) -> None:
        """Change those of its fields that are in `values`. Each has a row for each of `drawn`."""
        before = dict(values)
        for field in self.draws.keys() & values.keys():
            old, places = values[field], self.draws[field]
            draws = drawn[:, places]
            new = (
                old * draws
                if self.how == "scale"
                else self._base(old) + draws * self.signs.get(field, 1)
            )
            values[field] = np.where(places >= 0, new, old)
        if len(self._servos) and "actuator_gainprm" in values:
            self._keep_targets(before, values)
        if len(self._geared) and "actuator_gear" in values:
            self._strengthen(before["actuator_gear"], values)

    def _strengthen(self, gears: Array, new: dict[str, Array]) -> None:
        """Scale each servo's force in place of its gear, which would also move its target."""
        (i, output), drawn = self._geared.T, new["actuator_gear"]
        ratio = (drawn[:, output, 0] / gears[:, output, 0])[..., None]
        if (ratio <= 0).any():
            raise UsageError("A draw for actuator_gear stops or reverses a servo. Narrow it.")
        drawn[:, output] = gears[:, output]
        for field in _STRENGTHS:
            new[field] = new[field].copy()
            new[field][:, i] *= ratio

    def _keep_targets(self, old: dict[str, Array], new: dict[str, Array]) -> None:
        """Change each servo's gain and its feedback in one ratio, so that it aims where it did."""
        (i, k), gain, bias = self._servos.T, "actuator_gainprm", "actuator_biasprm"
        gains, biases = new[gain].copy(), new[bias].copy()
        ratio = gains[:, i, 0] / old[gain][:, i, 0]
        ratio = np.where(ratio == 1, np.abs(biases[:, i, k] / old[bias][:, i, k]), ratio)
        gains[:, i, 0], biases[:, i, k] = ratio * old[gain][:, i, 0], ratio * old[bias][:, i, k]
        offsets = old[bias][:, i, 0]
        biases[:, i, 0] = np.where(biases[:, i, 0] == offsets, ratio * offsets, biases[:, i, 0])
        new[gain], new[bias] = gains, biases


def make_room(
    spec: mujoco.MjSpec, model: mujoco.MjModel, keys: VaryKeys, later: Sequence[float]
) -> bool:
    """Add to the spec what a table's draws need in order to act. Says whether it added anything.

    `model` is compiled from `spec`, and `later` are the ends that a curriculum will move to.
    """
    parts, changed = Selection(model, keys).parts, False
    if PAIR_FIELDS.keys() & keys.field:
        changed = add_pairs(spec, model, np.array(parts))
    for field in _HISTORIES.keys() & keys.field:
        end, usual = max([*getattr(keys, keys.how), *later]), values_of(model, field)[parts].max()
        longest = {"scale": usual * end, "add": usual + end, "value": end}[keys.how]
        if longest > 10:
            raise UsageError(f"{field} is in seconds, and may be 10 at most; not {longest:g}.")
        samples = int(max(2 * longest, 0.05) / model.opt.timestep) + 2
        elements, changed = spec.actuators if field == "actuator_delay" else spec.sensors, True
        for element in (elements[i] for i in parts):
            element.nsample = max(element.nsample, samples)
    return changed


def vary_model(batch: Batch, drawn: Mapping[Variation, Array], copies: Array) -> None:
    """Give these copies the models that their draws call for."""
    usual: dict[str, Array] = {}
    for variation in drawn:
        for field, x in variation.usual.items():  # one table may have resolved a muscle's force
            usual[field] = np.maximum(usual.get(field, x), x)
        for flag, on in variation.flags.items():
            batch.expand(flag)[:] |= on
    fields = [x for x in usual if x not in (*_STARTS, "qpos0") and usual[x].size]
    values = {x: np.broadcast_to(usual[x], (len(copies), *usual[x].shape)) for x in fields}
    for variation, rows in drawn.items():
        variation.apply(values, rows[copies])
    for field, rows in values.items():
        batch.expand(field)[copies] = _normalised(field, rows)
    try:
        batch.set_const(copies)
    except SimulationError as error:
        raise UsageError(
            f"MuJoCo rejects the values drawn for {', '.join(values)}: "
            f"{batch.error(int(error.ids[0]))}. Narrow their ranges."
        ) from error
    # MuJoCo sizes a muscle that has no `force` by this, and so would grow it with its load.
    batch.expand("actuator_acc0")[copies] = batch.model.actuator_acc0


def vary_starts(batch: Batch, drawn: Mapping[Variation, Array], copies: Array) -> None:
    """Move the starting states that these copies have been given, as their draws call for."""
    values = {x: batch.bind(x)[copies] for x in _STARTS if any(x in v.draws for v in drawn)}
    for variation, rows in drawn.items():
        variation.apply(values, rows[copies])
    for field, rows in values.items():
        batch.bind(field)[copies] = _normalised(field, rows)


def _normalised(field: str, rows: Array) -> Array:
    if not field.endswith(_UNIT_LENGTH):
        return rows
    if not (lengths := np.linalg.norm(rows, axis=-1, keepdims=True)).all():
        raise UsageError(f"A draw for {field} is all zeros, which is no direction. Narrow it.")
    return rows / lengths
