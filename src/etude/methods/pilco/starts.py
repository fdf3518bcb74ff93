"""Where imagined trials begin."""

from collections.abc import Sequence

import numpy as np

from etude.methods.pilco.layout import Transitions, Trial
from etude.methods.pilco.model import Model
from etude.methods.pilco.system import System
from etude.numerics.arrays import Array
from etude.numerics.feedback import embed, shortest


class Starts:
    """As the user says, or else from a Gaussian around where real trials have begun."""

    def __init__(
        self, system: System, model: Model, trials: Sequence[Trial], data: Transitions
    ) -> None:
        self.system, self.layout = system, model.layout
        layout, self.sensor = model.layout, model.dynamics.sensor
        rows = [x.observations[np.isfinite(x.observations).all(1)][0] for x in trials]
        firsts = layout.at_rest(np.array(rows))
        periods = np.pad(layout.periods, (0, layout.size - len(layout.periods)))
        away = shortest(np, firsts - firsts[0], periods)
        self.middle, count = firsts[0] + away.mean(0), len(firsts)
        self.offsets = (away - away.mean(0)) * np.sqrt((1 + 1 / count) / max(count - 1, 1))
        self.velocities = np.isin(np.arange(layout.size), list(model.pairs))
        sample = self(np.random.default_rng(0), 256)
        self.mean, self.covariance = sample.mean(0), np.cov(sample.T).reshape(layout.size, -1)
        scale = layout.embedding(data.states)
        cells = np.round(3 * embed(np, scale, data.states))
        self.visited = data.states[np.unique(cells, axis=0, return_index=True)[1]]
        """Each place once, however long trials stayed there."""
        width = np.abs((sample - sample.mean(0)) @ np.hstack([scale["scaling"], scale["turns"]]))
        self.is_wide = width.mean(0).max() > 0.3
        self.revisits = self.is_wide or system.decisions > 2 * system.settings.lookahead

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        if "starts" in self.system.functions:
            return self.layout.at_rest(self.system.drawn_starts(rng, count))
        drawn = self.middle + rng.standard_normal((count, len(self.offsets))) @ self.offsets
        drawn += rng.standard_normal(drawn.shape) * self.sensor
        low, high = self.system.start
        told = self.layout.at_rest(low + (high - low) * rng.random((count, len(low))))
        return np.where(np.isnan(told), drawn, told)

    def or_visited(self, rng: np.random.Generator, count: int) -> Array:
        """If starts vary widely or trials are long, most are where trials have been: a quarter
        as they were there, and half with the velocities of a start."""
        drawn = self(rng, count)
        if self.revisits:
            kind, visited = np.arange(count)[:, None] % 4, rng.choice(self.visited, count)
            drawn = np.where((kind == 0) | ((kind % 2 == 1) & ~self.velocities), visited, drawn)
        return drawn
