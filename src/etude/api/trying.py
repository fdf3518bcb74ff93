"""Sittings of PILCO: on a task that it can try for itself, and on a rig that only the user can."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from etude.api.configuration import Plan
from etude.api.playing import load
from etude.api.sitting import Sitting
from etude.bodies.rig import Rig
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.files import write_bytes
from etude.core.interrupts import deferred_signals
from etude.core.judge import Judge
from etude.core.narrowed import Narrowed
from etude.core.run import Run
from etude.core.settings import PYTHON
from etude.core.task import Task
from etude.reports.progress import Progress

_RIG_COPY = "inputs/rig.toml"
_FOR_SIMULATORS = {
    "first",
    "abort",
    "eval_episodes",
    "test_episodes",
    "parameters",
    "hide",
    "actions",
}


class Trials(Sitting):
    def set_up(self, stack: ExitStack) -> None:
        settings = self.plan.settings
        task, other = self.players(stack, episodes := settings.eval_episodes)
        if task.copies > 1:
            raise UsageError("PILCO runs one trial at a time. Give a single environment.")
        narrow = settings.hide, self.materials.actions
        self.make_learner(Narrowed(task, *narrow) if any(narrow) else task)
        self.plan.refuse_idle(self.given, self.discrete)
        if other:
            self.judge = Judge(
                other, settings.seed, episodes, settings.test_episodes, chooses=False
            )
        if "first" in self.given:
            self._first_controller()

    def make_learner(self, task: Task) -> None:
        from etude.methods.compute import cache_compiled_code
        from etude.methods.pilco.learner import Pilco
        from etude.methods.pilco.system import System

        settings, self.task, self.discrete = self.plan.settings, task, task.actions.discrete
        for name in ("cost", "starts"):
            if getattr(settings, name) not in (None, "rewards"):
                self.function(name)
        cache_compiled_code()
        first = self._first_controller if settings.first else None
        self.learner = Pilco(System(task, settings, self.objects), first, self.threads)

    def _first_controller(self) -> Any:
        from etude.methods.pilco.learner import controller_of

        named, actions = self.plan.settings.first, self.task.actions
        first: Any = self.function("first") if named.startswith(PYTHON) else load(named)
        if hasattr(first, "stages"):
            first.require_fit(self.task)
            return controller_of(first)

        def control(row: Any) -> Any:
            action = np.ravel(np.asarray(first(row), float))
            if len(action) != len(actions.names):
                raise UsageError(f"first gave {len(action)} numbers, and the task takes {actions}.")
            return action

        return control

    def driver(self, run: Run) -> Driver:
        return Driver(run, self.plan.settings, self.learner, self.judge, self.started)

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        from etude.methods.pilco.history import history, recording

        if driver.spent:
            recording(self.learner, driver.state).save(run.trials_file)
        return history(self.learner, driver.state)


class RigWork(Trials):
    @staticmethod
    def stored_source(run: Run, plan: Plan, given: Any) -> Path:
        return run.path / _RIG_COPY

    def set_up(self, stack: ExitStack) -> None:
        settings, self.rig = self.plan.settings, Rig(Path(self.source))
        self.rig.name, self.declaration = self.plan.task, self.rig.path.read_bytes()
        budgets = {name for name in ("trials", "minutes") if getattr(settings, name)}
        for name in (self.given.keys() & _FOR_SIMULATORS) | budgets:
            raise UsageError(f"You run a rig's trials yourself, so leave {name} unset.")
        if not settings.goal and settings.cost in (None, "rewards"):
            raise UsageError(f"{self.rig.path} needs a goal, such as goal = {{ angle = 3.14 }}.")
        self.make_learner(self.rig)
        self.named: list[Path] = self.rig.logs() if "algo" in self.given else []
        self.told = [Path(x) for x in self.objects.get("logs", ())]
        self._logs = [self._read(path) for path in (*self.named, *self.told)]

    def _read(self, path: Path) -> Any:
        from etude.methods.pilco.logs import Log

        return Log(path, self.rig, self.learner.system.known.periods)

    def check_budget(self, driver: Driver, resuming: bool) -> None:
        """There is none. What is checked is that no log is counted twice, or silently missing."""
        from etude.methods.pilco.learner import trials_of

        if resuming and not (driver.run.finished or self._logs or "algo" in self.given):
            raise UsageError(
                f"{driver.run.path} was stopped before it had learned from its logs. Give them "
                "again: repeat the `etude pilco` command, with --resume."
            )
        known, self.new = trials_of(driver.state), list[Any]()
        for log in self._logs:
            fresh = [x for x in log.trials if not any(_same(x, y) for y in (*known, *self.new))]
            if not fresh and log.path in self.told and "algo" not in self.given:
                raise UsageError(
                    f"{driver.run.path} has already been told {log.path}, or the start of it."
                )
            self.new += fresh
            self.files += [log.path] * bool(fresh)
        self.learner.check_size([*known, *self.new])

    def require_same(self, run: Run) -> None:
        if (copy := run.path / _RIG_COPY).exists():
            old, new = ((x.observations, x.actions, x.dt, x.horizon) for x in (Rig(copy), self.rig))
            if old != new:
                raise UsageError(
                    f"{run.path} was started with other columns, limits or timing than "
                    f"{self.rig.path} has. Choose another --out, and give it all the logs."
                )

    def learn(self, driver: Driver, progress: Progress, until: float) -> bool:
        write_bytes(driver.run.path / _RIG_COPY, self.declaration)
        for note in (note for log in self._logs for note in log.notes):
            progress.say(note)
        with deferred_signals():
            result = driver.run.result_file
            earlier = result.read_bytes() if result.exists() else None
            driver.prepare_folder()
            if earlier:  # it stands, should the new logs turn out to be of no use
                write_bytes(result, earlier)
            if self.new:
                driver.advance(lambda x, _: self.learner.tell(x, self.new), lambda _: None, True)
        return True


def _same(a: Any, b: Any) -> bool:
    """Whether one is the other, or its start: a log may have grown, and its ticks moved."""
    rows = min(len(a.actions), len(b.actions)) - 1
    pairs = [(x[:rows], y[:rows]) for x, y in zip(a[:2], b[:2], strict=True)]
    steps = (np.nanmean(np.abs(np.diff(x[: rows + 1], axis=0)), 0) for x in a[:2])
    gaps = (np.nanmean(np.abs(x - y), 0) for x, y in pairs)
    return all((gap <= 0.01 * step).all() for gap, step in zip(gaps, steps, strict=True))
