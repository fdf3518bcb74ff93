"""The Gymnasium EnvSpec from which another program can make a task again."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from etude.bodies.catalogue import BUILT_IN, file_label
from etude.core.run import Run
from etude.core.task import Task

_FLAT = WrapperSpec("FlatObservation", "etude.envs:FlatObservation", {})


def spec_of(task: Task, origin: object) -> EnvSpec | None:
    """Return the spec of the task as it stands, with flat observations; or None if JSON cannot
    describe it. A task from a file is named by the path of `origin`: that file, or a run on it."""
    moved = {k: x for k, x in task.parameters.items() if x != task.offered[k].default}
    if task.name in BUILT_IN and task.name in gymnasium.registry and not moved:
        return gymnasium.spec(task.name)
    path = Path(origin).resolve() if isinstance(origin, str | os.PathLike) else None
    findable = task.definition and path and (file_label(path) or Run(path).config_file.is_file())
    if task.name in BUILT_IN or findable:
        options = {"task": task.name if task.name in BUILT_IN else str(path)} | moved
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
