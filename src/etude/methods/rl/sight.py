"""What a learner sees of a task: its observations, or the features that it derives from them."""

import numpy as np

from etude.core.stages import Stage, memory_size, run_stages
from etude.core.task import Step, Task
from etude.numerics.arrays import Array


class Sight:
    """Features are worked out once for each step, by the stage that a saved policy begins with."""

    def __init__(self, task: Task, derived: bool) -> None:
        features = task.features if derived else None
        self.names = features.names if features else task.observations.names
        self.stages: tuple[Stage, ...] = (features.stage,) if features else ()

    def begin(self, observation: Array) -> tuple[Array, Array | None]:
        """The first rows of new episodes, privileged columns last; and the features' memory."""
        if not self.stages:
            return observation, None
        return self._see(observation, np.zeros((len(observation), memory_size(self.stages)), "f"))

    def follow(self, step: Step, memory: Array | None) -> tuple[Step, Array | None]:
        if memory is None:
            return step, None
        reached, memory = self._see(step.reached, memory)
        observation = reached.copy()
        if step.ended.any():
            observation[step.ended], memory[step.ended] = self.begin(step.observation[step.ended])
        return step._replace(observation=observation, reached=reached), memory

    def _see(self, observation: Array, memory: Array) -> tuple[Array, Array]:
        outputs, memory = run_stages(np, self.stages, observation, memory)
        return outputs[self.stages[-1].name], memory
