"""`tasks`."""

from typing import Any

from etude.api.configuration import new_plan
from etude.bodies.batched import BatchedTask
from etude.bodies.catalogue import BUILT_IN
from etude.core.errors import MissingExtraError
from etude.core.shaping import GENERAL_TERMS


def tasks() -> dict[str, dict[str, Any]]:
    """The built-in tasks by name: sizes, parameters, and how each is trained by default."""
    described: dict[str, dict[str, Any]] = {}
    for name, kind in BUILT_IN.items():
        plan = new_plan(name, kind.recommended, {})
        described[name] = {
            "description": kind.__doc__,
            "horizon": kind.horizon,
            "scored": kind.scored,
            "parameters": {key: x._asdict() for key, x in kind.declared.items()},
            "terms": GENERAL_TERMS | dict(kind.declared_terms),
            "presets": list(kind.presets),
            "algo": plan.algo,
            "steps": plan.settings.steps,
            **_columns(kind),
        }
    return described


def _columns(kind: type[BatchedTask]) -> dict[str, Any]:
    """Their names come from the model. If that is not installed, `missing` says how to get it."""
    try:
        with kind(1) as task:
            return {
                "observations": list(task.observations.names),
                "features": list(task.features.names if task.features else ()),
                "actions": list(task.actions.names),
            }
    except MissingExtraError as error:
        return {"observations": [], "features": [], "actions": [], "missing": str(error)}
