"""Sitting: one stretch of work on a run."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from etude.api.configuration import Plan, new_plan
from etude.api.learners import make_learner
from etude.api.materials import gather, with_controller
from etude.api.showing import write_report
from etude.bodies.catalogue import (
    TaskSource,
    make_player,
    make_task,
    recommended,
    refuse_shared,
    task_name,
)
from etude.bodies.engine import caught_warnings
from etude.core.curriculum import Curriculum
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.materials import Materials
from etude.core.run import Run
from etude.core.seeds import generator
from etude.core.threads import thread_budget
from etude.reports.progress import Progress


class Sitting:
    """Making one finds every mistake before a file is written."""

    def __init__(
        self,
        stack: ExitStack,
        source: TaskSource,
        plan: Plan,
        materials: Materials,
        given: Mapping[str, Any],
        started: float,
    ) -> None:
        self.source, self.started, settings = source, started, plan.settings
        self.files: list[Path] = []
        self.threads = stack.enter_context(thread_budget(settings.threads))
        if (settings.workers or 0) >= self.threads:
            raise UsageError(
                f"{settings.workers} workers and this process need more than the {self.threads} "
                "threads there are. Lower workers, or leave it unset."
            )
        stack.enter_context(caught_warnings())
        self.task = task = stack.enter_context(
            make_task(
                source, settings.envs, self.threads, settings.workers, cut=settings.cut_episodes
            )
        )
        if given.get("envs", task.copies) != task.copies:
            raise UsageError(f"The vector environment has {task.copies} copies; leave envs unset.")
        plan.refuse_idle(given, task.actions.discrete)
        self.curriculum = Curriculum(settings, task)
        if settings.archive:
            task.use_archive(settings.archive, generator(settings.seed, "archive"))
        task.practise(settings.practice > 0)
        self.judge = stack.enter_context(
            make_player(source, settings.eval_episodes, settings.parameters, self.threads)
        )
        refuse_shared(task, self.judge)
        self.materials, settings = with_controller(materials, self.judge, settings)
        self.plan = plan._replace(settings=dataclasses.replace(settings, envs=task.copies))
        self.learner = make_learner(plan, task, self.materials, self.threads)
        stack.enter_context(thread_budget(self.threads))

    @classmethod
    def new(
        cls, stack: ExitStack, source: TaskSource, given: Mapping[str, Any], started: float
    ) -> Self:
        """With the settings that were given, over those that the task recommends."""
        given, materials, files = gather(given)
        plan = new_plan(task_name(source), recommended(source, given.get("preset")), given)
        sitting = cls(stack, source, plan, materials, given, started)
        sitting.files = files
        return sitting

    def work(
        self, run: Run, inputs: Sequence[Path], report: bool, quiet: bool, pause: float = math.inf
    ) -> Run:
        """After `pause` seconds, leave the run unfinished."""
        plan, settings, task, resuming = self.plan, self.plan.settings, self.task, run.used
        driver = Driver(run, settings, self.learner, self.curriculum, self.judge, self.started)
        resumed_from = driver.spent if resuming else None
        for name, spent in {"steps": driver.spent, "minutes": driver.ledger.seconds / 60}.items():
            budget = getattr(settings, name)
            if resuming and budget and budget <= spent and budget != run.config.get(name):
                raise UsageError(
                    f"{run.path} has already taken {round(spent, 2):,} {name}. A budget counts "
                    "from the run's start, so ask for more than that."
                )
        run.write_config(plan.config(task.actions.discrete))
        self.materials.save(run.path)
        run.note_start(self.threads, [*inputs, *self.files])
        exact = task.save() is not None
        with Progress(f"{plan.task} {plan.algo}", quiet) as progress:
            progress.say(f"Writing to {run.path}. If stopped, `etude resume` continues it.")
            if resumed_from and not exact:
                progress.say(f"{plan.task} cannot be saved, so its episodes start afresh.")
            driver.train(progress.show, self.started + pause)
        if driver.progress() < 1:
            return run
        what = {"task": plan.task, "algo": plan.algo, "seed": settings.seed}
        how: dict[str, Any] = {
            "resumed_from": resumed_from,
            "resumes_exactly": exact,
            "practice_physics": task.practice_physics if settings.practice else None,
            "privileged_critic": settings.critic_sees == "all"
            and bool(settings.hide or task.privileged),
            "derived_features": bool(task.features) and settings.features == "derived",
        }
        if self.materials.expert:
            how["expert"] = driver.judge.test(self.materials.expert)
        run.write_result(what | driver.result() | how)
        if report:
            write_report(run, run.report_file, self.source, self.threads)
        return run
