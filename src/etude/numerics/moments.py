"""Exact moments of functions of a Gaussian (Deisenroth, Fox and Rasmussen, 2015), in JAX.

Each function gives the mean and covariance of f(x), and the `slope` S^-1 cov(x, f), which needs no
inverse of the input's covariance S.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.costs import Saturating


class Gaussian(NamedTuple):
    mean: Array
    covariance: Array

    def mapped(self, matrix: Array, offset: Array = 0.0) -> "Gaussian":
        covariance = matrix.T @ self.covariance @ matrix
        return Gaussian(self.mean @ matrix + offset, (covariance + covariance.T) / 2)

    def joined(self, matrix: Array, f: "Moments") -> "Gaussian":
        """[x, f], given the moments of f as a function of x @ matrix."""
        cross = self.covariance @ matrix @ f.slope
        covariance = jnp.block([[self.covariance, cross], [cross.T, f.covariance]])
        return Gaussian(jnp.concatenate([self.mean, f.mean]), covariance)

    def with_waves(self, turns: Array) -> "Gaussian":
        """[x, sin(x @ turns), cos(x @ turns)]"""
        return self.joined(turns, waves(self.mapped(turns)))


class Moments(NamedTuple):
    mean: Array
    covariance: Array
    slope: Array


def waves(x: Gaussian) -> Moments:
    """Of [sin x, cos x]."""
    count = len(x.mean)
    twice = np.tile(np.eye(count), 2)
    phase, spread = x.mapped(twice, np.repeat([0, np.pi / 2], count))
    variance = jnp.diag(spread)
    both, fade = -(variance[:, None] + variance) / 2, jnp.exp(-variance / 2)
    apart = (jnp.exp(both + spread) - jnp.exp(both)) * jnp.cos(phase[:, None] - phase)
    summed = (jnp.exp(both - spread) - jnp.exp(both)) * jnp.cos(phase[:, None] + phase)
    return Moments(fade * jnp.sin(phase), (apart - summed) / 2, twice * fade * jnp.cos(phase))


class Bumps(NamedTuple):
    """Outputs that are sums of Gaussian bumps. Each array has a first axis of outputs."""

    centres: Array
    lengths: Array
    heights: Array
    own: Array
    """What multiplies each pair of an output's bumps in its second moment; see `of`."""
    prior: Array

    @classmethod
    def of(cls, centres: Array, lengths: Array, heights: Array, *uncertainty: Array) -> "Bumps":
        """A Gaussian process also has its prior variance, and the W of `Posterior.reduction`."""
        prior, reduction = uncertainty or (jnp.zeros(len(heights)), 0.0)
        own = heights[:, :, None] * heights[:, None] - reduction
        return cls(centres, lengths, heights, own, prior)


def bumps(x: Gaussian, f: Bumps) -> Moments:
    """Equations 22 to 33 of the paper, with Q formed in logarithms."""
    count, _, width = f.centres.shape
    away, precision = f.centres - x.mean, f.lengths**-2
    pulls = away * precision[:, None]
    logs = -(away * pulls).sum(-1) / 2
    first, second = np.triu_indices(count, 1)
    first, second = (np.concatenate([np.arange(count), side]) for side in (first, second))
    ratios = (
        x.covariance * jnp.concatenate([precision, precision[first] + precision[second]])[:, None]
    )
    solved, volumes = _solved(ratios + jnp.eye(width), x.covariance)

    shifts = pulls @ solved[:count]
    terms = (
        f.heights * jnp.exp(logs + (shifts * pulls).sum(-1) / 2) / jnp.sqrt(volumes[:count, None])
    )
    mean = terms.sum(1)
    slope = ((pulls - shifts * precision[:, None]) * terms[..., None]).sum(1).T

    left, right = pulls[first] @ solved[count:], pulls[second]
    rows = logs[first] + (left * pulls[first]).sum(-1) / 2
    columns = logs[second] + (right @ solved[count:] * right).sum(-1) / 2
    ones = jnp.ones_like(rows)
    left = jnp.concatenate([left, jnp.stack([rows, ones], -1)], -1)
    right = jnp.concatenate([right, jnp.stack([ones, columns], -1)], -1)
    sums = _pair_sums(left, right, f.own, f.heights[first[count:]], f.heights[second[count:]])
    raw = sums / jnp.sqrt(volumes[count:])
    second_moment = jnp.zeros((count, count)).at[first, second].set(raw).at[second, first].set(raw)
    return Moments(mean, second_moment + jnp.diag(f.prior) - jnp.outer(mean, mean), slope)


def _solved(matrices: Array, right: Array) -> tuple[Array, Array]:
    inverses = jnp.linalg.solve(matrices, jnp.broadcast_to(right, matrices.shape))
    return (inverses + inverses.mT) / 2, jnp.linalg.det(matrices)


def _pair_sums(left: Array, right: Array, own: Array, rows: Array, columns: Array) -> Array:
    """For each pair of outputs, a weighted sum of exp(left @ right.T): all of the work."""
    count = len(own)
    alone = jax.lax.map(lambda x: _weighted(*x), (left[:count], right[:count], own))
    mixed = jax.lax.map(lambda x: _bilinear(*x), (left[count:], right[count:], rows, columns))
    return jnp.concatenate([alone, mixed])


# The gradients come from the pass that gives the value, so no square matrix is kept for later.
@jax.custom_vjp
def _weighted(left: Array, right: Array, weights: Array) -> Array:
    return _weighted_forward(left, right, weights)[0]


def _weighted_forward(left: Array, right: Array, weights: Array) -> tuple[Array, tuple[Array, ...]]:
    terms = jnp.exp(left @ right.T)
    weighed = weights * terms
    by_left, by_right = weighed @ right, weighed @ left  # the sum is symmetric
    return by_left[:, -2].sum(), (by_left, by_right, terms)


_weighted.defvjp(_weighted_forward, lambda kept, g: tuple(g * x for x in kept))


@jax.custom_vjp
def _bilinear(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    return _bilinear_forward(left, right, rows, columns)[0]


def _bilinear_forward(
    left: Array, right: Array, rows: Array, columns: Array
) -> tuple[Array, tuple[Array, ...]]:
    terms = jnp.exp(left @ right.T)
    across, down = terms @ (columns[:, None] * right), ((rows[:, None] * left).T @ terms).T
    kept = rows[:, None] * across, columns[:, None] * down, across[:, -2], down[:, -1]
    return rows @ across[:, -2], kept


_bilinear.defvjp(_bilinear_forward, lambda kept, g: tuple(g * x for x in kept))


def expected_cost(x: Gaussian, cost: Saturating) -> Array:
    """Equation 45, with the sines and cosines taken as jointly Gaussian."""
    miss, spread = x.with_waves(cost.turns).mapped(cost.matrix, -cost.target)
    widened = jnp.eye(len(miss)) + spread
    return 1 - jnp.exp(-miss @ jnp.linalg.solve(widened, miss) / 2) / jnp.sqrt(
        jnp.linalg.det(widened)
    )
