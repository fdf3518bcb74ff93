"""Roster: a study's jobs with all that they need, handed to a pool and taken back."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

from etude.bodies.catalogue import batched_class, stored_task
from etude.core.errors import BusyError, UsageError, prefixed
from etude.core.files import has_suffix, write_bytes
from etude.core.run import Run
from etude.studies import labour
from etude.studies.checks import Checker
from etude.studies.design import Design, Job
from etude.studies.outcomes import FAILURE, outcome_of
from etude.studies.pools import ClusterPool, Pool, dispatch

MARK = ".study"


class Roster:
    def __init__(self, design: Design, folder: Path, allowed: Sequence[str], cores: int) -> None:
        self.cores = cores
        self.design, self.folder, self.home = design, folder, design.path.resolve().parent
        self.checker, self.jobs = Checker(design), list[Job]()
        self.settings: dict[int, dict[str, Any]] = {}
        with self._at_home():
            modules = {x.rpartition(":")[0] for x in design.tasks} - {""}
            for task in design.tasks:
                if task.rpartition(":")[0] not in allowed:
                    stored_task(
                        task, None, told="The study names", remedy="allow it with --allow MODULE"
                    )
            self.needs, models = self._needs(modules)
            own = {task: _files_digest(task) for task in design.tasks}
            for trial in design.trials():
                self.settings[id(trial)], digest = self.checker.loaded(trial)
                self.jobs += design.jobs(trial, digest + models + own[trial.task])

    @contextmanager
    def _at_home(self) -> Iterator[None]:
        sys.path.append(str(self.home))
        try:
            with prefixed(f"{self.design.path},"), chdir(self.home):
                yield
        finally:
            sys.path.remove(str(self.home))

    def _needs(self, modules: set[str]) -> tuple[labour.Parcel, str]:
        """The study's files and its tasks' modules, but none of its runs; and a digest."""
        roots = {x.partition(".")[0] for x in modules if x.partition(".")[0].isidentifier()}
        found = labour.files_in(
            self.home, [x for root in roots for x in (f"{root}.py", f"{root}/**/*.py")]
        )
        own = self.home / self.design.path.name
        for pattern in self.design.files:
            matches = []
            with suppress(ValueError, NotImplementedError, IndexError):  # not a relative pattern
                matches = (
                    [] if ".." in Path(pattern).parts else labour.files_in(self.home, [pattern])
                )
            if not (matches := [x for x in matches if x != own and not _in_a_study(x, self.home)]):
                raise UsageError(f"in files: {pattern!r} is nothing within the file's own folder.")
            if sum(x.stat().st_size for x in matches) > labour.MAX_PARCEL_BYTES:
                raise UsageError(f"in files: {pattern!r} is over 200 MB. Name fewer files.")
            found += matches
        parcel = labour.pack(self.home, found)
        return parcel, labour.digest(parcel)

    def order(self, job: Job) -> labour.Order:
        settings = self.settings[id(job.trial)]
        own = {"seed": job.seed, "threads": min(settings["threads"], self.cores)}
        return labour.Order(job.trial.task, settings | own, job.analyses)

    @property
    def was_checked(self) -> bool:
        copy = self.folder / "study.toml"
        return copy.exists() and copy.read_bytes() == self.design.path.read_bytes()

    def is_done(self, job: Job) -> bool:
        return labour.is_done(Run(self.folder / job.folder), job.analyses)

    def rehearse(self, jobs: Sequence[Job]) -> None:
        with self._at_home():
            for job in jobs:
                self.checker.rehearse(job.trial, self.settings[id(job.trial)])

    def mark(self) -> None:
        write_bytes(self.folder / MARK, b"")
        write_bytes(self.folder / "study.toml", self.design.path.read_bytes())

    def carry_out(self, pool: Pool, jobs: Sequence[Job], say: Callable[[str], None]) -> None:
        remote = isinstance(pool, ClusterPool)

        def call(job: Job) -> tuple[Any, ...]:
            run = self.folder / job.folder
            (run / FAILURE).unlink(missing_ok=True)
            if remote:  # without a checkpoint, what is there is only the start of a delivery
                sent = labour.pack(run) if Run(run).checkpoint_file.exists() else {}
                return labour.work_remotely, self.order(job), sent, self.needs
            return labour.work, self.order(job), run, self.home

        def settle(job: Job, result: Any) -> bool:
            run, (reason, parcel) = (
                Run(self.folder / job.folder),
                result if remote else (result, None),
            )
            try:
                if parcel is not None:
                    labour.take_back(parcel, run)
            except BusyError:
                return True
            if reason:
                write_bytes(run.path / FAILURE, reason.encode())
            return bool(reason) or not remote or self.is_done(job)

        for count, (job, error) in enumerate(dispatch(pool, jobs, call, settle), 1):
            if error:
                cause = " ".join(
                    f"Its worker gave no result: {type(error).__name__}: {error}".split()
                )
                write_bytes(self.folder / job.folder / FAILURE, cause.encode())
            done = outcome_of(job, self.folder)
            news = f"failed: {done.reason}" if done.reason else f"{done.measure} {done.value:.4g}"
            news = "another process has it" if done.status == "unfinished" else news
            say(
                f"{count:>4}/{len(jobs)}  {job.trial.task}, {job.trial.method}, "
                f"seed {job.seed}: {news}"
            )


def _files_digest(task: str) -> str:
    """Of a task file and its model, so that a change to either starts new runs."""
    design = getattr(batched_class(task), "design", None) if has_suffix(task, ".toml") else None
    return labour.digest(design.files) if design else ""


def _in_a_study(file: Path, home: Path) -> bool:
    return any((home / folder / MARK).exists() for folder in file.relative_to(home).parents[:-1])
