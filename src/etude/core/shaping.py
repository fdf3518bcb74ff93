"""A reward for learning only: a weighted sum of terms. Scores and returns never include it."""

from collections.abc import Mapping

import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.task import Step, Task
from etude.numerics.arrays import Array

GENERAL_TERMS = {
    "reward": "The task's own reward.",
    "alive": "1 unless the step terminates the episode.",
    "effort": "Mean square of the actions, each scaled to [-1, 1].",
}


def terms_of(task: Task) -> dict[str, str]:
    """Each term that the task offers, and what it measures."""
    return GENERAL_TERMS | dict(task.declared_terms)


def shape(task: Task, weights: Mapping[str, float]) -> None:
    """Have learners use these weights from now on; or the task's own reward, if there are none."""
    for name in weights:
        if name not in terms_of(task):
            raise unknown(f"reward term of {task.name}", name, terms_of(task))
    if "effort" in weights and task.actions.discrete:
        raise UsageError("Discrete actions have no size, so `effort` cannot be a term. Remove it.")
    if weights and not any(weights.values()):
        raise UsageError("Every weight in `shaping` is 0, so there would be nothing to learn.")
    task.shaping = dict(weights)


def shaped_reward(task: Task, action: Array, step: Step) -> Array:
    """What to learn from the step that the task has just taken."""
    if not task.shaping:
        return step.reward
    terms = task.terms | {"reward": step.reward, "alive": ~step.terminated}
    if "effort" in task.shaping:
        terms["effort"] = (task.actions.scaled(action) ** 2).mean(1)
    total = sum(weight * terms[name] for name, weight in task.shaping.items())
    return np.where(step.valid, total, 0.0)
