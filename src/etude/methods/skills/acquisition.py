"""A robot solves a room, runs CST on its solutions, and keeps the hand's skills (Konidaris et
al., 2011)."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from etude.bodies import rooms
from etude.bodies.manipulator import Manipulator
from etude.core.seeds import generator
from etude.methods.skills.planning import Planner
from etude.methods.skills.segmenting import Cuts, Cutting, cut
from etude.methods.skills.takes import Take
from etude.numerics.arrays import Array

SOLUTIONS, _MOST_EPISODES, _POINTS = 5, 30, 80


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
    cuts = cut(solutions, library, Cutting(target="return", seed=seed))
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
    """The segments that CST gave one of the hand's abstractions make a skill.

    Its policy follows the solutions' median path in that abstraction, and so suits any thing of
    the kind, wherever it is. Driving is left to the innate controller.
    """
    skills: dict[str, Array] = {}
    for thing in robot.things.values():
        name, paths = f"hand-{thing.name}", []
        own = [x for x in cuts.pieces if x.abstraction == list(library).index(name)]
        for number, pieces in itertools.groupby(own, lambda x: x.take):
            take, rows = (
                solutions[number],
                np.concatenate([np.arange(x.start, x.end) for x in pieces]),
            )
            if len(rows := rows[take.actions[rows, 3:].any(1)]) > 1:
                paths.append(_evenly(take.values[rows][:, library[name]]))
        skills |= {thing.kind: np.median(paths, 0)} if paths else {}
    return skills


def _evenly(path: Array) -> Array:
    """Points at equal distances along it, which drops its pauses."""
    along = np.cumsum([0, *np.linalg.norm(np.diff(path, axis=0), axis=1)])
    return np.column_stack(
        [np.interp(np.linspace(0, along[-1], _POINTS), along, x) for x in path.T]
    )
