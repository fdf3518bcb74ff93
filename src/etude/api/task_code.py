"""Keeps `resume=True` from passing off a run as one on code or data that has since changed."""

import hashlib
import inspect
import json
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from etude.api.inputs import content_digest, input_files, is_library
from etude.api.sitting import Sitting
from etude.core import files
from etude.core.errors import UsageError
from etude.core.run import Run

_RECORD = "inputs/sources.json"


def require_same_code(run: Run, task: object, sitting: Sitting) -> None:
    """Refuse if anything that the run's last sitting noted of its task is different now."""
    if not (record := run.path / _RECORD).is_file():
        return
    with files.reading(record, "sources"):
        stored = json.loads(record.read_bytes())
        files.migrate(record, "sources", stored["format"], stored)
        noted = dict(stored["sha256"])
    present = _parts(task, sitting)
    for name in (name for digest, name in noted.items() if digest not in present):
        raise UsageError(
            f"{run.path} learned with another version of {name}. Undo the change, or choose "
            "another --out. To continue with the change, use `etude resume`."
        )


def note_code(stack: ExitStack, run: Run, task: object, sitting: Sitting) -> None:
    """Record the task's code and data when `stack` closes.

    A data file that was written since the sitting began is left out, as the environment's own log.
    """
    began = time.time() - (time.monotonic() - sitting.started)

    def is_input(path: Path) -> bool:
        return path.suffix in ("", ".py") or (path.exists() and path.stat().st_mtime < began)

    def write() -> None:
        kept = {digest: path.name for digest, path in parts.items() if is_input(path)}
        if run.config_file.exists():
            record = {"format": files.VERSIONS["sources"], "sha256": kept}
            files.write_json(run.path / _RECORD, record)

    if parts := _parts(task, sitting):
        stack.callback(write)


def _parts(task: object, sitting: Sitting) -> dict[str, Path]:
    """Each file that the task is made of, or the name of a class or function, by its SHA-256.

    Of the script that is running, only the task's own classes and functions count, so that a budget
    may be raised there. A task file is left to the run's own copy of it.
    """
    simulators = sitting.task.simulators() if hasattr(sitting, "task") else []
    kinds: set[Any] = {*map(type, simulators), *([task] if inspect.isclass(task) else [])}
    classes = {x for kind in kinds for x in kind.__mro__ if not is_library(x.__module__)}
    named = None if files.has_suffix(task, ".toml", ".xml", ".cfg") else task
    modules = {x.__module__ for x in classes} - {"__main__"}
    paths = input_files(named, vars(sitting.plan.settings), modules)
    found = {digest: path for path in paths if (digest := content_digest(path))}
    own: list[Any] = [x for x in classes if x.__module__ == "__main__"]
    for each in own + [task] * (inspect.isfunction(task) and task.__name__ != "<lambda>"):
        with suppress(OSError, TypeError):  # typed at a prompt
            digest = hashlib.sha256(inspect.getsource(each).encode()).hexdigest()
            found[digest] = Path(each.__name__)
    return found
