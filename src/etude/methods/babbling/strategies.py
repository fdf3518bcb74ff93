"""What to try next. A strategy's `episode` yields movements, and finds their outcomes in memory."""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from etude.core.ring import Ring
from etude.core.seeds import generator
from etude.core.trees import Loose
from etude.methods.babbling import inverses
from etude.methods.babbling.interest import InterestMap, competence
from etude.methods.babbling.memory import Memory, Why
from etude.methods.babbling.settings import BabblingSettings
from etude.numerics.arrays import Array, Weights


class State(NamedTuple):
    movements: Ring
    """See `Memory`."""
    pursued: Ring
    """[goal, competence], for each goal of the published methods."""
    shown: Ring
    """[parameters, outcome, movements made by then], for each time that a teacher helped."""
    rng: np.random.Generator
    notes: Loose


class Moves(NamedTuple):
    parameters: Array
    goals: Array
    why: Array

    def rows(self, chosen: slice) -> "Moves":
        return Moves(*(x[chosen] for x in self))


class Strategy:
    """Random movements; and what all strategies share."""

    def __init__(self, settings: BabblingSettings, state: State, memory: Memory) -> None:
        self.settings, self.state, self.memory, self.rng = settings, state, memory, state.rng

    def moves(self, parameters: Array, why: Why, goals: Array = np.nan) -> Moves:
        rows = np.atleast_2d(parameters).clip(-1, 1)
        return Moves(
            rows, np.broadcast_to(goals, (len(rows), self.memory.width)), np.full(len(rows), why)
        )

    def random(self, count: int, goals: Array = np.nan) -> Moves:
        """The very first is the middle of the bounds. Competence is measured from its outcome."""
        drawn = self.rng.uniform(-1, 1, (count, self.memory.size))
        drawn[0] *= len(self.memory) > 0
        return self.moves(drawn, Why.RANDOM, goals)

    def varied(self, parameters: Array, count: int) -> Array:
        return parameters + 2 * self.settings.variation * self.rng.uniform(
            -1, 1, (count, self.memory.size)
        )

    def episode(self, room: int) -> Iterator[Moves]:
        """`room` is how many movements there are before the learner wants a new episode."""
        yield self.random(room)

    def wants_help(self) -> bool:
        return True

    def choose(self, distances: Array) -> int:
        """Which of a teacher's goals to see, given how far each is from being reached."""
        return int(self.rng.integers(len(distances)))

    def follow(self, parameters: Array, goal: Array) -> Iterator[Moves]:
        """Imitate a demonstration, unless it only points at a goal."""
        if not np.isnan(parameters).any():
            yield self.moves(self.varied(parameters, self.settings.imitations), Why.IMITATION)

    def inverse(self) -> tuple[str, Weights]:
        done = self.memory.done
        return "local", {
            "parameters": self.memory.parameters[done],
            "outcomes": self.memory.outcomes[done],
        }


class Imitating(Strategy):
    """Demonstrations alone: every movement is a small variation of the latest."""

    def episode(self, room: int) -> Iterator[Moves]:
        shown = self.state.shown.rows[: len(self.state.shown), : self.memory.size]
        shown = shown[~np.isnan(shown[:, 0])]
        yield self.moves(self.varied(shown[-1] if len(shown) else 0, room), Why.IMITATION)


