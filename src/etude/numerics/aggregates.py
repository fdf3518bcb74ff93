"""Statistics over few runs of several tasks (Agarwal et al. 2021).

Scores are a list with an array of runs for each task.
"""

from collections.abc import Callable, Sequence

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.intervals import UNBOUNDED, Scale

RESAMPLES = 2000


def interquartile_mean(values: Array) -> Array:
    """Along the last axis, without the lowest and highest quarters."""
    cut, count = values.shape[-1] // 4, values.shape[-1]
    return np.sort(values, -1)[..., cut : count - cut].mean(-1)


def _resampled(scores: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    """Each task's runs as they are, then drawn again with replacement: (1 + resamples, runs)."""
    return [np.vstack([x, rng.choice(x, (RESAMPLES, len(x)))]) for x in scores]


def stratified(
    scores: Sequence[Array],
    rng: np.random.Generator,
    statistic: Callable[[Array], Array] = interquartile_mean,
    scale: Scale = UNBOUNDED,
) -> tuple[float, list[float] | None]:
    """Return a statistic of all runs, and a 95% bootstrap interval that keeps each task's number.

    With few runs a bootstrap is too sure. It is widened as Student's interval is from a normal one,
    as far as the scale allows. One run of a task shows no spread, so there is then no interval.
    """
    from scipy.special import ndtri, stdtrit

    draws = statistic(np.hstack(_resampled(scores, rng)))
    value = float(draws[0])
    if (fewest := min(map(len, scores))) < 2:
        return value, None
    freedom = sum(len(x) - 1 for x in scores)
    wider = stdtrit(freedom, 0.975) / ndtri(0.975) * np.sqrt(fewest / (fewest - 1))
    ends = value + wider * (np.quantile(draws[1:], (0.025, 0.975)) - value)
    return value, np.clip(ends, min(scale.low, value), max(scale.high, value)).tolist()


def improvement(
    first: Sequence[Array], second: Sequence[Array]
) -> tuple[float, list[float] | None]:
    """Return the chance that a run of the first beats one of the second on a random task, and its
    95% interval.

    The interval holds each chance that a test would not reject, with the Mann-Whitney statistic's
    variance at that chance (Newcombe 2006, method 5). Unlike a bootstrap, it stays wide when a few
    runs all happen to win.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri

    pairs = list(zip(first, second, strict=True))
    chance = float(np.mean([(0.5 + 0.5 * np.sign(x[:, None] - y)).mean() for x, y in pairs]))
    m, n = np.array([(len(x), len(y)) for x, y in pairs]).T
    if min(*m, *n) < 2:
        return chance, None

    def excess(p: float) -> float:
        shared = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        variance = p * (1 - p) * ((1 + shared) / (m * n)).sum() / len(pairs) ** 2
        return (p - chance) ** 2 - ndtri(0.975) ** 2 * variance

    inside = float(np.clip(chance, 1e-9, 1 - 1e-9))
    return chance, [end if end == chance else brentq(excess, end, inside) for end in (0.0, 1.0)]


def expected_best(values: Array) -> Array:
    """Of 1, 2, ... of these values, drawn with replacement (Dodge et al. 2019)."""
    below = np.arange(len(values) + 1) / len(values)
    return np.diff(below ** np.arange(1, len(values) + 1)[:, None]) @ np.sort(values)


def chosen_by_others(table: Array) -> Array:
    """For each seed, the row of (settings, seeds) that is best on the other seeds."""
    others = table.sum(1, keepdims=True) - table
    return others.argmax(0)
