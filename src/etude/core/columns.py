"""Which columns a user means, and which of a table's only keep time or count."""

import fnmatch
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.units import split_unit
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.core.tables import Table

_CLOCKS = {"time", "times", "timestamp", "seconds", "zeit", "temps", "tiempo", "tempo"}
_COUNTERS = {"sample", "frame", "subframe", "point", "index", "row", "step", "percent", "pct", "id"}
_COUNTERS |= {"phase", "cycle", "stride", "trial", "subject", "participant", "episode", "session"}
_COUNTERS |= {"run", "repetition", "rep", "group", "condition", "label", "unnamed"}
_COUNTERS |= {"person", "patient", "animal", "class", "block"}
TIME_UNITS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "ns": 1e-9}
_QUALIFIERS = {*TIME_UNITS, "gait", "of", "in", "no", "nr", "number", "sub", "stamp"}
_QUALIFIERS |= {"0"}
_ACTION = re.compile(r"actions?([ _.\[].*|\d+)?", re.IGNORECASE)
_X_AXIS = re.compile(
    r"(.*: )?x[ _.]*[(\[]?(s|sec|ms)[)\]]?([ _.]*(duplicated_)?\d+)?\.?", re.IGNORECASE
)
_ENDS = ("terminated", "truncated", "done")
_EPISODES = [{x} for x in ("episode", "trial", "run", "demo", "demonstration")]
_NUMBERING = {"id", "idx", "index", "number", "num", "no", "nr"}


def chosen_columns(names: Sequence[str], patterns: Sequence[str], origin: str) -> list[int]:
    """In any letter case, with or without a unit; * matches any text."""
    folded, chosen = [name.casefold() for name in names], []
    for pattern in patterns:
        wanted = pattern.casefold()
        matches = [i for i, x in enumerate(folded) if x == wanted or fnmatch.fnmatchcase(x, wanted)]
        matches = matches or [i for i, x in enumerate(names) if _bare(x) == wanted]
        if not matches:
            raise unknown(f"column of {origin}", pattern, filter(None, names))
        chosen += matches
    return list(dict.fromkeys(chosen))


def _bare(name: str) -> str:
    return split_unit(name)[0].casefold()


def visible_columns(names: Sequence[str], hide: Sequence[str]) -> Array:
    """The observations that match none of these patterns."""
    hidden: set[str] = set()
    for pattern in hide:
        matches = [name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise unknown("observation to hide", pattern, names)
        hidden.update(matches)
    if hidden == set(names):
        raise UsageError("`hide` matches every observation. Leave the policy something to see.")
    return np.flatnonzero([name not in hidden for name in names])


def column_groups(groups: Sequence[str], names: Sequence[str], origin: str) -> dict[str, list[int]]:
    found = {}
    for group in groups:
        name, _, patterns = (x.strip() for x in group.partition("="))
        if not (name and patterns) or name in found:
            raise UsageError(
                f"Give each abstraction its own name and its columns, as in hand=hand_x,hand_y or "
                f"hand=hand_*; not {group!r}."
            )
        found[name] = chosen_columns(names, [x.strip() for x in patterns.split(",")], origin)
    return found


def name_words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def is_clock(name: str) -> bool:
    """Some recorders call their time X [s]."""
    words = name_words(name) - _QUALIFIERS
    timed = bool(_X_AXIS.fullmatch(name))
    return bool(words & _CLOCKS) or words in ({"t"}, {"second"}) or timed


def runs_like_time(values: Array) -> bool:
    """Whether a column mostly rises, apart from starting again."""
    waits = np.diff(values)[values[1:] != values[0]]
    return bool(np.sum(waits < 0) < 0.2 * len(waits) < np.sum(waits > 0))


def is_action(name: str) -> bool:
    return bool(_ACTION.fullmatch(name))


def is_episode(name: str) -> bool:
    return name_words(name) - _NUMBERING in _EPISODES


def episode_starts(table: "Table") -> Array:
    """Marks each row but the first at which a column of episodes or trials changes."""
    fresh = np.zeros(len(table.values), bool)
    for labels in (table.labels(i) for i, x in enumerate(table.names) if is_episode(x)):
        fresh[1:] |= labels[1:] != labels[:-1]
    return fresh


def is_end(name: str) -> bool:
    return name.casefold() in _ENDS


def end_marks(table: "Table") -> list[Array | None]:
    """The rows marked in the columns terminated, truncated and done; None for a missing one."""
    return [None if (i := table.lookup(x)) is None else table.marks(i) for x in _ENDS]


def with_ends(starts: Array, marks: Sequence[Array | None]) -> Array:
    """`starts`, and also each row that follows a run of marked ones.

    A single row before the next start, or the table's end, is its episode's final observation.
    """
    if not (known := [x for x in marks if x is not None]):
        return starts
    ends, starts = np.any(known, 0), starts.copy()
    starts[1:-1] |= ends[:-2] & ~ends[1:-1] & ~starts[2:]
    return starts


def keeps_books(name: str) -> bool:
    """Whether a column is named like a time or a counter."""
    words = name_words(name) - _QUALIFIERS
    return bool(words & _CLOCKS or (words and words <= _COUNTERS))


def bookkeeping(table: "Table") -> list[int]:
    """Columns named like times and counters; and the few that count, rise or only label."""
    named, behaving = [], []
    for place, column in enumerate(table.numeric):
        if keeps_books(table.names[column]):
            named.append(column)
        elif _counts(table.values[:, place], first=not place):
            behaving.append(column)
    left = len(table.numeric) - len(named)
    return sorted(named + behaving * (2 * len(behaving) <= left))


def _counts(values: Array, first: bool) -> bool:
    steps = np.diff(values[:2000])
    if len(steps) < 4:
        return False
    usual = np.median(steps)
    if usual > 0 and np.mean(np.abs(steps - usual) <= 1e-3 * usual) > 0.8:
        return True
    if first and len(steps) > 20 and (steps > 0).all():
        return True
    # Whole numbers that hold for many rows, and never come back, name people or trials.
    if np.mean(steps != 0) > 0.1 or (values[:2000] % 1).any():
        return False
    runs = np.append(values[np.flatnonzero(np.diff(values))], values[-1])
    return 1 < len(runs) == len(np.unique(runs))


def label_key(label: str) -> str:
    """What labels of one group share, whatever their letter case, spacing and Unicode form."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(\d+)[.,]0$|\.$", r"\1", " ".join(words))


def filled_down(labels: Array) -> Array:
    """A spreadsheet's merged cell has its text only in the first row."""
    return labels[np.maximum.accumulate(np.where(labels != "", np.arange(len(labels)), 0))]
