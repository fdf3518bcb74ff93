"""What each run of a study has read, so that it counts as done only while all of that is the same.

A worker starts from the files that the task's sources name, and adds each file and environment
variable that is read while it works. The run keeps their digests in `reads.json`.
"""

import functools
import json
import os
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from etude.api.inputs import input_files
from etude.core import files
from etude.core.errors import EtudeError
from etude.core.run import Run
from etude.methods.catalogue import BUDGET
from etude.studies.watching import VARIABLE, Watcher, key_of, value_digest, watch_process

RECORD = "reads.json"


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
        if key.startswith(VARIABLE):
            if value_digest(os.environ, key) != then:
                return key
            continue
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
    watcher = watch_process(home) if (first := named()) else Watcher(home)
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
