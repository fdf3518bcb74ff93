"""An environment's spaces and parameters, in etude's terms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from etude.core.errors import UsageError
from etude.core.spaces import Actions, Observations, Part
from etude.core.task import Parameter
from etude.numerics.arrays import Array

MAX_OBSERVATIONS = 10_000


def read_observations(space: spaces.Space, task: str) -> Observations:
    """Columns in a stable order: Dict keys sorted, each array flattened."""
    parts = tuple(_parts(space, (), task))
    width = sum(part.width for part in parts)
    if not 0 < width <= MAX_OBSERVATIONS:
        raise UsageError(
            f"{task} shows {width:,} numbers; etude takes 1 to {MAX_OBSERVATIONS:,}. It learns "
            "from states, not images: wrap the environment so that it shows a state vector."
        )
    labels = (".".join(map(str, part.path)) or "observation" for part in parts)
    names = (
        f"{label}.{i}" for label, part in zip(labels, parts, strict=True) for i in range(part.width)
    )
    # Whatever a Box declares, an environment may return float64.
    return Observations(tuple(names), parts, "float64")


def _parts(space: spaces.Space, path: tuple[str | int, ...], task: str) -> Iterator[Part]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _parts(space[key], (*path, key), task)
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _parts(inner, (*path, index), task)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path, space.shape)
    elif isinstance(space, spaces.Discrete):
        yield Part(path, (), ((int(space.start), int(space.n)),))
    elif isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        yield Part(path, space.shape, tuple(ranges))
    else:
        raise UsageError(
            f"{task} shows a {type(space).__name__} space. Observations may be Box, Discrete, "
            "MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
        )


def read_bounds(space: spaces.Space) -> Array:
    """Rows of the least and the greatest value of each column."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = range(len(space)) if isinstance(space, spaces.Tuple) else sorted(space, key=str)
        return np.hstack([np.zeros((2, 0)), *(read_bounds(space[key]) for key in keys)])
    flat: Any = spaces.flatten_space(space)
    return np.array([flat.low, flat.high], float)


def read_actions(space: spaces.Space, task: str) -> Actions:
    if isinstance(space, spaces.Discrete):
        first, last = float(space.start), float(space.start) + float(space.n) - 1
        return Actions(("choice",), (first,), (last,), (), True, str(space.dtype))
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise UsageError(
            f"{task} takes a {type(space).__name__} space. Actions may be Box, Discrete, "
            "MultiDiscrete or MultiBinary. Turn them into one of those with an ActionWrapper."
        )
    if isinstance(space, spaces.MultiDiscrete):
        bounds = space.start, space.start.astype(float) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        bounds = np.zeros(space.shape), np.ones(space.shape)
    else:
        # A Box of integers holds its type's extremes in place of infinite bounds.
        bounds = (
            np.where(space.bounded_below, space.low, -np.inf),
            np.where(space.bounded_above, space.high, np.inf),
        )
    low, high = (bound.astype(float).ravel() for bound in bounds)
    if (wild := np.flatnonzero(~(high - low < 1e12))).size:
        i = wild[0]
        raise UsageError(
            f"{task} has an unbounded action space: action {i} spans [{low[i]:g}, {high[i]:g}]. "
            "etude scales exploration to the bounds and does not invent them. Give action_space "
            "finite bounds that are sensible for the body: a bounded Box, or Discrete."
        )
    names = tuple(f"action.{i}" for i in range(len(low)))
    ends, discrete = (tuple(low.tolist()), tuple(high.tolist())), not isinstance(space, spaces.Box)
    return Actions(names, *ends, space.shape, discrete, str(space.dtype))


def action_space(actions: Actions) -> spaces.Space:
    """Return the Gymnasium space that `read_actions` would read as these actions."""
    low, high = np.reshape([actions.low, actions.high], (2, *actions.shape))
    kind: Any = actions.element.type
    if not actions.discrete:
        return spaces.Box(np.asarray(low, kind), np.asarray(high, kind), dtype=kind)
    if not actions.shape:
        return spaces.Discrete(int(high - low + 1), start=int(low))
    if kind is np.int8 and (low == 0).all() and (high == 1).all():
        return spaces.MultiBinary(actions.shape[0] if low.ndim == 1 else actions.shape)
    return spaces.MultiDiscrete(high - low + 1, kind, start=low)


def read_parameters(env: Env, task: str) -> dict[str, Parameter]:
    """Attributes of the environment itself that its metadata offers, with their bounds."""
    try:
        return {
            name: Parameter(_number(getattr(env.unwrapped, name)), float(low), float(high), "")
            for name, (low, high) in env.metadata.get("etude.parameters", {}).items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(
            f'{task} declares its parameters wrongly ({error}). metadata["etude.parameters"] must '
            "map names of the unwrapped environment's numeric attributes to (low, high)."
        ) from error


def _number(value: float) -> float:
    return int(value) if isinstance(value, int | np.integer) else float(value)
