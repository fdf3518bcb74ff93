"""Scoring a repertoire on goals that it was never given, without noise."""

from typing import Any

import numpy as np

from etude.core.judge import Verdict
from etude.core.robot import Robot
from etude.methods.babbling.repertoire import Repertoire
from etude.numerics.arrays import Array
from etude.numerics.intervals import NONNEGATIVE, mean_interval


class GoalTest:
    """The return is minus the error, so that studies can rank any learner's runs alike."""

    metrics = ("eval_error", "eval_return")

    def __init__(self, robot: Robot, goals: Array) -> None:
        self.robot, self.goals = robot, goals

    def misses(self, repertoire: Repertoire) -> Array:
        """A movement that fails, or is not known, counts as landing in the goals' middle."""
        robot, outcomes = self.robot, np.full(self.goals.shape, np.nan)
        if len(repertoire.arrays["parameters"]):
            answers = np.split(
                repertoire.reach(self.goals), range(robot.batch, len(outcomes), robot.batch)
            )
            outcomes = np.vstack([robot.perform(x, None) for x in answers])
        outcomes = np.where(np.isnan(outcomes), self.goals.mean(0), outcomes)
        return np.linalg.norm(outcomes - self.goals, axis=1)

    def evaluate(self, repertoire: Repertoire) -> Verdict:
        error = float(self.misses(repertoire).mean())
        return Verdict([], {"eval_error": error, "eval_return": -error}, len(self.goals))

    def test(self, repertoire: Repertoire) -> dict[str, Any]:
        misses, zones = self.misses(repertoire), self.robot.zones(self.goals)
        low, high = mean_interval(misses, NONNEGATIVE)
        return {
            "error": float(misses.mean()),
            "error_interval": [low, high],
            "return": -float(misses.mean()),
            "return_interval": [-high, -low],
            "goals": len(misses),
            "errors": {name: float(misses[inside].mean()) for name, inside in zones.items()},
            "novice": -float(np.linalg.norm(self.goals - self.goals.mean(0), axis=1).mean()),
        }
