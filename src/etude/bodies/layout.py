"""Pinball's layouts, in the .cfg format that its ports share."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import read_text
from etude.numerics.arrays import Array

MAX_EDGES = 20_000
_FORMS = {
    "ball": "ball RADIUS",
    "target": "target X Y RADIUS",
    "start": "start X Y [X Y ...]",
    "polygon": "polygon X Y X Y X Y [X Y ...]",
}


@dataclass(frozen=True, eq=False)
class Layout:
    """The unit square, with y drawn downward."""

    text: str
    radius: float
    target: tuple[float, float, float]
    starts: Array
    polygons: tuple[Array, ...]

    @classmethod
    def read(cls, path: Path) -> "Layout":
        return cls.parse(read_text(path, "layout"), str(path))

    @classmethod
    def parse(cls, text: str, origin: str) -> "Layout":
        """`origin` is what messages call it."""
        records: dict[str, dict[int, Array]] = {word: {} for word in _FORMS}
        for number, entry in enumerate(text.splitlines(), 1):
            if words := entry.partition("#")[0].split():
                word, values = _record(words, f"Line {number} of {origin}")
                records[word][number] = values
        for word in ("ball", "target", "start"):
            if not records[word]:
                raise UsageError(f"{origin} has no {word}. Add a line: {_FORMS[word]}.")
            if word != "start" and len(lines := list(records[word])) > 1:
                raise UsageError(
                    f"Line {lines[1]} of {origin} gives a second {word}, after line {lines[0]}. "
                    "Remove one."
                )
        polygons = {line: x.reshape(-1, 2) for line, x in records["polygon"].items()}
        if (count := sum(map(len, polygons.values()))) > MAX_EDGES:
            raise UsageError(f"{origin} has {count:,} edges, and the limit is {MAX_EDGES:,}.")
        (radius,), (x, y, size) = (next(iter(records[k].values())) for k in ("ball", "target"))
        starts = {line: x.reshape(-1, 2) for line, x in records["start"].items()}
        for line, points in starts.items():
            _check_starts(points, radius, polygons, f"Line {line} of {origin}")
        every_start = np.vstack(list(starts.values()))
        return cls(text, radius, (x, y, size), every_start, tuple(polygons.values()))

    @property
    def edges(self) -> Array:
        """As `bouncing.Board` holds them."""
        sides = (np.insert(_sides(x), 4, i, 1) for i, x in enumerate(self.polygons))
        return np.vstack([np.zeros((0, 5)), *sides])


def _record(words: list[str], place: str) -> tuple[str, Array]:
    word = words[0].lower()
    if word not in _FORMS:
        raise UsageError(
            f"{place} begins with {words[0][:40]!r}. Begin each line with {', '.join(_FORMS)} or "
            "#, and put spaces between its numbers."
        )
    values = np.array([_number(x, place) for x in words[1:]])
    count, pairs = len(values), len(values) % 2 == 0
    fits = {"ball": count == 1, "target": count == 3, "start": pairs and count >= 2}
    if not fits.get(word, pairs and count >= 6):
        raise UsageError(f"{place} has {count} numbers. Write it as: {_FORMS[word]}.")
    if word in ("ball", "target") and not 0 < values[-1] <= 0.5:
        raise UsageError(f"{place} has a radius of {values[-1]:g}. Give one above 0, up to 0.5.")
    if (np.abs(values - 0.5) > (1.5 if word == "polygon" else 0.5)).any():
        raise UsageError(f"{place} has a point off the board. Scale the layout to 0 to 1.")
    return word, values


def _number(word: str, place: str) -> float:
    try:
        if math.isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    raise UsageError(f"{place} has {word[:40]!r}. Write numbers like 0.25, with spaces between.")


def _sides(corners: Array) -> Array:
    """Each one's start and span. A repeated corner makes no side."""
    sides = np.hstack([corners, np.roll(corners, -1, 0) - corners])
    return sides[sides[:, 2:].any(1)]


def _check_starts(points: Array, radius: float, polygons: dict[int, Array], place: str) -> None:
    for line, corners in polygons.items():
        start, span = np.split(_sides(corners), 2, 1)
        near = (np.abs(2 * points - corners.min(0) - corners.max(0)) - np.ptp(corners, 0)).max(1)
        for point in points[near < 2 * radius]:
            to = point - start
            along = ((to * span).sum(1) / (span**2).sum(1)).clip(0, 1)
            touches = (np.hypot(*(to - along[:, None] * span).T) < radius * (1 - 1e-9)).any()
            straddles = (to[:, 1] < 0) != (to[:, 1] < span[:, 1])
            to_the_left = (to[:, 1] * span[:, 0] - to[:, 0] * span[:, 1]) * span[:, 1] > 0
            if (inside := (straddles & to_the_left).sum() % 2) or touches:
                raise UsageError(
                    f"{place} starts the ball at ({point[0]:g}, {point[1]:g}), "
                    f"{'inside' if inside else 'overlapping'} the obstacle of line {line}. Move "
                    f"it at least its radius, {radius:g}, clear."
                )
