"""Whole functions drawn from Gaussian-process posteriors (Wilson et al., 2020).

A draw is a prior sample, made of random waves, plus bumps that bend it to the data. It can be
evaluated anywhere and differentiated, at a cost that is linear in the number of centres.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array, Namespace
from etude.numerics.gaussian_process import Posterior, with_one

WAVES = 32


class Basis(NamedTuple):
    """What draws have in common. Posteriors come in groups that share lengths and centres."""

    exponents: Array
    """From [1, z, z^2] to each bump's exponent: (1 + 2 inputs, groups x centres)."""
    bump_slopes: Array
    """From [1, z] to what each bump is multiplied by."""
    phases: Array
    """From [1, z] to each wave's phase: (1 + inputs, groups x waves)."""
    wave_slopes: Array


class Draws(NamedTuple):
    """Heights: (draws, groups, members of a group, centres or waves)."""

    bumps: Array
    waves: Array


def _waves(xp: Namespace, basis: Basis, z: Array) -> Array:
    lifted = with_one(xp, z)
    return xp.cos(lifted @ basis.phases) * (lifted @ basis.wave_slopes)


def evaluate(xp: Namespace, basis: Basis, draws: Draws, z: Array) -> Array:
    """Draw i at row i of z, or a single draw at every row: (rows, groups x members)."""
    shape, lifted = (len(z), draws.bumps.shape[1], -1), with_one(xp, z)
    bumps = xp.exp(xp.concatenate([lifted, z * z], 1) @ basis.exponents)
    bumps *= lifted @ basis.bump_slopes
    total = xp.einsum("pghm,pgm->pgh", draws.bumps, bumps.reshape(shape))
    if draws.waves.shape[-1]:
        total += xp.einsum("pghm,pgm->pgh", draws.waves, _waves(xp, basis, z).reshape(shape))
    return total.reshape(len(z), -1)


def means(groups: Sequence[Sequence[Posterior]], size: int) -> tuple[Basis, Draws]:
    """The posterior means, as one draw. Centres are padded to `size`, so shapes never change."""
    return draw(groups, size, 1, None)


def draw(
    groups: Sequence[Sequence[Posterior]], size: int, count: int, rng: np.random.Generator | None
) -> tuple[Basis, Draws]:
    bases = [_basis(group[0], size, rng) for group in groups]
    drawn = [
        [_heights(member, basis, size, count, rng) for member in group]
        for group, basis in zip(groups, bases, strict=True)
    ]
    parts = (np.array([[x[k] for x in group] for group in drawn]) for k in (0, 1))
    basis = Basis(*map(np.hstack, zip(*bases, strict=True)))
    return basis, Draws(*(np.ascontiguousarray(np.moveaxis(part, 2, 0)) for part in parts))


def _basis(posterior: Posterior, size: int, rng: np.random.Generator | None) -> Basis:
    centres, (lengths, _, _, slopes, _) = posterior.centres, posterior.kernel
    scaled = centres / lengths**2
    rows = [-(centres * scaled).sum(1, keepdims=True) / 2, scaled, 0 * scaled - 0.5 / lengths**2]
    phases, wave_slopes = np.zeros((2, len(lengths) + 1, 0))
    if rng:
        frequencies = rng.standard_normal((len(lengths), WAVES)) / lengths[:, None]
        phases = np.vstack([rng.uniform(0, 2 * np.pi, WAVES), frequencies])
        wave_slopes = with_one(np, slopes)[:, None] * rng.choice([-1, 1], phases.shape)
    bump_slopes = with_one(np, centres * slopes**2).T
    return Basis(padded(np.hstack(rows).T, size), padded(bump_slopes, size), phases, wave_slopes)


def _heights(
    posterior: Posterior, basis: Basis, size: int, count: int, rng: np.random.Generator | None
) -> Draws:
    weights, waves = np.tile(posterior.mean, (count, 1)), np.zeros((count, 0))
    if rng:
        waves = rng.normal(0, posterior.kernel.amplitude * np.sqrt(2 / WAVES), (count, WAVES))
        weights += rng.standard_normal(weights.shape) @ posterior.spread
        weights -= waves @ (posterior.whitening @ _waves(np, basis, posterior.centres)).T
    return Draws(padded(posterior.heights(weights), size), waves)


def padded(array: Array, size: int) -> Array:
    """With zeros, along the last axis."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, size - array.shape[-1])])
