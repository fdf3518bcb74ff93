"""From a Gymnasium id or a factory to a Task, with as many instances as can run side by side."""

import functools
import importlib
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from etude.bodies.engine import caught_warnings
from etude.bodies.gym_adapter import Cut, GymnasiumTask
from etude.bodies.gym_group import Group, OpeningError, close_all, opened
from etude.bodies.gym_spaces import read_actions, read_observations
from etude.bodies.gym_task import WrappedTask
from etude.bodies.gym_vector import VectorTask
from etude.bodies.interference import Instance, interfere
from etude.core.errors import UsageError

Factory = Callable[[], Any]
_SHARED = "Its instances disturb each other, as if they drove one simulator or device."
_LIMITED = "Its instances cannot all be open at once."


def factory_for(module: str, env_id: str, pictures: bool) -> Factory:
    """A factory that also works in a worker process, where nothing has been imported yet."""
    return functools.partial(_make, module, gymnasium.spec(env_id), pictures)


def _make(module: str, spec: Any, pictures: bool) -> gymnasium.Env:
    if module:
        importlib.import_module(module)
    make = functools.partial(gymnasium.make, spec, disable_env_checker=True)
    if pictures:
        # Only an instance can tell whether it draws, and a device may allow no spare one.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return make(render_mode="rgb_array")
    try:
        return make()
    except (gymnasium.error.Error, ImportError) as error:
        raise UsageError(f"{spec.id} cannot be made: {error}") from error


@caught_warnings()
def adapt(
    name: str, factory: Factory, copies: int, threads: int, workers: int | None, cut: int | None
) -> WrappedTask:
    """Return a task of `copies` instances; or of one, if more cannot run side by side."""
    first, factories = opened(factory), [factory] * copies
    if type(first) is AsyncVectorEnv or _mixes_copies(name, first):
        # An AsyncVectorEnv's processes die of Ctrl-C before a run is saved, and hide a simulation
        # that diverges.
        close_all([first])
        factories = list(first.env_fns)
        first = opened(factories[0])
    try:
        _require_usable(first)
        if not isinstance(first, VectorEnv):
            if cut:
                first = Cut(first, cut)
                factories = [functools.partial(_cut_short, each, cut) for each in factories]
            return _side_by_side(name, factories, first, threads, workers)
        if cut or workers:
            raise UsageError("A vector environment takes neither cut_episodes nor workers.")
        return VectorTask(name, first)
    except UsageError:
        close_all([first])
        raise


def _side_by_side(
    name: str, factories: Sequence[Factory], first: Any, threads: int, workers: int | None
) -> GymnasiumTask:
    made, reason = [first], ""
    try:
        if len(factories) > 1:
            made.append(opened(factories[1]))
            refuse_same([env.unwrapped for env in made])
            reason = _conflict_between(name, *made)
        if not reason:
            task = GymnasiumTask(name, factories, made, threads, workers)
            refuse_same(task.simulators())
            return task
    except OpeningError as error:
        close_all(made[1:])
        reason = f"{_LIMITED} {error}"
    except UsageError:
        close_all(made[1:])
        raise
    else:
        close_all(made[::-1])  # the second may have left things of its own in their world
        first = opened(factories[0])
    task = GymnasiumTask(name, factories[:1], [first])
    task.alone_because = reason
    return task


@caught_warnings()
def with_judge(
    make: Callable[[int], Any], copies: int, make_judge: Callable[[], Any]
) -> tuple[WrappedTask, WrappedTask]:
    """Return `make(copies)`, to train on, and a task to evaluate on.

    The two take turns on one environment if training has a single copy, or if a second
    environment cannot be opened or would disturb the first.
    """
    task = make(copies)
    if task.copies == 1:
        return task, task.lend()
    try:
        judge = make_judge()
    except OpeningError as error:
        if not isinstance(task, VectorTask):
            task.close()
            task = make(1)
        task.alone_because = f"{_LIMITED} {error}"
        return task, task.lend()
    try:
        refuse_same([*task.simulators(), *judge.simulators()])
    except UsageError:
        close_all([judge, task])
        raise
    if isinstance(task, VectorTask) and (reason := _conflict(task, judge)):
        close_all([judge, task])
        task = make(copies)
        task.alone_because = reason
        return task, task.lend()
    return task, judge


def refuse_same(simulators: Sequence[object]) -> None:
    if len(set(map(id, simulators))) < len(simulators):
        raise UsageError(
            "The factory returns the same environment every time. It must make a new one on each "
            "call: `lambda: MyEnv()`, not `lambda: env`."
        )


def _conflict_between(name: str, first: gymnasium.Env, second: gymnasium.Env) -> str:
    seen = read_observations(first.observation_space, name)
    actions = read_actions(first.action_space, name)
    return _conflict(Group([first], seen, actions), Group([second], seen, actions))


def _conflict(first: Instance, second: Instance) -> str:
    """Return why the two cannot run side by side, or "" if they can."""
    try:
        return _SHARED * interfere(first, second)
    except UsageError:
        raise
    except Exception as error:  # if the fault is not in having two, one alone will meet it again
        return f"Running two side by side raised {type(error).__name__}: {error}"


def _mixes_copies(name: str, envs: Any) -> bool:
    """Whether this is a SyncVectorEnv whose copies share a world."""
    inner = getattr(envs, "unwrapped", None)
    if not isinstance(inner, SyncVectorEnv) or inner.num_envs == 1:
        return False
    refuse_same([env.unwrapped for env in inner.envs])
    reason = _conflict_between(name, *inner.envs[:2])
    if reason and inner is not envs:
        close_all([envs])
        raise UsageError(f"{name} cannot be a vector. {reason} Return a single environment.")
    return bool(reason)


def _cut_short(factory: Factory, steps: int) -> gymnasium.Env:
    return Cut(factory(), steps)


def _require_usable(env: Any) -> None:
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise UsageError(
            f"The factory returned {env!r}, which is not a Gymnasium environment. Subclass "
            "gymnasium.Env, or wrap an environment of another library with the shimmy package."
        )
    while env is not None:
        # Statistics inside a wrapper would differ between copies, and be lost with the process.
        if getattr(env, "update_running_mean", False) is True:
            raise UsageError(
                f"Remove the {type(env).__name__} wrapper. Its statistics would not be saved, so "
                "the policy would fail later. etude normalises observations and rewards itself."
            )
        env = getattr(env, "env", None) if env is not env.unwrapped else _first_copy(env)


def _first_copy(env: Any) -> gymnasium.Env | None:
    return env.envs[0] if isinstance(env, SyncVectorEnv) else None
