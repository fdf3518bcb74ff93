"""Summaries that stand in for a signal's rows, so that a shared file need not hold any."""

from typing import NamedTuple

import numpy as np

from etude.core.seeds import generator
from etude.numerics import factorisation
from etude.numerics.arrays import Array

_MOST_LEVELS, _FEWEST_IN_A_LEVEL = 32, 8
_ROWS, _ROUNDS = 2048, 60


class SignalStatistics(NamedTuple):
    """A signal's mean, covariance and the distribution of each column by itself.

    None of them says which values occurred together, or when.
    """

    centre: Array
    """(columns,) The mean."""
    axes: Array
    """(rank, columns) Principal axes times their standard deviations."""
    levels: Array
    """(columns, slices) The means of equal slices of each column's sorted values."""

    @classmethod
    def of(cls, rows: Array) -> "SignalStatistics":
        centre, covariance = factorisation.covariance(rows)
        variances, axes = factorisation.principal_axes(covariance)
        kept = variances > 1e-14 * variances[0]
        count = int(np.clip(len(rows) // _FEWEST_IN_A_LEVEL, 1, _MOST_LEVELS))
        slices = np.array_split(np.sort(rows, 0).astype(float), count)
        levels = np.column_stack([x.mean(0) for x in slices])
        return cls(centre, np.sqrt(variances[kept, None]) * axes[kept], levels)

    def reordered(self, order: list[int]) -> "SignalStatistics":
        return SignalStatistics(self.centre[order], self.axes[:, order], self.levels[order])

    def synthetic_rows(self) -> Array:
        """Rows with these statistics, and no other likeness to the signal's own.

        Seeded noise is given, in turn, each column's distribution and the covariance.
        """
        count = max(_ROWS, 2 * len(self.axes))
        shares = (np.arange(count) + 0.5) / count
        middles = (np.arange(self.levels.shape[1]) + 0.5) / self.levels.shape[1]
        ordered = np.array([np.interp(shares, middles, x) for x in self.levels])
        scores = generator(0, "synthetic rows").standard_normal((count, len(self.axes)))
        for _ in range(max(1, _ROUNDS * 16 // max(16, len(self.centre)))):
            columns = self._coloured(scores).T.copy()
            np.put_along_axis(columns, columns.argsort(1), ordered, 1)
            scores = (columns.T - self.centre) @ self.axes.T
        rows = self._coloured(scores)
        return np.where(self.levels[:, 0] >= 0, rows.clip(0), rows)

    def _coloured(self, scores: Array) -> Array:
        """The rows with this mean and covariance whose principal scores are nearest to these."""
        left, _, right = np.linalg.svd(scores - scores.mean(0), full_matrices=False)
        return self.centre + np.sqrt(len(scores)) * left @ right @ self.axes
