"""PILCO on a task that it can try for itself."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from etude.api.playing import load
from etude.api.sitting import Sitting
from etude.core.driver import Driver, Status
from etude.core.errors import UsageError
from etude.core.judge import Judge, Unexamined
from etude.core.learner import Samples
from etude.core.narrowed import Narrowed
from etude.core.run import Run
from etude.core.settings import PYTHON
from etude.core.task import Task

_EVAL_EPISODES, _TEST_EPISODES = 10, 20


class TrialDriver(Driver):
    """Saves each trial before anything else happens, and never ends with one not learned from."""

    learner: Any

    def progress(self) -> float:
        return min(super().progress(), 1 - 1e-6 * bool(self.state.waiting))

    def advance(
        self,
        step: Callable[[Any, float], tuple[Any, Samples]],
        show: Callable[[Status], None],
        evaluating: bool = False,
    ) -> None:
        """Run a trial, or learn from the one that is waiting. Only the second is logged."""
        from etude.methods.pilco.history import recording

        if self.state.waiting:
            super().advance(step, show, evaluating)
        else:
            self.state = self.learner.with_trial(self.state)
            self.checkpoint()
        recording(self.learner, self.state).save(self.run.trials_file)


class Trials(Sitting):
    simulated = False
    """Whether the task is known not to be hardware."""

    def set_up(self, stack: ExitStack) -> None:
        task, _ = self.players(stack, 0)
        if task.copies > 1:
            raise UsageError("PILCO runs one trial at a time. Give a single environment.")
        task.restarts, self.simulated = False, task.simulated
        self.settle_episodes(task.simulated)
        settings = self.plan.settings
        narrow = settings.hide, self.materials.actions
        self.make_learner(Narrowed(task, *narrow) if any(narrow) else task)
        self.plan.refuse_idle(self.given, self.discrete)
        if "first" in self.given:
            self._first_controller()
        episodes = settings.eval_episodes, settings.test_episodes or 0
        if any(episodes):
            other = self.judged(stack, task, episodes[0] or episodes[1])
            self.judge = Judge(other, settings.seed, *episodes, chooses=False)

    def settle_episodes(self, simulated: bool) -> None:
        """Fill in unset counts of episodes. What may be hardware plays only what was asked for."""
        settings = self.plan.settings
        each, last = settings.eval_episodes, settings.test_episodes
        if each is None:
            each = _EVAL_EPISODES * simulated
        silenced = self.given.get("eval_episodes") == 0 and "test_episodes" not in self.given
        if last is None or silenced:  # the task may recommend a number
            last = _TEST_EPISODES if simulated and each else each
        settings = replace(
            settings, eval_episodes=each, test_episodes=last if each or last else None
        )
        self.plan = self.plan._replace(settings=settings)

    def make_learner(self, task: Task) -> None:
        from etude.methods.compute import configure_jax
        from etude.methods.pilco.learner import Pilco
        from etude.methods.pilco.system import System

        settings, self.task, self.discrete = self.plan.settings, task, task.actions.discrete
        for name in ("cost", "starts"):
            if getattr(settings, name) not in (None, "rewards"):
                self.function(name)
        configure_jax()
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
        judge = self.judge if self.plan.settings.eval_episodes else Unexamined()
        return TrialDriver(run, self.plan.settings, self.learner, judge, self.started)

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        from etude.methods.pilco.history import history, recording

        if driver.spent:
            recording(self.learner, driver.state).save(run.trials_file)
        found: dict[str, Any] = history(self.learner, driver.state) | {"simulated": self.simulated}
        driver.judge = Unexamined()
        if run.finished and not self.simulated:  # nothing is new, so its test is not played again
            return {name: x for name, x in run.result.items() if name != "format"}
        if self.plan.settings.test_episodes:
            driver.judge = self.judge
        elif trials := found["history"]:
            found |= {"return": trials[-1]["return"], "return_interval": None}
            found["novice"] = trials[0]["return"]
        return found
