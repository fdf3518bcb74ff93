"""Regions for options to aim at: those that a user names, and one that successes pass through."""

from collections.abc import Sequence

import numpy as np

from etude.core.columns import chosen_columns
from etude.core.errors import UsageError
from etude.core.task import Task
from etude.numerics.arrays import Array

VISITS = "visits"
_HALF_WIDTH = 6
"""Of a region that is found, in steps."""


def named_region(text: str, task: Task) -> Array:
    """Rows of least and greatest values, from text such as x=0.2:0.3,y=0.5:0.6."""
    names = task.observations.names
    region = np.array([[-1e300], [1e300]]).repeat(len(names), 1)
    for part in text.split(","):
        name, _, span = part.partition("=")
        try:
            low, high = map(float, span.split(":"))
        except ValueError:
            low = high = np.nan
        if not low < high:
            raise UsageError(
                f"The subgoal {text!r} is neither `{VISITS}` nor ranges from low to high, such as "
                f"{names[0]}=0.2:0.3,{names[-1]}=0.5:inf."
            )
        columns = chosen_columns(names, [name.strip()], task.name)
        region[:, columns] = np.clip([[low], [high]], -1e300, 1e300)
    return region


def bottleneck(successes: Sequence[Array], pace: Array) -> Array:
    """Around the state, from the middle half of the shortest, that the others pass nearest."""
    shortest = min(successes, key=len) / pace
    middle = shortest[len(shortest) // 4 : len(shortest) - len(shortest) // 4]
    candidates = middle[:: 1 + len(middle) // 100]
    paths = [x / pace for x in successes]
    misses = [sum(np.linalg.norm(x - point, axis=1).min() for x in paths) for point in candidates]
    return (candidates[np.argmin(misses)] + np.array([[-1], [1]]) * _HALF_WIDTH) * pace
