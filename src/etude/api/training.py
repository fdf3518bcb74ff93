"""`train`, `distill` and `resume`."""

import dataclasses
import itertools
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etude.api.configuration import BUDGET, Plan, new_plan, overlay, read_config, stored_plan
from etude.api.learners import make_learner
from etude.api.materials import gather, require_same
from etude.api.playing import PolicySource, load
from etude.api.showing import write_report
from etude.bodies.catalogue import (
    TaskSource,
    make_player,
    make_task,
    moved_parameters,
    recommended,
    refuse_shared,
    stored_task,
    task_name,
)
from etude.bodies.engine import caught_warnings
from etude.core.curriculum import Curriculum
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.files import PathLike
from etude.core.materials import Materials
from etude.core.run import Run
from etude.core.seeds import generator
from etude.core.threads import thread_budget
from etude.reports.progress import Progress

_FREE_TO_CHANGE = (*BUDGET, "threads", "workers", "checkpoint_seconds")


def train(
    task: TaskSource,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train a policy from scratch, and return the run.

    Args:
        task: A built-in name, a Gymnasium id (also `module:Id`), or a function that makes a
            Gymnasium environment or vector environment.
        out: The run's folder, which must not be in use; by default a new one under `runs/`.
        config: A TOML file of settings. Keywords win over it, and it over the task's own.
        resume: Continue the run in `out` if there is one, and start it if not.
        report: Write report.html at the end.
        quiet: Show no progress.
        **settings: `algo`, `net`, `steps`, `minutes`, `seed`, `threads` and all the others.
    """
    started, inputs = time.monotonic(), [Path(config)] if config else []
    given, materials, files = gather(overlay(read_config(inputs[0]) if inputs else {}, settings))
    plan = new_plan(task_name(task), recommended(task, given.get("preset")), given)
    with ExitStack() as stack:
        sitting = _Sitting(stack, task, plan, materials, given, started)
        run = Run(out) if out is not None else _default_run(plan, resume)
        _check_folder(run, sitting.plan, resume)  # before a lock file is left in somebody's folder
        stack.enter_context(run.locked())
        _check_folder(run, sitting.plan, resume)
        require_same(run, materials)
        if run.used and not given.keys() & BUDGET:  # a default never replaces the run's own budget
            budget = {name: run.config.get(name) for name in BUDGET}
            sitting.plan = stored_plan(overlay(sitting.plan.config(False), budget))
        return sitting.work(run, inputs + files, report, quiet)


def distill(
    expert: PolicySource,
    *,
    task: TaskSource | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Teach a novice: it acts, the expert labels, and then it refines the skill by itself.

    Args:
        expert: A run, its folder, a policy file, a shipped expert's name or a Policy.
        task: Where the novice learns; by default where the expert did, with its parameters.
        **settings: The novice's, as in `train`, which also has the other arguments.
    """
    teacher = load(expert)
    source = stored_task(teacher.task, task)
    moved = moved_parameters(source, teacher.parameters)
    if moved and task_name(source) == teacher.task:
        asked = overlay(read_config(Path(config)) if config else {}, settings).get("parameters", {})
        settings["parameters"] = moved | asked if isinstance(asked, dict) else asked
    options = {"out": out, "config": config, "resume": resume, "report": report, "quiet": quiet}
    return train(source, expert=expert, **options, **settings)  # type: ignore[arg-type]


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    threads: int | None = None,
    task: TaskSource | None = None,
    report: bool = True,
    quiet: bool = False,
) -> Run:
    """Continue a run from its checkpoint.

    Args:
        run: The run's folder.
        steps: A new budget, counted from the run's start; this extends a finished run.
        minutes: A new budget in time, likewise.
        threads: Cores to use.
        task: The run's task again, if a file cannot rebuild it.
        report: Write report.html at the end.
        quiet: Show no progress.
    """
    started, run = time.monotonic(), Run(run)
    plan = stored_plan(
        overlay(run.config, {"steps": steps, "minutes": minutes, "threads": threads})
    )
    if isinstance(task, str) and task != plan.task:
        raise UsageError(f"{run.path} was trained on {plan.task}; it cannot continue on {task}.")
    with ExitStack() as stack:
        stack.enter_context(run.locked())
        sitting = _Sitting(stack, stored_task(plan.task, task), plan, run.materials, {}, started)
        return sitting.work(run, [], report, quiet)


class _Sitting:
    """One stretch of work on a run. Making it finds every mistake before a file is written."""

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
        self.materials = materials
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
        self.plan = plan._replace(settings=dataclasses.replace(settings, envs=task.copies))
        plan.refuse_idle(given, task.actions.discrete)
        self.curriculum = Curriculum(settings, task)
        if settings.archive:
            task.use_archive(settings.archive, generator(settings.seed, "archive"))
        task.practise(settings.practice > 0)
        self.judge = stack.enter_context(
            make_player(source, settings.eval_episodes, settings.parameters, self.threads)
        )
        refuse_shared(task, self.judge)
        self.learner = make_learner(plan, task, materials, self.threads)
        stack.enter_context(thread_budget(self.threads))

    def work(self, run: Run, inputs: Sequence[Path], report: bool, quiet: bool) -> Run:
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
        run.note_start(self.threads, inputs)
        exact = task.save() is not None
        with Progress(f"{plan.task} {plan.algo}", quiet) as progress:
            progress.say(f"Writing to {run.path}. If stopped, `etude resume` continues it.")
            if resumed_from and not exact:
                progress.say(f"{plan.task} cannot be saved, so its episodes start afresh.")
            driver.train(progress.show)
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


def _default_run(plan: Plan, resume: bool) -> Run:
    taught = "-distilled" * bool(plan.settings.expert)
    stem = re.sub(r"[^\w.-]+", "-", f"{plan.task}-{plan.algo}{taught}-seed{plan.settings.seed}")
    runs = (Run(Path("runs", f"{stem}-{i}" if i > 1 else stem)) for i in itertools.count(1))
    return next(run for run in runs if resume or run.claim())


def _check_folder(run: Run, plan: Plan, resume: bool) -> None:
    if not run.used:
        return
    if not (resume and run.config_file.is_file()):
        remedy = "Continue it with --resume, or choose" if run.config_file.is_file() else "Choose"
        raise UsageError(f"{run.path} is in use and is never overwritten. {remedy} another --out.")
    old, new = stored_plan(run.config).config(False), plan.config(False)
    changed = [x for x in old | new if x not in _FREE_TO_CHANGE and old.get(x) != new.get(x)]
    if changed:
        name = changed[0]
        raise UsageError(
            f"{run.path} was started with {name} = {old.get(name)!r}, not {new.get(name)!r}. Give "
            "the same settings, use `etude resume`, or choose another --out."
        )
