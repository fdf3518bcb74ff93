"""Playing one episode with a Tree that learns as it acts."""

from collections.abc import Callable, Iterator

import numpy as np

from etude.bodies.pinball import Pinball
from etude.core.episodes import ENDLESS_HORIZON
from etude.core.errors import UsageError
from etude.core.task import Task
from etude.numerics.arrays import Array
from etude.numerics.options import Tree
from etude.numerics.temporal_difference import (
    ACTION,
    CUT,
    FAILURE,
    GOAL,
    ONGOING,
    REWARD,
    STATE,
    Rules,
    mind_for,
    play_pinball,
    respond,
)

STRETCH = 500
"""Steps between pauses, in which stored ones may be replayed."""


class Player:
    """Every episode starts from a seed of its own, so the task's state is never saved or set."""

    def __init__(self, task: Task, moves: Array) -> None:
        if task.copies > 1:
            raise UsageError("Skill chaining plays one episode at a time. Give one environment.")
        self.task, self.moves = task, moves
        self.horizon = task.horizon or ENDLESS_HORIZON
        self.width = len(task.observations.names)
        self.rows = np.zeros((min(self.horizon, 10 * ENDLESS_HORIZON) + 1, STATE + self.width))
        self._luck = np.ones((len(self.rows), 2))

    def learning(
        self,
        tree: Tree,
        rules: Rules,
        exploration: float,
        is_goal: Callable[[float], bool],
        rng: np.random.Generator,
    ) -> Iterator[Array]:
        """The episode's rows so far, after every `STRETCH` steps and at its end."""
        mind, rows, luck, t = mind_for(tree), self._begin(rng), self._luck, 0

        def choose(t: int, reward: float, standing: int) -> int:
            return respond(tree, rules, mind, rows[t], reward, standing, luck[t])

        while rows[t, ACTION] >= 0:
            luck[t : t + STRETCH] = rng.random(luck[t : t + STRETCH].shape) / exploration
            if isinstance(self.task, Pinball):
                t = play_pinball(tree, rules, mind, self.task.board, rows, luck, t, t + STRETCH)
            else:
                t = self._play(choose, is_goal, rows, t, t + STRETCH)
            yield rows[: t + 1]

    def random(self, steps: int, rng: np.random.Generator) -> Array:
        """At most so many steps, each action held for a few. Any termination counts as FAILURE."""
        actions = rng.integers(len(self.moves), size=steps + 1).repeat(
            rng.geometric(0.5, steps + 1)
        )
        rows = self._begin(rng)[: steps + 1]

        def choose(t: int, reward: float, standing: int) -> int:
            rows[t, :STATE] = standing or actions[t], 0, 0, 0
            return actions[t]

        return rows[: 1 + self._play(choose, lambda _: False, rows, 0, steps)].copy()

    def _begin(self, rng: np.random.Generator) -> Array:
        seen = self.task.reset([int(rng.integers(2**31))])[0, : self.width]
        self.rows[0, STATE:] = self.task.balls[0] if isinstance(self.task, Pinball) else seen
        self.rows[0, ACTION] = 0
        return self.rows

    def _play(
        self,
        choose: Callable[[int, float, int], int],
        is_goal: Callable[[float], bool],
        rows: Array,
        t: int,
        pause: int,
    ) -> int:
        """As `play_pinball`, for any task."""
        reward, standing = float(rows[t - 1, REWARD]) if t else 0.0, ONGOING
        while standing != ONGOING or t < pause:
            action = choose(t, reward, standing)
            if standing != ONGOING:
                break
            step = self.task.step(self.moves[action : action + 1])
            reward, valid = float(step.reward[0]), step.valid[0]  # not valid: it blew up
            rows[t + 1, STATE:] = step.reached[0, : self.width] if valid else rows[t, STATE:]
            rows[t, REWARD], rows[t + 1, ACTION] = reward, 0
            t += 1
            if step.terminated[0] or not valid:
                standing = GOAL if valid and is_goal(reward) else FAILURE
            elif step.ended[0] or t == len(rows) - 1:
                standing = CUT
        return t
