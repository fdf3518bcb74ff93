"""Low-rank accounts of a table x, (rows, m): x is about mean + activations @ weights.

Activations are (rows, k) and weights (k, m).
"""

from collections.abc import Iterator

import numpy as np

from etude.numerics.arrays import Array

_BLOCK = 8192
"""Rows worked on at once, so that memory stays small and the block stays in the cache."""
_TINY = 1e-12


def blocks(x: Array) -> Iterator[Array]:
    return (x[start : start + _BLOCK] for start in range(0, len(x), _BLOCK))


def covariance(x: Array) -> tuple[Array, Array]:
    """The mean and covariance of the rows, in float64."""
    near = x[:: max(1, len(x) // 256)].mean(0, np.float64)  # so that an offset costs no digits
    total, products = 0.0, 0.0
    for block in blocks(x):
        centred = block - near
        total, products = total + np.ones(len(block)) @ centred, products + centred.T @ centred
    shift = total / len(x)
    return near + shift, products / len(x) - np.outer(shift, shift)


def principal_axes(covariance: Array) -> tuple[Array, Array]:
    """Variances from the largest down, and their directions as rows."""
    variances, axes = np.linalg.eigh(covariance)
    return np.maximum(variances[::-1], 0), axes.T[::-1]


def _sweep(factor: Array, gram: Array, cross: Array) -> None:
    """One pass of exact coordinate descent on the rows of `factor`, (..., k, n), in place.

    It lowers |x - other' factor|^2 subject to factor >= 0, given gram = other other' and
    cross = other x. This is HALS (Cichocki and Phan 2009).
    """
    for j in range(factor.shape[-2]):
        row = slice(j, j + 1)
        step = (cross[..., row, :] - gram[..., row, :] @ factor) / (gram[..., row, row] + _TINY)
        np.maximum(factor[..., row, :] + step, 0, out=factor[..., row, :])


def nonnegative_activations(x: Array, weights: Array, sweeps: int = 200) -> Array:
    """The least-squares activations that are not negative."""
    gram, inverse, found = weights @ weights.T, np.linalg.pinv(weights), []
    for block in blocks(x):
        cross, factor = weights @ block.T, np.maximum(inverse.T @ block.T, 0)
        for _ in range(0, sweeps, 4):
            before = factor.copy()
            for _ in range(4):
                _sweep(factor, gram, cross)
            if np.abs(factor - before).max() <= 1e-4 * factor.max():
                break
        found.append(factor.T)
    return np.concatenate(found)


def activations_of(x: Array, weights: Array, encoder: Array | None) -> Array:
    """By an affine encoder, (m + 1, k), if there is one; or else the best non-negative ones."""
    if encoder is None:
        return nonnegative_activations(x, weights)
    return np.concatenate([block @ encoder[:-1] + encoder[-1] for block in blocks(x)])


def _descend(x: Array, weights: Array, activations: Array, rounds: int, tolerance: float) -> Array:
    """Improve both factors, (..., k, m) and (..., k, rows), in place. Returns the squared error.

    It stops once ten rounds gain less than `tolerance` of the table's variance.
    """
    mean, spread = covariance(x)
    variance, total = len(x) * np.trace(spread), len(x) * (np.trace(spread) + mean @ mean)
    errors = [np.inf] * 10
    for _ in range(rounds):
        own, gram, cross = weights @ weights.mT, 0.0, 0.0
        for i, block in enumerate(blocks(x)):
            part = activations[..., i * _BLOCK : (i + 1) * _BLOCK]
            _sweep(part, own, weights @ block.T)
            gram, cross = gram + part @ part.mT, cross + part @ block
        _sweep(weights, gram, cross)
        errors.append(total + ((gram @ weights - 2 * cross) * weights).sum((-2, -1)))
        if np.all(errors[-11] - errors[-1] <= tolerance * variance):
            break
    return errors[-1]


def nmf(
    x: Array, count: int, rng: np.random.Generator, starts: int, tolerance: float
) -> tuple[Array, Array]:
    """Non-negative weights of unit length and their activations: the best of several starts."""
    scale = np.sqrt(np.mean(np.square(x, dtype=float)))
    x = x / scale
    weights = rng.random((starts, count, x.shape[1]))
    activations = rng.random((starts, count, len(x))) * (2 / count)
    best = np.argmin(_descend(x, weights, activations, 1000, tolerance))
    return _unit(weights[best], scale * activations[best].T)


def refine_nmf(x: Array, weights: Array, rounds: int) -> tuple[Array, Array]:
    """As `nmf`, from weights that are already near."""
    scale = np.sqrt(np.mean(np.square(x[:: max(1, len(x) // 256)], dtype=float))) or 1.0
    weights = weights * np.sqrt(scale)
    activations = np.ascontiguousarray(nonnegative_activations(x, weights, 8).T)
    _descend(x, weights, activations, rounds, 1e-5)
    return _unit(weights, activations.T)


def _unit(weights: Array, activations: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(weights, axis=1)
    activations *= lengths
    return weights / np.where(lengths > 0, lengths, 1)[:, None], activations


def linear_fit_count(r2: Array, tolerance: float = 1e-4) -> int:
    """The first count from which a straight line fits the rest of the curve (Cheung et al. 2005).

    r2[i] is for i + 1 synergies, and `tolerance` is on the mean squared error.
    """
    for first in range(len(r2) - 2):
        x, y = np.arange(len(r2) - first), r2[first:]
        if np.mean((np.polyval(np.polyfit(x, y, 1), x) - y) ** 2) <= tolerance:
            return first + 1
    return max(1, len(r2) - 1)
