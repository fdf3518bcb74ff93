"""What CST cuts: the episodes of recordings, tables and arrays, as users have them."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from etude.core.columns import chosen_columns, filled_down, is_clock, keeps_books
from etude.core.errors import UsageError
from etude.core.files import kind_of
from etude.core.recording import Recording
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.core.tables import Table

_ACTION = re.compile(r"actions?([ _.\[].*|\d+)?", re.IGNORECASE)
_OUTCOMES = ("reward", "rewards", "terminated", "truncated", "done", "skill", "segment")
_EPISODE = ("episode", "trial", "run", "demo", "demonstration")
_BREAK = 20
"""A wait of this many usual ones ends a take."""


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
    terminated: bool | None = None
    """Whether its episode did, if the file says."""

    def split(self, starts: Sequence[int]) -> list["Take"]:
        edges, columns = [0, *starts, len(self.values)], ("values", "time", "actions", "rewards")
        arrays = {x: getattr(self, x) for x in columns if getattr(self, x) is not None}
        return [
            replace(self, first=self.first + a, **{name: x[a:b] for name, x in arrays.items()})
            for a, b in itertools.pairwise(edges)
        ]


def read_takes(
    sources: Sequence[Any], columns: Sequence[str] = (), actions: Sequence[str] = ()
) -> tuple[list[Take], list[str]]:
    """Takes that all have the first one's columns, in its order; and notes for the user."""
    if not sources:
        raise UsageError("Give at least one recording or table.")
    takes: list[Take] = []
    notes: list[str] = []
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            is_recording = isinstance(source, Recording)
            reader: Any = _from_recording if is_recording else _from_array
            takes += reader(source, f"{'recording' if is_recording else 'array'} {number}", columns)
        elif Path(source).is_dir():
            raise UsageError(
                f"{source} is a folder. Name the files in it; or, for a run, make a recording with "
                "`etude record`."
            )
        elif kind_of(Path(source)) or Path(source).suffix.lower() == ".safetensors":
            takes += _from_recording(Recording.load(source), os.fspath(source), columns)
        else:
            takes += _from_table(os.fspath(source), columns, actions, notes)
    return [_in_order(x, takes[0]) for x in takes], list(dict.fromkeys(notes))


def as_recording(takes: Sequence[Take]) -> Recording:
    """A take whose file does not say how it ended is taken to end at a goal."""
    parts = {
        "observation": [x.values for x in takes],
        "action": [x.actions for x in takes],
        "reward": [None if x.rewards is None else x.rewards[:, None] for x in takes],
        "terminated": [
            np.eye(len(x.values), 1, dtype=bool)[::-1] & (x.terminated is not False) for x in takes
        ],
    }
    signals = {
        name: np.vstack(x)
        for name, x in parts.items()
        if all(y is not None and y.shape[1] == x[0].shape[1] for y in x)
    }
    names = {name: tuple(f"{name}{i}" for i in range(x.shape[1])) for name, x in signals.items()}
    lengths = tuple(len(x.values) for x in takes)
    return Recording(signals, names | {"observation": takes[0].names}, lengths)


def _in_order(take: Take, first: Take) -> Take:
    if take.names == first.names:
        return take
    own, wanted = ([name.casefold() for name in x.names] for x in (take, first))
    for name in sorted(set(own) ^ set(wanted)):
        has, lacks = (take, first) if name in own else (first, take)
        raise UsageError(
            f"{has.file} has the signal {name!r}, and {lacks.file} does not. Name those that all "
            "have with --columns."
        )
    return replace(take, names=first.names, values=take.values[:, [own.index(x) for x in wanted]])


def _from_array(source: Any, file: str, columns: Sequence[str]) -> list[Take]:
    try:
        values = np.array(source, float)
        values = values[:, None] if values.ndim == 1 else values
        names = getattr(source, "columns", [f"column{i + 1}" for i in range(values.shape[1])])
        values, names = values.reshape(len(values), len(names)), [str(x) for x in names]
    except (TypeError, ValueError, IndexError) as error:
        raise UsageError(
            f"{file} is not a table of numbers with a row for each moment: {error}"
        ) from error
    usual = [i for i, x in enumerate(names) if not (keeps_books(x) or is_clock(x))]
    kept = chosen_columns(names, columns, file) if columns else usual
    labels = [names[i] for i in kept]
    return [Take(file, 0, tuple(labels), _filled(values[:, kept], labels, file, []))]


def _from_recording(recording: Recording, file: str, columns: Sequence[str]) -> list[Take]:
    """Observations go by their own names, and any other signal's columns by SIGNAL.NAME."""
    signals = recording.signals
    places = {
        name if signal == "observation" else f"{signal}.{name}": (signal, i)
        for signal in (signals if columns else ["observation"])
        for i, name in enumerate(recording.names.get(signal, ()))
    }
    names = list(places)
    if not names:
        raise UsageError(
            f"{file} has no observations. Choose from {', '.join(signals)} with --columns."
        )
    names = [names[i] for i in chosen_columns(names, columns, file)] if columns else names
    values = np.stack([signals[places[x][0]][:, places[x][1]] for x in names], 1, dtype=float)
    rewards = signals["reward"][:, 0] if "reward" in signals else None
    whole = Take(
        file,
        0,
        tuple(names),
        _filled(values, names, file, []),
        None,
        signals.get("action"),
        rewards,
    )
    takes = [x for x in whole.split(np.cumsum(recording.lengths)[:-1].tolist()) if len(x.values)]
    return _ended(takes, signals["terminated"][:, 0]) if "terminated" in signals else takes


