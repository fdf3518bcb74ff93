"""Names for the arrays that code written over an array namespace takes."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A NumPy or JAX array."""

Namespace: TypeAlias = Any
"""`numpy` or `jax.numpy`, passed as `xp`."""

Weights: TypeAlias = dict[str, Array]
"""One layer's arrays, by name."""
