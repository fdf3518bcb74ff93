"""Babbling: a sitting of goal babbling."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from etude.api.sitting import Sitting
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.judge import Unexamined
from etude.core.recording import Recording
from etude.core.robot import Robot
from etude.core.run import Run
from etude.core.settings import PYTHON
from etude.reports.progress import Progress


class Babbling(Sitting):
    def set_up(self, stack: ExitStack) -> None:
        from etude.bodies.robots import make_robot
        from etude.methods.babbling.examiner import GoalTest
        from etude.methods.babbling.learner import Babbler

        if self.objects.get("told"):  # the user decides when to stop
            self.plan = self.plan._replace(settings=replace(self.plan.settings, movements=None))
        settings = self.plan.settings
        self.robot = robot = stack.enter_context(
            make_robot(self.source, settings, self.threads, self.materials.actions)
        )
        robot.primitive = self.objects.get("primitive", robot.primitive)
        self.learner = Babbler(robot, settings, teacher := self._teacher(robot))
        if settings.method == "demonstrations" and not (
            teacher or settings.teacher or self.objects.get("told")
        ):
            raise UsageError(f"{robot.name} has no scripted teacher. Give one, or another method.")
        if (goals := robot.test_goals()) is not None:
            self.judge = GoalTest(robot, goals)

    def _teacher(self, robot: Robot) -> Any:
        """A folder's demonstrations are kept in the checkpoint, so resuming does not need it."""
        from etude.methods.babbling.teachers import from_folder

        named = self.plan.settings.teacher
        if named is None or named.startswith(PYTHON):
            return robot.demonstrations() if named is None else self.function("teacher")
        if named.lower() == "none" or "teacher" not in self.given or self.objects.get("stored"):
            return None
        self.files += sorted(x for x in Path(named).glob("*") if x.is_file())
        return from_folder(robot, Path(named))

    def check_budget(self, driver: Driver, resuming: bool) -> None:
        ends_here = driver.spent == driver.settings.budget and not driver.run.finished
        if not (self.objects.get("told") or ends_here):
            super().check_budget(driver, resuming)

    def driver(self, run: Run) -> Driver:
        from etude.methods.babbling.journal import Journal

        learner = self.learner
        learner.settings = self.plan.settings  # with the run's own budget
        driver = Driver(run, self.plan.settings, learner, self.judge, self.started)
        if not self.robot.simulated:
            journal = Journal(run.journal_file, self.robot)
            for samples in learner.recover(driver.state, journal):
                driver.accumulate(samples)
            learner.journal, learner.checkpoint = journal, driver.checkpoint
        return driver

    def learn(self, driver: Driver, progress: Progress, until: float) -> bool:
        try:
            return super().learn(driver, progress, until)
        except BaseException:  # this learner's state is whole between any two movements
            if driver.run.checkpoint_file.exists():
                with suppress(Exception):  # the checkpoint goes first
                    driver.save()
                    self._recording(driver).save(driver.run.movements_file)
            raise

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        from scipy.spatial import KDTree

        recording, shown = self._recording(driver), driver.state.shown
        recording.save(run.movements_file)
        outcomes = recording["outcome"][~np.isnan(recording["outcome"][:, 0])]
        found: dict[str, Any] = {
            "steps": driver.spent,
            "failed": driver.spent - len(outcomes),
            "first_exception": self.learner.first_fault,
            "demonstrations": len(shown),
            "outcomes_in": {name: int(x.sum()) for name, x in self.robot.zones(outcomes).items()},
            "return": None,
        }
        if len(outcomes) and isinstance(self.judge, Unexamined):
            some = outcomes[:: -(-len(outcomes) // 200)]
            beside = KDTree(outcomes).query(some, [min(4, len(outcomes))])[1][:, 0]
            goals = (some + outcomes[beside]) / 2  # a known one is reached by repeating it
            found["expected_error"] = float(driver.skill().assess(goals).miss.mean())
            found |= {"return": -found["expected_error"], "return_interval": None}
        return found

    def _recording(self, driver: Driver) -> Recording:
        robot, memory = self.robot, self.learner.strategy(driver.state).memory
        signals = {
            "parameters": robot.parameters.within(memory.parameters),
            "outcome": robot.outcomes.unscaled(memory.outcomes),
            "goal": robot.outcomes.unscaled(memory.goals),
            "why": memory.why[:, None],
        }
        names = {"parameters": tuple(map(str, range(memory.size))), "why": ("why",)}
        return Recording(
            signals, dict.fromkeys(signals, robot.labels) | names, (len(memory),), robot.name
        )