def _ended(takes: Sequence[Take], terminated: Array) -> list[Take]:
    return [
        replace(x, terminated=bool(terminated[x.first :][: len(x.values)][-2:].any()))
        for x in takes
    ]


def _from_table(
    file: str, columns: Sequence[str], actions: Sequence[str], notes: list[str]
) -> list[Take]:
    from etude.core.tables import Table

    table = Table(Path(file))
    table.refuse_summary()
    names, folded = table.names, [x.casefold() for x in table.names]
    acts = (
        chosen_columns(names, actions, file)
        if actions
        else [i for i in table.numeric if _ACTION.fullmatch(names[i])]
    )
    kept = chosen_columns(names, columns, file) if columns else _signals(table, acts)
    for name, uses in Counter(folded[i] for i in kept).items():
        if uses > 1:
            raise UsageError(f"{file} has {uses} columns named {name!r}. Give each its own name.")
    if not columns and (left := [x for i, x in enumerate(names) if x and i not in kept]):
        notes.append(f"Not taken for signals: {', '.join(left)}.")

    def read(chosen: Sequence[int], hold: bool = False) -> Array:
        return _filled(
            table.numbers(chosen, gaps=True), [names[i] for i in chosen], file, notes, hold
        )

    clock = next((i for i in table.numeric if is_clock(names[i])), None)
    clock = (
        clock
        if clock is not None
        else next((i for i in table.numeric if folded[i] == "frame"), None)
    )
    reward = [i for i in table.numeric if folded[i] in _OUTCOMES[:2]][:1]
    time = None if clock is None else read([clock])[:, 0]
    whole = Take(
        file,
        0,
        tuple(names[i] for i in kept),
        read(kept),
        time,
        read(acts, True) if acts else None,
        read(reward, True)[:, 0] if reward else None,
    )
    takes = whole.split(_starts(table, clock, time))
    if "terminated" in folded:
        return _ended(
            takes,
            np.isin(
                np.char.lower(table.text(folded.index("terminated")).astype(str)),
                ("1", "1.0", "true"),
            ),
        )
    return takes


def _signals(table: "Table", actions: Sequence[int]) -> list[int]:
    def is_signal(name: str) -> bool:
        return bool(name) and not (
            keeps_books(name) or is_clock(name) or name.casefold() in (*_OUTCOMES, *_EPISODE)
        )

    if kept := [i for i in table.numeric if is_signal(table.names[i]) and i not in actions]:
        return kept
    raise UsageError(
        f"{table.path} has no column that looks like a signal. Name some with --columns."
    )


def _filled(
    values: Array, names: Sequence[str], file: str, notes: list[str], hold: bool = False
) -> Array:
    """Gaps are bridged by a straight line; or, to `hold`, by the value before."""
    for column in np.flatnonzero(~np.isfinite(values).all(0)).tolist():
        known, rows = np.isfinite(values[:, column]), np.arange(len(values))
        if known.mean() < 0.5:
            raise UsageError(
                f"Column {names[column]!r} of {file} has gaps in {1 - known.mean():.0%} of its "
                "rows. Fill them, or leave it out with --columns."
            )
        values = values if values.flags.writeable else values.copy()
        at = np.maximum.accumulate(rows * known) if hold else rows
        values[:, column] = np.interp(at, rows[known], values[known, column])
        notes.append(f"Bridged {np.sum(~known):,} gaps in column {names[column]!r} of {file}.")
    return values


def _starts(table: "Table", clock: int | None, time: Array) -> list[int]:
    """A take begins where an episode column changes, or time restarts or leaps."""
    fresh = np.zeros(len(table.values), bool)
    for column in (i for i, x in enumerate(table.names) if x.casefold() in _EPISODE):
        labels = filled_down(table.text(column))
        fresh[1:] |= labels[1:] != labels[:-1]
    if clock is not None and (waits := np.diff(time)).any():
        usual = np.median(np.abs(waits[waits != 0]))
        for row in (np.flatnonzero((waits < 0) & ~fresh[1:]) + 1).tolist():
            if time[row] > min(time[0] + usual, time[row - 1] - 4 * usual):
                raise UsageError(
                    f"Column {table.names[clock]!r} of {table.path} runs backwards in row "
                    f"{table.line(row)}. Sort the rows, or number the episodes in a column called "
                    "episode."
                )
        fresh[1:] |= (waits < 0) | (waits > _BREAK * usual)
    return np.flatnonzero(fresh).tolist()
