"""Abstraction selection (Konidaris and Barto, 2009): which few variables explain a return?"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from etude.core.columns import column_groups
from etude.core.task import Abstraction, Task
from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.evidence import Statistics, bic, statistics

ORDER, FADING = 2, 0.85
"""The basis is coarse because data is scarce. Steps count for less, the further from the target."""


def library_of(task: Task, groups: Sequence[str]) -> Mapping[str, Abstraction]:
    if not groups:
        return task.abstractions
    if [x.lower() for x in groups] == ["none"]:
        return {}
    found = column_groups(groups, task.observations.names, task.name)
    return {name: Abstraction(columns) for name, columns in found.items()}


def scores(
    library: Mapping[str, Abstraction],
    trajectories: Sequence[tuple[Array, Array]],
    gamma: float,
    pace: Array | None = None,
) -> Array:
    """The BIC of each, given the states and rewards of trajectories that end at a target.

    As published, the basis is Fourier's. A few wandering trajectories leave that free to fit them
    in any columns. So, given each column's `pace`, the basis is the distance from where they end,
    and the prior favours columns in which their ends lie closer together than their starts.
    """
    states, ends = (
        np.vstack([x for x, _ in trajectories]),
        np.array([x[-1] for x, _ in trajectories]),
    )
    box = np.array([states.min(0), states.max(0) + 1e-9])

    def basis(x: Array, seen: Array) -> Array:
        if pace is None:
            return fourier.design(x, box, ORDER * seen, 2, True)
        offsets = seen * (x - ends.mean(0)) / np.hypot(pace, ends.std(0))
        return np.linalg.norm(offsets, axis=1, keepdims=True) ** np.array([0, 0.5, 1])

    found, crowding = [], np.zeros(box.shape[1])
    if pace is not None:
        crowding = np.log(
            np.hypot(pace, np.vstack([x[0] for x, _ in trajectories] + [*ends]).std(0))
            / np.hypot(pace, ends.std(0))
        )
    for abstraction in library.values():
        seen = np.isin(np.arange(box.shape[1]), abstraction.columns)
        each = (statistics(basis(x, seen), r[:, None], gamma, FADING) for x, r in trajectories)
        found.append(
            bic(functools.reduce(Statistics.plus, each)) + 2 * (len(ends) - 1) * crowding @ seen
        )
    return np.array(found)
