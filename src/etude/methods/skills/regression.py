"""What CST's models explain, and from what: the targets and features of takes, free of units."""

import math
from collections.abc import Sequence

import numpy as np

from etude.core.errors import UsageError
from etude.methods.skills import pacing
from etude.methods.skills.takes import Take, require_actions
from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.evidence import Prior, Statistics, statistics

EXPECTED = 100
"""A segment's expected length, in paced rows."""
SLOWNESS = 5.0
"""Movements tend to begin and end slowly. At the usual speed, a cut's log odds fall by this for
each column, and for ten more."""
_PRIORS = {
    "change": Prior(0.5, 4.2, 3.0),
    "action": Prior(10.0, 1.0, 3.0),
    "return": Prior(1000.0, 3.0, 3.0),
}
_MOST_CHOICES = 20


class Regression:
    """`groups` are each model's columns. `number` is a take's, and `rows` are paced ones."""

    def __init__(self, takes: Sequence[Take], groups: Sequence[Sequence[int]], target: str) -> None:
        self.target, self.gamma, paced = target, 1.0 * (target == "return"), pacing.evened(takes)
        self.stride, rough, noisy = (1, 1.0, False) if target == "action" else pacing.pace_of(paced)
        self.paced = [pacing.strided(x, self.stride) for x in paced]
        columns = range(len(takes[0].names))
        whole = (np.concatenate([x.values[:, i] for x in self.paced]) for i in columns)
        known = np.array([(x.min(), x.max(), x.mean(), x.std()) for x in whole]).T
        self.box, self.middle, self.spread = known[:2], known[2], known[3]
        self.moving = np.ptp(self.box, 0) > 1e-12 * np.abs(self.box).max(0)
        if not self.moving.any():
            raise UsageError(
                f"No signal ever changes ({', '.join(takes[0].names)}). Choose others with "
                "--columns."
            )
        self.groups = [[i for i in x if self.moving[i]] for x in groups]
        self.prior, self.leanings = _PRIORS[target], [np.zeros(len(x.rows)) for x in self.paced]
        if target == "change":
            self._measure_changes(rough, noisy)
        else:
            outputs = _costs(takes) if self.gamma else _actions(takes)
            self.targets = [x[take.rows] for x, take in zip(outputs, self.paced, strict=True)]
            self.sources = [np.arange(len(x)) for x in self.targets]

    def _measure_changes(self, rough: float, noisy: bool) -> None:
        moving, count = self.moving, int(self.moving.sum())
        self.sources, self.targets, lasting = [], [], []
        for take in self.paced:
            scaled = np.empty((len(take.rows), count), np.float32)  # to save memory
            for place, i in enumerate(np.flatnonzero(moving)):
                scaled[:, place] = (take.values[:, i] - self.middle[i]) / self.spread[i]
            changes = np.diff(scaled, axis=0, append=scaled[-1:])
            sources, leaps = _leaps(scaled, _lengths(changes))
            self.sources.append(sources)
            self.targets.append(changes[sources])
            lasting.append(leaps)
        squares = sum(np.einsum("ij,ij->j", x, x, dtype=float) for x in self.targets)
        speed = np.sqrt(squares / sum(map(len, self.targets)))
        for x in self.targets:
            x /= np.maximum(speed, 1e-9)
        hastes = [np.append(_lengths(2 * x[:1]), _lengths(x[1:] + x[:-1])) for x in self.targets]
        calm = np.quantile(np.concatenate(hastes), 0.1)
        toll = SLOWNESS * (count + 10) / (2 * math.sqrt(count)) * (rough < 1)  # noise has no speed
        self.leanings = [
            np.where(leaps, count * leaps**2 / 4, -toll * np.maximum(haste - calm, 0))
            for haste, leaps in zip(hastes, lasting, strict=True)
        ]
        noise = min(rough, 1) * max(12 / count, 1) ** 0.3
        noise *= min(4 / self.stride, 1) if noisy else 1  # averaging leaves few rows to go on
        self.prior = self.prior._replace(u=self.prior.u * noise)

    def features(self, number: int, rows: slice, model: int) -> Array:
        columns, values = self.groups[model], self.paced[number].values[self.sources[number][rows]]
        if self.target == "return":  # of order 1, as published
            orders = 1 * np.isin(np.arange(values.shape[1]), columns)
            return fourier.design(values, self.box, orders, 4 if len(columns) <= 4 else 1, False)
        scaled = (values[:, columns] - self.middle[columns]) / self.spread[columns]
        return np.insert(scaled, 0, 1, 1)

    def odds(self, number: int, rows: slice, granularity: float) -> Array:
        """In logarithms, that a segment begins at each row."""
        leaning = self.leanings[number][rows]
        return leaning * granularity ** np.sign(leaning) - math.log(EXPECTED)

    def sums(self, number: int, rows: slice, model: int) -> Statistics:
        features = self.features(number, rows, model)
        return statistics(features, self.targets[number][rows], self.gamma)


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float))


def _leaps(values: Array, sizes: Array) -> tuple[Array, Array]:
    """For each row, the latest that moves on without a leap; and the size of any lasting leap
    that has just ended, in usual steps.

    A leap, as where recordings were joined, fits no model and would be a segment of its own. One
    that is undone at once is a glitch.
    """
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(sizes, 2, "reflect" if len(sizes) > 2 else "edge"), 5
    )
    leaps = (sizes > 4 * np.median(around, 1)) & (sizes > 4 * sizes.mean())
    at, lasting = np.flatnonzero(leaps), np.zeros(len(values))
    across = values[np.minimum(at + 3, len(values) - 1)] - values[np.maximum(at - 2, 0)]
    at = at[_lengths(across) > 0.6 * sizes[at]]
    lasting[at + 1] = np.minimum(sizes[at] / sizes.mean(), 30)
    leaps[-1] = True  # nothing follows the last row
    rows = np.arange(len(values))
    return np.maximum(np.maximum.accumulate(rows * ~leaps), leaps.argmin()), lasting


def acted(takes: Sequence[Take]) -> bool:
    """Whether they all have actions, alike in number, that are not all the same."""
    widths = {None if x.actions is None else x.actions.shape[1] for x in takes}
    if None in widths or len(widths) > 1:
        return False
    return any((x.actions != takes[0].actions[0]).any() for x in takes)


def _actions(takes: Sequence[Take]) -> list[Array]:
    """A choice among a few whole numbers becomes a column for each."""
    require_actions(takes, "That target needs")
    known = np.vstack([x.actions for x in takes], dtype=float)
    if known.shape[1] == 1 and not (known % 1).any():
        choices = np.unique(known)
        if len(choices) <= _MOST_CHOICES:
            return [2.0 * (x.actions == choices) for x in takes]
    middle, spread = known.mean(0), np.where(known.std(0) > 0, known.std(0), 1)
    return [(x.actions - middle) / spread for x in takes]


def _costs(takes: Sequence[Take]) -> list[Array]:
    """Without rewards, each step costs 1. A prize at the end would make a segment of its own."""
    rewards = [-np.ones(len(x.values)) if x.rewards is None else x.rewards for x in takes]
    ordinary = np.concatenate([x[:-2] if len(x) > 2 else x[:1] for x in rewards])
    if not ordinary.any():
        return [-np.ones((len(x), 1)) for x in rewards]
    unit = np.abs(ordinary).mean()
    return [x.clip(ordinary.min(), ordinary.max())[:, None] / unit for x in rewards]
