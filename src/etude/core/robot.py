"""Robot: a body as goal babbling sees it. A whole movement goes in, and its outcome comes out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from etude.core.errors import UsageError
from etude.core.task import Scene
from etude.numerics.arrays import Array


class Box(NamedTuple):
    low: Array
    high: Array

    @classmethod
    def of(cls, name: str, bounds: Any) -> "Box":
        """From (low, high), either of which may be one number for all entries."""
        try:
            low, high = (np.array(x, float) for x in np.broadcast_arrays(*map(np.ravel, bounds)))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{name} must be (low, high): two arrays of one length. It is {bounds!r}."
            ) from error
        if not len(low) or not np.isfinite([low, high]).all():
            raise UsageError(f"The bounds of {name} must be finite numbers, and are {bounds!r}.")
        for i in np.flatnonzero(low >= high)[:1]:
            raise UsageError(
                f"The bounds of {name} are {'reversed' if low[i] > high[i] else 'equal'} at index "
                f"{i}: low is {low[i]:g} and high is {high[i]:g}. Give (low, high), low below high."
            )
        return cls(low, high)

    def scaled(self, rows: Array) -> Array:
        """With the bounds at -1 and 1."""
        return (2 * rows - self.low - self.high) / (self.high - self.low)

    def unscaled(self, rows: Array) -> Array:
        return (self.low + self.high + rows * (self.high - self.low)) / 2

    def within(self, scaled: Array) -> Array:
        """Unscaled, and within the bounds whatever rounding does."""
        return np.clip(self.unscaled(scaled), self.low, self.high)

    def rows(self, name: str, values: Any) -> Array:
        """One row or several, as a table of finite numbers."""
        width = len(self.low)
        try:
            rows = np.asarray(values, float)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{name} must be numbers, {width} in a row.") from error
        rows = rows.reshape(-1, 1) if width == 1 and rows.ndim < 2 else np.atleast_2d(rows)
        if rows.ndim > 2 or rows.shape[1] != width:
            raise UsageError(f"{name} must have {width} numbers in a row, not shape {rows.shape}.")
        for row, column in np.argwhere(~np.isfinite(rows))[:1]:
            raise UsageError(f"{name} must be finite, and row {row} has {rows[row, column]}.")
        return rows


@dataclass(frozen=True, eq=False)
class Bezier:
    """A movement primitive: a Bezier curve for each joint, within `low` and `high`.

    Parameters are the free control points, joint after joint. With a `rest` pose, two more points
    come first, so that the movement starts there at no speed.
    """

    joints: Sequence[str]
    low: Any
    high: Any
    points: int = 4
    rest: Any = None

    @property
    def box(self) -> Box:
        ends = Box.of("the primitive", (self.low, self.high))
        if len(ends.low) not in (1, len(self.joints)):
            raise UsageError(
                f"The primitive has {len(self.joints)} joints and {len(ends.low)} bounds."
            )
        return Box(*(np.repeat(np.broadcast_to(x, len(self.joints)), self.points) for x in ends))

    def _basis(self, phases: Array) -> tuple[Array, Array]:
        """The free points' weights at each phase, and the part of the curve that is fixed."""
        fixed = 2 * (self.rest is not None)
        degree, phases = self.points + fixed - 1, np.asarray(phases, float)[:, None]
        k = np.arange(degree + 1)
        weights = [math.comb(degree, i) for i in k] * phases**k * (1 - phases) ** (degree - k)
        rest = np.broadcast_to(self.rest if fixed else 0, len(self.joints))
        return weights[:, fixed:], weights[:, :fixed].sum(1, keepdims=True) * rest

    def curves(self, parameters: Array, phases: Array) -> Array:
        """At phases from 0 to 1: (..., phases, joints)."""
        free, fixed = self._basis(phases)
        points = np.reshape(parameters, (*np.shape(parameters)[:-1], len(self.joints), self.points))
        return free @ points.mT + fixed

    def fit(self, phases: Array, curves: Array) -> Array:
        """The parameters, within their bounds, whose curves are nearest by least squares."""
        from scipy.optimize import lsq_linear

        (free, fixed), bounds = self._basis(phases), np.reshape(self.box, (2, -1, self.points))
        fits = (
            lsq_linear(free, x, tuple(bounds[:, i])).x for i, x in enumerate((curves - fixed).T)
        )
        return np.concatenate(list(fits))


class Demonstrations(NamedTuple):
    """Rows of each. NaN parameters only point at a goal; a NaN outcome is not known."""

    parameters: Array
    outcomes: Array


class Footage(NamedTuple):
    """Poses of a scene: a list of frames for each movement."""

    scene: Scene
    movements: list[list[dict[str, Array]]]
    fps: float


class Robot(ABC):
    name: str
    parameters: Box
    outcomes: Box
    """The task space: the goals that are of interest."""
    labels: tuple[str, ...]
    """Of the outcome's entries."""
    primitive: Bezier | None = None
    batch: int = 256
    """The most movements that are worth performing at once."""
    simulated: bool = True
    """Whether movements are known to be cheap to repeat. If not, each is saved as it is made."""

    @abstractmethod
    def perform(self, parameters: Array, rng: np.random.Generator | None) -> Array:
        """Rows of outcomes, with NaN where a movement failed. Without `rng`, there is no noise."""

    def test_goals(self) -> Array | None:
        """Reachable goals to be scored on, if movements cost so little that some can be spared."""
        return None

    def zones(self, outcomes: Array) -> dict[str, Array]:
        """Which outcomes lie in each part of the task space that is scored by itself."""
        return {}

    def demonstrations(self) -> Demonstrations | None:
        """All that its scripted teacher can show."""
        return None

    def film(self, parameters: Array, goals: Array) -> Footage | None:
        return None

    def close(self) -> None:  # noqa: B027
        """Release threads and simulators."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
