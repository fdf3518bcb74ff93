"""What a task shows and what it accepts, in a form that can be saved with a policy."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from etude.core.errors import UsageError, few
from etude.numerics.arrays import Array, Namespace, needs_float64


@dataclass(frozen=True)
class Part:
    """One array in a (perhaps nested) observation.

    `path` holds the Dict keys and Tuple indices that lead to it. A categorical part has
    `categories`, the (first, count) of each element, and is seen as one-hot columns.
    """

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    categories: tuple[tuple[int, int], ...] = ()

    @property
    def width(self) -> int:
        return sum(count for _, count in self.categories) or math.prod(self.shape)

    def columns(self, observation: Any, dtype: str = "float32") -> Array:
        try:
            for key in self.path:
                observation = observation[key]
            value = np.asarray(observation, dtype)
        except (LookupError, TypeError, ValueError) as error:
            raise self._mismatch("no such numbers") from error
        split = value.ndim - len(self.shape)
        if split < 0 or value.shape[split:] != self.shape:
            raise self._mismatch(f"shape {value.shape}")
        return self.encoded(np, value)

    def encoded(self, xp: Namespace, value: Array) -> Array:
        """From arrays of its shape to its columns."""
        value = value.reshape(*value.shape[: value.ndim - len(self.shape)], math.prod(self.shape))
        if not self.categories:
            return value
        one_hot = [
            value[..., i, None] == np.arange(first, first + count, dtype="f")
            for i, (first, count) in enumerate(self.categories)
        ]
        return xp.concatenate(one_hot, -1).astype(np.float32)

    def decoded(self, columns: Array) -> Array:
        """And back."""
        if self.categories:
            firsts, counts = np.transpose(self.categories)
            blocks = np.split(columns, np.cumsum(counts)[:-1], -1)
            columns = (firsts + np.stack([x.argmax(-1) for x in blocks], -1)).astype("f")
        return columns.reshape(*columns.shape[:-1], *self.shape)

    def _mismatch(self, found: str) -> UsageError:
        place = "observation" + "".join(f"[{key!r}]" for key in self.path)
        return UsageError(
            f"Expected {place} to have shape {self.shape}, or to be a batch of such; found {found}."
        )


def _numeric(dtype: str) -> str:
    """Return the name of a type that a file gives, if it is one of numbers."""
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"{dtype} is not a type of number")
    return dtype


@dataclass(frozen=True)
class Observations:
    """The named columns of an observation, and the parts that they come from."""

    names: tuple[str, ...]
    parts: tuple[Part, ...]
    dtype: str = "float32"
    """Of the columns. A user's environment has float64, which keeps values far from zero apart."""

    @classmethod
    def vector(cls, names: list[str]) -> "Observations":
        return cls(tuple(names), (Part((), (len(names),)),))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Observations":
        parts = (
            Part(tuple(part["path"]), tuple(part["shape"]), tuple(map(tuple, part["categories"])))
            for part in saved["parts"]
        )
        return cls(tuple(saved["names"]), tuple(parts), _numeric(saved.get("dtype", "float32")))

    def flatten(self, observation: Any) -> Array:
        """One observation, or a batch, as columns of `dtype`. Declared bounds are not applied."""
        if len(self.parts) == 1:
            return self.parts[0].columns(observation, self.dtype)
        return np.concatenate([part.columns(observation, self.dtype) for part in self.parts], -1)


@dataclass(frozen=True)
class Actions:
    """Named actions within finite bounds. If `discrete`, each is a choice among the whole numbers
    from its low to its high, and those have no order."""

    names: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    discrete: bool = False
    dtype: str | None = None
    """The NumPy type that the environment takes; by default float32, or int64 if `discrete`."""

    @classmethod
    def vector(cls, names: list[str], low: Array, high: Array) -> "Actions":
        bounds = (tuple(np.broadcast_to(x, len(names)).astype(float).tolist()) for x in (low, high))
        return cls(tuple(names), next(bounds), next(bounds), (len(names),))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Actions":
        names, low, high, shape = (tuple(saved[key]) for key in ("names", "low", "high", "shape"))
        dtype = saved.get("dtype") and _numeric(saved["dtype"])
        return cls(names, low, high, shape, saved["discrete"], dtype)

    @cached_property
    def element(self) -> np.dtype:
        """The type of an action's elements, as the environment takes them."""
        return np.dtype(self.dtype or (np.int64 if self.discrete else np.float32))

    @property
    def whole(self) -> bool:
        """Whether they are whole numbers: choices, or a Box of integers."""
        return self.element.kind != "f"

    @property
    def choices(self) -> tuple[int, ...]:
        """How many values each discrete action has."""
        return tuple(round(high - low + 1) for low, high in zip(self.low, self.high, strict=True))

    @cached_property
    def limits(self) -> Array:
        """Rows of low and high, to compute with: in float32, unless the range is too far from zero.

        They never lie outside the environment's own bounds.
        """
        exact = np.array([self.low, self.high])
        rounded, spans = exact.astype("f"), np.ptp(exact, axis=0)
        if self.element == np.float32:
            return rounded
        if needs_float64(exact[:, spans > 0], spans[spans > 0]):
            return exact
        outside = [rounded[0] < exact[0], rounded[1] > exact[1]]
        return np.where(outside, np.nextafter(rounded, rounded[::-1]), rounded)

    @property
    def middle(self) -> Array:
        return np.add(self.low, self.high, dtype=self.limits.dtype) / 2

    @property
    def half_range(self) -> Array:
        half = np.subtract(self.high, self.low, dtype=self.limits.dtype) / 2
        return np.where(half > 0, half, 1e-12)

    def scaled(self, action: Array) -> Array:
        """Actions with their bounds at -1 and 1."""
        return (action - self.middle) / self.half_range

    def unflatten(self, columns: Array) -> Array:
        """Action columns, in the shape and type that the environment takes."""
        if not (self.discrete or self.element == np.float32):
            columns = np.clip(np.round(columns) if self.whole else columns, self.low, self.high)
        action = columns.reshape((*columns.shape[:-1], *self.shape))
        action = action.astype(self.element, copy=False)
        return action[()] if self.discrete else action

    def matches(self, other: "Actions") -> bool:
        """Whether the two take the same numbers, whatever they call them."""
        alike = (self.shape, self.discrete) == (other.shape, other.discrete)
        return alike and np.allclose([self.low, self.high], [other.low, other.high])

    def __str__(self) -> str:
        if self.discrete and self.shape:
            return f"{len(self.names)} choices, of {few([*map(str, self.choices)])} values"
        if self.discrete:
            return f"a choice from {self.low[0]:g} to {self.high[0]:g}"
        return f"{len(self.names)} actions within [{min(self.low):g}, {max(self.high):g}]"
