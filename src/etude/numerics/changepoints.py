"""Online changepoint detection: Fearnhead and Liu's (2007) Viterbi particle filter, as in CST.

A particle is a guess at where the current segment began, and at its model. It keeps the inverse of
its ridged Gram matrix, so a row costs no factorisation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.compiled import vectorised
from etude.numerics.evidence import Prior, absorb, log_density

_FREE = -1


class Particles(NamedTuple):
    model: Array
    """_FREE in a slot that holds none."""
    start: Array
    before: Array
    """The log probability of the best segmentation up to the start, and of the model."""
    score: Array
    volume: Array
    inverse: Array
    weights: Array
    moment: Array
    square: Array
    trace: Array
    carry: Array


class Problem(NamedTuple):
    edges: Array
    """Model q has the columns edges[q] : edges[q + 1] of the features."""
    prior: Prior
    gamma: float
    shortest: int
    kept: int
    """Thinning leaves this many particles, beside those younger than the shortest segment."""


@vectorised
def _begin(p: Particles, i: int, model: int, start: int, before: float, delta: float) -> None:
    p.model[i], p.start[i], p.before[i], p.volume[i] = model, start, before, 0.0
    p.inverse[i], p.weights[i], p.moment[i], p.square[i], p.trace[i], p.carry[i] = 0, 0, 0, 0, 0, 0
    for j in range(p.inverse.shape[1]):
        p.inverse[i, j, j] = delta


@vectorised
def _dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@vectorised
def _extend(
    p: Particles, i: int, phi: Array, r: Array, n: int, problem: Problem, work: Array
) -> None:
    """Add row number n of the particle's segment, by Sherman and Morrison's formula."""
    m, inverse, gain, push = len(phi), p.inverse[i], work[0], work[1]
    absorb(phi, r, problem.gamma, 1.0, p.moment[i], p.square[i], p.trace[i], p.carry[i])
    for j in range(m):
        gain[j] = _dot(inverse[j], phi, m)
    spread = 1 + _dot(gain, phi, m)
    for j in range(m):
        share = gain[j] / spread
        for k in range(m):
            inverse[j, k] -= share * gain[k]
        push[j] = _dot(inverse[j], p.trace[i], m) if problem.gamma else share
    misfit, product = 0.0, 1.0
    for k in range(len(r)):
        weights = p.weights[i, k]
        predicted = _dot(weights, phi, m) / spread
        for j in range(m):
            weights[j] += r[k] * push[j] - predicted * gain[j]
        product *= 1 + max(p.square[i, k] - _dot(weights, p.moment[i, k], m), 0) / problem.prior.u
        if product > 1e100:  # logarithms are dear
            misfit, product = misfit + math.log(product), 1.0
    p.volume[i] += math.log(spread)
    misfit += math.log(product)
    p.score[i] = p.before[i] + log_density(float(n), len(r), p.volume[i], misfit, problem.prior)


@vectorised
def _thin(p: Particles, oldest: int, best: float, kept: int, luck: float, work: Array) -> None:
    """Stratified optimal resampling of the particles that began no later than `oldest`."""
    for i in range(len(work)):
        grown = p.model[i] != _FREE and p.start[i] <= oldest
        work[i] = math.exp(max(p.score[i] - best, -600.0)) if grown else 0.0
    level, sure = np.inf, -1
    for _ in range(kept):  # find the level a at which the sum of min(1, w / a) is `kept`
        count, rest = 0, 0.0
        for weight in work:
            count, rest = count + (weight >= level), rest + weight * (weight < level)
        if count == sure or count >= kept:
            break
        level, sure = rest / (kept - count), count
    luck *= level
    for i in range(len(work)):
        if 0 < work[i] < level:
            luck -= work[i]
            if luck <= 0:
                luck += level
            else:
                p.model[i] = _FREE


@vectorised
def _filter(
    p: Particles,
    problem: Problem,
    first: int,
    features: Array,
    rewards: Array,
    odds: Array,
    luck: Array,
    found: Array,
    best: float,
    work: Array,
) -> float:
    models, slots = len(problem.edges) - 1, len(p.model)
    for row in range(len(features)):
        t, i = first + row, 0
        for model in range(models if best > -np.inf else 0):
            while p.model[i] != _FREE:
                i += 1
            before = best + odds[row] - math.log(models)
            _begin(p, i, model, t, before, problem.prior.delta)
        best, alive, oldest = -np.inf, 0, t + 1 - problem.shortest
        for i in range(slots):
            model = p.model[i]
            if model != _FREE:
                phi = features[row, problem.edges[model] : problem.edges[model + 1]]
                _extend(p, i, phi, rewards[row], t + 1 - p.start[i], problem, work)
                alive += 1
                if p.start[i] <= oldest and p.score[i] > best:
                    best, found[row, 0], found[row, 1] = p.score[i], p.start[i], model
        if alive + models > slots:
            _thin(p, oldest, best, problem.kept, luck[row], work[2, :slots])
    return best


class Detector:
    """Takes rows as they come, at a constant cost for each. It remembers 8 bytes of a row."""

    def __init__(
        self,
        sizes: Sequence[int],
        targets: int,
        prior: Prior,
        gamma: float,
        shortest: int,
        kept: int,
        rng: np.random.Generator,
    ) -> None:
        """`sizes` counts each model's features."""
        edges, self.rng = np.cumsum([0, *sizes]), rng
        self.problem = Problem(edges, prior, float(gamma), int(shortest), int(kept))
        n, m = kept + max(kept * 2 // 3, 2) + (shortest + 1) * len(sizes), max(sizes)
        shapes = [(), (), (), (m, m), (targets, m), (targets, m), (targets,), (m,), (targets + 1,)]
        numbers = (np.zeros((n, *shape)) for shape in shapes)
        self.particles = Particles(np.full(n, _FREE), np.zeros(n, np.int64), *numbers)
        self.work = np.zeros((3, max(n, m)))
        self.found: list[Array] = []
        """For each row, the start and model of the last segment, were the data to end there."""
        self.rows, self.best = 0, 0.0

    def add(self, features: Array, rewards: Array, odds: Array) -> None:
        """`odds` are the prior log odds that a segment begins at each row."""
        given = (np.ascontiguousarray(x, float) for x in (features, rewards, odds))
        found, luck = np.zeros((len(odds), 2), np.int32), self.rng.random(len(odds))
        self.best = _filter(
            self.particles, self.problem, self.rows, *given, luck, found, self.best, self.work
        )
        self.found.append(found)
        self.rows += len(odds)

    def segments(self) -> list[tuple[int, int, int]]:
        """The most probable so far: each one's start, end and model."""
        found, end, segments = np.concatenate(self.found), self.rows, []
        while end:
            start, model = found[end - 1].tolist()
            segments.append((start, end, model))
            end = start
        return segments[::-1]
