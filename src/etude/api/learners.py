"""The table of learners: which kind of sitting works on each one's runs."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from etude.api.babbling import Babbling
from etude.api.chaining import Chain
from etude.api.configuration import Plan, new_plan
from etude.api.materials import gather
from etude.api.practising import Practice
from etude.api.rig_session import RigWork
from etude.api.sitting import Sitting
from etude.api.trying import Trials
from etude.bodies.catalogue import TaskSource, batched_class, recommended, task_name
from etude.bodies.rig import LABEL as RIG
from etude.core.policy import Policy
from etude.core.run import Run
from etude.methods.rl.settings import ALGORITHMS

_SITTINGS: dict[str, type[Sitting]] = {
    **dict.fromkeys(ALGORITHMS, Practice),
    "pilco": Trials,
    "explore": Babbling,
    "chain": Chain,
}


def _kind(plan: Plan) -> type[Sitting]:
    return RigWork if plan.algo == "pilco" and plan.task.startswith(RIG) else _SITTINGS[plan.algo]


def planned(source: TaskSource, given: Mapping[str, Any], expert: Policy | None = None) -> Plan:
    """With the settings that were given, over those that the task recommends."""
    usual = {} if given.get("algo") == "explore" else recommended(source, given.get("preset"))
    return new_plan(task_name(source), usual, given, expert)


def new_sitting(
    stack: ExitStack, source: TaskSource, given: Mapping[str, Any], started: float
) -> Sitting:
    gathered = gather(given)
    plan = planned(source, gathered.given, gathered.materials.expert)
    return _kind(plan)(stack, source, plan, gathered, started)


def stored_sitting(
    stack: ExitStack, run: Run, plan: Plan, task: TaskSource | None, started: float, **given: Any
) -> Sitting:
    """To go on with a run. `task` and `given` are what its files cannot hold."""
    kind, gathered = _kind(plan), gather(given)._replace(materials=run.materials)
    source = as_run_stored(kind.stored_source(run, plan, task), run)
    return kind(stack, source, plan, gathered, started)


def as_run_stored(source: Any, run: Run) -> Any:
    """A user's model as the run's copy of the same files has it; any other source as it is."""
    copies = [x for x in run.path.glob("inputs/*.zip") if x.stem in ("task", "model")]
    if not (copies and hasattr(kind := batched_class(source), "design")):
        return source
    from etude.bodies.own.task import as_stored

    stored = as_stored(kind, copies[0].read_bytes(), str(run.path))
    return source if stored is kind else stored