class Curious(Strategy):
    """SAGG-RIAC. With a teacher, SGIM-D (Nguyen, Baranes and Oudeyer, 2011)."""

    PATIENCE, MOST = 3, 10
    """A goal is given up after so many movements that come no nearer, or so many in all."""

    def __init__(self, settings: BabblingSettings, state: State, memory: Memory) -> None:
        super().__init__(settings, state, memory)
        self.map = InterestMap(memory.width, state.pursued.rows[: len(state.pursued)])
        self.start: Array = None

    def episode(self, room: int) -> Iterator[Moves]:
        if self._has_started():
            goal, pursued = self.memory.goals[self.memory.latest], self.state.pursued
            if not np.isnan(goal).any() and (goal != pursued.rows[len(pursued) - 1, :-1]).any():
                self._note(goal, self.memory.outcomes[self.memory.latest])  # it was cut short
            yield from self._pursue(self.map.choose(self.rng))
        else:
            yield self.random(1)

    def _has_started(self) -> bool:
        if self.start is None and len(done := self.memory.done):
            self.start = self.memory.outcomes[done[0]]
        return self.start is not None

    def follow(self, parameters: Array, goal: Array) -> Iterator[Moves]:
        """The teacher's goal enters the map with the competence from before, and from after."""
        if self._has_started() and not np.isnan(goal).any():
            self._note(goal, self.memory.outcomes[self.memory.nearest(goal, 1)[0]])
        yield from super().follow(parameters, goal)
        goal = self.memory.outcomes[self.memory.latest] if np.isnan(goal).any() else goal
        if self._has_started() and not np.isnan(goal).any():
            yield from self._pursue(goal)

    def _note(self, goal: Array, outcome: Array) -> None:
        row = np.append(goal, competence(outcome, goal, self.start))
        self.state.pursued.append(row[None])
        self.map.add(row)

    def _pursue(self, goal: Array) -> Iterator[Moves]:
        memory, best, least, waited = self.memory, self.start, np.inf, 0
        search = self._nelder_mead(goal)
        for _ in range(self.MOST):
            closest = memory.outcomes[memory.nearest(goal, 1)[0]]
            if self.rng.random() < -competence(closest, goal, self.start):
                yield self.random(1, goal)
                miss = self._miss(memory.latest, goal)
            else:
                yield self.moves(next(search), Why.GOAL, goal)
                miss = search.send(self._miss(memory.latest, goal))
            best, least, waited = (
                (memory.outcomes[memory.latest], miss, 0)
                if miss < least
                else (best, least, waited + 1)
            )
            if waited == self.PATIENCE or (
                least < np.inf and competence(best, goal, self.start) == 0
            ):
                break
        self._note(goal, best)

    def _miss(self, row: int, goal: Array) -> float:
        return float(np.nan_to_num(np.linalg.norm(self.memory.outcomes[row] - goal), nan=np.inf))

    def _nelder_mead(self, goal: Array) -> Generator[Any, float, None]:
        """Yields a movement, is sent its miss, and yields that back.

        The simplex is the local inverse's answer and its neighbourhood. If those are few, it is
        filled with variations, to four corners: a goal has too few movements for a whole one.
        """

        def trial(point: Array) -> Generator[Any, float, tuple[float, Array]]:
            miss = yield point.clip(-1, 1)
            yield miss
            return miss, point.clip(-1, 1)

        memory, rows = self.memory, self.memory.nearest(goal, inverses.NEIGHBOURS)
        near = memory.parameters[rows][None], memory.outcomes[rows][None]
        answer, members = inverses.local_inverse(*near, goal[None])
        corners = [
            (self._miss(i, goal), memory.parameters[i]) for i in rows[members[0]][: memory.size]
        ]
        if len(corners) > 1:
            corners.append((yield from trial(answer.parameters[0])))
        while len(corners) < min(4, memory.size + 1):
            corners.append((yield from trial(self.varied(answer.parameters[0], 1)[0])))
        while True:
            corners.sort(key=lambda corner: corner[0])
            (worst, far), middle = corners.pop(), np.mean([x for _, x in corners], 0)
            new = yield from trial(2 * middle - far)
            if new[0] < corners[0][0]:
                new = min(new, (yield from trial(3 * middle - 2 * far)), key=lambda x: x[0])
            elif new[0] >= corners[-1][0]:
                new = yield from trial((middle + far) / 2)
            corners.append(new if new[0] < worst else (yield from trial((corners[0][1] + far) / 2)))


class Modelling(Strategy):
    """Rounds of goals at the edge of what is known and within it, aimed at through the model."""

    FIRST, GROWTH = 100, 4
    """Random movements come first. Each round then adds a share of 1 / GROWTH."""
    STALLED = 0.1
    """Help is wanted once under this share of the latest outcomes lie where none had been."""

    def __init__(self, settings: BabblingSettings, state: State, memory: Memory) -> None:
        super().__init__(settings, state, memory)
        self.first = min(self.FIRST, max(10, 4 * memory.size))
        self._fitted: tuple[int, inverses.Modelled] | None = None

    def _model(self) -> inverses.Modelled:
        """Of all movements so far. Only an episode keeps it, so asking changes nothing to come."""
        memory, count = self.memory, len(self.memory)
        if self._fitted is None or self._fitted[0] != count:
            done, rng = memory.done, generator(self.settings.seed, f"model {count}")
            rows = (
                memory.parameters[done],
                memory.outcomes[done],
                np.delete(memory.parameters, done, 0),
            )
            earlier = self.state.notes.get("model", {})
            self._fitted = count, inverses.fit_model(earlier, *rows, self._noise(), rng)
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
        return ("model", self._model().arrays) if len(self.memory.done) >= 10 else super().inverse()

    def episode(self, room: int) -> Iterator[Moves]:
        made, known = len(self.memory), len(self.memory.done)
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
            again = np.arange(1, count, 2)[:5]
            moves.parameters[again], moves.why[again] = moves.parameters[again - 1], Why.REPEAT
        yield moves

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


STRATEGIES = {
    "model": Modelling,
    "sgim-d": Curious,
    "sagg-riac": Curious,
    "demonstrations": Imitating,
    "random": Strategy,
}
