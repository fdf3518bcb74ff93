"""The published strategy: goals by interest, pursued with a local inverse and Nelder-Mead."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from etude.methods.babbling import inverses
from etude.methods.babbling.interest import InterestMap, competence
from etude.methods.babbling.memory import Memory, Why
from etude.methods.babbling.settings import BabblingSettings
from etude.methods.babbling.strategies import Moves, State, Strategy
from etude.numerics.arrays import Array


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
