"""SAGG-RIAC's higher level (Baranes and Oudeyer, 2013): goals go where competence changes."""

from dataclasses import dataclass, field

import numpy as np

from etude.numerics.arrays import Array

WINDOW, CAPACITY = 20, 50
"""The latest goals that a region's interest is measured on, and the most that it holds."""
_MODES = (0.7, 0.2, 0.1)
"""In an interesting region; anywhere; near the worst goal of an interesting region."""
_FEWEST, _REACHED = 5, 0.05


def competence(outcome: Array, goal: Array, start: Array) -> Array:
    """From -1, for no nearer than the starting outcome, to 0 for reached."""
    miss, task = (np.linalg.norm(x - goal, axis=-1) for x in (outcome, start))
    share = np.fmin(miss / np.maximum(task, 1e-300), 1)
    return -share * (share > _REACHED)


def interest(competences: Array) -> float:
    """|sum of the older half - sum of the newer half| / WINDOW, over the latest ones."""
    half = min(len(competences), WINDOW) // 2
    return (
        float(abs(competences[-2 * half : -half].sum() - competences[-half:].sum()) / WINDOW)
        if half
        else 0.0
    )


@dataclass
class Region:
    low: Array
    high: Array
    rows: list[Array] = field(default_factory=list)
    """[goal, competence], oldest first."""


class InterestMap:
    """Boxes that cover the task space. The same rows give the same map, so it is never saved."""

    def __init__(self, width: int, rows: Array = ()) -> None:
        self.regions = [Region(-np.ones(width), np.ones(width))]
        self.corners = np.array([[-np.ones(width), np.ones(width)]])
        self.interests = np.zeros(1)
        for row in rows:
            self.add(row)

    def add(self, row: Array) -> None:
        goal = row[:-1].clip(-1, 1)
        index = int(((self.corners[:, 0] <= goal) & (goal <= self.corners[:, 1])).all(1).argmax())
        region = self.regions[index]
        region.rows.append(np.append(goal, row[-1]))
        if len(region.rows) > CAPACITY and not self._split(index):
            del region.rows[: CAPACITY // 4]
        self.interests[index] = interest(np.array(self.regions[index].rows)[:, -1])

    def _split(self, index: int) -> bool:
        """At the cut with the largest n1 n2 |I1 - I2|. False if the goals are all at one place."""
        region, cuts = self.regions[index], []
        rows = np.array(region.rows)
        for axis, values in enumerate(rows[:, :-1].T):
            ordered = np.unique(values)
            for cut in (ordered[1:] + ordered[:-1]) / 2:
                below = values < cut
                if min(count := below.sum(), len(rows) - count) >= _FEWEST:
                    contrast = abs(interest(rows[below, -1]) - interest(rows[~below, -1]))
                    cuts.append((count * (len(rows) - count) * (contrast + 1e-12), axis, cut))
        if not cuts:
            return False
        _, axis, cut = max(cuts)
        below, on_axis = rows[:, axis] < cut, np.arange(len(region.low)) == axis
        self.regions[index] = Region(
            region.low, np.where(on_axis, cut, region.high), [*rows[below]]
        )
        self.regions.append(
            Region(np.where(on_axis, cut, region.low), region.high, [*rows[~below]])
        )
        self.corners = np.array([(x.low, x.high) for x in self.regions])
        self.interests = np.append(self.interests, interest(rows[~below, -1]))
        return True

    def choose(self, rng: np.random.Generator) -> Array:
        mode, excess = rng.choice(3, p=_MODES), self.interests - self.interests.min()
        if mode == 1:
            return rng.uniform(-1, 1, self.corners.shape[-1])
        region = self.regions[
            rng.choice(len(excess), p=excess / excess.sum() if excess.any() else None)
        ]
        if mode == 0 or not region.rows:
            return rng.uniform(region.low, region.high)
        worst = min(region.rows, key=lambda row: row[-1])[:-1]
        return rng.normal(worst, 0.1 * (region.high - region.low)).clip(region.low, region.high)
