"""A robot solves a room, runs CST on its solutions, and keeps the hand's skills (Konidaris et
al., 2011)."""

import itertools
import statistics
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from etude.bodies import rooms
from etude.bodies.manipulator import SIGHT, Manipulator
from etude.core.seeds import generator
from etude.methods.skills.planning import Planner
from etude.methods.skills.segmenting import Cuts, Cutting, cut
from etude.methods.skills.takes import Take
from etude.numerics.arrays import Array

SOLUTIONS, _MOST_EPISODES = 5, 30
_STRAIGHT = 0.06
"""A path that strays less than this from a line has no corner, in metres."""


class Attempt(NamedTuple):
    seconds: float
    actions: list[str]
    track: Array
    """Where the base was."""


class Story(NamedTuple):
    things: list[list[rooms.Thing]]
    """Of each room."""
    practice: list[Attempt]
    """In the first room, until the planner had nothing left that was worth trying."""
    solutions: list[Take]
    cuts: Cuts
    skills: dict[str, Array]
    second: dict[str, Attempt]
    """The first solution of the second room, `with_skills` and `without_skills`."""


def acquire(seed: int) -> Story:
    rng = generator(seed, "rooms")
    things = [rooms.mounted(x, rng) for x in (rooms.FIRST, rooms.SECOND)]
    planner = Planner(robot := Manipulator(things[0], rng), {})
    practice, solutions = [], list[Take]()
    while len(solutions) < SOLUTIONS:
        attempt, explored = _attempt(planner)
        if not solutions:
            practice.append(attempt)
        if not explored or len(practice) == _MOST_EPISODES:
            senses, commands, _ = map(np.array, zip(*robot.log, strict=True))
            solutions.append(
                Take(f"solution {len(solutions) + 1}", 0, robot.senses, senses, None, commands)
            )
    library = defaultdict(list)
    for column, name in enumerate(robot.senses):
        library[name.partition(".")[0]].append(column)
    cuts = cut(solutions, library, Cutting(seed=seed))
    skills = _hand_skills(solutions, cuts, library, robot)
    second = {
        name: _attempt(Planner(Manipulator(things[1], generator(seed, "second room")), known))[0]
        for name, known in (("with_skills", skills), ("without_skills", {}))
    }
    return Story(things, practice, solutions, cuts, skills, second)


def _attempt(planner: Planner) -> tuple[Attempt, bool]:
    (actions, explored), robot = planner.episode(), planner.robot
    return Attempt(robot.seconds, actions, np.array([x[2][:2] for x in robot.log])), explored


def _hand_skills(
    solutions: list[Take], cuts: Cuts, library: dict[str, list[int]], robot: Manipulator
) -> dict[str, Array]:
    """The stretch of a solution that CST gave one of the hand's abstractions makes a skill.

    Its policy goes straight from corner to corner of the hand's path in that abstraction, and so
    suits any thing of the kind, wherever it is. Driving is left to the innate controller.
    """
    skills = {}
    for thing in robot.things.values():
        name, paths = f"hand-{thing.name}", []
        own = [x for x in cuts.pieces if cuts.abstractions[x.abstraction] == name]
        for number, group in itertools.groupby(own, lambda x: x.take):
            take, pieces = solutions[number], list(group)
            rows = np.arange(pieces[0].start, pieces[-1].end)
            path = take.values[rows[take.actions[rows, 3:].any(1)]][:, library[name]]
            paths += [corners] if (corners := _corners(path[path[:, 0] < SIGHT])) else []
        if paths:
            usual = statistics.mode(map(len, paths))
            skills[thing.kind] = np.median([x for x in paths if len(x) == usual], 0)
    return skills


def _corners(path: Array) -> list[Array]:
    """Between its ends, by Douglas and Peucker's rule."""
    if len(path) < 3:
        return []
    chord, offsets = path[-1] - path[0], path - path[0]
    along = (offsets @ chord / max(chord @ chord, 1e-12)).clip(0, 1)
    gaps = np.linalg.norm(offsets - along[:, None] * chord, axis=1)
    if gaps[far := gaps.argmax()] < _STRAIGHT:
        return []
    return [*_corners(path[: far + 1]), path[far], *_corners(path[far:])]
