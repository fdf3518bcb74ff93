"""Keeps `resume=True` from passing off a run as one on code or data that has since changed."""

import dis
import hashlib
import inspect
import json
import time
from contextlib import ExitStack, suppress
from functools import partial
from numbers import Real
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

from etude.api.inputs import content_digest, input_files, is_library
from etude.api.sitting import Sitting
from etude.core import files
from etude.core.errors import UsageError
from etude.core.run import Run
from etude.methods.catalogue import BUDGET

_RECORD = "inputs/sources.json"


def require_same_code(run: Run, task: object, sitting: Sitting) -> None:
    """Refuse if anything that the run's last sitting noted of its task is different now.

    Code in the running script counts only if the run would be returned as done. Its function may
    well be mended after a fault on a robot, and the trials so far are still wanted.
    """
    if not (record := run.path / _RECORD).is_file():
        return
    with files.reading(record, "sources"):
        stored = json.loads(record.read_bytes())
        files.migrate(record, "sources", stored["format"], stored)
        extended = any(sitting.given.get(x) not in (None, run.config.get(x)) for x in BUDGET)
        noted = stored["files"] | (stored["code"] if run.finished and not extended else {})
    present = _files(task, sitting).keys() | _code(task, sitting).keys()
    for name in (name for digest, name in noted.items() if digest not in present):
        raise UsageError(
            f"{run.path} learned with another version of {name}. Undo the change, or choose "
            "another --out. To continue with the change, use `etude resume`."
        )


def note_code(stack: ExitStack, run: Run, task: object, sitting: Sitting) -> None:
    """Record the SHA-256 of the task's code and data when `stack` closes.

    A data file that was written since the sitting began is left out, as the environment's own log.
    """
    began = time.time() - (time.monotonic() - sitting.started)
    paths, code = _files(task, sitting), _code(task, sitting)

    def is_input(path: Path) -> bool:
        return path.suffix == ".py" or (path.exists() and path.stat().st_mtime < began)

    def write() -> None:
        inputs = {digest: path.name for digest, path in paths.items() if is_input(path)}
        if run.config_file.exists():
            record = {"format": files.VERSIONS["sources"], "files": inputs, "code": code}
            files.write_json(run.path / _RECORD, record)

    if paths or code:
        stack.callback(write)


def _classes(task: object, sitting: Sitting) -> set[type]:
    """The user's own classes that the task or its environments are made of."""
    simulators = sitting.task.simulators() if hasattr(sitting, "task") else []
    kinds = {*map(type, simulators), *([task] if inspect.isclass(task) else [])}
    return {x for kind in kinds for x in kind.__mro__ if not is_library(x.__module__)}


def _files(task: object, sitting: Sitting) -> dict[str, Path]:
    """The task's files by their digests. A task file is left to the run's own copy of it."""
    named = None if files.has_suffix(task, ".toml", ".xml", ".cfg") else task
    modules = {x.__module__ for x in _classes(task, sitting)} - {"__main__"}
    paths = input_files(named, vars(sitting.plan.settings), modules)
    return {digest: path for path in paths if (digest := content_digest(path))}


def _code(task: Any, sitting: Sitting) -> dict[str, str]:
    """The names of the task's functions and of its classes in the running script, by digests."""
    own: list[Any] = [x for x in _classes(task, sitting) if x.__module__ == "__main__"]
    own += [x for x in (task, *sitting.objects.values()) if isinstance(x, FunctionType | partial)]
    names = {_described(x): getattr(x, "__name__", "the factory") for x in own}
    return {hashlib.sha256(text.encode()).hexdigest(): name for text, name in names.items()}


def _described(code: Any) -> str:
    """Text that changes with a class or function, or with the plain values that a factory uses."""
    if isinstance(code, partial):
        return _plain([*code.args, *sum(code.keywords.items(), ())])
    text = code.__name__
    if text == "<lambda>":  # its line of source may hold the budget too
        text = _plain([*code.__code__.co_names, *code.__code__.co_consts])
    else:
        with suppress(OSError, TypeError):  # it was typed at a prompt
            text = inspect.getsource(code)
    return text + (_plain(_outer_values(code)) if isinstance(code, FunctionType) else "")


def _outer_values(function: FunctionType) -> list[Any]:
    """Return its defaults and the outer variables that it reads, but none that it assigns."""
    values = list(function.__defaults__ or ())
    steps = [x for x in dis.get_instructions(function) if x.opname.endswith(("GLOBAL", "DEREF"))]
    read = {x.argval for x in steps} - {x.argval for x in steps if x.opname.startswith("STORE")}
    with suppress(ValueError):  # a variable that it uses has no value yet
        outer = inspect.getclosurevars(function)
        named = sorted({**outer.globals, **outer.nonlocals}.items())
        values += [x for name, x in named if name in read]
    return values


def _plain(values: list[Any]) -> str:
    return repr([x for x in values if isinstance(x, str | Real | PurePath)])
