"""`train`, `distill` and `resume`."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etude.api.configuration import Plan, overlay, read_config, stored_plan
from etude.api.idle import refuse_idle_values
from etude.api.inputs import is_on_layout
from etude.api.learners import as_run_stored, new_sitting, stored_sitting
from etude.api.playing import PolicySource, load
from etude.api.sitting import Sitting
from etude.api.task_code import note_code, require_same_code
from etude.bodies.catalogue import (
    TaskSource,
    moved_parameters,
    stored_task,
    task_name,
)
from etude.core.errors import UsageError
from etude.core.files import PathLike, has_suffix
from etude.core.run import Run
from etude.methods.catalogue import BUDGET

_FREE_TO_CHANGE = (*BUDGET, "threads", "workers", "checkpoint_seconds", "tensorboard")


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
        task: A built-in name, a task file, a ModelTask, a Gymnasium id (also `module:Id`), or a
            function that makes a Gymnasium environment or vector environment.
        out: The run's folder, which must not be in use; by default a new one under `runs/`.
        config: A TOML file of settings. Keywords win over it, and it over the task's own.
        resume: Continue the run in `out` if there is one, and start it if not.
        report: Write report.html at the end.
        quiet: Show no progress.
        **settings: `algo`, `net`, `steps`, `minutes`, `seed`, `threads` and all the others.
    """
    started, inputs = time.monotonic(), [Path(config)] if config else []
    given = overlay(read_config(inputs[0]) if inputs else {}, settings)
    with ExitStack() as stack:
        sitting, run = opened(stack, task, given, out, resume, started)
        return sitting.work(run, inputs, report, quiet)


def opened(
    stack: ExitStack,
    task: TaskSource,
    given: dict[str, Any],
    out: PathLike | None,
    resume: bool,
    started: float,
) -> tuple[Any, Run]:
    """A sitting, and its run: locked, and either new or begun with the same settings."""
    sitting = new_sitting(stack, task, given, started)
    run = Run(out) if out is not None else next(_default_runs(sitting.plan))
    if resume and run.config_file.is_file():
        stored, kept = as_run_stored(task, run), _kept_episodes(run, sitting)
        if stored is not task or kept:
            sitting.tasks.close()
            sitting = new_sitting(stack, stored, overlay(kept, given), started)
    else:
        refuse_idle_values(sitting)
    if out is None and not resume:
        run = next(filter(Run.claim, _default_runs(sitting.plan)))
    _check_folder(run, sitting, resume)  # before a lock file is left in somebody's folder
    stack.enter_context(run.locked())
    _check_folder(run, sitting, resume)
    sitting.require_same(run)
    if not given.get("told"):  # the user's own loop runs the task
        require_same_code(run, task, sitting)
        note_code(stack, run, task, sitting)
    if run.used and not given.keys() & BUDGET:  # a default never replaces the run's own budget
        budget = {name: run.config.get(name) for name in BUDGET}
        sitting.plan = stored_plan(overlay(sitting.plan.config(False), budget))
    return sitting, run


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
    source = stored_task(teacher.task, task, teacher.definition)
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
    trials: int | None = None,
    movements: int | None = None,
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
        trials: The same for PILCO.
        movements: The same for goal babbling.
        minutes: A new budget in time, likewise.
        threads: Cores to use.
        task: The run's task again, if a file cannot rebuild it.
        report: Write report.html at the end.
        quiet: Show no progress.
    """
    started, run = time.monotonic(), Run(run)
    budget = {"steps": steps, "trials": trials, "movements": movements, "minutes": minutes}
    plan = stored_plan(overlay(run.config, budget | {"threads": threads}))
    if isinstance(task, str | os.PathLike) and task_name(task) != plan.task:
        raise UsageError(f"{run.path} was trained on {plan.task}; it cannot continue on {task}.")
    if has_suffix(task, ".cfg") and not is_on_layout(run, task):
        raise UsageError(
            f"{run.path} was trained on another layout than {task} now is. Leave out the task, to "
            "continue on the run's own copy."
        )
    with ExitStack() as stack:
        stack.enter_context(run.locked())
        sitting = stored_sitting(stack, run, plan, task, started)
        note_code(stack, run, task or plan.task, sitting)
        return sitting.work(run, [], report, quiet)


def _kept_episodes(run: Run, sitting: Sitting) -> dict[str, int]:
    """Return the counts of episodes that a PILCO run began with, where the defaults differ."""
    config, settings = run.config, sitting.plan.settings
    if not config.get("algo") == sitting.plan.algo == "pilco":
        return {}
    counts = {k: x for k, x in config.items() if k in ("eval_episodes", "test_episodes")}
    return counts if any(getattr(settings, k) != x for k, x in counts.items()) else {}


def _default_runs(plan: Plan) -> Iterator[Run]:
    name = f"{plan.task}-{plan.algo}{plan.settings.label}-seed{plan.settings.seed}"
    stem = re.sub(r"[^\w.-]+", "-", name)
    return (Run(Path("runs", f"{stem}-{i}" if i > 1 else stem)) for i in itertools.count(1))


def _check_folder(run: Run, sitting: Sitting, resume: bool) -> None:
    if not run.used:
        return
    if not (resume and run.config_file.is_file()):
        remedy = "Continue it with --resume, or choose" if run.config_file.is_file() else "Choose"
        raise UsageError(f"{run.path} is in use and is never overwritten. {remedy} another --out.")
    old, new = (x.config(sitting.discrete) for x in (stored_plan(run.config), sitting.plan))
    changed = [x for x in old | new if x not in _FREE_TO_CHANGE and old.get(x) != new.get(x)]
    if changed:
        name = changed[0]
        raise UsageError(
            f"{run.path} was started with {name} = {old.get(name)!r}, not {new.get(name)!r}. Give "
            "the same settings, use `etude resume`, or choose another --out."
        )
