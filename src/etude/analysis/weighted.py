"""Task-weighted synergies: the few whose mix has most nearly the effect of the expert's action.

PCA spends components on whatever varies: a muscle that is off either way, or two that cancel.
Here the error of a reconstruction is its effect on the task (see `effects`), after the bounds and
the muscles' response have acted on it. So the best activations are not the orthogonal projection,
and a synergy may push a muscle past its bound to hold it there.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from etude.analysis.effects import DISTURBANCES, Effects, descend
from etude.analysis.extraction import Extractor, upright
from etude.analysis.signals import Series
from etude.analysis.survival import Trial, rehearse
from etude.core.seeds import generator
from etude.core.synergies import Synergies
from etude.numerics import factorisation
from etude.numerics.arrays import Array

ATTEMPTS, ENOUGH = 6, 0.97
"""The most fits for one count, and the share of the skill at which one is good enough."""
ROWS, _NEW_ROWS = 7168, 1024
"""States that a fit weighs, and how many of them each attempt replaces."""
_CURVE_POINTS = 129


class TaskWeighted(Extractor):
    """R2 is the share of the variance that the bounded reconstruction keeps. It is not the aim."""

    method = "task"

    def __init__(self, series: Series, seed: int, trial: Trial) -> None:
        super().__init__(series, seed)
        self.trial, self.actions, task = trial, trial.task.actions, trial.task
        trial.say("Learning what each action does for the task.")
        self.effects, self.rng = Effects(task, trial.policy, seed), generator(seed, "weighted")
        grid = np.linspace(-1, 1, _CURVE_POINTS)[:, None]
        self.response = task.excitation(self.actions.middle + grid * self.actions.half_range)
        played = self.effects.probe
        # The skill is what the expert does when it is hardly disturbed, and how it recovers.
        odds = np.where(played.disturbance == min(DISTURBANCES), 4.0, 1.0)[played.valid]
        self.wanted, self.roots = self._weighed(
            played.observation[played.valid], played.wanted[played.valid], ROWS, odds / odds.sum()
        )
        self.unit = np.sqrt(np.square(self.roots).sum((1, 2)).mean() / self.columns) or 1.0
        self.found: dict[int, Synergies] = {}

    def _weighed(self, seen: Array, wanted: Array, size: int, odds: Array = None) -> Any:
        rows = self.rng.choice(len(seen), size, p=odds)
        return self.actions.scaled(wanted[rows]), self.effects.roots(seen[rows], wanted[rows])

    def curve(self, wished: Sequence[int]) -> dict[int, float]:
        return {count: synergies.r2 for count, synergies in self.found.items()}

    def fit(self, count: int) -> Synergies:
        if count not in self.found:
            self.found[count] = max(self._attempts(count), key=lambda pair: pair[0])[1]
        return self.found[count]

    def _attempts(self, count: int) -> Iterator[tuple[float, Synergies]]:
        """A fit's errors lead to states that the expert never reaches, so the next weighs those."""
        factors, wanted, roots = self._linear_start(count), self.wanted.copy(), self.roots.copy()
        centre = self.wanted.mean(0)
        for attempt in range(ATTEMPTS):
            factors = self._improved(factors, centre, wanted, roots, 1e-2 if attempt else 3e-2)
            synergies = self._packed(factors, centre, count)
            value, seen, needed = rehearse(self.trial, synergies)
            yield value, synergies
            if value >= self.trial.bar(synergies, ENOUGH) or attempt + 1 == ATTEMPTS:
                return
            share = slice(attempt * _NEW_ROWS, (attempt + 1) * _NEW_ROWS)
            wanted[share], roots[share] = self._weighed(seen, needed, _NEW_ROWS)

    def _linear_start(self, count: int) -> tuple[Array, Array, Array]:
        """The best encoder, decoder and mean if M were the same everywhere, and nothing bent.

        Unused components are zero, and stay so, so that one compiled fit serves every count.
        """
        step = 1e-2
        slopes = _excite(np, self.response, self.wanted + step) - _excite(
            np, self.response, self.wanted
        )
        roots = (self.roots * slopes[..., None]).transpose(1, 0, 2).reshape(self.columns, -1)
        costs, axes = factorisation.principal_axes((roots @ roots.T).astype(float))
        root = axes.T * np.sqrt(costs + 1e-4 * costs[0] + 1e-30)
        mean, spread = factorisation.covariance(self.wanted)
        spread += 1e-6 * np.eye(self.columns)
        encoder = root @ factorisation.principal_axes(root.T @ spread @ root)[1][:count].T
        decoder = np.linalg.solve(encoder.T @ spread @ encoder, encoder.T @ spread)
        lengths, unused = np.linalg.norm(decoder, axis=1), ((0, self.columns - count), (0, 0))
        return (
            np.pad((encoder * lengths).T, unused).T,
            np.pad(decoder / lengths[:, None], unused),
            mean,
        )

    def _improved(
        self, factors: Any, centre: Array, wanted: Array, roots: Array, rate: float
    ) -> Any:
        batches = self.rng.integers(len(wanted), size=(1500, 128))
        data = (centre, wanted, roots / self.unit, self.response)
        return jax.device_get(_improve(factors, *data, batches, rate))

    def _packed(self, factors: Any, centre: Array, count: int) -> Synergies:
        """In the task's units, with orthogonal weights and uncorrelated activations."""
        encoder, decoder, mean = (np.asarray(x, float) for x in factors)
        half, middle = self.actions.half_range, self.actions.middle
        through = encoder @ decoder * half / half[:, None]
        offset = middle + half * mean - (middle + half * centre) @ through
        basis = np.linalg.svd(decoder[:count] * half, full_matrices=False)[2]
        spread = basis @ through.T @ self.covariance @ through @ basis.T
        weights = factorisation.principal_axes(spread)[1] @ basis
        weights *= upright(weights)
        inwards, usual = through @ weights.T, offset + self.mean @ through
        rows = self.some_rows(20_000)
        restored = np.clip(offset + rows @ through, self.actions.low, self.actions.high)
        r2 = 1 - np.square(rows - restored).sum(1).mean() / np.trace(self.covariance)
        return self.packed(weights, usual, np.vstack([inwards, -self.mean @ inwards]), r2)


def _excite(xp: Any, curve: Array, scaled: Array) -> Array:
    """Each actuator's excitation, from `curve`: (evenly spaced actions from -1 to 1, actuators)."""
    place = (xp.clip(scaled, -1, 1) + 1) / 2 * (len(curve) - 1)
    below = xp.minimum(place.astype(int), len(curve) - 2)
    low, high = (xp.take_along_axis(curve, below + k, 0) for k in (0, 1))
    return low + (place - below) * (high - low)


@jax.jit
def _improve(
    factors: Any,
    centre: Array,
    wanted: Array,
    roots: Array,
    curve: Array,
    batches: Array,
    rate: Array,
) -> Any:
    excited = _excite(jnp, curve, wanted)

    def loss(factors: Any, rows: Array) -> Array:
        encoder, decoder, mean = factors
        restored = mean + (wanted[rows] - centre) @ encoder @ decoder
        error = _excite(jnp, curve, restored) - excited[rows]
        effect = jnp.square((error[..., None] * roots[rows]).sum(1)).sum(1).mean()
        # The small terms hold what the models think is harmless, and what lies past the bounds.
        astray = jnp.square(restored - wanted[rows]).mean()
        return effect + 0.1 * jnp.square(error).mean() + 1e-4 * astray

    return descend(loss, factors, optax.adam(lambda t: rate * (1 - t / len(batches))), batches)
