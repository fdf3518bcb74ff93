"""`tasks`."""

from typing import Any

from etude.api.configuration import new_plan
from etude.bodies.catalogue import BUILT_IN


def tasks() -> dict[str, dict[str, Any]]:
    """The built-in tasks by name: sizes, parameters, and how each is trained by default."""
    described = {}
    for name, kind in BUILT_IN.items():
        plan = new_plan(name, kind.recommended, {})
        with kind(1) as task:
            described[name] = {
                "description": kind.__doc__,
                "observations": list(task.observations.names),
                "actions": list(task.actions.names),
                "horizon": task.horizon,
                "scored": task.scored,
                "parameters": {key: x._asdict() for key, x in task.declared.items()},
                "algo": plan.algo,
                "steps": plan.settings.steps,
            }
    return described
