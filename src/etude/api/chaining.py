"""`chain`, and its sitting."""

import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from etude.api.showing import FLAT
from etude.api.sitting import Sitting
from etude.bodies.catalogue import TaskSource
from etude.bodies.pinball import Pinball
from etude.core.driver import Driver
from etude.core.errors import TrainingError
from etude.core.files import PathLike, write_bytes
from etude.core.judge import GoalJudge
from etude.core.run import Run
from etude.reports.progress import Progress

FLAT_SECONDS = 20.0


def chain(
    task: TaskSource,
    *,
    demonstrations: Any = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Learn to reach a goal, by chaining skills backwards from it.

    Args:
        task: As in `train`, which also has the other arguments; or a Pinball layout, FILE.cfg.
        demonstrations: Recordings or tables of episodes that reach the goal, with their actions.
        **settings: `steps`, `method`, `options`, `subgoals`, `abstractions` and the others.
    """
    from etude.api.training import train

    settings |= {"algo": "chain", "demonstrations": demonstrations}
    return train(
        task, out=out, config=config, resume=resume, report=report, quiet=quiet, **settings
    )


class Chain(Sitting):
    judge: GoalJudge

    def set_up(self, stack: ExitStack) -> None:
        from etude.methods.skills.demonstrations import shown_for
        from etude.methods.skills.judging import PinballJudge
        from etude.methods.skills.learner import Chaining
        from etude.methods.skills.sources import from_recording

        settings, recording = self.plan.settings, self.materials.demonstrations
        task, other = self.players(stack, episodes := settings.eval_episodes)
        assert other
        judge = PinballJudge if isinstance(other, Pinball) else GoalJudge
        self.judge = judge(other, settings.seed, episodes, settings.test_episodes)
        takes = from_recording(recording, "the demonstrations") if recording else None
        shown = shown_for(takes, task, settings) if takes else None
        self.discrete, self.learner = task.actions.discrete, Chaining(task, settings, shown)

    def driver(self, run: Run) -> Driver:
        driver = Driver(run, self.plan.settings, self.learner, self.judge, self.started)
        is_goal = partial(self.learner.is_goal, driver.state)  # a step changes it in place
        driver.judge = self.judge = replace(self.judge, is_goal=is_goal)
        return driver

    def learn(self, driver: Driver, progress: Progress, until: float) -> bool:
        for note in self.objects.get("notes", ()):
            progress.say(note)
        if self.learner.shown and not driver.state.counts["surveyed"]:
            # The skills are judged before any practice.
            driver.prepare_folder()
            driver.advance(self.learner.step, progress.show, evaluating=True)
        return super().learn(driver, progress, until)

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        from etude.methods.skills.summary import summary

        found, judge = summary(self.learner, driver.state, run.policy), self.judge
        if not judge.task.varies and found["successes"]:
            noisy = replace(judge, noise=self.plan.settings.exploration).test(run.policy)
            found["with_noise"] = noisy["with_noise"]
        return found

    def write_report(self, run: Run) -> None:
        if self.plan.settings.options:
            with suppress(TrainingError), tempfile.TemporaryDirectory() as folder:
                self._learn_flat(flat := Run(folder))
                write_bytes(Run(run.path / FLAT).metrics_file, flat.metrics_file.read_bytes())
        super().write_report(run)

    def _learn_flat(self, run: Run) -> None:
        """The same without options, to compare with; for a short while at most."""
        from etude.methods.skills.learner import Chaining

        settings, began = replace(self.plan.settings, options=0, subgoals=()), time.monotonic()
        learner = Chaining(self.learner.task, settings, self.learner.shown)
        Driver(run, settings, learner, self.judge, began).train(
            lambda _: None, began + FLAT_SECONDS
        )
