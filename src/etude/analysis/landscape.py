"""Return and loss over a random plane through a policy's weights (Li et al. 2018)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from etude.core.episodes import ENDLESS_HORIZON, play
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds, generator
from etude.core.stages import Stage
from etude.core.task import Task
from etude.numerics.arrays import Array, Weights

PRECISION = 0.02
"""Episodes are added until the points' mean standard error is under this share of the range."""
MOST_STEPS = 8_000_000
"""Or, by default, until a surface has taken this many steps."""
_LEARNED = ("dense", "lstm", "explore")


def directions(
    stages: Sequence[Stage], normalise: str, rng: np.random.Generator
) -> dict[str, Weights]:
    """Two Gaussian directions, (2, inputs, outputs), for each weight matrix of each stage.

    Each `unit`'s weights, or else those from each input, get the length that they have in the
    stage. Biases and noise scales stay as they are.
    """
    found: dict[str, Weights] = {}
    axis = -2 if normalise == "unit" else -1
    for stage in (x for x in stages if x.kind in _LEARNED):
        for name in sorted(stage.arrays.keys() & {"weight", "recurrent"}):
            weights = stage.arrays[name]
            drawn = rng.standard_normal((2, *weights.shape))
            own, length = (np.linalg.norm(x, axis=axis, keepdims=True) for x in (weights, drawn))
            found.setdefault(stage.name, {})[name] = (drawn * own / length).astype("f")
    return found


def plane(size: int, radius: float) -> Array:
    """(size * size, 2), with the first coordinate changing slowest."""
    line = np.linspace(-radius, radius, size)
    return np.stack(np.meshgrid(line, line, indexing="ij"), -1).reshape(-1, 2).astype("f")


def moved(xp: Any, arrays: Weights, along: Weights, points: Array) -> Weights:
    """A stage's arrays at one point; or with a leading axis, at several."""
    return arrays | {name: arrays[name] + xp.tensordot(points, x, 1) for name, x in along.items()}


@dataclass(frozen=True, eq=False)
class Crowd(Policy):
    """Policies side by side, each with its own consecutive copies of a task."""

    size: int = 1

    def trace(
        self, columns: Array, memory: Array, rng: Any = None
    ) -> tuple[dict[str, Array], Array]:
        n = len(columns)
        apart = (x.reshape(self.size, n // self.size, x.shape[-1]) for x in (columns, memory))
        chance: Any = rng and _Shared(rng)
        outputs, memory = super().trace(next(apart), next(apart), chance)
        return {k: x.reshape(n, -1) for k, x in outputs.items()}, memory.reshape(
            n, memory.shape[-1]
        )


class _Shared:
    """Stands in for a generator, and gives every policy of a crowd the same noise."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def standard_normal(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.rng.standard_normal(shape[1:], dtype)

    def gumbel(self, size: tuple[int, ...]) -> Array:
        return self.rng.gumbel(size=size[1:])


def crowd_shape(
    points: int, most_copies: int, horizon: int | None, most_steps: int
) -> tuple[int, int]:
    """How many points step together, and how many episodes each plays at once."""
    waves = -(-points // most_copies)
    together = -(-points // waves)
    affordable = most_steps // (8 * points * (horizon or ENDLESS_HORIZON))
    return together, max(1, min(most_copies // together, affordable, 8))


def returns(
    task: Task,
    policy: Policy,
    along: dict[str, Weights],
    points: Array,
    at_once: int,
    episodes: int | None,
    most_steps: int,
    seed: int,
    say: Callable[[str], None],
) -> tuple[Array, int]:
    """(points, episodes), with the policy's own noise; and the steps that they took."""
    size, found, steps = task.copies // at_once, np.empty((len(points), 0)), 0
    padded = np.resize(points, (-(-len(points) // size), size, 2))
    while True:
        purpose, wave = f"landscape {found.shape[1]}", []
        seeds = episode_seeds(seed, purpose, at_once) * size
        for some in padded:
            stages = [
                x._replace(arrays=moved(np, x.arrays, along.get(x.name, {}), some))
                for x in policy.stages
            ]
            crowd = Crowd(**vars(replace(policy, stages=tuple(stages))), size=size)
            outcomes = play(task, crowd, seeds, generator(seed, purpose))
            wave.append(outcomes.returns.reshape(size, at_once))
            steps += int(outcomes.lengths.sum())
        found = np.hstack([found, np.vstack(wave)[: len(points)]])
        played = found.shape[1]
        if episodes and played >= episodes:
            return found[:, :episodes], steps
        if not episodes and played >= 3:
            error = _errors(found).mean() / (np.ptp(found.mean(1)) or 1)
            say(f"{played} episodes at each point: standard error {error:.1%} of the range")
            if (error < PRECISION and played >= 8) or steps * (1 + at_once / played) > most_steps:
                return found, steps


def _errors(draws: Array) -> Array:
    return draws.std(1, ddof=1) / np.sqrt(draws.shape[1])


def ruggedness(maps: Array) -> float | None:
    """The root mean square of a surface's second differences, from independent draws of it.

    Products of different draws take the place of squares, so their noise cancels. It is None, for
    unresolved, unless a jackknife over the draws tells the result from zero.
    """
    n = len(maps)
    bends = np.hstack([np.diff(maps, 2, axis).reshape(n, -1) for axis in (1, 2)])
    with_others = (bends * (bends.sum(0) - bends)).mean(1)
    square = with_others.sum() / (n * (n - 1))
    if n < 3:
        return None
    left_out = (with_others.sum() - 2 * with_others) / ((n - 1) * (n - 2))
    return float(np.sqrt(square)) if square > 2 * np.sqrt((n - 1) * left_out.var()) else None


def surface(draws: Array) -> dict[str, Any]:
    """From independent draws at each point of a square grid, (points, draws); ready for JSON."""
    size = round(len(draws) ** 0.5)
    mean, error = draws.mean(1).reshape(size, size), _errors(draws).reshape(size, size)
    rugged = ruggedness(draws.T.reshape(-1, size, size))
    span = float(np.ptp(mean))
    return {
        "centre": float(mean[size // 2, size // 2]),
        "range": span,
        "ruggedness": rugged and rugged / span,
        "largest_error": float(error.max()) / (span or 1),
        "mean_error": float(error.mean()) / (span or 1),
        "draws": draws.shape[1],
        "values": mean.tolist(),
        "errors": error.tolist(),
    }
