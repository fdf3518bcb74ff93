"""Sitting: one stretch of work on a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etude.api.configuration import Plan
from etude.api.materials import Gathered, require_same
from etude.api.showing import write_report
from etude.bodies.catalogue import (
    TaskSource,
    batched_class,
    definition_of,
    file_label,
    make_player,
    run_task,
)
from etude.bodies.engine import caught_warnings
from etude.core.board import require_tensorboard
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.files import write_bytes
from etude.core.judge import Examiner, Unexamined
from etude.core.policy import TASK_COPY
from etude.core.run import Run
from etude.core.settings import PYTHON
from etude.core.task import Task
from etude.core.threads import thread_budget
from etude.reports.progress import Progress

_SUBCLASS_COPY = "inputs/model.zip"


class Sitting(ABC):
    """Making one finds every mistake before a file is written. A subclass sets up one method."""

    discrete = False
    """Whether the task's actions are."""
    judge: Examiner = Unexamined()

    def __init__(
        self, stack: ExitStack, source: Any, plan: Plan, gathered: Gathered, started: float
    ) -> None:
        # A file is read once, as it may change during the run.
        self.source: Any = (batched_class(source) if file_label(source) else None) or source
        self.plan, self.started = plan, started
        self.given, self.materials, self.files, self.objects = gathered
        self.threads = stack.enter_context(thread_budget(plan.settings.threads))
        stack.enter_context(caught_warnings())
        if plan.settings.tensorboard:
            require_tensorboard()
        self.tasks = stack.enter_context(ExitStack())
        """Closes the tasks. That happens before the report, which opens one of its own."""
        self.set_up(stack)
        self.plan.refuse_idle(self.given, self.discrete)
        stack.enter_context(thread_budget(self.threads))

    @staticmethod
    def stored_source(run: Run, plan: Plan, given: TaskSource | None) -> Any:
        return run_task(run, given)

    @abstractmethod
    def set_up(self, stack: ExitStack) -> None:
        """Make the task and the learner."""

    @abstractmethod
    def driver(self, run: Run) -> Driver: ...

    @abstractmethod
    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        """The method's own entries in result.json. It may write files of its own too."""

    def players(self, stack: ExitStack, episodes: int) -> tuple[Task, Task | None]:
        """One copy of the task to learn on; and another task for so many episodes, if any."""
        task = self.tasks.enter_context(make_player(self.source, 1, self.plan.settings.parameters))
        return task, self.judged(stack, task, episodes) if episodes else None

    def judged(self, stack: ExitStack, task: Task, episodes: int) -> Task:
        """Return a task to evaluate on. It shares a user's environment with `task`."""
        parameters = self.plan.settings.parameters
        if not hasattr(task, "lend"):
            return self.tasks.enter_context(make_player(self.source, episodes, parameters))
        other: Task = task.lend()
        other.set_parameters(parameters)
        return other

    def function(self, name: str) -> Any:
        """The one that this setting names."""
        if name not in self.objects:
            made = getattr(self.plan.settings, name).removeprefix(PYTHON)
            raise UsageError(
                f"This run's {name} is a Python function ({made}), which a file cannot hold. Pass "
                "it again to the call that began the run, with resume=True; or to etude.tell, "
                "for a rig."
            )
        return self.objects[name]

    def require_same(self, run: Run) -> None:
        """Refuse to continue a run that was started with other files."""
        require_same(run, self.materials)
        given = definition_of(self.source)
        if given and isinstance(given, str) and run.policy_file.is_file():
            self._require_same_task(run, "layout", run.policy.definition.split() == given.split())

    def _require_same_task(self, run: Run, what: str, same: bool) -> None:
        if not same:
            raise UsageError(
                f"{run.path} was started on another {what} than {self.plan.task} now is. Undo the "
                "change; or use `etude resume` without a task, which takes the run's own copy; or "
                "choose another --out."
            )

    def _model_copy(self, run: Run) -> tuple[Path, Any]:
        """Where the run keeps a user's model; and its design, if that is the same as before.

        A subclass's goes by another name, as those files alone do not rebuild it.
        """
        design = getattr(batched_class(self.source), "design", None)
        copies = [run.path / TASK_COPY, run.path / _SUBCLASS_COPY]
        own = copies[not definition_of(self.source)]
        for copy in filter(Path.is_file, copies):
            same = design and copy == own and design.has_files_of(copy.read_bytes(), str(run.path))
            self._require_same_task(run, "task or model", bool(same))
        return own, design

    def learn(self, driver: Driver, progress: Progress, until: float) -> bool:
        """Says whether there is a result to write."""
        progress.say(f"Writing to {driver.run.path}. If stopped, `etude resume` continues it.")
        driver.train(progress.show, until)
        return driver.progress() >= 1

    def check_budget(self, driver: Driver, resuming: bool) -> None:
        run, settings = driver.run, driver.settings
        if not (settings.budget or settings.minutes):
            raise UsageError(f"The run has no budget. Give {settings.unit} or minutes.")
        used = {settings.unit: driver.spent, "minutes": driver.ledger.seconds / 60}
        for name, spent in used.items():
            budget = getattr(settings, name)
            if resuming and budget and budget <= spent and budget != run.config.get(name):
                raise UsageError(
                    f"{run.path} has already taken {round(spent, 2):,} {name}. A budget counts "
                    "from the run's start, so ask for more than that."
                )

    def begin(self, run: Run, inputs: Sequence[Path]) -> Driver:
        copy, design = self._model_copy(run)
        resuming, driver = run.used, self.driver(run)
        self.resumed_from = driver.spent if resuming else None
        self.check_budget(driver, resuming)
        run.write_config(self.plan.config(self.discrete))
        self.materials.save(run.path)
        if design and not copy.exists():
            write_bytes(copy, design.archive)
            inputs = [*inputs, copy]
        run.note_start(self.threads, [*inputs, *self.files])
        return driver

    def work(
        self, run: Run, inputs: Sequence[Path], report: bool, quiet: bool, pause: float = math.inf
    ) -> Run:
        """After `pause` seconds, leave the run unfinished."""
        driver = self.begin(run, inputs)
        with Progress(f"{self.plan.task} {self.plan.algo}", quiet) as progress:
            finished = self.learn(driver, progress, self.started + pause)
        if finished:
            self.conclude(driver, report)
        return run

    def conclude(self, driver: Driver, report: bool) -> None:
        run, plan = driver.run, self.plan
        what = {"task": plan.task, "algo": plan.algo, "seed": plan.settings.seed}
        how = {"resumed_from": self.resumed_from} | self.account(run, driver)
        run.write_result(what | how | driver.result())
        if report:
            self.write_report(run)
        elif driver.spent != self.resumed_from:
            run.report_file.unlink(missing_ok=True)  # it shows an earlier result

    def write_report(self, run: Run) -> None:
        self.tasks.close()
        write_report(run, run.report_file, self.source, self.threads)
