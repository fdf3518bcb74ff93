"""Where imagined trials begin."""

from collections.abc import Sequence

import numpy as np

from etude.methods.pilco.layout import Transitions, Trial
from etude.methods.pilco.model import Model
from etude.methods.pilco.system import System
from etude.numerics.arrays import Array
from etude.numerics.feedback import shortest


class Starts:
    """As the user says, or else from a Gaussian around where real trials have begun."""

    def __init__(
        self, system: System, model: Model, trials: Sequence[Trial], data: Transitions
    ) -> None:
        self.system, self.layout, self.visited = system, model.layout, data.states
        layout, self.sensor = model.layout, model.dynamics.sensor
        rows = [x.observations[np.isfinite(x.observations).all(1)][0] for x in trials]
        firsts = layout.at_rest(np.array(rows))
        periods = np.pad(layout.periods, (0, layout.size - len(layout.periods)))
        away = shortest(np, firsts - firsts[0], periods)
        self.middle, count = firsts[0] + away.mean(0), len(firsts)
        self.offsets = (away - away.mean(0)) * np.sqrt((1 + 1 / count) / max(count - 1, 1))
        sample = self(np.random.default_rng(0), 256)
        self.mean, self.covariance = sample.mean(0), np.cov(sample.T).reshape(layout.size, -1)
        scale = layout.embedding(data.states)
        width = np.abs((sample - sample.mean(0)) @ np.hstack([scale["scaling"], scale["turns"]]))
        self.is_wide = width.mean(0).max() > 0.3

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        if "starts" in self.system.functions:
            return self.layout.at_rest(self.system.drawn_starts(rng, count))
        drawn = self.middle + rng.standard_normal((count, len(self.offsets))) @ self.offsets
        drawn += rng.standard_normal(drawn.shape) * self.sensor
        low, high = self.system.start
        told = self.layout.at_rest(low + (high - low) * rng.random((count, len(low))))
        return np.where(np.isnan(told), drawn, told)

    def or_visited(self, rng: np.random.Generator, count: int) -> Array:
        """A few trials cannot show all of a wide range, so then half are states met on the way."""
        drawn = self(rng, count)
        if self.is_wide:
            drawn[::2] = rng.choice(self.visited, len(drawn[::2]))
        return drawn
