"""Journal: movements.csv, to which each movement is appended before the next one starts."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from etude.core.files import reading, writing
from etude.core.robot import Robot
from etude.methods.babbling.strategies import Moves
from etude.numerics.arrays import Array

_SYNC_SECONDS = 0.02
"""Every row survives the process being killed. One that took this long to make, as any real
movement does, is also forced onto the disk, and so survives a power cut."""


class Journal:
    """A row holds a movement's number (from 1), parameters, outcome, goal and `Why`.

    Values are in the robot's units. An append costs far less than a checkpoint, so a run that is
    resumed takes the movements that its checkpoint lacks from here.
    """

    def __init__(self, path: Path, robot: Robot) -> None:
        self.path, self.robot, self._written = path, robot, 0.0
        size, width = len(robot.parameters.low), len(robot.outcomes.low)
        self._edges = np.cumsum([1, size, width, width])
        counts = {"parameters": size, "outcome": width, "goal": width}
        names = (f"{name}.{i}" for name, count in counts.items() for i in range(count))
        self._header = ",".join(["movement", *names, "why"]) + "\n"

    def append(self, number: int, moves: Moves, outcome: Array) -> None:
        """Add one movement. `moves` is in scaled units, and `outcome` in the robot's."""
        parameters = self.robot.parameters.within(moves.parameters[0])
        goal = self.robot.outcomes.unscaled(moves.goals[0])
        cells = [number, *parameters.tolist(), *outcome.tolist(), *goal.tolist(), int(moves.why[0])]
        with writing(self.path), self.path.open("a") as file:
            file.write(self._header * (not file.tell()) + ",".join(map(repr, cells)) + "\n")
            if time.monotonic() - self._written > _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
        self._written = time.monotonic()

    def after(self, count: int) -> Iterator[tuple[Array, Moves, Array]]:
        """Yield the parameters, scaled Moves and outcome of each movement after the first `count`.

        A last row that was cut short is removed from the file.
        """
        if not self.path.exists():
            return
        with reading(self.path, "movements"):
            text = self.path.read_bytes()
            if (whole := text.rfind(b"\n") + 1) < len(text):
                os.truncate(self.path, whole)
            lines = (x for x in text[:whole].splitlines()[1:] if int(x.partition(b",")[0]) > count)
            rows = np.array([[*map(float, x.split(b","))] for x in lines])
            rows = rows.reshape(len(rows), 1, self._edges[-1] + 1)
        for row in rows:
            _, parameters, outcome, goal, why = np.split(row, self._edges, 1)
            scaled = self.robot.parameters.scaled(parameters).clip(-1, 1)
            moves = Moves(scaled, self.robot.outcomes.scaled(goal), why[0].astype(int))
            yield parameters, moves, outcome
