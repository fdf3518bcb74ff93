"""Logistic regression on quadratic features, for sets that are learned from examples."""

import numpy as np

from etude.numerics.arrays import Array

_MOST_CROSSED = 12
"""With more columns than this, products of two different ones are left out."""


def logistic(features: Array, labels: Array, ridge: float) -> Array:
    """The weights, by Newton's method. The two classes weigh the same, and 1 together."""
    share = np.where(labels, 0.5 / labels.sum(), 0.5 / (~labels).sum())
    weights, penalty = np.zeros(features.shape[1]), ridge * np.eye(features.shape[1])
    for _ in range(25):
        chance = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        slope = features.T @ (share * (chance - labels)) + ridge * weights
        step = np.linalg.solve(
            features.T * (share * chance * (1 - chance)) @ features + penalty, slope
        )
        weights -= step
        if np.abs(step).max() < 1e-6:
            break
    return weights


def quadratic_boundary(inside: Array, outside: Array, seen: Array, generous: bool) -> Array:
    """An upper triangle M with (z, 1) M (z, 1)' >= 0 inside; if `generous`, at every such point.

    It depends only on the columns `seen`. With no point outside, it holds everywhere.
    """
    form = np.zeros((inside.shape[1] + 1,) * 2)
    if len(outside):
        used = np.append(np.flatnonzero(seen), len(form) - 1)
        i, j = (used[x] for x in np.triu_indices(len(used)))
        i, j = (x[(len(used) <= _MOST_CROSSED + 1) | (i == j) | (j == used[-1])] for x in (i, j))
        z = np.insert(np.vstack([inside, outside]), len(form) - 1, 1, 1)
        features = z[:, i] * z[:, j]
        form[i, j] = logistic(features, np.arange(len(z)) < len(inside), 1e-4)
        lowest = (features[: len(inside)] @ form[i, j]).min()
        form[-1, -1] -= generous * min(lowest - 1e-9, 0)
    return form
