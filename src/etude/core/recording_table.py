"""A recording as a table, with a column for each SIGNAL.NAME."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from etude.core.clocks import find_clock
from etude.core.columns import episode_starts, is_action, keeps_books, name_words
from etude.core.errors import UsageError
from etude.core.files import VERSIONS, check_version
from etude.core.grid import Grid
from etude.core.recording import Recording
from etude.core.tables import Table, write_table

_MARK = "etude_format"
"""The last column, which holds the format's version."""
_SIGNALS = ("observation", "action", "position", "velocity", "activation", "excitation", "force")
_ALONE = ("reward", "terminated")


def write_recording(recording: Recording, path: Path) -> None:
    steps = np.concatenate([np.arange(n) for n in recording.lengths])
    columns = [("episode", np.repeat(np.arange(len(recording.lengths)), recording.lengths))]
    columns += [("time", (steps * recording.dt).round(9)) if recording.dt else ("step", steps)]
    for signal, values in recording.signals.items():
        values = values.astype(np.int8) if values.dtype == bool else values
        for name, column in zip(recording.names[signal], values.T, strict=True):
            columns.append((signal if signal in _ALONE else f"{signal}.{name}", column))
    write_table(path, [*columns, (_MARK, np.full(len(steps), VERSIONS["recording"]))])


def holds_recording(path: Path) -> bool:
    """Whether a table is one that `write_recording` made, however it has been saved since."""
    return any(_is_mark(cell) for row in Grid(path).top[:50] for cell in row[-5:])


def _is_mark(name: str) -> bool:
    return name_words(name) == name_words(_MARK)


def read_recording(path: Path) -> Recording:
    """In a table of the user's own, a column whose name says no more is an observation."""
    table, columns = Table(path), defaultdict[str, dict[int, str]](dict)
    table.refuse_summary()
    ours, clock = [i for i, x in enumerate(table.names) if _is_mark(x)], find_clock(table)
    if ours:
        check_version(path, "recording", int(table.numbers(ours)[0, 0]))
    for i, name in enumerate(table.names):
        signal, _, rest = name.partition(".")
        if name.lower() in _ALONE:
            columns[name.lower()][i] = name.lower()
        elif rest and (ours or signal.lower() in _SIGNALS):
            columns[signal.lower()][i] = rest
        elif (
            not ours
            and name
            and i in table.numeric
            and not (keeps_books(name) or (clock and i == clock.column))
        ):
            columns["action" if is_action(name) else "observation"][i] = name
    ended = columns.pop("terminated", {})
    if not columns:
        raise UsageError(f"{path} has no signals. Name its columns like observation.angle.")
    signals = {signal: table.numbers(list(own), gaps=True) for signal, own in columns.items()}
    names = {signal: tuple(own.values()) for signal, own in columns.items()}
    for i in ended:
        signals["terminated"], names["terminated"] = table.marks(i)[:, None], ("terminated",)
    fresh = episode_starts(table)
    fresh[0] = True
    dt = None
    if clock and clock.tick:
        fresh[1:] |= (waits := np.diff(clock.values)) < 0
        dt = float(f"{np.nanmean(waits[~fresh[1:]]) * clock.tick:.9g}") if not fresh.all() else None
    lengths = np.diff([*np.flatnonzero(fresh), len(fresh)])
    return Recording(signals, names, tuple(lengths.tolist()), None, dt if dt and dt > 0 else None)
