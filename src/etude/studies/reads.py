"""What each run of a study has read, so that it counts as done only while all of that is the same.

A worker starts from the files that the task's sources name, and adds each file that is opened while
it works. The run keeps their digests in `reads.json`.
"""

import functools
import importlib.util
import json
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import etude
from etude.api.inputs import (
    MODEL_SUFFIXES,
    content_digest,
    input_files,
    is_installed,
    model_parts,
    normalised,
)
from etude.bodies.engine import mujoco
from etude.core import files
from etude.core.errors import EtudeError
from etude.core.run import Run
from etude.methods.catalogue import BUDGET

RECORD = "reads.json"
_LIBRARIES = (sysconfig.get_path("stdlib"), Path(etude.__file__).parent)
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/private/etc", "/usr", "/lib", "/run", "/System")
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def key_of(path: Path, home: Path) -> str:
    """Name a file from the study file's folder if it lies there, so that a study can be moved."""
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def read_record(run: Run) -> dict[str, Any] | None:
    """Return the run's `reads.json`, if it has one."""
    if not (file := run.path / RECORD).exists():
        return None
    with files.reading(file, "reads"):
        record: dict[str, Any] = json.loads(file.read_bytes())
        files.migrate(file, "reads", record["format"], record)
    return record


def outputs_of(study: Path) -> set[str]:
    """Return the files that any run in a study's folder has written, such as a task's own log."""
    records = (read_record(Run(x.parent)) for x in study.glob(f"runs/*/*/*/{RECORD}"))
    return {key for record in records if record for key in record["written"]}


def write_record(run: Run, read: Mapping[str, str | None], written: Iterable[str] = ()) -> None:
    """Store the digest of each file that the run read (None if absent), and the run's budget."""
    record = {"budget": _budget(run), "sha256": dict(read), "written": sorted(written)}
    files.write_json(run.path / RECORD, {"format": files.VERSIONS["reads"], **record})


def _budget(run: Run) -> dict[str, Any]:
    return {name: value for name, value in run.config.items() if name in BUDGET}


def first_change(
    run: Run,
    record: Mapping[str, Any],
    named: Iterable[Path],
    home: Path,
    digest: Callable[[Path], str | None],
    outputs: Container[str] = (),
) -> str | None:
    """Name something that differs from the run's record, other than the study's `outputs`.

    `named` holds the files that the task leads to now.
    """
    if run.config_file.exists() and record["budget"] != _budget(run):
        return "its budget"
    for key, then in (x for x in record["sha256"].items() if x[0] not in outputs):
        now = digest(home / key)
        if now != then and (now or not Path(key).is_absolute()):  # another machine's may be absent
            return key
    known = set(record["sha256"].values())
    unknown = (key_of(x, home) for x in named if digest(x) not in known)
    return next((key for key in unknown if key not in outputs), None)


@contextmanager
def recorded(run: Run, task: str, settings: Mapping[str, Any], home: Path) -> Iterator[None]:
    """Keep the run's record up to date while the block trains or analyses it."""
    named = functools.partial(input_files, task, settings)
    watcher = _watcher(home) if (first := named()) else _Watcher(home)
    watcher.folders.append(run.path.resolve())
    watcher.add(first)
    earlier, stop = read_record(run) or {"sha256": {}, "written": []}, threading.Event()

    def save() -> None:
        written = {*watcher.written, *earlier["written"]}
        read = watcher.read | earlier["sha256"]
        if run.config_file.exists():
            write_record(run, {k: x for k, x in read.items() if k not in written}, written)

    def save_each_change() -> None:  # so that a run that is killed has a record too
        saved = None
        while not stop.wait(0.5):
            if (
                state := (run.config_file.exists(), len(watcher.read), len(watcher.written))
            ) != saved:
                with suppress(EtudeError):
                    save()
                    saved = state

    (thread := threading.Thread(target=save_each_change)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        watcher.notice_outputs(named())
        save()


class _Watcher:
    """The user's files that this process has read, with their digests at the first reading."""

    def __init__(self, home: Path) -> None:
        self.home, self.busy = home, threading.local()
        self.read, self.written, self.opened = dict[str, str | None](), set[str](), set[str]()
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
        """Take one of Python's audit events."""
        if event not in _EVENTS or getattr(self.busy, "now", False):
            return
        name = arguments[1 if event == "os.rename" else 0]
        with self._unheard(), suppress(OSError, TypeError, ValueError):
            path = Path(os.fsdecode(name))
            if event == "os.rename" or (event == "open" and arguments[2] & _WRITES):
                if path.suffix != ".pyc" and self._is_users(path := normalised(path)):
                    self.written |= {key_of(x, self.home) for x in (path, path.parent)}
                return
            if path.suffix == ".pyc":
                path = Path(importlib.util.source_from_cache(str(path)))
            if self._is_users(path := normalised(path)):
                self._note(event, path)

    def _note(self, event: str, path: Path) -> None:
        if event in ("os.listdir", "os.scandir"):
            searched = path == self.home or path in (Path(x).resolve() for x in sys.path)
            self.add([] if searched or any(path.glob("*.py")) else [path])
        elif not path.is_dir():
            paths = model_parts(path) if event == "etude.model" else [path]
            self.opened |= {key_of(x, self.home) for x in paths}
            self.add(paths)

    def _is_users(self, path: Path) -> bool:
        if is_installed(path) or "__pycache__" in path.parts:
            return False
        if any(map(path.resolve().is_relative_to, self.folders)):
            return False
        hidden = any(x.startswith(".") or x.endswith("-info") for x in path.parts)
        system = hidden or any(map(path.is_relative_to, _SYSTEM))
        return path.is_relative_to(self.home) or not system


_EVENTS = {"open", "os.rename", "os.listdir", "os.scandir", "ctypes.dlopen", "etude.model"}


@functools.cache
def _watcher(home: Path) -> _Watcher:
    """Start watching, for the rest of this process's life.

    Modules are imported once, so what one job has read counts for all later ones. A process that
    watches is therefore given the jobs of only one task.
    """
    watcher = _Watcher(home)
    sys.addaudithook(watcher.hear)
    for kind, name in ((mujoco.MjModel, "from_xml_path"), (mujoco.MjSpec, "from_file")):
        setattr(kind, name, staticmethod(_announced(getattr(kind, name))))
    return watcher


def _announced(load: Callable[..., Any]) -> Callable[..., Any]:
    """MuJoCo opens a model's files itself, which Python does not hear of."""

    def announce_and_load(filename: str, *rest: Any, **named: Any) -> Any:
        sys.audit("etude.model", filename)
        return load(filename, *rest, **named)

    return announce_and_load
