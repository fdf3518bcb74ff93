"""Repertoire: goal babbling's counterpart of a Policy, from goals to movements and back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import PathLike, read_arrays, reading, write_arrays
from etude.core.robot import Box
from etude.core.run import Run
from etude.methods.babbling.inverses import INVERSES, Answer, Local, Modelled
from etude.numerics.arrays import Array, Weights

_BATCH = 128
_TOLERANCE = 0.05
"""A goal that is missed by less than this share of the outcomes' sd counts as reached."""


class Assessment(NamedTuple):
    """An entry for each goal."""

    miss: Array
    """The distance by which its answer is expected to miss, without the robot's own noise."""
    reachable: Array
    """Whether the answer is predicted to get there, as far as the model can tell."""


@dataclass(frozen=True, eq=False)
class Repertoire:
    """Each method takes rows and gives rows; or takes one and gives one."""

    task: str
    parameters: Box = field(repr=False)
    outcomes: Box = field(repr=False)
    kind: str
    arrays: Weights = field(repr=False)
    run: Run | None = None
    """The run that it was loaded from or learned in."""

    def reach(self, goals: Any) -> Array:
        """Parameters within their bounds. For a goal beyond reach, those that come nearest."""
        return self._as_given(
            goals, self.outcomes, self.parameters.within(self._answer(goals)[1].parameters)
        )

    def predict(self, parameters: Any) -> Array:
        """The outcomes that the forward model expects."""
        rows = self.parameters.scaled(self.parameters.rows("parameters", parameters))
        found = np.vstack(_in_batches(self._inverse.predict, rows))
        return self._as_given(parameters, self.parameters, self.outcomes.unscaled(found))

    def assess(self, goals: Any) -> Assessment:
        """How near `reach` is expected to come to each goal."""
        rows, (_, outcomes, variance) = self._answer(goals)
        half = (self.outcomes.high - self.outcomes.low) / 2
        miss = np.sqrt(np.square((outcomes - rows) * half).sum(1) + variance * np.mean(half**2))
        spread = np.sqrt(self._inverse.outcomes.var(0).sum())
        slack = max(
            _TOLERANCE, len(self._inverse.outcomes) ** (-1 / len(half)) * 2 * (self.kind == "local")
        )
        doubt = 0.0
        if self.arrays.get("amplitude"):  # so few movements leave the edge of the reach uncertain
            doubt = np.maximum(np.sqrt(variance), self.arrays["error"])
        reachable = np.linalg.norm(outcomes - rows, axis=1) <= slack * spread + doubt + 1e-12
        return Assessment(*(self._as_given(goals, self.outcomes, x) for x in (miss, reachable)))

    @cached_property
    def _inverse(self) -> Local | Modelled:
        if not len(self.arrays["parameters"]):
            raise UsageError("No movement of this repertoire has succeeded, so it knows none.")
        return INVERSES[self.kind](self.arrays)

    def _answer(self, goals: Any) -> tuple[Array, Answer]:
        rows = self.outcomes.scaled(self.outcomes.rows("goals", goals))
        answers = _in_batches(self._inverse.reach, rows.clip(-1e6, 1e6))
        return rows, Answer(*(np.concatenate(x)[: len(rows)] for x in zip(*answers, strict=True)))

    @staticmethod
    def _as_given(given: Any, box: Box, rows: Array) -> Array:
        return rows[0] if np.ndim(given) < 1 + (len(box.low) > 1) else rows[: len(given)]

    def save(self, path: PathLike) -> None:
        """Write one self-contained file."""
        bounds = {
            f"bounds/{name}": np.array(getattr(self, name)) for name in ("parameters", "outcomes")
        }
        write_arrays(
            Path(path),
            "repertoire",
            {"task": self.task, "inverse": self.kind},
            self.arrays | bounds,
        )

    @classmethod
    def load(cls, path: PathLike, run: Run | None = None) -> "Repertoire":
        header, arrays = read_arrays(Path(path), "repertoire")
        with reading(Path(path), "repertoire"):
            boxes = (Box(*arrays.pop(f"bounds/{name}")) for name in ("parameters", "outcomes"))
            found = cls(
                str(header["task"]), next(boxes), next(boxes), header["inverse"], arrays, run
            )
            if len(arrays["parameters"]) and not np.isfinite(found.reach(found.outcomes.low)).all():
                raise ValueError("its answers are not finite")
        return found


def _in_batches(function: Callable[[Array], Any], rows: Array) -> list[Any]:
    rows = rows if len(rows) else np.zeros((1, rows.shape[1]))
    return [function(rows[i : i + _BATCH]) for i in range(0, len(rows), _BATCH)]
