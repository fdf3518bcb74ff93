"""The stages that lead from a task's actions to synergies over them, and back."""

import numpy as np

from etude.core.errors import UsageError
from etude.core.stages import Stage
from etude.core.synergies import MUSCLE_SIGNALS, Synergies
from etude.core.task import Task
from etude.numerics.arrays import Array

_CURVE_POINTS = 1025
HEADROOM = 0.05
"""A synergy's range is the expert's `usage`, widened by this share of itself at each end. A novice
learns sooner where little else is possible."""


def activation_range(synergies: Synergies) -> tuple[Array, Array]:
    """Within which a learner may use each."""
    low, _, high = synergies.usage
    margin = HEADROOM * (high - low) + 1e-6
    return np.zeros_like(low) if synergies.encoder is None else low - margin, high + margin


def layer_stages(synergies: Synergies) -> tuple[Stage, Stage]:
    """From the synergies' own signal to their activations, and from those to its reconstruction."""
    inwards = {"weights": synergies.weights}
    if synergies.encoder is not None:
        inwards["encoder"] = synergies.encoder
    outwards = {"weight": synergies.weights.astype("f"), "bias": synergies.mean.astype("f")}
    return Stage("encoded", "encode", {}, inwards), Stage("decoded", "decode", {}, outwards)


def action_stages(synergies: Synergies, task: Task) -> tuple[Stage, Stage]:
    """From an action to activations, and from those to an action scaled to [-1, 1]."""
    actions = task.actions
    synergies = _matched(synergies, task)
    encoder, decoder = layer_stages(synergies)
    if synergies.signal == "action":
        decoder.arrays["weight"] = (synergies.weights / actions.half_range).astype("f")
        decoder.arrays["bias"] = actions.scaled(synergies.mean).astype("f")
        return encoder, decoder
    scaled = np.linspace(-1, 1, _CURVE_POINTS)
    plain = actions.middle + scaled[:, None] * actions.half_range
    excitations = task.excitation(plain)
    if max(np.ptp(x, axis=1).max() for x in (plain, excitations)) > 1e-5:
        raise UsageError(
            f"The actuators of {task.name} do not all answer an action alike, as muscles would. "
            "Extract the synergies with --signal action."
        )
    encoder.arrays["curve"] = _curve(plain[:, 0], excitations[:, 0])
    decoder.arrays["curve"] = _curve(excitations[:, 0], scaled)
    return encoder, decoder


def _curve(given: Array, giving: Array) -> Array:
    return np.array([given, giving], np.float32)


def _matched(synergies: Synergies, task: Task) -> Synergies:
    if task.actions.discrete:
        raise UsageError(f"The actions of {task.name} are discrete, so they have no synergies.")
    if synergies.signal not in ("action", *MUSCLE_SIGNALS):
        raise UsageError(
            f"These are synergies of {synergies.signal!r}, which cannot drive actuators. Extract "
            "them from action, excitation or activation; a hidden layer's go in --projection."
        )
    remedy = "Extract synergies from a policy of this body."
    synergies = synergies.in_order(task.actions.names, task.name, remedy)
    if synergies.signal == "table" and not synergies.within_unit:
        raise UsageError(
            "These synergies come from a table with values outside 0 to 1, so they are not "
            "excitations. Scale each muscle to a peak of 1, or extract them with --signal action."
        )
    return synergies
