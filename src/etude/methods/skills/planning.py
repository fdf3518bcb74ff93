"""Task-level planning in a room: a discrete model, learned online and optimistic where unknown."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from etude.bodies.manipulator import DRIVING, SWEEPS, Manipulator
from etude.bodies.rooms import GOAL
from etude.core.errors import TrainingError
from etude.numerics.arrays import Array

SKILL = "skill"
_GUESS, _LAST_RESORT = 2.0, 1000.0
"""The seconds expected of an untried movement; and added, if a skill should do instead."""


class Situation(NamedTuple):
    at: str | None
    hand: str
    """The last thing that it did."""
    facts: frozenset[str]


class Planner:
    """It knows where its controllers take the body and the hand, but not what they do to the room.

    It hopes that whatever it has not tried will finish the task. `skills` are paths for the hand,
    by the kind of thing that they work.
    """

    def __init__(self, robot: Manipulator, skills: Mapping[str, Array]) -> None:
        self.robot, self.skills = robot, skills
        self.known: dict[tuple[Situation, str], tuple[Situation, float]] = {}

    def episode(self) -> tuple[list[str], bool]:
        """Solve the room from its start. Gives the actions, and whether any was an experiment."""
        self.robot.reset()
        now, actions, explored = Situation(None, "withdraw", frozenset()), [], False
        while GOAL not in now.facts or now.hand != "withdraw":
            action = "withdraw" if GOAL in now.facts else self._plan(now)
            began = self.robot.seconds
            following = self._do(now, action)
            explored |= self._expected(now, action)[0] is None
            self.known[now, action] = following, self.robot.seconds - began
            now = following
            actions.append(action)
        return actions, explored

    def _do(self, now: Situation, action: str) -> Situation:
        robot, hand = self.robot, "withdraw"
        if action in robot.things:
            robot.drive(action)
        elif action == SKILL:
            robot.follow(self.skills[robot.things[str(now.at)].kind], hurried=True)
            robot.move_hand(hand)
        else:
            robot.move_hand(hand := action)
        return Situation(robot.at and robot.at.name, hand, robot.facts)

    def _actions(self, now: Situation) -> Iterator[str]:
        if now.hand != "withdraw":
            yield from ("withdraw", *(SWEEPS if now.hand == "extend" else ()))
            return
        yield from (name for name in self.robot.in_view(now.facts) if name != now.at)
        if now.at:
            yield from ("extend", *[SKILL] * (self.robot.things[now.at].kind in self.skills))

    def _expected(self, now: Situation, action: str) -> tuple[Situation | None, float]:
        """What follows, or None if that is unknown; and in how many seconds."""
        things = self.robot.things
        if (now, action) in self.known:
            return self.known[now, action]
        if action == "withdraw":
            return now._replace(hand=action), _GUESS
        if action in things:
            start = things.get(now.at or "")
            points = [
                start.place[:2] if start else (0, 0),
                *self.robot.route(start, things[action]),
            ]
            length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
            return now._replace(at=action), length / DRIVING + _GUESS * len(points)
        skilled = action != SKILL and things[str(now.at)].kind in self.skills
        return None, _GUESS + _LAST_RESORT * skilled

    def _plan(self, start: Situation) -> str:
        """The first action of the quickest way to the goal or to an experiment (Dijkstra)."""
        seen, order = set(), itertools.count()
        queue: list[tuple[float, float, int, Situation | None, str]] = [(0.0, 0.0, 0, start, "")]
        while queue:
            cost, _, _, now, first = heapq.heappop(queue)
            if now is None or GOAL in now.facts:
                return first
            for action in () if now in seen else self._actions(now):
                following, seconds = self._expected(now, action)
                tie = self.robot.rng.random(), next(order)
                heapq.heappush(queue, (cost + seconds, *tie, following, first or action))
            seen.add(now)
        raise TrainingError("The robot has tried everything, and the room is not solved.")
