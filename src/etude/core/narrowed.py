"""Narrowed: a task with fewer observations or actions, for learners that cannot take many."""

from collections.abc import Sequence

import numpy as np

from etude.core.columns import visible_columns
from etude.core.decoding import action_stages, activation_range
from etude.core.spaces import Actions, Observations
from etude.core.stages import Stage, apply_stage, last_stage
from etude.core.synergies import Synergies
from etude.core.task import Scene, Signal, Step, Task
from etude.numerics.arrays import Array


class Narrowed(Task):
    """Its observations are the `whole` task's that are not hidden, and its actions are the
    activations of any synergies."""

    def __init__(self, whole: Task, hide: Sequence[str], synergies: Synergies | None) -> None:
        super().__init__()
        self.whole, self.name, self.copies = whole, whole.name, whole.copies
        self.horizon, self.dt, self.scored = whole.horizon, whole.dt, whole.scored
        self.binary_score = whole.binary_score
        self.stated_cost = None if hide else whole.stated_cost
        self.columns = visible_columns(whole.observations.names, hide)
        self.observations = Observations.vector([whole.observations.names[i] for i in self.columns])
        self.actions, self.decoding = whole.actions, list[Stage]()
        if synergies:
            self.decoding = [action_stages(synergies, whole)[1], last_stage(whole.actions, False)]
            self.actions = Actions.vector(synergies.labels, *activation_range(synergies))

    def widened(self, stages: Sequence[Stage]) -> list[Stage]:
        """From the stages of a policy for this task, those of one for the whole."""
        *first, last = stages
        select = Stage("visible", "select", {}, {"columns": self.columns})
        return [
            select,
            *first,
            last._replace(name="synergy") if self.decoding else last,
            *self.decoding,
        ]

    def _decoded(self, action: Array) -> Array:
        for stage in self.decoding:
            action = apply_stage(stage, np.asarray(action, "f"))
        return action

    def reset(self, seeds: Sequence[int]) -> Array:
        return self.whole.reset(seeds)[:, self.columns]

    def step(self, action: Array) -> Step:
        step = self.whole.step(self._decoded(action))
        seen, reached = step.observation[:, self.columns], step.reached[:, self.columns]
        return step._replace(observation=seen, reached=reached)

    def signals(self, action: Array) -> dict[str, Signal]:
        return self.whole.signals(self._decoded(action))

    def scene(self) -> Scene | None:
        return self.whole.scene()

    def close(self) -> None:
        self.whole.close()
