"""Synergies: a few fixed patterns over a signal's columns, whose mix accounts for the signal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from etude.core.errors import UsageError, few
from etude.core.files import PathLike, read_arrays, reading, write_arrays
from etude.core.signal_statistics import SignalStatistics
from etude.numerics.arrays import Array
from etude.numerics.factorisation import activations_of

MUSCLE_SIGNALS = ("excitation", "activation", "table")
"""Those that lie between 0 and 1 where they stand for what muscles do."""
TAILS = 0.02
"""The share of a synergy's activations that its `usage` leaves out at each end."""
_DESCRIPTION = ("names", "signal", "method", "r2", "task", "dt", "opening", "findings")


class Stored(NamedTuple):
    """What a synergy file keeps of the signal, in place of its rows."""

    statistics: SignalStatistics
    usage: Array
    within_unit: bool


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
    """Rows of the signal: `opening` consecutive ones from its start, then some from all over.
    Empty when loaded from a file that holds only summaries."""
    opening: int = field(default=0, repr=False)
    task: str | None = None
    dt: float | None = field(default=None, repr=False)
    findings: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the analysis measured, ready for JSON; see docs/synergies.md."""
    activations: Array | None = field(default=None, repr=False)
    """(rows, count), for the whole signal. Like `groups`, they go to the tables, not the file."""
    groups: dict[str, "Synergies"] = field(default_factory=dict, repr=False)
    """Each group's or snapshot's own synergies."""
    stored: Stored | None = field(default=None, repr=False)
    """The summaries in the file that this was loaded from, if `sample` is empty."""

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def labels(self) -> list[str]:
        return [f"synergy{i + 1}" for i in range(self.count)]

    @cached_property
    def spread(self) -> Array:
        """Rows that stand for the whole signal: from `sample`, or else synthetic ones."""
        if self.stored:
            return self.stored.statistics.synthetic_rows()
        return self.sample[self.opening :]

    @cached_property
    def usage(self) -> Array:
        """(3, count): the 2nd percentile, mean and 98th percentile of each one's activation."""
        if self.stored:
            return self.stored.usage
        activations = self.encode(self.spread)
        low, high = np.quantile(activations, (TAILS, 1 - TAILS), 0)
        return np.array([low, activations.mean(0), high])

    @property
    def within_unit(self) -> bool:
        """Whether the signal stays between 0 and 1, as excitations do."""
        if self.stored:
            return self.stored.within_unit
        return bool(self.sample.min() >= 0 and self.sample.max() <= 1)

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
        if stored := self.stored:
            stored = stored._replace(statistics=stored.statistics.reordered(order))
        return replace(
            self,
            stored=stored,
            names=tuple(names),
            weights=self.weights[:, order],
            mean=self.mean[order],
            encoder=None if self.encoder is None else self.encoder[[*order, -1]],
            sample=self.sample[:, order],
        )

    def save(self, path: PathLike, rows: bool = False) -> None:
        """Write a synergy file. It holds summaries of the signal, and numbers for any groups.

        With `rows`, it holds the `sample` and the groups' labels, which may name people.
        """
        header = {x: getattr(self, x) for x in _DESCRIPTION}
        arrays = {"weights": self.weights, "mean": self.mean}
        if self.encoder is not None:
            arrays["encoder"] = self.encoder
        if not rows and (groups := self.findings.get("groups")):
            numbered = [x | {"group": str(i + 1)} for i, x in enumerate(groups)]
            header["findings"] = self.findings | {"groups": numbered}
        if rows and not self.stored:
            arrays["sample"] = self.sample
        else:
            statistics = self.stored.statistics if self.stored else SignalStatistics.of(self.spread)
            arrays |= statistics._asdict() | {"usage": self.usage}
            header |= {"opening": 0, "within_unit": self.within_unit}
        write_arrays(Path(path), "synergies", header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Synergies":
        header, arrays = read_arrays(Path(path), "synergies")
        with reading(Path(path), "synergies"):
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("it holds numbers that are not finite")
            fields: dict[str, Any] = {x: header[x] for x in _DESCRIPTION} | {"encoder": None}
            fields["names"], width = tuple(header["names"]), len(header["names"])
            if "sample" in arrays:
                example = arrays["sample"][header["opening"]]
            else:
                statistics = SignalStatistics(*map(arrays.pop, SignalStatistics._fields))
                usage = arrays.pop("usage").reshape(3, len(arrays["weights"]))
                fields["stored"] = Stored(statistics, usage, bool(header["within_unit"]))
                fields["sample"] = np.empty((0, width))
                example = statistics.centre + statistics.axes.sum(0) + statistics.levels[:, 0]
            fields |= arrays
            loaded = cls(**fields)
            loaded.decode(loaded.encode(example)).reshape(width)
        return loaded


def companions(path: Path) -> dict[str, Path]:
    """Where the tables and the page of a synergy file go."""
    tables = {x: path.with_suffix(f".{x}.csv") for x in ("weights", "activations", "groups")}
    return tables | {"report": path.with_suffix(".html")}
