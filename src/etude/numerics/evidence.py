"""How well a linear model explains some targets, from statistics that are kept up row by row.

The targets of row i are returns, R_i = sum over k >= i of gamma^(k - i) r_k, up to the latest row.
With gamma = 0 they are the rows of r themselves. Konidaris and Barto (2009) score such a fit by
BIC; Konidaris et al. (2010) by its marginal likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.compiled import vectorised


class Statistics(NamedTuple):
    """Weighted sums over rows. Those of separate trajectories add up."""

    gram: Array
    """Of phi phi'."""
    moment: Array
    """Of R phi': (targets, features)."""
    square: Array
    """Of R^2, for each target."""
    rows: float

    def plus(self, other: "Statistics") -> "Statistics":
        return Statistics(*(a + b for a, b in zip(self, other, strict=True)))


class Prior(NamedTuple):
    """Each target's noise variance is InvGamma(v / 2, u / 2); weights have delta times that."""

    delta: float
    u: float
    v: float


@vectorised
def absorb(
    phi: Array,
    r: Array,
    gamma: float,
    rho: float,
    moment: Array,
    square: Array,
    trace: Array,
    carry: Array,
) -> None:
    """Add a row, after older ones have faded by rho. The last two are zero before the first row.

    A new reward changes every earlier target. `trace` sums the earlier features, as they are
    discounted; `carry` does so for each target's earlier returns and, last, for the discounts.
    """
    for i in range(len(phi)):
        trace[i] = gamma * rho * trace[i] + phi[i]
    weight = carry[len(r)] = 1 + gamma * gamma * rho * carry[len(r)]
    for k in range(len(r)):
        for i in range(len(phi)):
            moment[k, i] = rho * moment[k, i] + r[k] * trace[i]
        square[k] = rho * square[k] + r[k] * (r[k] * weight + 2 * gamma * rho * carry[k])
        carry[k] = gamma * rho * carry[k] + r[k] * weight


@vectorised
def _absorb_all(
    features: Array,
    rewards: Array,
    gamma: float,
    rho: float,
    moment: Array,
    square: Array,
    trace: Array,
    carry: Array,
) -> None:
    for t in range(len(features)):
        absorb(features[t], rewards[t], gamma, rho, moment, square, trace, carry)


def statistics(features: Array, rewards: Array, gamma: float, rho: float = 1.0) -> Statistics:
    """Of one trajectory, in which row i of n has the weight rho^(n - i)."""
    features, rewards = np.ascontiguousarray(features, float), np.ascontiguousarray(rewards, float)
    (n, m), k = features.shape, rewards.shape[1]
    moment, square, weights = np.zeros((k, m)), np.zeros(k), rho ** np.arange(n)[::-1]
    _absorb_all(
        features, rewards, float(gamma), float(rho), moment, square, np.zeros(m), np.zeros(k + 1)
    )
    return Statistics(features.T * weights @ features, moment, square, weights.sum())


def fit(sums: Statistics, ridge: float) -> tuple[Array, Array]:
    """The weights, as `moment` is shaped; and each target's squared error, with the penalty."""
    ridged = sums.gram + ridge * np.eye(sums.gram.shape[-1])
    weights = np.linalg.solve(ridged, sums.moment.mT).mT
    return weights, np.maximum(sums.square - (weights * sums.moment).sum(-1), 0)


def bic(sums: Statistics, ridge: float = 1e-3) -> float:
    """The log likelihood of the best fit, less half its parameters times log n. Higher wins."""
    n, errors = sums.rows, np.maximum(fit(sums, ridge)[1], 1e-300)
    return float(
        np.sum(n / 2 * (np.log(n / errors / math.tau) - 1)) - sums.moment.size / 2 * math.log(n)
    )


@vectorised
def log_density(n: float, targets: int, volume: float, misfit: float, prior: Prior) -> float:
    """`volume` is log |I + delta gram|; `misfit` sums log(1 + squared error / u) over targets."""
    half = (n + prior.v) / 2
    each = math.lgamma(half) - math.lgamma(prior.v / 2) - n / 2 * math.log(math.pi * prior.u)
    return targets * (each - volume / 2) - half * misfit


def log_evidence(sums: Statistics, prior: Prior) -> float:
    """The marginal likelihood: a Student-t density for each target."""
    volume = np.linalg.slogdet(np.eye(len(sums.gram)) + prior.delta * sums.gram)[1]
    misfit = np.log1p(fit(sums, 1 / prior.delta)[1] / prior.u).sum()
    return float(log_density(float(sums.rows), len(sums.square), volume, misfit, prior))
