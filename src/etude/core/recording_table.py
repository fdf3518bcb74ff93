"""A recording as a table, with a column for each SIGNAL.NAME."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from etude.core.clocks import find_clock
from etude.core.columns import (
    end_marks,
    episode_starts,
    is_action,
    is_clock,
    is_end,
    is_episode,
    keeps_books,
    name_words,
    with_ends,
)
from etude.core.errors import UsageError
from etude.core.files import VERSIONS, check_version
from etude.core.recording import Recording
from etude.core.tables import Table, write_table
from etude.numerics.arrays import Array

_MARK = "etude_format"
"""The last column, which holds the format's version."""
_SIGNALS = ("observation", "action", "position", "velocity", "activation", "excitation", "force")
_ALONE = ("reward", "terminated")
_ROW_COUNTERS = {"sample", "frame", "subframe", "point", "index", "row", "step", "unnamed"}
_OF_MOVEMENT = {"phase", "cycle", "stride", "percent", "pct"}


def write_recording(recording: Recording, path: Path) -> None:
    steps = np.concatenate([np.arange(n) for n in recording.lengths])
    columns = [("episode", np.repeat(np.arange(len(recording.lengths)), recording.lengths))]
    columns += [("time", (steps * recording.dt).round(9)) if recording.dt else ("step", steps)]
    for signal, values in recording.signals.items():
        values = values.astype(np.int8) if values.dtype == bool else values
        for name, column in zip(recording.names[signal], values.T, strict=True):
            columns.append((signal if signal in _ALONE else f"{signal}.{name}", column))
    write_table(path, [*columns, (_MARK, np.full(len(steps), VERSIONS["recording"]))])


def holds_recording(table: Table) -> bool:
    """Whether a table is one that `write_recording` made, however it has been saved since."""
    return any(map(_is_mark, table.names))


def _is_mark(name: str) -> bool:
    return name_words(name) == name_words(_MARK)


def read_recording(table: Table) -> Recording:
    """In a table of the user's own, a column whose name says no more is an observation."""
    path, columns = table.path, defaultdict[str, dict[int, str]](dict)
    ours, clock = [i for i, x in enumerate(table.names) if _is_mark(x)], find_clock(table)
    if ours:
        check_version(path, "recording", int(table.numbers(ours)[0, 0]))
    for i, name in enumerate(table.names):
        signal, _, rest = name.partition(".")
        if name.lower() == "reward":
            columns["reward"][i] = "reward"
        elif rest and (ours or signal.lower() in _SIGNALS):
            columns[signal.lower()][i] = rest
        elif ours or not name or i not in table.numeric or (clock and i == clock.column):
            continue
        elif own := _signal_of(name, table.values[:, table.numeric.index(i)]):
            columns[own][i] = name
    if not columns:
        raise UsageError(f"{path} has no signals. Name its columns like observation.angle.")
    signals = {signal: table.numbers(list(own), gaps=True) for signal, own in columns.items()}
    names = {signal: tuple(own.values()) for signal, own in columns.items()}
    terminated, truncated, done = marks = end_marks(table)
    if terminated is None and done is not None:
        terminated = done if truncated is None else done & ~truncated
    if terminated is not None:
        signals["terminated"], names["terminated"] = terminated[:, None], ("terminated",)
    fresh, dt = episode_starts(table), None
    fresh[0] = True
    if clock and clock.tick:
        fresh[1:] |= np.diff(clock.values) < 0
    fresh = fresh if ours else with_ends(fresh, marks)
    if clock and clock.tick and not fresh.all():
        dt = float(f"{np.nanmean(np.diff(clock.values)[~fresh[1:]]) * clock.tick:.9g}")
    lengths = tuple(np.diff([*np.flatnonzero(fresh), len(fresh)]).tolist())
    return Recording(signals, names, lengths, None, dt if dt and dt > 0 else None, str(path))


def _signal_of(name: str, values: Array) -> str | None:
    """None for a column that only tells the time, numbers the rows or marks episodes."""
    if is_end(name) or is_episode(name):
        return None
    if is_action(name):
        return "action"
    if not keeps_books(name):
        return "observation"
    steps, words = np.diff(values), name_words(name)
    whole = not (values[np.isfinite(values)] % 1).any()
    if is_clock(name):
        return None if np.sum(steps > 0) > 0.8 * np.sum(steps != 0) else "observation"
    if whole and words & _ROW_COUNTERS:
        return None
    return "label" if whole and not words & _OF_MOVEMENT else "observation"
