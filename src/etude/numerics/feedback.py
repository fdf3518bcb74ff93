"""PILCO's controllers: from observations to a state, to features, to an action within [-1, 1].

A state is what is seen, with each pair of cosine and sine as one angle; then how much some of
that changed over the last step; then the latest actions, newest first.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights

FAINTEST = 0.01
"""The total familiarity at which a local policy has faded by half."""


def circles(rows: Array) -> Array:
    """The pairs of columns that are one angle's cosine and sine, in either order: (pairs, 2)."""
    squares, fits = rows.astype(float) ** 2, []
    for pair in itertools.combinations(np.flatnonzero(squares.max(0) < 1.3), 2):
        off, swing = np.abs(squares[:, pair].sum(1) - 1).mean(), squares[:, pair].std(0).min()
        if off < 0.1 * swing:
            fits.append((off / swing, pair))
    found: list[Array] = []
    for _, pair in sorted(fits):
        found += [pair] * (not np.isin(pair, found).any())
    return np.array(sorted(found), int).reshape(-1, 2)


def see(xp: Namespace, sight: Weights, observation: Array) -> Array:
    angles = xp.arctan2(observation[..., sight["sines"]], observation[..., sight["cosines"]])
    return xp.concatenate([observation[..., sight["plain"]], angles], -1)


def shortest(xp: Namespace, change: Array, periods: Array) -> Array:
    """A change the short way round, in columns whose period is not 0."""
    return change - periods * xp.round(change / xp.where(periods > 0, periods, 1))


def rates(xp: Namespace, sight: Weights, seen: Array, before: Array) -> Array:
    return shortest(xp, seen - before, sight["periods"])[..., sight["differenced"]]


def embed(xp: Namespace, embedding: Weights, x: Array) -> Array:
    """Scaled columns, then the sines of the angles, then their cosines."""
    angles = x @ embedding["turns"]
    scaled = x @ embedding["scaling"] - embedding["offset"]
    return xp.concatenate([scaled, xp.sin(angles), xp.cos(angles)], -1)


def _nearness(xp: Namespace, weights: Weights, features: Array) -> Array:
    """Each centre's exponent: (..., centres)."""
    sharpness = xp.exp(-weights["log_lengths"])
    here, centres = features * sharpness, weights["centres"] * sharpness
    return here @ centres.T - ((here * here).sum(-1)[..., None] + (centres * centres).sum(-1)) / 2


def _linear(xp: Namespace, weights: Weights, features: Array, clock: Array) -> Array:
    return features @ weights["gains"] + weights["heights"]


def _rbf(xp: Namespace, weights: Weights, features: Array, clock: Array) -> Array:
    return xp.exp(_nearness(xp, weights, features)) @ weights["heights"]


def familiarity(xp: Namespace, weights: Weights, features: Array, clock: Array) -> Array:
    """Of each centre. They also lie at `times`, on a clock that stops at the last of them."""
    late = xp.minimum(clock, weights["times"].max()) - weights["times"]
    return xp.exp(_nearness(xp, weights, features) - 2 * late * late)


def _local(xp: Namespace, weights: Weights, features: Array, clock: Array) -> Array:
    """A linear controller at each centre, blended. Far from all of them, the drive fades to 0."""
    shares = familiarity(xp, weights, features, clock)
    shares, gains = shares / (shares.sum(-1, keepdims=True) + FAINTEST), weights["gains"]
    heights = weights["heights"] - (weights["centres"][..., None] * gains).sum(1)
    blend = (shares @ gains.reshape(len(gains), -1)).reshape(*features.shape, -1)
    return shares @ heights + (features[..., None] * blend).sum(-2)


LAWS = {"linear": _linear, "rbf": _rbf, "local": _local}


def squash(xp: Namespace, form: str, drive: Array) -> Array:
    """PILCO's sines, whose moments are known (Deisenroth, Fox and Rasmussen, 2015); or tanh."""
    return xp.tanh(drive) if form == "local" else (9 * xp.sin(drive) + xp.sin(3 * drive)) / 8


def act(xp: Namespace, form: str, arrays: Weights, state: Array, clock: Array) -> Array:
    """`clock` counts the decisions already made in the trial."""
    return squash(xp, form, LAWS[form](xp, arrays, embed(xp, arrays, state), clock))


def memory_size(arrays: Weights, settings: Mapping[str, Any]) -> int:
    """A clock, what was seen at the last decision, and the latest actions; if any is needed."""
    if settings["hold"] == 1 and not settings["lag"] and not np.any(arrays.get("times")):
        return 0
    return 1 + len(arrays["periods"]) + max(settings["lag"], 1) * len(arrays["idle"])


def control(
    xp: Namespace, arrays: Weights, settings: Mapping[str, Any], observation: Array, memory: Array
) -> tuple[Array, Array]:
    """Decide at every `hold`-th step, and keep that action in between."""

    def decide(state: Array, clock: Array) -> Array:
        action = act(xp, settings["form"], arrays, state, clock)
        return nearest_choice(xp, action, settings["choices"]).astype(observation.dtype)

    seen, width, lag = see(xp, arrays, observation), len(arrays["idle"]), settings["lag"]
    if not memory.shape[-1]:
        return decide(seen, 0), memory
    clock, before, past = xp.split(memory, [1, 1 + seen.shape[-1]], -1)
    changes = rates(xp, arrays, seen, xp.where(clock == 0, seen, before))
    past = xp.where(clock == 0, xp.tile(arrays["idle"], max(lag, 1)), past)
    state = xp.concatenate([seen, changes, past[..., : lag * width]], -1)
    decided = xp.concatenate(
        [seen, decide(state, clock // settings["hold"]), past[..., :-width]], -1
    )
    kept = xp.where(clock % settings["hold"] == 0, decided, memory[..., 1:]).astype(memory.dtype)
    return kept[..., seen.shape[-1] :][..., :width], xp.concatenate([clock + 1, kept], -1)


def nearest_choice(xp: Namespace, action: Array, choices: int) -> Array:
    """The nearest of so many evenly spaced actions; with none, the action itself."""
    gaps = (choices - 1) / 2
    return xp.round((action + 1) * gaps) / gaps - 1 if choices > 1 else action
