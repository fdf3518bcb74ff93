"""Notices the files and environment variables that a user's task reads in a job's process."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import etude
from etude.api.inputs import MODEL_SUFFIXES, content_digest, is_installed, model_parts, normalised
from etude.bodies.engine import mujoco
from etude.core import files

VARIABLE = "$"
"""Begins the key of an environment variable."""
_LIBRARIES = (sysconfig.get_path("stdlib"), Path(etude.__file__).parent)
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/private/etc", "/usr", "/lib", "/run", "/System")
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_EVENTS = {"open", "os.rename", "os.listdir", "os.scandir", "ctypes.dlopen", "etude.model"}
_LOOKUPS = {x.__code__ for x in (os.getenv, os.path.expandvars, Mapping.get, Mapping.__contains__)}
_OF_THE_SESSION = re.compile(
    r"(SLURM|PBS|LSB|SGE|DASK|CUDA|XLA|XDG|SSH|LD|CONDA|WANDB)_.*|.*_(NUM_THREADS|GL)|PYTHON.*"
    r"|(JOB|TASK)_ID|HOME|USER|LOGNAME|HOSTNAME|PATH|PWD|TMPDIR|DISPLAY|TERM|(LOCAL_)?RANK"
)
"""Variables that say where a job runs, and so differ between the jobs of one study."""


def key_of(path: Path, home: Path) -> str:
    """Name a file from the study file's folder if it lies there, so that a study can be moved."""
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def value_digest(environment: Mapping[str, str], key: str) -> str | None:
    """Return the SHA-256 of an environment variable's value, or None if it is unset."""
    value = environment.get(key.removeprefix(VARIABLE))
    return None if value is None else hashlib.sha256(os.fsencode(value)).hexdigest()


class _Readings:
    """The times that one file is opened to be read."""

    def __init__(self, path: Path) -> None:
        self.path, self.count, self.versions = path, 0, set[int]()

    def show_rewriting(self) -> bool:
        """Count another. Return whether the file is new at most of them, as the answers of an
        external simulator are. A user's edits are much rarer."""
        self.versions.add(self.path.stat().st_mtime_ns)
        self.count += 1
        return len(self.versions) > max(3, self.count / 2)


class Watcher:
    """The user's files that this process has read, with their digests at the first reading."""

    def __init__(self, home: Path) -> None:
        self.home, self.busy = home, threading.local()
        self.read, self.written, self.opened = dict[str, str | None](), set[str](), set[str]()
        self.calls, self.environment = dict[object, _Readings | None](), dict(os.environ)
        self.folders = [Path(x).resolve() for x in (*_LIBRARIES, files.cache_folder(""))]
        """Those whose files are not the user's."""
        self.folders += [x for x in [Path(sys.prefix).resolve()] if not home.is_relative_to(x)]

    @contextmanager
    def _unheard(self) -> Iterator[None]:
        before, self.busy.now = getattr(self.busy, "now", False), True
        try:
            yield
        finally:
            self.busy.now = before

    def add(self, paths: Iterable[Path]) -> None:
        with self._unheard():
            for path in paths:
                key = key_of(path, self.home)
                if key not in self.read and (path.exists() or path.is_relative_to(self.home)):
                    self.read[key] = content_digest(path)

    def notice_outputs(self, named: Iterable[Path]) -> None:
        """A data file that changed, and that Python never opened, was written by native code."""
        with self._unheard():
            for path in (x for x in named if x.suffix not in (".py", *MODEL_SUFFIXES)):
                key = key_of(path, self.home)
                if key not in self.opened and self.read.get(key) != content_digest(path):
                    self.written.add(key)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Take one of Python's audit events. A task may cause the same one at every step."""
        if event not in _EVENTS or getattr(self.busy, "now", False):
            return
        name = arguments[1 if event == "os.rename" else 0]
        writes = event == "os.rename" or (event == "open" and bool(arguments[2] & _WRITES))
        with suppress(OSError, TypeError, ValueError):
            if (call := (event, name, writes, os.getcwd())) not in self.calls:  # noqa: PTH109
                with self._unheard():
                    self.calls[call] = self._note(event, Path(os.fsdecode(name)), writes)
            if (readings := self.calls[call]) and readings.show_rewriting():
                self.written.add(key_of(readings.path, self.home))
                self.calls[call] = None

    def _note(self, event: str, path: Path, writes: bool) -> _Readings | None:
        """Record the first call of its kind. Return what follows a file that is opened to read."""
        if path.suffix == ".pyc" and not writes:
            path = Path(importlib.util.source_from_cache(str(path)))
        if path.suffix == ".pyc" or not self._is_users(path := normalised(path)):
            return None
        if writes:
            self.written |= {key_of(x, self.home) for x in (path, path.parent)}
        elif event in ("os.listdir", "os.scandir"):
            searched = path == self.home or path in (Path(x).resolve() for x in sys.path)
            self.add([] if searched or any(path.glob("*.py")) else [path])
        elif not path.is_dir():
            paths = model_parts(path) if event == "etude.model" else [path]
            self.opened |= {key_of(x, self.home) for x in paths}
            self.add(paths)
            return _Readings(path)
        return None

    def note_variable(self, name: str, reader: FrameType | None) -> None:
        """Record an environment variable, if the user's own code asked for it by name."""
        if (key := VARIABLE + name) in self.read or _OF_THE_SESSION.fullmatch(name):
            return
        while reader and reader.f_code in _LOOKUPS:
            reader = reader.f_back
        source = reader.f_code.co_filename if reader else ""
        if source.endswith(".py") and self._is_users(normalised(Path(source))):
            self.read[key] = value_digest(self.environment, key)

    def _is_users(self, path: Path) -> bool:
        if is_installed(path) or "__pycache__" in path.parts:
            return False
        if any(map(path.resolve().is_relative_to, self.folders)):
            return False
        hidden = any(x.startswith(".") or x.endswith("-info") for x in path.parts)
        system = hidden or any(map(path.is_relative_to, _SYSTEM))
        return path.is_relative_to(self.home) or not system


@functools.cache
def watch_process(home: Path) -> Watcher:
    """Start watching, for the rest of this process's life.

    Modules are imported once, so what one job has read counts for all later ones. A process that
    watches is therefore given the jobs of only one task.
    """
    watcher = Watcher(home)
    sys.addaudithook(watcher.hear)
    for kind, name in ((mujoco.MjModel, "from_xml_path"), (mujoco.MjSpec, "from_file")):
        setattr(kind, name, staticmethod(_announced(getattr(kind, name))))
    environ: Any = type(os.environ)
    look_up = environ.__getitem__

    def look_up_and_note(variables: Any, name: Any) -> Any:
        if isinstance(name, str):
            watcher.note_variable(name, sys._getframe(1))
        return look_up(variables, name)

    environ.__getitem__ = look_up_and_note
    return watcher


def _announced(load: Callable[..., Any]) -> Callable[..., Any]:
    """MuJoCo opens a model's files itself, which Python does not hear of."""

    def announce_and_load(filename: str, *rest: Any, **named: Any) -> Any:
        sys.audit("etude.model", filename)
        return load(filename, *rest, **named)

    return announce_and_load
