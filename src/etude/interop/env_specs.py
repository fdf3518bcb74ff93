"""The Gymnasium EnvSpec from which another program can make a task again."""

import sys
from contextlib import suppress
from dataclasses import replace

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from etude.bodies.catalogue import BUILT_IN
from etude.core.task import Task

_FLAT = WrapperSpec("FlatObservation", "etude.envs:FlatObservation", {})


def spec_of(task: Task) -> EnvSpec | None:
    """Return the spec of the task as it stands, with flat observations; or None if JSON cannot
    describe it."""
    moved = {k: x for k, x in task.parameters.items() if x != task.offered[k].default}
    if task.name in BUILT_IN and task.name in gymnasium.registry and not moved:
        return gymnasium.spec(task.name)
    if task.name in BUILT_IN:
        options = {"task": task.name} | moved
        return EnvSpec(
            "etude/Task-v0", "etude.envs:TaskEnv", None, False, task.horizon, kwargs=options
        )
    spec: EnvSpec | None = getattr(task, "spec", None)
    if not spec or moved or any(x.kwargs is None for x in spec.additional_wrappers):
        return None
    if isinstance(kind := spec.entry_point, type):
        module = sys.modules.get(kind.__module__)
        if kind.__module__ != "__main__" and getattr(module, kind.__name__, None) is kind:
            spec = replace(spec, entry_point=f"{kind.__module__}:{kind.__name__}")
    first, *others = task.observations.parts
    if others or first.path or first.categories or len(first.shape) != 1:
        spec = replace(spec, additional_wrappers=(*spec.additional_wrappers, _FLAT))
    with suppress(TypeError, ValueError):
        spec.to_json()
        return spec
    return None
