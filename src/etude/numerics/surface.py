"""A smooth function of many inputs, of which few directions matter, fitted to noisy rows.

It is a sparse Gaussian process (subset of regressors) whose metric is learned from its own slopes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from etude.numerics.arrays import Array
from etude.numerics.gaussian_process import inverse_root, unit_bumps

_RIDGES = 10 ** np.arange(-6, 0.1, 0.5)
_CHUNK = 4096


class Surface(NamedTuple):
    """f(x) = offset + unit_bumps(x @ metric, centres) @ heights"""

    metric: Array
    centres: Array
    heights: Array
    offset: Array
    doubt: Array
    """f's variance is about error^2 |bumps @ doubt|^2 among the data."""
    error: Array
    """The root-mean-square length of the miss on a new row, noise included."""

    def __call__(self, x: Array) -> Array:
        parts = (unit_bumps(part @ self.metric, self.centres) @ self.heights for part in _chunks(x))
        return self.offset + np.vstack(list(parts))

    def with_slopes(self, x: Array) -> tuple[Array, Array]:
        """Values, and Jacobians: (rows, outputs, inputs)."""
        z = x @ self.metric
        bumps, count = unit_bumps(z, self.centres), len(self.centres)
        pulls = (self.heights[:, :, None] * self.centres[:, None]).reshape(count, -1)
        values = bumps @ self.heights
        slopes = (bumps @ pulls).reshape(*values.shape, -1) - values[..., None] * z[:, None]
        return self.offset + values, slopes @ self.metric.T

    def variance(self, x: Array) -> Array:
        """Summed over the outputs."""
        return self.error**2 * np.square(
            unit_bumps(x @ self.metric, self.centres) @ self.doubt
        ).sum(1)


def _chunks(x: Array) -> list[Array]:
    return np.split(x, range(_CHUNK, len(x), _CHUNK))


def fit(metric: Array, x: Array, y: Array, centres: Array) -> Surface:
    """With the ridge that generalised cross-validation prefers. `centres` are rows of inputs."""
    centres, offset = centres @ metric, y.mean(0)
    gram, moment = np.zeros((len(centres),) * 2), np.zeros((len(centres), y.shape[1]))
    whitening = inverse_root(unit_bumps(centres, centres) + 1e-7 * np.eye(len(centres)))
    for part, targets in zip(_chunks(x), _chunks(y - offset), strict=True):
        # Whitening the sums instead would be cheaper, but its rounding passes for a perfect fit.
        features = linalg.blas.dtrmm(1, whitening, unit_bumps(part @ metric, centres).T, lower=1)
        gram += features @ features.T
        moment += features @ targets
    spectrum, axes = linalg.eigh(gram, driver="evd")
    spectrum, moment, axes = spectrum.clip(0), axes.T @ moment, whitening.T @ axes
    ridged = spectrum + _RIDGES[:, None]
    left = np.square(y - offset).sum() - (2 - spectrum / ridged) / ridged @ np.square(moment).sum(1)
    freedom = np.maximum(len(x) - 1.2 * (spectrum / ridged).sum(1), 1e-3)  # 1.2 guards small data
    errors = np.maximum(left, 1e-12) * len(x) / freedom**2
    best = ridged[errors.argmin()]
    heights, doubt = axes @ (moment / best[:, None]), axes / np.sqrt(best)
    return Surface(metric, centres, heights, offset, doubt, np.sqrt(errors.min()))


def better_metric(surface: Surface, x: Array, size: float) -> Array:
    """Long along the directions in which the surface changes at these rows, which it gives a total
    sd of `size`."""
    slopes = surface.with_slopes(x)[1].reshape(-1, x.shape[1])
    spectrum, axes = np.linalg.eigh(slopes.T @ slopes)
    return sized(axes * (spectrum.clip(0) / (spectrum[-1] + 1e-300) + 1e-5) ** 0.35, x, size)


def sized(metric: Array, x: Array, size: float) -> Array:
    return metric * size / (np.sqrt((x @ metric).var(0).sum()) or 1.0)
