"""From what a user calls a task to the Task."""

import functools
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from etude.bodies.arm import ArmReach
from etude.bodies.batched import BatchedTask
from etude.bodies.engine import without_warnings
from etude.bodies.gym_mujoco import Ant, HalfCheetah, Hopper, Reacher, Walker2d
from etude.bodies.pendulum import Pendulum
from etude.core.errors import UsageError, unknown
from etude.core.files import cache_folder
from etude.core.task import Task

TaskSource: TypeAlias = str | Callable[..., Any]
"""A built-in name, a Gymnasium id (also `module:Id`), a BatchedTask class, or a factory."""

BUILT_IN: dict[str, type[BatchedTask]] = {
    task.name: task for task in (ArmReach, Pendulum, Reacher, Hopper, HalfCheetah, Walker2d, Ant)
}
_FOR_UNKNOWN_TASKS = {"ppo": {"steps": 500_000}, "sac": {"steps": 100_000}}
_FACTORY = "python "


def task_name(source: TaskSource) -> str:
    """What files call the task. Anything made in Python gets a label that cannot rebuild it."""
    if isinstance(source, str):
        return source
    if not callable(source):
        raise UsageError(
            f"A task is a name or a function that makes a new environment, not {source!r}. "
            "Pass something like `lambda: gymnasium.make(...)`."
        )
    return _FACTORY + getattr(source, "__qualname__", type(source).__name__)


def _batched(source: TaskSource) -> type[BatchedTask] | None:
    if isinstance(source, type) and issubclass(source, BatchedTask):
        return source
    return BUILT_IN.get(task_name(source))


def recommended(source: TaskSource) -> Mapping[str, Any]:
    batched = _batched(source)
    return batched.recommended if batched else _FOR_UNKNOWN_TASKS


def make_player(
    source: TaskSource,
    episodes: int,
    parameters: Mapping[str, float],
    threads: int = 1,
    pictures: bool = False,
) -> Task:
    """A task with as many copies as suit playing that many episodes."""
    copies = min(episodes, 128 if _batched(source) else 10)
    task = make_task(source, copies, threads, pictures=pictures)
    task.set_parameters(parameters)
    return task


def make_task(
    source: TaskSource,
    copies: int,
    threads: int = 1,
    workers: int | None = 0,
    pictures: bool = False,
    cut: int | None = None,
) -> Task:
    """Build a task with `copies` copies, unless it is a vector environment with its own number.

    `workers` may be None, to measure how many help. `pictures` asks for a task that can draw
    itself. `cut` shortens the time limit.
    """
    name = task_name(source)
    if batched := _batched(source):
        if workers:
            raise UsageError(
                f"{name} is stepped on threads, not in workers; leave `workers` unset."
            )
        task = batched(copies, threads)
        task.name, task.horizon = name, min(cut or task.horizon, task.horizon)
        return task

    import gymnasium

    from etude.bodies.gym_adapter import GymnasiumTask, VectorTask

    factory = _gymnasium_factory(source, pictures) if isinstance(source, str) else source
    with without_warnings():
        first = factory()
        if isinstance(first, gymnasium.vector.VectorEnv):
            if cut or workers:
                raise UsageError("A vector environment takes neither cut_episodes nor workers.")
            return VectorTask(name, first)
        if isinstance(first, gymnasium.Env):
            if cut:
                whole, limit = factory, gymnasium.wrappers.TimeLimit
                first, factory = limit(first, cut), lambda: limit(whole(), cut)
            return GymnasiumTask(name, factory, first, copies, threads, workers)
    raise UsageError(f"The factory returned {first!r}; it must return a Gymnasium environment.")


def _gymnasium_factory(name: str, pictures: bool) -> Callable[[], Any]:
    import gymnasium

    module, _, env_id = name.rpartition(":")
    if module:
        _import_for_user(module)
    if env_id not in gymnasium.registry:
        others = (x for x in gymnasium.registry if x not in BUILT_IN and "/" not in x)
        raise unknown(
            "task",
            env_id,
            [*BUILT_IN, *sorted(others)],
            "For an environment that another package or file registers, write module:Id.",
        )
    factory = functools.partial(_make, module, gymnasium.spec(env_id))
    if pictures:
        with without_warnings(), factory() as probe:
            if "rgb_array" in probe.metadata.get("render_modes", ()):
                return functools.partial(factory, render_mode="rgb_array")
    return factory


def _make(module: str, spec: Any, **options: Any) -> Any:
    import gymnasium

    if module:
        importlib.import_module(module)
    try:
        return gymnasium.make(spec, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise UsageError(f"{spec.id} cannot be made: {error}") from error


def _import_for_user(module: str) -> None:
    """Import a module that the user named, and remember that they did."""
    try:
        importlib.import_module(module)
    except (ImportError, TypeError) as error:
        raise UsageError(
            f"Could not import {module!r}: {error}. Install it, or run from the folder that holds it."
        ) from error
    with suppress(OSError):
        consent = _consent_file(module)
        consent.parent.mkdir(parents=True, exist_ok=True)
        consent.touch()


def _consent_file(module: str) -> Path:
    spec = None
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module.partition(".")[0])
    place = spec and (spec.origin or list(spec.submodule_search_locations or ()))
    return cache_folder("modules") / hashlib.sha256(f"{module} {place}".encode()).hexdigest()


def stored_task(name: str, given: TaskSource | None) -> TaskSource:
    """The task that the user gave, or else the one that a file names, if that is safe to build.

    A file never gets a module imported unless the user has named that same module before.
    """
    if given is not None:
        return given
    if name.startswith(_FACTORY):
        raise UsageError(
            f"This was trained on a task made in Python ({name.removeprefix(_FACTORY)}), which a "
            "file cannot rebuild. Pass it again as `task`."
        )
    module = name.rpartition(":")[0]
    if module and module not in sys.modules and not _consent_file(module).exists():
        raise UsageError(
            f"This was trained on {name!r}. etude does not import a module because a file names "
            "it. If you trust that module, give the same name with --task."
        )
    return name
