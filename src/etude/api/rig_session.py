"""PILCO on a rig: the user runs each trial, and the run learns from its log."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etude.api.configuration import Plan
from etude.api.trying import Trials
from etude.bodies.rig import Rig
from etude.core.driver import Driver
from etude.core.errors import EtudeError, UsageError
from etude.core.files import write_bytes
from etude.core.interrupts import deferred_signals
from etude.core.run import Run
from etude.core.trees import Loose
from etude.methods.pilco.duplicates import Logged, find_earlier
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


class RigWork(Trials):
    @staticmethod
    def stored_source(run: Run, plan: Plan, given: Any) -> Path:
        return run.path / _RIG_COPY

    def set_up(self, stack: ExitStack) -> None:
        from etude.methods.pilco.logs import Log

        settings, self.rig = self.plan.settings, Rig(Path(self.source))
        self.rig.name, self.declaration = self.plan.task, self.rig.path.read_bytes()
        budgets = {name for name in ("trials", "minutes") if getattr(settings, name)}
        for name in (self.given.keys() & _FOR_SIMULATORS) | budgets:
            raise UsageError(f"You run a rig's trials yourself, so leave {name} unset.")
        if not settings.goal and settings.cost in (None, "rewards"):
            raise UsageError(f"{self.rig.path} needs a goal, such as goal = {{ angle = 3.14 }}.")
        self.settle_episodes(simulated=True)  # the config has them, though a rig plays none
        self.make_learner(self.rig)
        self.telling = "algo" not in self.given
        paths = [*(() if self.telling else self.rig.logs()), *self.objects.get("logs", ())]
        unique = {Path(x).resolve(): Path(x) for x in paths}.values()
        self.logs = [Log(path, self.rig, self.learner.system.known.periods) for path in unique]

    def check_budget(self, driver: Driver, resuming: bool) -> None:
        """A rig has no budget. Sort its logs into new trials and those that the run has."""
        run, state = driver.run, driver.state
        waiting = state.waiting.get("logs", {})
        if resuming and self.telling and not (run.finished or self.logs or waiting):
            raise UsageError(
                f"{run.path} was stopped before it had learned from its logs. Give them "
                "again: repeat the `etude pilco` command, with --resume."
            )
        self.notes: list[str] = run.result.get("notes", []) if run.finished else []
        self.said = len(self.notes)
        self.kept = [state.trials[str(i)] for i in range(len(state.trials))]
        self.new = [waiting[str(i)] for i in range(len(waiting))]
        for log in self.logs:
            used = [self._take(x, log.path) for x in log.logged]
            if self.telling and not any(used):
                raise UsageError(
                    f"{run.path} has already been told the rows of {log.path}. Nothing was "
                    "changed; repeat the command without that log."
                )
            self.files += [log.path] * any(used)
            self.notes += log.notes * any(used)
        self.learner.check_size([Logged.stored(x).trial for x in (*self.kept, *self.new)])

    def _take(self, logged: Logged, path: Path) -> bool:
        """Add a trial to `new` unless the run has it. Return whether it is yet to be learned."""
        known = [Logged.stored(x) for x in (*self.kept, *self.new)]
        if found := find_earlier(logged, known):
            index, longer = found
            earlier, place = known[index].log or "an earlier log", index - len(self.kept)
            if not longer:
                if place >= 0 or earlier != logged.log:
                    self.notes.append(f"{path} repeats a trial of {earlier}, which counts once.")
                return place >= 0
            self.notes.append(f"{path} goes on from a trial of {earlier}, and takes its place.")
            del (self.new if place >= 0 else self.kept)[place]
        self.new.append(logged.record())
        return True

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
        for note in self.notes[self.said :]:
            progress.say(note)
        with deferred_signals():
            result = driver.run.result_file
            earlier = result.read_bytes() if result.exists() else None
            driver.prepare_folder()  # which removes the result
            try:
                if self.new:
                    self._learn_from_logs(driver)
            except EtudeError:
                if earlier:
                    write_bytes(result, earlier)
                raise
        return True

    def _learn_from_logs(self, driver: Driver) -> None:
        """The trials are saved first, since their logs may be written over by the next trial's."""
        before = driver.state._replace(waiting=Loose())
        driver.state = before._replace(
            trials=_numbered(self.kept),
            found=before.found if len(self.kept) == len(before.trials) else Loose(),
            waiting=Loose(logs=dict(_numbered(self.new))),
        )
        driver.checkpoint()
        try:
            driver.advance(self.learner.step, lambda _: None, True)
        except UsageError:  # these logs are refused, and must not block later ones
            driver.state = before
            driver.checkpoint()
            raise

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        return super().account(run, driver) | {"notes": list(dict.fromkeys(self.notes))}


def _numbered(records: list[dict[str, Any]]) -> Loose:
    return Loose({str(i): x for i, x in enumerate(records)})
