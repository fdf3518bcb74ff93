"""Running moments, and curves fitted never to fall."""

from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array


class Moments(NamedTuple):
    """Mean and variance of all rows seen so far."""

    rows: int
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, *shape: int) -> "Moments":
        return cls(0, np.zeros(shape), np.ones(shape))

    def add(self, rows: Array) -> "Moments":
        """Pool with more rows (Chan et al. 1979)."""
        if not len(rows):
            return self
        total = self.rows + len(rows)
        share, shift = len(rows) / total, rows.mean(0, np.float64) - self.mean
        within = (1 - share) * self.variance + share * rows.var(0, np.float64)
        return Moments(total, self.mean + share * shift, within + share * (1 - share) * shift**2)

    @property
    def sd(self) -> Array:
        return np.sqrt(self.variance + 1e-8)


def rising(values: Array) -> Array:
    """The nearest curve that never falls, in least squares."""
    from scipy.optimize import isotonic_regression

    return isotonic_regression(values).x if len(values) else np.empty(0)
