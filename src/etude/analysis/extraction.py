"""Synergies from a signal's values alone: PCA, ICA on PCA, and NMF; and how many to keep."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from etude.analysis.signals import Series
from etude.core.errors import UsageError, few
from etude.core.seeds import generator
from etude.core.synergies import Synergies
from etude.numerics import factorisation
from etude.numerics.arrays import Array

SAMPLE_ROWS, OPENING_ROWS = 2000, 400
"""Kept in memory with the synergies, for figures and for the summaries in their file."""
_RIPPLE = 0.02
"""The share of a column's sum of squares that may lie below zero in an envelope."""
_SEARCH_ROWS = 2000
"""NMF tries its starts on this many rows, and then refines the best on all."""
_ICA_ROWS = 50_000
_MOST_TRIED = 32
_MOST_EXACT = 10
"""Past this count NMF's curve is flat and its fits are slow, so the curve has one rough start."""


class Extractor:
    """Finds any number of synergies in one signal. Each subclass is a method."""

    method: str

    def __init__(self, series: Series, seed: int) -> None:
        self.series, self.seed, self.values = series, seed, series.values
        rows, self.columns = series.values.shape
        if self.columns < 2 or rows < 3:
            raise UsageError(
                f"{series.origin} has {rows} rows of {self.columns} columns "
                f"({few(series.names)}). Synergies need two or more muscles, each in a column of "
                "its own, with a row for each moment."
            )
        self.mean, self.covariance = factorisation.covariance(self.values)
        variances = np.diag(self.covariance)
        if not np.isfinite(variances).all():
            name = series.names[np.isfinite(variances).argmin()]
            raise UsageError(f"Column {name!r} of {series.origin} has a gap or an infinite value.")
        self.constant = [
            name
            for name, variance, mean in zip(series.names, variances, self.mean, strict=True)
            if variance <= 1e-20 * mean**2
        ]
        if len(self.constant) == self.columns:
            raise UsageError(f"No column of {series.origin} varies, so it has no synergies.")
        self.most = min(self.columns, rows - 1)

    def check(self, count: int) -> None:
        if count > self.most:
            shape = f"{self.columns} columns" if count > self.columns else f"{self.most + 1} rows"
            raise UsageError(
                f"{count} synergies were asked for, but {self.series.origin} has {shape} "
                f"({few(self.series.names)}). Choose a count of at most {self.most}."
            )

    def r2(self, count: int) -> float:
        """About what `fit` would give, for choosing a count."""
        raise NotImplementedError

    def fit(self, count: int) -> Synergies:
        raise NotImplementedError

    def curve(self, wished: Sequence[int]) -> dict[int, float]:
        """R2 at these counts, and at any others that cost nothing more."""
        return {count: self.r2(count) for count in range(1, self.most + 1)}

    def by_variance(self, share: float) -> int:
        counts = range(1, self.most + 1)
        return next((k for k in counts if self.r2(k) >= share - 1e-9), self.most)

    def by_linear_fit(self) -> int:
        return factorisation.linear_fit_count(np.array([self.r2(k) for k in self.usual_counts()]))

    def usual_counts(self) -> range:
        """Up to three quarters of the columns."""
        return range(1, min(self.most, self.columns - round(self.columns / 4), _MOST_TRIED) + 1)

    def some_rows(self, most: int) -> Array:
        if len(self.values) <= most:
            return self.values
        rows = generator(self.seed, "rows").choice(len(self.values), most, replace=False)
        return self.values[np.sort(rows)]

    def packed(
        self,
        weights: Array,
        mean: Array,
        encoder: Array | None,
        r2: float,
        activations: Array | None = None,
    ) -> Synergies:
        series = self.series
        opening = self.values[:OPENING_ROWS]
        if series.groups is not None:
            opening = opening[np.cumprod(series.groups[:OPENING_ROWS] == series.groups[0]) > 0]
        return Synergies(
            *(series.names, series.signal, self.method, weights, mean, encoder, float(r2)),
            sample=np.vstack([opening, self.some_rows(SAMPLE_ROWS)]),
            opening=len(opening),
            task=series.task,
            dt=series.dt,
            activations=activations,
        )


def upright(weights: Array) -> Array:
    """Signs, one for each row, that make its largest weight positive."""
    return np.sign(np.take_along_axis(weights, np.abs(weights).argmax(1)[:, None], 1))


class PCA(Extractor):
    """R2 is the share of the variance, about each column's own mean."""

    method = "pca"

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        return factorisation.principal_axes(self.covariance)

    def r2(self, count: int) -> float:
        variances = self.axes[0]
        return float(variances[:count].sum() / variances.sum())

    def fit(self, count: int) -> Synergies:
        weights = self.directions(count)
        weights = weights * upright(weights) / np.linalg.norm(weights, axis=1, keepdims=True)
        inwards = np.linalg.pinv(weights)
        encoder = np.vstack([inwards, -self.mean @ inwards])
        return self.packed(weights, self.mean, encoder, self.r2(count))

    def directions(self, count: int) -> Array:
        return self.axes[1][:count]


