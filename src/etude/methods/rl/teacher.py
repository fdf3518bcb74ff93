"""An expert that labels the states that a novice reaches (DAgger, Ross et al. 2011)."""

from typing import NamedTuple

import numpy as np

from etude.core.errors import UsageError
from etude.core.policy import Policy
from etude.core.stages import needs_task
from etude.core.task import Task
from etude.core.time_feature import with_own_clock
from etude.numerics.arrays import Array


class Advice(NamedTuple):
    action: Array
    """What the expert would do now, in each copy."""
    memory: Array


class Teacher:
    """It sees raw observations and keeps its own memory, whatever the novice sees and keeps."""

    def __init__(self, expert: Policy, task: Task) -> None:
        expert = with_own_clock(expert, task)
        expert.require_fit(task)
        if needs_task(expert.stages):
            raise UsageError(
                "This expert's controller acts at every physics step, so it has no one action to "
                'teach. Use an expert that was trained with feedback "control".'
            )
        self.expert = expert

    def begin(self, observation: Array) -> Advice:
        return self._advise(observation, self.expert.reset(len(observation)))

    def follow(self, before: Advice, observation: Array, ended: Array) -> Advice:
        return self._advise(observation, np.where(ended[:, None], 0, before.memory))

    def _advise(self, observation: Array, memory: Array) -> Advice:
        outputs, memory = self.expert.trace(observation, memory)
        return Advice(outputs["action"], memory)
