"""Stores a run's analyses side by side, so that none replaces another."""

import itertools
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from etude.core.files import write_json


def save_analysis(file: Path, found: dict[str, Any]) -> Path:
    """Write to `file`; or to NAME-2.json, NAME-3.json and so on if it holds another analysis."""
    numbered = (file.with_stem(f"{file.stem}-{i}") for i in itertools.count(2))
    same = json.loads(json.dumps(found))
    free = next(x for x in itertools.chain([file], numbered) if not x.exists() or _read(x) == same)
    if not free.exists():
        write_json(free, found)
    return free


def saved_analyses(file: Path) -> list[dict[str, Any]]:
    """Return all that `save_analysis` has written for `file`."""
    return [*map(_read, (file, *sorted(file.parent.glob(f"{file.stem}-*.json"))))]


def _read(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}