class ICA(PCA):
    """The principal subspace, in the basis whose activations are most independent (FastICA)."""

    method = "ica"

    def __init__(self, series: Series, seed: int) -> None:
        super().__init__(series, seed)
        self.most = min(self.most, int((self.axes[0] > 1e-12 * self.axes[0][0]).sum()))

    def check(self, count: int) -> None:
        if self.most < count <= self.columns:
            cause = f" (constant: {few(self.constant)})" * bool(self.constant)
            raise UsageError(
                f"{self.series.origin} varies in only {self.most} directions{cause}, so ICA cannot "
                f"find {count}. Choose a lower count."
            )
        super().check(count)

    def directions(self, count: int) -> Array:
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        sds, axes = np.sqrt(self.axes[0][:count]), self.axes[1][:count]
        white = (self.some_rows(_ICA_ROWS) - self.mean) @ axes.T / sds
        with warnings.catch_warnings():  # any rotation of Gaussian sources is as good as another
            warnings.simplefilter("ignore", ConvergenceWarning)
            seed = int(generator(self.seed, "ica").integers(2**31))
            turns = [
                FastICA(whiten=False, fun=contrast, max_iter=500, random_state=seed)
                .fit(white)
                .components_
                for contrast in ("logcosh", _skewness)
            ]
        turn = max(turns, key=lambda turn: _negentropy(white @ turn.T))
        mixing = turn @ (sds[:, None] * axes)
        return mixing[np.argsort(-np.linalg.norm(mixing, axis=1))]


def _skewness(x: Array) -> tuple[Array, Array]:
    """FastICA's usual contrast is symmetric, and misses the one-sided bursts of muscles."""
    return x * x, 2 * x.mean(-1)


def _negentropy(sources: Array) -> float:
    """How far standardised columns are from Gaussian, in all (Hyvarinen 1998)."""
    bell = np.exp(-(sources**2) / 2)
    lopsided, peaked = (sources * bell).mean(0), bell.mean(0) - 0.5**0.5
    return float((7.413 * lopsided**2 + 33.67 * peaked**2).sum())


def suits_nmf(series: Series) -> bool:
    """Whether a signal is never negative, but for the ripple that filters leave in envelopes."""
    values = series.values
    if not values.size or not values.min() < 0:
        return bool(values.size)
    below = sum(np.square(x.clip(max=0)).sum(0) for x in factorisation.blocks(values))
    whole = np.einsum("ij,ij->j", values, values)
    slight = (below <= _RIPPLE * np.maximum(whole, np.median(whole))).all()
    return bool(slight) and series.is_emg is not False


class NMF(Extractor):
    """R2 is taken about the grand mean of all columns, as is usual for EMG."""

    method = "nmf"

    def __init__(self, series: Series, seed: int) -> None:
        if series.values.size and series.values.min() < 0 and suits_nmf(series):
            share = np.mean(series.values < 0)
            note = f"{100 * share:.2g}% of the values are a little under 0, and count as 0."
            series = replace(series, values=series.values.clip(0), notes=(*series.notes, note))
        super().__init__(series, seed)
        if self.values.min() < 0:
            lowest = self.values.min(0)
            name = series.names[lowest.argmin()]
            remedy = (
                "add --raw if it is raw EMG" if series.task is None else "use --signal excitation"
            )
            raise UsageError(
                f"NMF needs values that are not negative, but column {name!r} of {series.origin} "
                f"goes down to {lowest.min():.3g}. Use --method pca, or {remedy}."
            )
        self.rows = self.some_rows(_SEARCH_ROWS)
        self.found: dict[tuple[int, bool], tuple[Array, Array]] = {}

    def search(self, count: int, rough: bool = False) -> tuple[Array, Array]:
        if (count, rough) not in self.found:
            rng, effort = generator(self.seed, f"nmf {count}"), (1, 1e-4) if rough else (5, 1e-5)
            self.found[count, rough] = factorisation.nmf(self.rows, count, rng, *effort)
        return self.found[count, rough]

    def r2(self, count: int) -> float:
        weights, activations = self.search(count, rough=count > _MOST_EXACT)
        return explained(self.rows, activations, weights, 0.0, self.rows.mean())

    def curve(self, wished: Sequence[int]) -> dict[int, float]:
        return {count: self.r2(count) for count in {*wished, *(k for k, _ in self.found)}}

    def fit(self, count: int) -> Synergies:
        weights, activations = self.search(count)
        if len(self.rows) < len(self.values):
            rounds = int(np.clip(3e7 / len(self.values), 10, 200))
            weights, activations = factorisation.refine_nmf(self.values, weights, rounds)
        order = np.argsort(-np.einsum("ij,ij->j", activations, activations), kind="stable")
        weights, activations = weights[order], activations[:, order]
        r2 = explained(self.values, activations, weights, 0.0, self.mean.mean())
        return self.packed(weights, np.zeros(self.columns), None, r2, activations)


def explained(
    values: Array, activations: Array, weights: Array, mean: Array, centre: Array
) -> float:
    """1 less the squared error of the reconstruction, over the squares about `centre`."""
    error = total = 0.0
    for x, h in zip(factorisation.blocks(values), factorisation.blocks(activations), strict=True):
        error += float(np.square(x - mean - h @ weights).sum())
        total += float(np.square(x - centre, dtype=float).sum())
    return 1 - error / total


EXTRACTORS: dict[str, type[Extractor]] = {kind.method: kind for kind in (PCA, ICA, NMF)}
