"""A smooth function of many inputs, of which few directions matter, fitted to noisy rows.

It is a sparse Gaussian process (subset of regressors) whose metric is learned from its own slopes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from etude.numerics.arrays import Array, Weights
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
    amplitude: Array = 0.0
    """Above 0 only in an exact fit, whose variance is about amplitude^2 (1 - |bumps @ doubt|^2)."""

    @classmethod
    def of(cls, arrays: Weights) -> "Surface":
        return cls(**{name: arrays[name] for name in cls._fields if name in arrays})

    @property
    def size(self) -> float:
        """The total sd of the centres, in the kernel's lengths."""
        return float(np.sqrt(self.centres.var(0).sum()))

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
        z = x @ self.metric
        squares = np.square(unit_bumps(z, self.centres) @ self.doubt).sum(1)
        if not self.amplitude:
            return self.error**2 * squares
        # Beside a cliff, rows are harder to predict than the one amplitude allows.
        surprises = np.square(self.heights).sum(1) / np.square(self.doubt).sum(1)
        nearest = KDTree(self.centres).query(z, range(1, min(6, len(surprises)) + 1))[1]
        return np.maximum(self.amplitude**2, surprises[nearest].mean(1)) * (1 - squares).clip(0)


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
    freedom = len(x) - 1.2 * (spectrum / ridged).sum(1)  # 1.2 guards small data
    errors = np.maximum(left, 1e-12) * len(x) / np.maximum(freedom, 1e-3) ** 2
    errors[:-1][freedom[:-1] < 1] = np.inf  # a ridge that interpolates leaves nothing to judge by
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
