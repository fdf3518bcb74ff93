"""The default strategy: goals near what is known, aimed at through a forward model."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from etude.core.seeds import generator
from etude.methods.babbling import inverses
from etude.methods.babbling.memory import Memory, Why
from etude.methods.babbling.settings import BabblingSettings
from etude.methods.babbling.strategies import Moves, State, Strategy
from etude.numerics.arrays import Array, Weights


class Modelling(Strategy):
    """Rounds of goals at the edge of what is known and within it, aimed at through the model."""

    FIRST, GROWTH = 100, 4
    """Random movements come first. Each round then adds a share of 1 / GROWTH."""
    FEW = 1000
    """A budget under this, or an open one, is spent frugally."""
    WIDE = 12
    """With more parameters than this, the sparse surface is the better from FEW / 4 movements."""
    STALLED = 0.1
    """Help is wanted once under this share of the latest outcomes lie where none had been."""

    def __init__(self, settings: BabblingSettings, state: State, memory: Memory) -> None:
        super().__init__(settings, state, memory)
        self.first = min(self.FIRST, max(10, 4 * memory.size))
        self.frugal = (settings.movements or 0) < self.FEW
        """Whether to spend more computing on each movement: an even start, and exact fits."""
        if self.frugal and settings.movements:
            self.first = min(self.first, max(10, settings.movements // 2))
        self._fitted: tuple[int, inverses.Modelled] | None = None
        self._refined: tuple[int, inverses.Modelled] | None = None

    def _model(self) -> inverses.Modelled:
        """Of all movements so far. Only an episode keeps it, so asking changes nothing to come."""
        memory, count = self.memory, len(self.memory)
        if self._fitted is None or self._fitted[0] != count:
            done, rng = memory.done, generator(self.settings.seed, f"model {count}")
            x, y = memory.parameters[done], memory.outcomes[done]
            if self.frugal and count < self.FEW / (4 if memory.size > self.WIDE else 1):
                fitted, kept = inverses.exact_surface(x, y)
                x, y = x[kept], y[kept]
            else:
                fitted = inverses.sparse_surface(self.state.notes.get("model", {}), x, y, rng)
            failed = np.delete(memory.parameters, done, 0)
            self._fitted = count, inverses.fit_model(fitted, x, y, failed, self._noise(), rng)
        return self._fitted[1]

    def _repeats(self) -> Array:
        """The squared distance between the outcomes of each movement that was made twice."""
        parameters, outcomes = self.memory.parameters, self.memory.outcomes
        rows = np.flatnonzero(self.memory.why == Why.REPEAT)
        rows = rows[(parameters[rows] == parameters[rows - 1]).all(1)]
        squares = np.square(outcomes[rows] - outcomes[rows - 1]).sum(1)
        return squares[~np.isnan(squares)]

    def _noise(self) -> float:
        """A few repeats that straddle a cliff must not pass for noise everywhere."""
        squares = self._repeats()
        return (
            float(np.minimum(squares, 6 * np.median(squares)).mean() / 2) if len(squares) else 0.0
        )

    def inverse(self) -> tuple[str, Weights]:
        if len(self.memory.done) < 10:
            return super().inverse()
        model, count = self._model(), len(self.memory)
        if count >= (self.settings.movements or 0):  # worth its time only for the final answer
            if self._refined is None or self._refined[0] != count:
                rng = generator(self.settings.seed, "refined")
                self._refined = count, inverses.refined(model, self._noise(), rng)
            model = self._refined[1]
        return "model", model.arrays

    def episode(self, room: int) -> Iterator[Moves]:
        made, known = len(self.memory), len(self.memory.done)
        if self.frugal and made < self.first:
            yield self.moves(self._design()[made : made + room], Why.RANDOM)
            return
        if known < self.first:
            yield self.random(min(room, max(self.first - known, made // self.GROWTH)))
            return
        count = max(self.first // 2, made // self.GROWTH)
        count, model = room if room < 1.3 * count else count, self._model()
        self.state.notes["model"] = {name: model.arrays[name] for name in inverses.CARRIED}
        goals = self._goals(model, count)
        aimed = np.vstack(
            [model.reach(x, 3, 3, 0.7).parameters for x in np.array_split(goals, 1 + count // 256)]
        )
        moves = self.moves(aimed + self.rng.normal(0, self._shake(), aimed.shape), Why.GOAL, goals)
        repeats = self._repeats()
        if len(repeats) < 3 or (repeats.any() and len(repeats) < 60):  # to tell noise from error
            again = np.arange(1, count, 2)[: np.clip(count // 8, 1, 5) if self.frugal else 5]
            moves.parameters[again], moves.why[again] = moves.parameters[again - 1], Why.REPEAT
        yield moves

    def _design(self) -> Array:
        """Return the first movements: the middle of the bounds, and then a Latin hypercube."""
        rng, shape = generator(self.settings.seed, "design"), (self.first - 1, self.memory.size)
        cells = rng.random(shape).argsort(0) + rng.random(shape)
        return np.vstack([np.zeros(shape[1]), 2 * cells / shape[0] - 1])

    def _shake(self) -> float:
        return 0.09 * (self.FIRST / max(len(self.memory), self.FIRST)) ** 0.5

    def _reach(self, outcomes: Array) -> float:
        """How far beyond known outcomes a goal may lie."""
        return 0.4 * np.sqrt(outcomes.var(0).sum() * min(1, 500 / len(outcomes)))

    def _goals(self, model: inverses.Modelled, count: int) -> Array:
        """Even over the task space near known outcomes, so its size does not matter.

        Where that is a tiny share of the box around them, goals are drawn in towards the nearest.
        """
        outcomes, reach = model.outcomes, self._reach(model.outcomes)
        low, high = np.clip([outcomes.min(0) - reach, outcomes.max(0) + reach], -1, 1)
        low, high = np.where(low < high, [low, high], [[-1], [1]])
        drawn = self.rng.uniform(low, high, (5 * count, len(low)))
        distances, rows = model.by_outcome.query(drawn)
        chosen = np.argsort(distances > reach, kind="stable")[:count]
        drawn, nearest = drawn[chosen], outcomes[rows[chosen]]
        shrink = np.minimum(1, reach / (distances[chosen, None] + 1e-300))
        goals = (nearest + (drawn - nearest) * shrink).clip(-1, 1)
        shown = self.state.shown.rows[: len(self.state.shown), self.memory.size : -1]
        if len(shown := shown[~np.isnan(shown[:, 0])][-5:]):  # the teacher's get a tenth
            goals[: count // 10] = self.rng.normal(self.rng.choice(shown, count // 10), reach)
        return self.rng.permutation(goals)

    def wants_help(self) -> bool:
        outcomes = self.memory.outcomes[self.memory.done]
        if len(outcomes) < self.first:
            return len(self.memory) > 2 * self.first  # nearly all movements fail
        older, latest = np.split(outcomes, [len(outcomes) * 4 // 5])
        return np.mean(KDTree(older).query(latest)[0] > self._reach(outcomes) / 2) < self.STALLED

    def choose(self, distances: Array) -> int:
        return int(distances.argmax())

    def follow(self, parameters: Array, goal: Array) -> Iterator[Moves]:
        """The first imitation is exact."""
        for moves in super().follow(parameters, goal):
            moves.parameters[0] = parameters.clip(-1, 1)
            yield moves
