"""What CST cuts: one episode of a recording, a table or an array."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from etude.core.errors import UsageError
from etude.core.recording import Recording
from etude.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Take:
    """Rows that follow each other. Row t has a state, the action taken in it and its reward."""

    file: str
    first: int
    """Its first row's place among the file's data rows."""
    names: tuple[str, ...]
    values: Array
    time: Array = None
    actions: Array = None
    rewards: Array = None
    action_names: tuple[str, ...] = ()
    terminated: bool | None = None
    """Whether its episode did, if the file says."""

    def split(self, starts: Sequence[int], terminated: Array, cut: Array = None) -> list["Take"]:
        """The last two mark rows, if they are known. An episode may have a row after its mark."""
        columns, found = ("values", "time", "actions", "rewards"), []
        arrays = {x: getattr(self, x) for x in columns if getattr(self, x) is not None}
        for a, b in itertools.pairwise(sorted({0, *starts, len(self.values)})):
            ended = None if terminated is None else bool(terminated[a:b][-2:].any())
            if cut is not None and cut[a:b][-2:].any():
                ended = bool(ended)
            own = {name: x[a:b] for name, x in arrays.items()}
            found.append(replace(self, first=a, terminated=ended, **own))
        return found


def bridged(
    values: Array, names: Sequence[str], file: str, notes: list[str], hold: bool = False
) -> Array:
    """With gaps filled by a straight line; or, to `hold`, by the value before."""
    for column in np.flatnonzero(~np.isfinite(values).all(0)).tolist():
        known, rows = np.isfinite(values[:, column]), np.arange(len(values))
        if known.mean() < 0.5:
            raise UsageError(
                f"Column {names[column]!r} of {file} has gaps in {1 - known.mean():.0%} of its "
                "rows. Fill them, or leave the column out."
            )
        values = values if values.flags.writeable else values.copy()
        at = np.maximum.accumulate(rows * known) if hold else rows
        values[:, column] = np.interp(at, rows[known], values[known, column])
        notes.append(f"Bridged {np.sum(~known):,} gaps in column {names[column]!r} of {file}.")
    return values


def require_actions(takes: Sequence[Take], why: str) -> None:
    for take in takes:
        if take.actions is None or take.actions.shape[1] != takes[0].actions.shape[1]:
            has = "none" if take.actions is None else f"another number than {takes[0].file}"
            raise UsageError(
                f"{why} actions, and {take.file} has {has}. Call their columns action, or "
                "action_1, action_2 and so on."
            )


def as_recording(takes: Sequence[Take]) -> Recording:
    """A take whose file does not say how it ended is taken to terminate."""
    require_actions(takes, "Demonstrations need")
    last = [np.eye(len(x.values), 1, dtype=bool)[::-1] & (x.terminated is not False) for x in takes]
    signals = {
        "observation": np.vstack([x.values for x in takes]),
        "action": np.vstack([x.actions for x in takes]),
        "terminated": np.vstack(last),
    }
    if all(x.rewards is not None for x in takes):
        signals["reward"] = np.concatenate([x.rewards for x in takes])[:, None]
    named = {"observation": takes[0].names, "action": takes[0].action_names}
    names = {name: named.get(name, (name,)) for name in signals}
    return Recording(signals, names, tuple(len(x.values) for x in takes))
