"""Fitting a Surface to few rows: an exact Gaussian process, chosen by its marginal likelihood.

Cross-validation, which `surface.fit` uses, is erratic on a few hundred rows or fewer.
"""

import numpy as np
from scipy import optimize
from scipy.spatial import KDTree

from etude.numerics.arrays import Array
from etude.numerics.gaussian_process import inverse_root, unit_bumps
from etude.numerics.surface import Surface, better_metric, sized

_TUNING_ROWS = 200
"""The metric and the ridge are chosen on at most so many evenly spaced rows."""
_TURNS = 2
"""How often the metric's axes are turned to follow the surface's slopes, and tuned again."""
_UNEVENNESS = 0.5
"""The prior sd of the logarithm of each axis's stretch, about their mean."""
_RIDGES = (1e-8, 10.0)
_GLITCH_SIZE, _GLITCH_SDS = 0.1, 4.0
"""A glitch's error exceeds this share of the outputs' sd, and so many of its predicted sds."""
_MOST_SUSPECTS = 60


def fit_robustly(x: Array, y: Array) -> tuple[Surface, Array]:
    """Return the Surface without the rows that look like glitches, and a mask of the rows kept.

    A glitch is far from where the other rows put it, and its nearest row does not share its error.
    """
    found, kept = fit_exactly(x, y), np.ones(len(x), bool)
    least = _GLITCH_SIZE**2 * y.var(0).sum()
    if not (suspects := _suspects(found, least)).any():
        return found, kept
    others = fit_exactly(x[~suspects], y[~suspects])
    errors = y - others(x)
    squares, nearest = np.square(errors).sum(1), KDTree(x).query(x, [1, 2])[1]
    nearest = np.where(nearest[:, 0] == np.arange(len(x)), nearest[:, 1], nearest[:, 0])
    lone = np.square(errors - errors[nearest]).sum(1) > squares / 2
    expected = others.variance(x) + others.error**2
    kept = ~(suspects & lone & (squares > np.maximum(least, _GLITCH_SDS**2 * expected)))
    if kept.all():
        return found, kept
    return (others if (kept != suspects).all() else fit_exactly(x[kept], y[kept])), kept


def _suspects(found: Surface, least: float) -> Array:
    """Leave out the most surprising row, again and again, while it stands out from the rest."""
    precision, heights = found.doubt @ found.doubt.T, found.heights.copy()
    out = np.zeros(len(heights), bool)
    for _ in range(min(len(out) // 8, _MOST_SUSPECTS)):
        diagonal = np.where(out, np.inf, precision.diagonal())
        surprises = np.square(heights).sum(1) / diagonal
        row = (surprises * (surprises / diagonal > least)).argmax()
        if surprises[row] < max(least * diagonal[row], 10 * np.median(surprises[~out])):
            break
        column, out[row] = precision[:, row] / diagonal[row], True
        heights -= np.outer(column, heights[row])
        precision -= np.outer(column, precision[row])
    return out


def fit_exactly(x: Array, y: Array) -> Surface:
    """Return the Surface through inputs `x` (rows, inputs) and outputs `y` (rows, outputs)."""
    rows = np.linspace(0, len(x) - 1, min(len(x), _TUNING_ROWS)).round().astype(int)
    few = x[rows], y[rows]
    tuned = [_tune(sized(np.eye(x.shape[1]), x, 0.7), *few)]
    for _ in range(_TURNS):
        last = _posterior(*tuned[-1][1:], *few)
        tuned.append(_tune(better_metric(last, few[0], last.size), *few))
    _, metric, ridge = min(tuned, key=lambda found: found[0])
    return _posterior(metric[:, np.argsort(np.linalg.norm(metric, axis=0))], ridge, x, y)


def _tune(metric: Array, x: Array, y: Array) -> tuple[float, Array, float]:
    """Stretch each axis of a metric. Return minus the log posterior, the metric and the ridge."""
    z, y = x @ metric, y - y.mean(0)
    start = np.append(np.zeros(z.shape[1]), np.log(1e-3))
    bounds = [(-3.0, 3.0)] * z.shape[1] + [tuple(np.log(_RIDGES))]
    options = {"maxfun": 20, "ftol": 1e-3}
    found = optimize.minimize(cost, start, (z, y), jac=True, bounds=bounds, options=options)
    return found.fun, metric * np.exp(found.x[:-1]), np.exp(found.x[-1])


def cost(logs: Array, z: Array, y: Array) -> tuple[float, Array]:
    """Return minus the log posterior at the best amplitude, up to a constant, and its gradient.

    `logs` are the logarithms of each column's stretch, and then of the ridge. See Rasmussen and
    Williams (2006), equations 5.8 and 5.9.
    """
    z, ridge = z * np.exp(logs[:-1]), np.exp(logs[-1])
    bumps = unit_bumps(z, z)
    root = inverse_root(bumps + ridge * np.eye(len(z)))
    precision = root.T @ root
    heights = precision @ y
    misfit, uneven = (heights * y).sum() + 1e-30, (logs[:-1] - logs[:-1].mean()) / _UNEVENNESS
    value = y.size / 2 * np.log(misfit) - y.shape[1] * np.log(root.diagonal()).sum()
    pull = y.shape[1] * precision - y.size / misfit * heights @ heights.T  # 2 d value / d gram
    by_ridge = ridge * pull.trace() / 2
    pull *= bumps
    by_stretch = (z * (pull @ z)).sum(0) - pull.sum(1) @ z**2 + uneven / _UNEVENNESS
    return value + uneven @ uneven / 2, np.append(by_stretch, by_ridge)


def _posterior(metric: Array, ridge: float, x: Array, y: Array) -> Surface:
    """The error and the amplitude are those that leaving each row out in turn gives."""
    centres, offset = x @ metric, y.mean(0)
    root = inverse_root(unit_bumps(centres, centres) + ridge * np.eye(len(x)))
    heights, precision = root.T @ (root @ (y - offset)), np.square(root).sum(0)
    squares = np.square(heights).sum(1) / precision
    error, amplitude = np.sqrt([np.mean(squares / precision), np.mean(squares)]) + 1e-9
    return Surface(metric, centres, heights, offset, root.T, error, amplitude)
