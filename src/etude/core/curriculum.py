"""Curriculum: the task's parameters and shaping, moved in stages as a learner gets better."""

from dataclasses import dataclass, field

import numpy as np

from etude.core.errors import UsageError, prefixed
from etude.core.learner import Samples
from etude.core.settings import RunSettings
from etude.core.shaping import shape
from etude.core.task import Task

_HORIZON_IF_UNKNOWN = 1000


@dataclass
class Standing:
    """How far a run has come."""

    began: list[int] = field(default_factory=lambda: [0])
    """The step at which each stage began. The last is the present one."""
    score: list[float] = field(default_factory=list)
    """Of the latest training episodes that lay wholly in the present stage."""
    mean_return: list[float] = field(default_factory=list)


class Curriculum:
    """Making one checks every stage against the task, and leaves the task in the first."""

    def __init__(self, settings: RunSettings, task: Task) -> None:
        self.task, self.stages = task, settings.curriculum
        plain = (settings.parameters | settings.training_parameters, settings.shaping)
        self.values = [plain]
        self.enter(0)
        parameters, shaping = plain
        for i, stage in enumerate(self.stages):
            parameters = parameters | stage.parameters
            if stage.shaping:
                shaping = (shaping or {"reward": 1.0}) | stage.shaping
            self.values.insert(i, (parameters, shaping))
            with prefixed(f"Stage {i + 1} of the curriculum:"):
                self._check(i)
        self.enter(0)

    def _check(self, index: int) -> None:
        stage = self.stages[index]
        self.enter(index)
        if stage.score is not None and not self.task.scored:
            raise UsageError(f"{self.task.name} has no score. Advance on mean_return or steps.")
        if stage.endless and index + 1 < len(self.stages):
            raise UsageError("it would never end. Give it steps, score or mean_return.")

    def enter(self, index: int) -> None:
        """Set the task up for a stage. After the last one comes the task as it was given."""
        parameters, shaping = self.values[index]
        self.task.reset_parameters()
        self.task.set_parameters(parameters)
        shape(self.task, shaping)

    def advance(self, standing: Standing, before: int, after: int, samples: Samples) -> bool:
        """Take in the episodes that ended between two steps. Say whether a new stage has begun."""
        index, since = len(standing.began) - 1, standing.began[-1]
        if index == len(self.stages):
            return False
        stage = self.stages[index]
        passed = stage.steps is not None and after - since >= stage.steps
        # Until then, episodes of the stage before may still end, and only short ones of this.
        settled = since + (self.task.horizon or _HORIZON_IF_UNKNOWN) * self.task.copies
        for rule, metric in (("score", "score"), ("mean_return", "return")):
            goal, latest = getattr(stage, rule), getattr(standing, rule)
            if goal is not None and before >= settled:
                latest[:] = [*latest, *map(float, samples[metric])][-stage.episodes :]
                passed |= len(latest) == stage.episodes and bool(np.mean(latest) >= goal)
        if passed:
            standing.began.append(after)
            standing.score, standing.mean_return = [], []
            self.enter(index + 1)
            if self.values[index + 1][0] != self.values[index][0]:
                self.task.forget_states()
        return passed
