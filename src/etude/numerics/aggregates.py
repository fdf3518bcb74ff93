"""Statistics over few runs of several tasks (Agarwal et al. 2021).

Scores are a list with an array of runs for each task.
"""

from collections.abc import Callable, Sequence

import numpy as np

from etude.numerics.arrays import Array

RESAMPLES = 2000


def interquartile_mean(values: Array) -> Array:
    """Along the last axis, without the lowest and highest quarters."""
    cut, count = values.shape[-1] // 4, values.shape[-1]
    return np.sort(values, -1)[..., cut : count - cut].mean(-1)


def _resampled(scores: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    """Each task's runs as they are, then drawn again with replacement: (1 + resamples, runs)."""
    return [np.vstack([x, rng.choice(x, (RESAMPLES, len(x)))]) for x in scores]


def _with_interval(draws: Array, scores: Sequence[Array]) -> tuple[float, list[float] | None]:
    """One run of a task shows nothing of its spread, so there is then no interval.

    With few runs a bootstrap is too sure. It is widened as Student's interval is from a normal one.
    """
    from scipy.special import ndtri, stdtrit

    if (fewest := min(map(len, scores))) < 2:
        return float(draws[0]), None
    freedom = sum(len(x) - 1 for x in scores)
    wider = stdtrit(freedom, 0.975) / ndtri(0.975) * np.sqrt(fewest / (fewest - 1))
    ends = draws[0] + wider * (np.quantile(draws[1:], (0.025, 0.975)) - draws[0])
    return float(draws[0]), ends.tolist()


def stratified(
    scores: Sequence[Array],
    rng: np.random.Generator,
    statistic: Callable[[Array], Array] = interquartile_mean,
) -> tuple[float, list[float] | None]:
    """A statistic of all runs, with a 95% bootstrap interval that keeps each task's number."""
    return _with_interval(statistic(np.hstack(_resampled(scores, rng))), scores)


def improvement(
    first: Sequence[Array], second: Sequence[Array], rng: np.random.Generator
) -> tuple[float, list[float] | None]:
    """The chance that a run of the first beats one of the second, on a task picked at random."""

    def shares(runs: Array) -> Array:
        even = np.full(len(runs), 1 / len(runs))
        return np.vstack([even, rng.multinomial(len(runs), even, RESAMPLES) / len(runs)])

    wins = [
        (shares(x) @ (0.5 + 0.5 * np.sign(x[:, None] - y)) * shares(y)).sum(1)
        for x, y in zip(first, second, strict=True)
    ]
    chance, interval = _with_interval(np.mean(wins, 0), [*first, *second])
    return chance, interval and np.clip(interval, 0, 1).tolist()


def expected_best(values: Array) -> Array:
    """Of 1, 2, ... of these values, drawn with replacement (Dodge et al. 2019)."""
    below = np.arange(len(values) + 1) / len(values)
    return np.diff(below ** np.arange(1, len(values) + 1)[:, None]) @ np.sort(values)


def chosen_by_others(table: Array) -> Array:
    """For each seed, the row of (settings, seeds) that is best on the other seeds."""
    others = table.sum(1, keepdims=True) - table
    return others.argmax(0)
