"""Where a policy fails: its episodes' outcomes, grouped by what each episode drew."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.intervals import UNBOUNDED, Scale, mean_interval

LEAST, GROUPS, MOST_VALUES = 5, 4, 6
"""Episodes in a group; groups of a quantity; and values of one that gets a group for each."""
MOST_DRAWN, MOST_SEEN = 12, 4


def breakdown(
    drawn: Mapping[str, Array],
    seen: Mapping[str, Array],
    outcomes: Array,
    terminated: Array,
    scale: Scale = UNBOUNDED,
) -> dict[str, list[dict[str, Any]]]:
    """The groups of each quantity that varies, the most telling first.

    `drawn` is what the task says that it drew. If it says nothing, the first observations, `seen`,
    stand in. They are many, so they are shown only where chance would not explain their effect.
    """
    found = _ranked(drawn, outcomes)[:MOST_DRAWN]
    if not found:
        found = [x for x in _ranked(seen, outcomes) if x[0] * len(seen) < 0.05][:MOST_SEEN]
    return {
        name: [_described(values[x], outcomes[x], terminated[x], scale) for x in groups]
        for _, name, values, groups in found
    }


def _ranked(quantities: Mapping[str, Array], outcomes: Array) -> list[tuple[Any, ...]]:
    """By the p value of an analysis of variance of the outcomes' ranks."""
    from scipy.special import fdtrc

    ordered = np.sort(outcomes)
    ranks: Array = (
        np.searchsorted(ordered, outcomes) + np.searchsorted(ordered, outcomes, "right")
    ) / 2
    total, found = ranks.var() * len(ranks), []
    for name, values in quantities.items():
        if np.isfinite(values).all() and len(groups := _groups(values)) > 1:
            within = sum(ranks[x].var() * x.sum() for x in groups)
            freedom = len(groups) - 1, len(ranks) - len(groups)
            ratio = (total - within) / freedom[0] / (within / freedom[1] + 1e-12)
            found.append((fdtrc(*freedom, max(ratio, 0)), name, values, groups))
    return sorted(found, key=lambda x: x[0])


def _groups(values: Array) -> list[Array]:
    labels: Array
    levels, labels = np.unique(values, return_inverse=True)
    count = min(GROUPS, len(values) // LEAST)
    if count < 2:
        return []
    if len(levels) > MOST_VALUES:
        labels = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    return [labels == x for x in np.unique(labels)]


def _described(values: Array, outcomes: Array, terminated: Array, scale: Scale) -> dict[str, Any]:
    return {
        "from": float(values.min()),
        "to": float(values.max()),
        "episodes": len(values),
        "mean": float(outcomes.mean()),
        "mean_interval": [*mean_interval(outcomes, scale)] if len(outcomes) > 1 else None,
        "terminated": float(terminated.mean()),
    }
