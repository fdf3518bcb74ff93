"""Names for the arrays that code written over an array namespace takes."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A NumPy or JAX array."""

Namespace: TypeAlias = Any
"""`numpy` or `jax.numpy`, passed as `xp`."""

Weights: TypeAlias = dict[str, Array]
"""One layer's arrays, by name."""


def needs_float64(centre: Array, spread: Array) -> bool:
    """Whether float32 would blur or lose values that vary by `spread` about `centre`."""
    return bool(((abs(centre) > 1e4 * spread) | (spread < 1e-30) | (spread > 1e30)).any())
