"""From a Gymnasium id or a factory to a Task."""

import functools
import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from etude.bodies.engine import caught_warnings
from etude.bodies.gym_adapter import GymnasiumTask
from etude.bodies.gym_vector import VectorTask
from etude.core.errors import UsageError
from etude.core.task import Task

Factory = Callable[[], Any]


def factory_for(module: str, env_id: str, pictures: bool) -> Factory:
    """A factory that also works in a worker process, where nothing has been imported yet."""
    factory = functools.partial(_make, module, gymnasium.spec(env_id))
    if pictures:
        drawing = functools.partial(factory, render_mode="rgb_array")
        with suppress(TypeError), caught_warnings(), factory() as probe:
            if "rgb_array" in probe.metadata.get("render_modes", ()):
                drawing().close()  # some list the mode, yet take no such argument
                return drawing
    return factory


def _make(module: str, spec: Any, **options: Any) -> gymnasium.Env:
    if module:
        importlib.import_module(module)
    try:
        return gymnasium.make(spec, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise UsageError(f"{spec.id} cannot be made: {error}") from error


@caught_warnings()
def adapt(
    name: str, factory: Factory, copies: int, threads: int, workers: int | None, cut: int | None
) -> Task:
    first, factories = factory(), [factory] * copies
    if type(first) is AsyncVectorEnv:
        # Its processes die of Ctrl-C before a run is saved, and hide a simulation that diverges.
        first.close()
        factories = list(first.env_fns)
        first = factories[0]()
    if not isinstance(first, gymnasium.Env | VectorEnv):
        raise UsageError(f"The factory returned {first!r}, which is not a Gymnasium environment.")
    _refuse_normalisers(first)
    if isinstance(first, VectorEnv):
        if cut or workers:
            raise UsageError("A vector environment takes neither cut_episodes nor workers.")
        return VectorTask(name, first)
    if cut:
        first = wrappers.TimeLimit(first, cut)
        factories = [functools.partial(_limited, each, cut) for each in factories]
    return GymnasiumTask(name, factories, first, threads, workers)


def _limited(factory: Factory, steps: int) -> gymnasium.Env:
    return wrappers.TimeLimit(factory(), steps)


def _refuse_normalisers(env: Any) -> None:
    """Statistics inside a wrapper would differ between copies, and be lost with the process."""
    while env is not None:
        if getattr(env, "update_running_mean", False) is True:
            raise UsageError(
                f"Remove the {type(env).__name__} wrapper. Its statistics would not be saved, so "
                "the policy would fail later. etude normalises observations and rewards itself."
            )
        env = getattr(env, "env", None) if env is not env.unwrapped else _first_copy(env)


def _first_copy(env: Any) -> gymnasium.Env | None:
    return env.envs[0] if isinstance(env, gymnasium.vector.SyncVectorEnv) else None
