"""One job, as a worker does it: in the study's own folder, or on a machine that shares no files."""

import hashlib
import json
import math
import multiprocessing
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Hashable, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from etude.api.analysis_files import save_analysis, saved_analyses
from etude.api.configuration import stored_plan
from etude.api.diagnosing import Request, diagnose
from etude.api.learners import new_sitting, stored_sitting
from etude.api.playing import eval
from etude.core.errors import BusyError, EtudeError, UsageError
from etude.core.files import PARTIAL, VERSIONS, write_bytes, write_json
from etude.core.run import Run
from etude.studies.processes import JobProcess, at_home
from etude.studies.reads import recorded

Parcel: TypeAlias = dict[str, bytes]
"""Files by their paths within a folder."""

SHIFT_SECONDS = 300.0
"""A remote run comes home this often, so that a study that is stopped loses no more."""
MAX_PARCEL_BYTES = 2e8
_ONE_AT_A_TIME = threading.Lock()
"""A Dask worker's threads share one folder and one process for their jobs."""
_PROCESS = JobProcess()
_HOME: dict[str, tempfile.TemporaryDirectory[str]] = {}


class Order(NamedTuple):
    task: str
    settings: dict[str, Any]
    analyses: tuple[Request, ...]


def analysis_of(run: Run, request: Request) -> dict[str, Any] | None:
    """The saved answer to just this request, about the finished run on its own task."""
    asked = json.loads(json.dumps(request.to_dict()))
    for found in saved_analyses(run.analysis_file(request.kind)):
        with suppress(LookupError, EtudeError):
            steps = run.result["steps"]
            about = found["request"], found["task"], found.get("run_steps", steps)
            if about == (asked, run.result["task"], steps):
                return found
    return None


def novice_of(run: Run) -> float | None:
    """The score, or else the return, before any learning. A run's own log starts later."""
    with suppress(OSError, ValueError, LookupError):
        return float(json.loads(run.analysis_file("novice").read_bytes())["value"])
    return None


def is_done(run: Run, analyses: tuple[Request, ...]) -> bool:
    finished = run.finished and novice_of(run) is not None
    return finished and all(analysis_of(run, x) for x in analyses)


def work(order: Order, folder: Path, home: Path, pause: float = math.inf) -> str | None:
    """Train or continue the run, then analyse it. Returns why it failed, if it did.

    Tasks find their modules and models in `home`.
    """
    run = Run(folder)
    try:
        with at_home(home), run.locked(), recorded(run, order.task, order.settings, home):
            if not run.finished:
                _train(order, run, pause)
            if run.finished:
                _analyse(order, run)
    except BusyError:
        return None
    except EtudeError as error:
        return str(error)
    except Exception:  # a user's environment may raise anything
        return traceback.format_exc()
    finally:
        if jax := sys.modules.get("jax"):  # or a worker would keep the code of all its jobs
            jax.clear_caches()
    return None


def _train(order: Order, run: Run, pause: float) -> None:
    with ExitStack() as stack:
        if run.checkpoint_file.exists():
            plan = stored_plan(run.config | {"threads": order.settings["threads"]})
            sitting = stored_sitting(stack, run, plan, order.task, time.monotonic())
        else:
            sitting = new_sitting(stack, order.task, order.settings, time.monotonic())
        sitting.work(run, [], report=False, quiet=True, pause=pause)


def _played(order: Order, run: Run) -> float:
    """The first snapshot's score, or else its return."""
    config, threads = run.config, order.settings["threads"]
    how = {"episodes": config["eval_episodes"], "noise": config.get("eval_noise", 0.0)}
    found = eval(run.snapshot_file(0), task=order.task, seed=config["seed"], threads=threads, **how)
    # Skill chaining scores any task, by its goal, which a policy without weights does not find.
    return found.get("score", 0.0 if "score" in run.result else found["return"])


def _analyse(order: Order, run: Run) -> None:
    threads = order.settings["threads"]
    if novice_of(run) is None:
        value = run.result["novice"] if "novice" in run.result else _played(order, run)
        write_json(run.analysis_file("novice"), {"format": VERSIONS["analysis"], "value": value})
    for request in order.analyses:
        if not analysis_of(run, request):
            found = diagnose(run, request, order.task, threads, lambda _: None)
            save_analysis(run.analysis_file(request.kind), found)


def work_remotely(
    order: Order, run: Parcel, needs: Parcel, group: Hashable
) -> tuple[str | None, Parcel]:
    """As `work`, on copies, for one shift. Returns the run's folder as it then is, too.

    The job has a child process, so that a crash cannot take the Dask worker with it.
    """
    multiprocessing.current_process().daemon = False  # or one under a nanny could have no child
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="etude-") as name:
        _unpack(run, folder := Path(name))
        home = _home_for(needs)
        future = _PROCESS.submit((home, group), work, order, folder, home, SHIFT_SECONDS)
        if isinstance(error := future.exception(), BrokenExecutor):
            raise BrokenExecutor(str(error))
        return f"Its process stopped: {error!r}" if error else future.result(), pack(folder)


def _home_for(needs: Parcel) -> Path:
    """A folder with those files, in place of an earlier study's."""
    if (code := digest(needs)) not in _HOME:
        _HOME.clear()
        _HOME[code] = tempfile.TemporaryDirectory(prefix="etude-")
        _unpack(needs, Path(_HOME[code].name))
    return Path(_HOME[code].name).resolve()


def files_in(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Those that match, and all within the folders that do."""
    matches = (x for pattern in patterns for x in folder.glob(pattern))
    files = (x for match in matches for x in (match, *match.rglob("*")) if x.is_file())
    return [x for x in files if x.name != ".lock" and x.suffix not in (".pyc", PARTIAL)]


def pack(folder: Path, files: Iterable[Path] | None = None) -> Parcel:
    files = files_in(folder, "*") if files is None else files
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in files}


def digest(parcel: Parcel) -> str:
    codes = [(name, hashlib.sha256(parcel[name]).hexdigest()) for name in sorted(parcel)]
    return hashlib.sha256(repr(codes).encode()).hexdigest()


def _unpack(parcel: Parcel, folder: Path) -> None:
    """A run's checkpoint and then its result go last, so a folder never claims more than it has."""
    last = {"checkpoint.safetensors": 1, "result.json": 2}
    for name in sorted(parcel, key=lambda x: last.get(x, 0)):
        if not (file := folder / name).resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{name} lies outside the folder that it was sent for.")
        if not (file.exists() and file.read_bytes() == parcel[name]):
            write_bytes(file, parcel[name])


def take_back(parcel: Parcel, run: Run) -> None:
    with run.locked():
        _unpack(parcel, run.path)
        for chunk in run.path.glob("chunks/*"):
            if f"chunks/{chunk.name}" not in parcel:
                chunk.unlink()
