"""Roster: a study's jobs with all that they need, handed to a pool and taken back."""

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from etude.api.inputs import PATH_SETTINGS, content_digest, input_files, is_installed, is_on_layout
from etude.bodies import myo
from etude.bodies.catalogue import stored_task
from etude.core.errors import BusyError, EtudeError, UsageError, prefixed
from etude.core.files import PathLike, has_suffix, write_bytes
from etude.core.run import Run
from etude.studies import checks, folders, labour, reads
from etude.studies.design import Design, Job, Trial
from etude.studies.outcomes import FAILURE, outcome_of
from etude.studies.pools import ClusterPool, Pool, dispatch
from etude.studies.processes import JobProcess, at_home
from etude.studies.watching import key_of


class Roster:
    """Use it as a context manager: it may hold a process in which the user's modules are tried."""

    def __init__(
        self, design: Design, out: PathLike | None, allowed: Sequence[str], cores: int
    ) -> None:
        self.design, self.cores, self.file = design, cores, design.path.resolve()
        self.home, self._process = self.file.parent, JobProcess()
        self.modules = {x.rpartition(":")[0] for x in design.tasks} - {""}
        with prefixed(f"{design.path},"), at_home(self.home):
            for task in design.tasks:
                if task.rpartition(":")[0] not in allowed:
                    stored_task(
                        task, None, told="The study names", remedy="allow it with --allow MODULE"
                    )
            self.declared = self._declared()
        trials, declared = list(design.trials()), labour.digest(self.declared)
        try:
            loaded = self._check(checks.load, design, trials, declared)
            self.settings = {id(x): own for x, (own, _) in zip(trials, loaded, strict=True)}
            jobs = [y for x, (_, code) in zip(trials, loaded) for y in design.jobs(x, code)]  # noqa: B905
            self.shown_folder = folders.study_folder(self.file, jobs, out)
            self.folder, self._first = self.shown_folder.resolve(), jobs
            self.find_runs()
        except BaseException:
            self._process.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def _check(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The caller's process may hold another module of the same name, and must not gain one."""
        with prefixed(f"{self.design.path},"):
            if not self.modules:
                return function(self.home, *arguments)
            try:
                return self._process.submit(None, function, self.home, *arguments).result()
            except BrokenExecutor as error:
                raise EtudeError(
                    f"A task of {self.design.path} crashed its process while it was being made. "
                    "Try it by itself, with `etude check`."
                ) from error

    def _declared(self) -> labour.Parcel:
        """The study's `files` and its tasks' modules, but none of its runs."""
        roots = {x.partition(".")[0] for x in self.modules if x.partition(".")[0].isidentifier()}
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
        return labour.pack(self.home, found)

    def find_runs(self) -> None:
        """Give each job the first of its folders that is empty, or was made from today's files."""
        self._digest, self.named = functools.cache(content_digest), dict[Hashable, list[Path]]()
        with at_home(self.home):
            for trial in (x.trial for x in self._first):
                if (group := self._group(trial)) not in self.named:
                    self.named[group] = input_files(trial.task, trial.settings)
        self._outputs = reads.outputs_of(self.folder) if any(self.named.values()) else set()
        runs = ((x.trial.task, Run(self.folder / x.folder)) for x in self._first)
        self._growing = {k for k, x in runs if not x.finished or (x.path / reads.RECORD).exists()}
        """The tasks that have, or will have, runs which etude 0.6 did not finish."""
        self.jobs = [self._current(job) for job in self._first]

    def _group(self, trial: Trial) -> Hashable:
        return trial.task, *(str(self.settings[id(trial)].get(x)) for x in PATH_SETTINGS)

    def _current(self, job: Job) -> Job:
        method, _, seed = job.folder.rpartition("/")
        later = (job._replace(folder=f"{method}-{i}/{seed}") for i in itertools.count(2))
        return next(x for x in itertools.chain([job], later) if not self.change_since(x))

    def change_since(self, job: Job) -> str | None:
        """Name something that the job's run read and that is different now, if there is any."""
        run, named = Run(self.folder / job.folder), self.named[self._group(job.trial)]
        if record := reads.read_record(run):
            return reads.first_change(run, record, named, self.home, self._digest, self._outputs)
        return self._change_without_record(run, job.trial.task, named)

    def _change_without_record(self, run: Run, task: str, named: Sequence[Path]) -> str | None:
        """For a run of etude 0.6, whose folder is named after only its task file and `declared`."""
        if not (started := run.path / "provenance.jsonl").exists():
            return None
        if task in self._growing and (
            myo.claims(task.rpartition(":")[2]) or has_suffix(task, ".toml")
        ):
            return "the score's definition"  # new runs could not be compared with it
        if has_suffix(task, ".cfg") and run.policy_file.exists():
            return None if is_on_layout(run, self.home / task) else task
        for path in [] if has_suffix(task, ".toml") else named:
            key = key_of(path, self.home)
            if key not in self.declared and path.stat().st_mtime > started.stat().st_mtime:
                return key
        return None

    def order(self, job: Job) -> labour.Order:
        settings = self.settings[id(job.trial)]
        own = {"seed": job.seed, "threads": min(settings["threads"], self.cores)}
        return labour.Order(job.trial.task, settings | own, job.analyses)

    def is_done(self, job: Job) -> bool:
        return labour.is_done(Run(self.folder / job.folder), job.analyses)

    def rehearse(self, left: Sequence[Job]) -> None:
        """Try the settings of those jobs; or of all, if the study file is new or has changed."""
        jobs = left if folders.holds_copy(self.folder, self.file) else self.jobs
        if trials := {id(x.trial): (x.trial, self.settings[id(x.trial)]) for x in jobs}:
            self._check(checks.rehearse, list(trials.values()))
        self._process.close()

    def mark(self) -> None:
        folders.mark(self.folder, self.file)

    def _needs(self) -> labour.Parcel:
        """The files that go with each job to a worker that shares none."""
        named = {x for own in self.named.values() for x in own if x.is_relative_to(self.home)}
        named = {x for x in named if not is_installed(x) and not _in_a_study(x, self.home)}
        extra = [x for x in named if key_of(x, self.home) not in self.declared]
        if sum(x.stat().st_size for x in extra) > labour.MAX_PARCEL_BYTES:
            raise UsageError(
                f"The tasks of {self.design.path} name over 200 MB of files, which is too much to "
                "send to workers. Move the large ones to a folder that the workers can read too."
            )
        return self.declared | labour.pack(self.home, extra)

    def carry_out(self, pool: Pool, jobs: Sequence[Job], say: Callable[[str], None]) -> None:
        remote = isinstance(pool, ClusterPool)
        needs = self._needs() if remote else {}

        def group(job: Job) -> Hashable:
            return self._group(job.trial) if self.named[self._group(job.trial)] else None

        def call(job: Job) -> tuple[Any, ...]:
            run = self.folder / job.folder
            (run / FAILURE).unlink(missing_ok=True)
            if remote:  # without a checkpoint, what is there is only the start of a delivery
                sent = labour.pack(run) if Run(run).checkpoint_file.exists() else {}
                return labour.work_remotely, self.order(job), sent, needs, group(job)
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

        for count, (job, error) in enumerate(dispatch(pool, jobs, call, settle, group), 1):
            if error:
                write_bytes(self.folder / job.folder / FAILURE, _cause(error).encode())
            done = outcome_of(job, self.folder)
            news = f"failed: {done.reason}" if done.reason else f"{done.measure} {done.value:.4g}"
            news = "another process has it" if done.status == "unfinished" else news
            say(
                f"{count:>4}/{len(jobs)}  {job.trial.task}, {job.trial.method}, "
                f"seed {job.seed}: {news}"
            )

    def require_unchanged(self, made: Sequence[Job]) -> None:
        """After the work: refuse to report runs whose inputs changed while they were being made."""
        self.find_runs()
        for change in filter(None, map(self.change_since, made)):
            raise EtudeError(
                f"The runs in {self.shown_folder} read another {change} than there is here now: it "
                "changed while they ran, or a worker's copy differs. Run the study again."
            )


def _cause(error: BaseException) -> str:
    """Explain in one line why a job gave no result."""
    if isinstance(error, BrokenExecutor):
        how = re.search(r"\{(.*?)\}", str(error))
        return f"Its process crashed or was killed each time{f', with {how[1]}' if how else ''}."
    return " ".join(f"Its worker gave no result: {type(error).__name__}: {error}".split())


def _in_a_study(file: Path, home: Path) -> bool:
    return any((home / x / folders.MARK).exists() for x in file.relative_to(home).parents[:-1])
