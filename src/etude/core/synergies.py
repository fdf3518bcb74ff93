"""Synergies: a few fixed patterns over a signal's columns, whose mix accounts for the signal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.errors import UsageError, few
from etude.core.files import PathLike, read_arrays, reading, write_arrays
from etude.numerics.arrays import Array
from etude.numerics.factorisation import activations_of

MUSCLE_SIGNALS = ("excitation", "activation", "table")
"""Those that lie between 0 and 1 where they stand for what muscles do."""
_DESCRIPTION = ("names", "signal", "method", "r2", "task", "dt", "opening", "findings")


@dataclass(frozen=True, eq=False)
class Synergies:
    """A signal is about `mean + activations @ weights`."""

    names: tuple[str, ...] = field(repr=False)
    """Of the signal's columns: muscles, joints or a layer's units."""
    signal: str
    method: str
    weights: Array = field(repr=False)
    """(count, columns). Each row has unit length."""
    mean: Array = field(repr=False)
    encoder: Array | None = field(repr=False)
    """(columns + 1, count): activations are [signal, 1] @ encoder. NMF solves for them instead."""
    r2: float
    sample: Array = field(repr=False)
    """Rows of the signal: `opening` consecutive ones from its start, then some from all over."""
    opening: int = field(default=0, repr=False)
    task: str | None = None
    dt: float | None = field(default=None, repr=False)
    findings: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the analysis measured, ready for JSON; see docs/synergies.md."""
    activations: Array | None = field(default=None, repr=False)
    """(rows, count), for the whole signal. Like `groups`, they go to the tables, not the file."""
    groups: dict[str, "Synergies"] = field(default_factory=dict, repr=False)
    """Each group's or snapshot's own synergies."""

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def labels(self) -> list[str]:
        return [f"synergy{i + 1}" for i in range(self.count)]

    @property
    def spread(self) -> Array:
        """The rows of `sample` that stand for the whole signal."""
        return self.sample[self.opening :]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON."""
        about = {"count": self.count, "r2": self.r2, "method": self.method, "signal": self.signal}
        return about | {"columns": self.names, "weights": self.weights.tolist()} | self.findings

    def encode(self, values: Array) -> Array:
        """The activations, (rows, count), for rows of the signal."""
        values = np.atleast_2d(values)
        if values.shape[1:] != self.mean.shape:
            raise UsageError(f"Give rows of {len(self.names)} values, not shape {values.shape}.")
        return activations_of(values, self.weights, self.encoder)

    def decode(self, activations: Array) -> Array:
        return self.mean + activations @ self.weights

    def in_order(self, names: Sequence[str], owner: str, remedy: str = "") -> "Synergies":
        """With their columns in the order of these names, which must be the same set."""
        places = {name.casefold(): i for i, name in enumerate(self.names)}
        wanted = {name.casefold() for name in names}
        if wanted != places.keys() or len(names) != len(self.names):
            missing = [name for name in names if name.casefold() not in places]
            extra = [name for name in self.names if name.casefold() not in wanted]
            origin = f" from {self.task}" if self.task else ""
            raise UsageError(
                f"These synergies{origin} have {len(self.names)} columns and {owner} has "
                f"{len(names)}. Missing from the synergies: {few(missing)}. Only in the synergies: "
                f"{few(extra)}. {remedy}"
            )
        order = [places[name.casefold()] for name in names]
        return replace(
            self,
            names=tuple(names),
            weights=self.weights[:, order],
            mean=self.mean[order],
            encoder=None if self.encoder is None else self.encoder[[*order, -1]],
            sample=self.sample[:, order],
        )

    def save(self, path: PathLike) -> None:
        arrays = {"weights": self.weights, "mean": self.mean, "sample": self.sample}
        if self.encoder is not None:
            arrays["encoder"] = self.encoder
        write_arrays(Path(path), "synergies", {x: getattr(self, x) for x in _DESCRIPTION}, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Synergies":
        header, arrays = read_arrays(Path(path), "synergies")
        with reading(Path(path), "synergies"):
            fields: dict[str, Any] = {x: header[x] for x in _DESCRIPTION} | {"encoder": None}
            fields |= arrays
            fields["names"] = tuple(header["names"])
            loaded = cls(**fields)
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("it holds numbers that are not finite")
            loaded.decode(loaded.encode(loaded.spread[0])).reshape(len(loaded.names))
        return loaded


def companions(path: Path) -> dict[str, Path]:
    """Where the tables and the page of a synergy file go."""
    tables = {x: path.with_suffix(f".{x}.csv") for x in ("weights", "activations", "groups")}
    return tables | {"report": path.with_suffix(".html")}
