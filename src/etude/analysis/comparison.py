"""How alike two sets of synergies are, beside what shuffling the muscles would give."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from etude.analysis.extraction import explained
from etude.analysis.signals import Series
from etude.core.columns import label_key
from etude.core.errors import UsageError, few, unknown
from etude.core.seeds import generator
from etude.core.synergies import Synergies
from etude.numerics.arrays import Array
from etude.numerics.factorisation import nonnegative_activations

SHUFFLES = 200
_FEWEST_SHARED = 3


def matched(ours: Array, theirs: Array) -> tuple[Array, Array, Array]:
    """The one-to-one pairing of unit rows whose unsigned cosines sum highest, and those."""
    from scipy.optimize import linear_sum_assignment

    cosines = np.abs(ours @ theirs.T)
    rows, partners = linear_sum_assignment(cosines, maximize=True)
    return rows, partners, cosines[rows, partners]


def principal_angles(ours: Array, theirs: Array) -> Array:
    """Between the spans of their rows, in degrees, from the smallest."""
    from scipy.linalg import subspace_angles

    return np.degrees(subspace_angles(ours.T, theirs.T))[::-1]


def overlap(ours: Array, theirs: Array) -> float:
    """The mean squared cosine of the principal angles."""
    return float(np.mean(np.cos(np.radians(principal_angles(ours, theirs))) ** 2))


def cross_r2(weights: Array, owner: Synergies) -> float:
    """How well other weights account for the owner's signal, by the owner's kind of R2."""
    rows = owner.spread[:: max(1, len(owner.spread) // 500)]
    if owner.encoder is None and weights.min() >= 0:
        return explained(rows, nonnegative_activations(rows, weights), weights, 0.0, rows.mean())
    mean = rows.mean(0)
    return explained(rows, (rows - mean) @ np.linalg.pinv(weights), weights, mean, mean)


def compare(ours: Synergies, theirs: Synergies, seed: int) -> dict[str, Any]:
    """They must have the same columns, in any order."""
    theirs = theirs.in_order(ours.names, "the other set")
    rng = generator(seed, "shuffles")

    def likeness(own: Array, other: Array) -> dict[str, float]:
        return {
            "cosine": float(matched(ours.weights, other)[2].mean()),
            "overlap": overlap(ours.weights, other),
            "theirs_on_ours": cross_r2(other, ours),
            "ours_on_theirs": cross_r2(own, theirs),
        }

    found = likeness(ours.weights, theirs.weights)
    shuffled = [
        likeness(rng.permuted(ours.weights, axis=1), rng.permuted(theirs.weights, axis=1))
        for _ in range(SHUFFLES)
    ]
    chance = {}
    for name, value in found.items():
        draws = np.array([x[name] for x in shuffled])
        chance[name] = {
            "mean": float(draws.mean()),
            "top": float(np.quantile(draws, 0.95)),
            "p": float((1 + (draws >= value - 1e-9).sum()) / (1 + SHUFFLES)),
        }
    rows, partners, cosines = matched(ours.weights, theirs.weights)
    signs = np.sign((ours.weights[rows] * theirs.weights[partners]).sum(1, keepdims=True))
    return found | {
        "chance": chance,
        "pairs": np.column_stack([rows + 1, partners + 1]).tolist(),
        "cosines": cosines.tolist(),
        "angles": principal_angles(ours.weights, theirs.weights).tolist(),
        "columns": list(ours.names),
        "ours": ours.weights[rows].tolist(),
        "theirs": (theirs.weights[partners] * np.where(signs, signs, 1)).tolist(),
    }


def read_electrodes(path: Path) -> dict[str, dict[str, float]]:
    """For each electrode, the muscles that it picks up and their weights."""
    from etude.core.tables import read_records

    electrodes: dict[str, dict[str, float]] = defaultdict(dict)
    spellings: dict[str, str] = {}
    for row in read_records(path, ("electrode", "muscle"), ("weight",)):
        try:
            weight = float((row.get("weight") or "1").replace(",", "."))
        except ValueError:
            weight = np.nan
        if not (row["electrode"] and row["muscle"] and 0 < weight < np.inf):
            raise UsageError(
                f"{path} has the row {', '.join(row.values())}. Each needs an electrode, one "
                "muscle, and perhaps a weight above 0."
            )
        electrode = spellings.setdefault(label_key(row["electrode"]), row["electrode"])
        electrodes[electrode][row["muscle"]] = weight
    return electrodes


def on_shared_muscles(
    ours: Series, theirs: Series, electrodes: dict[str, dict[str, float]] | None
) -> tuple[Series, Series]:
    """Both signals with the same columns, each scaled to a peak of 1 as EMG has no common unit.

    An electrode's column is the weighted mean of its muscles. Either side may be the people's.
    """
    if electrodes is None:
        known = {name.casefold() for name in theirs.names}
        electrodes = {name: {name: 1.0} for name in ours.names if name.casefold() in known}
    if len(electrodes) < _FEWEST_SHARED:
        raise UsageError(
            f"{ours.origin} ({few(ours.names)}) and {theirs.origin} ({few(theirs.names)}) share "
            f"{len(electrodes)} muscles, and a comparison needs {_FEWEST_SHARED}. Give "
            "--electrodes, a table with the columns electrode and muscle."
        )
    plain = {name: {name: 1.0} for name in electrodes}

    def found(series: Series) -> int:
        mapped = {x.casefold() for muscles in electrodes.values() for x in muscles}
        return len(mapped & {x.casefold() for x in series.names})

    if found(theirs) > found(ours):
        return _mixed(ours, plain), _mixed(theirs, electrodes)
    return _mixed(ours, electrodes), _mixed(theirs, plain)


def _mixed(series: Series, electrodes: dict[str, dict[str, float]]) -> Series:
    places = {name.casefold(): i for i, name in enumerate(series.names)}
    mixing = np.zeros((len(series.names), len(electrodes)))
    for column, muscles in enumerate(electrodes.values()):
        for muscle, weight in muscles.items():
            if muscle.casefold() not in places:
                raise unknown(f"column of {series.origin}", muscle, series.names, "Mend the map.")
            mixing[places[muscle.casefold()], column] = weight
    values = series.values @ mixing
    peaks = np.abs(values).max(0)
    return replace(series, values=values / np.where(peaks, peaks, 1), names=tuple(electrodes))
