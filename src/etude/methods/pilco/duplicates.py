"""Telling a rig's new trials from those that a run already has. Only equal rows count as equal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from etude.methods.pilco.layout import Trial
from etude.numerics.arrays import Array

_TELLING = 20
"""So many equal rows at the start, or half of all the rows, show two logs to be of one trial."""
_GROWTH = 3
"""The fewest added rows that make a log worth learning from again."""


class Logged(NamedTuple):
    """A trial, and where it came from."""

    trial: Trial
    hashes: Array | None
    """One for each row of the log, with its time; None in a run that did not keep them."""
    log: str
    """The name of the log's file."""

    @classmethod
    def of(cls, trial: Trial, rows: Array, path: Path) -> Self:
        return cls(trial, _hashes(rows), path.name)

    @classmethod
    def stored(cls, record: dict[str, Any]) -> Self:
        name = bytes(record.get("log", b"")).decode(errors="replace")
        return cls(Trial(**record["data"]), record.get("hashes"), name)

    def record(self) -> dict[str, Any]:
        """Return the arrays that a checkpoint keeps."""
        name = np.frombuffer(self.log.encode(errors="replace"), np.uint8)
        return {"data": self.trial._asdict(), "hashes": self.hashes, "log": name}


def find_earlier(new: Logged, known: Sequence[Logged]) -> tuple[int, bool] | None:
    """Return the index of the known trial that `new` repeats, and whether `new` goes on for longer.

    Many trials begin alike, at rest. So a shorter log is taken for the start of a longer one only
    if its actions vary.
    """
    for index, old in enumerate(known):
        pair = [new.hashes, old.hashes]
        if old.hashes is None:
            pair = [_hashes(np.hstack([x.trial[0][:-1], x.trial[1]])) for x in (new, old)]
        a, b = pair
        assert a is not None and b is not None
        shared, longest = sorted([len(a), len(b)])
        if (a[: shared - 1] != b[: shared - 1]).any():  # the last row may have been half written
            continue
        actions = (new if len(a) == shared else old).trial.actions
        driven = (np.nanmax(actions, 0) - np.nanmin(actions, 0) > 1e-6).any()
        if shared == longest or (driven and shared >= min(_TELLING, longest / 2)):
            return index, len(a) >= len(b) + _GROWTH
    return None


def _hashes(rows: Array) -> Array:
    bits = np.nan_to_num(rows + 0.0).astype(np.float64).view(np.uint64)
    found = np.zeros(len(rows), np.uint64)
    for column in bits.T:
        found = (found ^ column) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(32)
    return found
