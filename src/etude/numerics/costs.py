"""PILCO's saturating cost (Deisenroth and Rasmussen, 2011)."""

from typing import NamedTuple

from etude.numerics.arrays import Array, Namespace


class Saturating(NamedTuple):
    """1 - exp(-|miss|^2 / 2), where the miss, in widths, is linear in [x, sin, cos] of angles."""

    turns: Array
    """From x to its angles in radians: (columns, angles)."""
    matrix: Array
    """(columns + 2 angles, components of the miss)"""
    target: Array

    def exponent(self, xp: Namespace, x: Array) -> Array:
        angles = x @ self.turns
        miss = xp.concatenate([x, xp.sin(angles), xp.cos(angles)], -1) @ self.matrix - self.target
        return (miss * miss).sum(-1) / 2

    def __call__(self, xp: Namespace, x: Array) -> Array:
        return 1 - xp.exp(-self.exponent(xp, x))
