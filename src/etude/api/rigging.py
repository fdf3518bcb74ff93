"""`pilco`; and `ask` and `tell`, for a rig whose trials the user runs."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from etude.bodies.rig import LABEL as RIG
from etude.bodies.rig import is_rig
from etude.core.errors import UsageError
from etude.core.files import PathLike
from etude.core.run import Run


def pilco(
    task: Any,
    *,
    logs: Sequence[PathLike] | PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Learn control from a few trials, through a Gaussian-process model.

    Args:
        task: As in `train`, which also has the other arguments; or a rig's TOML file.
        logs: A rig's CSV logs, beside any that its file names.
        **settings: `trials`, `method`, `goal`, `safe` and the others. Three take functions:
            `cost(observation, action)`, in jax.numpy, of the observation that the action led to;
            `starts(rng, count)`, which gives rows of first observations; and
            `first(observation)`, the controller of the first trial.
    """
    from etude.api.training import train

    if logs and not is_rig(task):
        raise UsageError("Only a rig has logs. Give its TOML file as the task.")
    settings |= {"algo": "pilco", "logs": _listed(logs) or None}
    return train(
        task, out=out, config=config, resume=resume, report=report, quiet=quiet, **settings
    )


def ask(run: PathLike) -> dict[str, Any]:
    """The policy file for a rig's next trial, and what the model expects of that trial.

    `risk` is the chance of leaving the safe ranges. It is None if there are none, or no model yet.
    """
    folder = _rig_run(run)
    result = folder.result
    if result["trials"] != int(folder.metrics.get("trials", [0])[-1]):
        raise UsageError(f"{folder.path} was stopped halfway. Finish it with `etude resume`.")
    known = {name: result[name] for name in ("trials", "rate", "timed", "next", "misfits")}
    return {"policy": str(folder.policy_file), **known, "risk": result["next"]["risk"]}


def tell(
    run: PathLike,
    *logs: PathLike,
    threads: int | None = None,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Add logs to a rig's run, and learn the next policy. If one is refused, nothing changes.

    Args:
        run: The folder that `pilco` made for the rig.
        *logs: CSV files.
        **settings: The `cost` and `starts` again, if they are functions.
    """
    from etude.api.configuration import overlay, stored_plan
    from etude.api.learners import stored_sitting

    started, folder = time.monotonic(), _rig_run(run)
    if not logs:
        raise UsageError("Give the log of the trial that you ran.")
    for name in settings:
        if name not in ("cost", "starts") or name not in folder.config:
            raise UsageError(f"A run's {name} cannot change. Start another with all the logs.")
    plan = stored_plan(overlay(folder.config, {"threads": threads}))
    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        sitting = stored_sitting(stack, folder, plan, None, started, logs=logs, **settings)
        return sitting.work(folder, [], report, quiet)


def _listed(logs: Any) -> list[PathLike]:
    return [logs] if isinstance(logs, str | os.PathLike) else list(logs or ())


def _rig_run(run: PathLike) -> Run:
    if not (folder := Run(run)).config["task"].startswith(RIG):
        raise UsageError(f"{folder.path} is not a rig's run. Make one with `etude pilco RIG.toml`.")
    return folder
