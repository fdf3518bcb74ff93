"""From whatever a user gives to takes that all have the same columns."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.columns import chosen_columns
from etude.core.contents import content_of, read_array
from etude.core.errors import UsageError
from etude.core.recording import Recording
from etude.methods.skills.takes import Take, bridged


def read_takes(
    sources: Any, columns: Sequence[str] = (), actions: Sequence[str] = (), books: bool = False
) -> tuple[list[Take], list[str]]:
    """Takes with the first one's columns, in its order; and notes for the user.

    With `books`, a table's columns that keep time or count are signals too.
    """
    takes, notes, units = list[Take](), list[str](), dict[str, str]()
    named = list[str]()  # the plain tables, whose columns `actions` can name

    def from_table(path: Path, file: str) -> list[Take]:
        from etude.core.recording_table import holds_recording, read_recording
        from etude.core.tables import Table
        from etude.methods.skills.sheets import Sheet

        if holds_recording(table := Table(path)):
            return from_recording(read_recording(table), file, columns)
        named.append(file)
        return Sheet(table, file, notes, units).takes(columns, actions, books)

    for number, source in enumerate(listed(sources), 1):
        if isinstance(source, Recording):
            takes += from_recording(source, source.file or f"recording {number}", columns)
        elif hasattr(source, "write_csv") or hasattr(source, "to_csv"):
            with tempfile.TemporaryDirectory() as folder:
                write = getattr(source, "write_csv", None) or partial(source.to_csv, index=False)
                write(path := Path(folder, f"frame {number}.csv"))
                takes += from_table(path, path.stem)
        elif not isinstance(source, str | os.PathLike):
            takes.append(_from_array(source, f"array {number}", columns, notes))
        elif Path(source).is_dir():
            raise UsageError(
                f"{source} is a folder. Name the files in it, or a Minari dataset; or, for a run, "
                "make a recording with `etude record`."
            )
        elif content_of(source) == "array":
            takes.append(_from_array(read_array(Path(source)), os.fspath(source), columns, notes))
        elif content_of(source) == "safetensors":
            takes += from_recording(Recording.load(source), os.fspath(source), columns)
        else:
            takes += from_table(Path(source), os.fspath(source))
    if actions and not named:
        raise UsageError(
            "actions names columns of a plain table, and no source is one. Leave it out."
        )
    if not takes:
        raise UsageError("Give at least one recording or table that has rows.")
    return [_in_order(x, takes[0]) for x in takes], list(dict.fromkeys(notes))


def listed(given: Any) -> list[Any]:
    """A list of rows is one source, and a list of anything else is several."""
    if not isinstance(given, list | tuple):
        return [given]
    with suppress(TypeError, ValueError):
        if (
            isinstance(given, list)
            and given
            and np.array(given[0], float).ndim <= 1
            and not isinstance(given[0], str)
        ):
            return [given]
    return [y for x in given for y in listed(x)]


def _in_order(take: Take, first: Take) -> Take:
    own, wanted = ([name.casefold() for name in x.action_names] for x in (take, first))
    if own != wanted and sorted(own) == sorted(wanted):
        take = replace(take, actions=take.actions[:, [own.index(x) for x in wanted]])
    if take.names == first.names:
        return take
    own, wanted = ([name.casefold() for name in x.names] for x in (take, first))
    for name in sorted(set(own) ^ set(wanted)):
        has, lacks = (take, first) if name in own else (first, take)
        raise UsageError(
            f"{has.file} has the signal {name!r}, and {lacks.file} does not. Keep to the columns "
            "that all have."
        )
    return replace(take, names=first.names, values=take.values[:, [own.index(x) for x in wanted]])


def _from_array(source: Any, file: str, columns: Sequence[str], notes: list[str]) -> Take:
    try:
        values = np.array(source, float)
        if values.ndim not in (1, 2) or not values.size:
            raise ValueError(f"its shape is {values.shape}")
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{file} is not a table of numbers with a row for each moment: {error}."
        ) from error
    values = values.reshape(len(values), -1)
    names = [f"column{i + 1}" for i in range(values.shape[1])]
    if columns:
        kept = chosen_columns(names, columns, file)
        names, values = [names[i] for i in kept], values[:, kept]
    return Take(file, 0, tuple(names), bridged(values, names, file, notes))


def from_recording(recording: Recording, file: str, columns: Sequence[str] = ()) -> list[Take]:
    """Observations go by their own names, and any other signal's columns by SIGNAL.NAME."""
    signals = recording.signals
    places = {
        name if signal == "observation" else f"{signal}.{name}": (signal, i)
        for signal in (signals if columns else ["observation"])
        for i, name in enumerate(recording.names.get(signal, ()))
    }
    if not (names := list(places)):
        raise UsageError(
            f"{file} has no observations. Choose from {', '.join(signals)} with --columns."
        )
    names = [names[i] for i in chosen_columns(names, columns, file)] if columns else names
    values = np.stack([signals[places[x][0]][:, places[x][1]] for x in names], 1, dtype=float)
    rewards, ended = (signals[x][:, 0] if x in signals else None for x in ("reward", "terminated"))
    acts = signals.get("action"), rewards, recording.names.get("action", ())
    whole = Take(file, 0, tuple(names), bridged(values, names, file, []), None, *acts)
    return whole.split(np.cumsum(recording.lengths).tolist(), ended)
