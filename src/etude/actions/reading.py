"""Where a task's observations show its joints, found by watching it move.

A controller that reads only observations can be part of a policy, and run wherever that does.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from etude.actions.motors import Motors
from etude.core.errors import UsageError
from etude.core.seeds import episode_seeds, generator
from etude.core.task import Task
from etude.numerics.arrays import Array, Weights
from etude.numerics.servo import wrapped

_ROWS = 100
_AGREEMENT = 0.6
"""The share of rows in which a column must equal a joint. Some tasks clip what they show."""


def find_reader(task: Task, motors: Motors) -> Weights:
    """The `reader` of `numerics.servo.read_joints`. It leaves the task in need of a reset."""
    seen, q, speed = _watch(task, motors)
    circles = [
        (i, j)
        for i, j in itertools.combinations(np.flatnonzero(np.abs(seen).max(0) <= 1 + 1e-6), 2)
        if seen[:, i].std() and np.allclose(seen[:, i] ** 2 + seen[:, j] ** 2, 1, atol=1e-4)
    ]
    cosines, sines = np.array(circles, int).reshape(-1, 2).T
    angles = np.arctan2(seen[:, sines], seen[:, cosines])
    n, width = len(motors.names), seen.shape[1]
    reader = {name: np.zeros((width, n), "f") for name in ("position", "velocity")}
    reader |= {"angles": np.zeros((len(circles), n), "f"), "centre": motors.centre.astype("f")}
    reader |= {name: np.zeros(n, "f") for name in ("offset", "by_angle")}
    for k, name in enumerate(motors.names):
        if (column := _column(seen, speed[:, k])) is None:
            raise _unseen(task, "velocity", name)
        reader["velocity"][column, k] = 1
        if (column := _column(seen, q[:, k])) is not None:
            reader["position"][column, k] = 1
            continue
        for signs in _sums(len(circles)):
            left = q[:, k] - angles @ signs
            if np.abs(wrapped(np, left - left[0], 1.0)).max() < 1e-4:
                reader["angles"][:, k], reader["by_angle"][k] = signs, 1
                reader["offset"][k] = wrapped(np, left[0], 1.0).round(5)
                break
        else:
            raise _unseen(task, "position", name)
    return reader | {"cosines": cosines, "sines": sines}


def _watch(task: Task, motors: Motors) -> tuple[Array, Array, Array]:
    """Rows of observations, and of the motors' joints, under gentle random commands."""
    rng, actions, rows = generator(0, "joints"), task.actions, []
    observation = task.reset(episode_seeds(0, "joints", task.copies))
    for _ in range(max(20, _ROWS // task.copies)):
        action = actions.middle + actions.half_range * rng.uniform(
            -0.2, 0.2, (task.copies, len(motors.names))
        )
        body = task.signals(action := action.astype("f"))
        q, speed = body["position"].values, body["velocity"].values
        seen = observation[:, : len(task.observations.names)]
        rows.append((seen, q[:, motors.positions], speed[:, motors.velocities]))
        observation = task.step(action).observation
    seen, q, speed = (np.concatenate(x).astype(float) for x in zip(*rows, strict=True))
    return seen, q, speed


def _column(seen: Array, values: Array) -> int | None:
    moving = values != 0
    agreement = np.isclose(seen[moving], values[moving, None], rtol=1e-5, atol=1e-9).sum(0)
    return int(agreement.argmax()) if agreement.max() > _AGREEMENT * moving.sum() else None


def _sums(count: int) -> Iterator[Array]:
    """Each angle, and each sum or difference of two, with either sign."""
    single = [*np.eye(count), *-np.eye(count)]
    yield from single
    yield from (a + b for a, b in itertools.combinations(single, 2) if not a @ b)


def _unseen(task: Task, quantity: str, motor: str) -> UsageError:
    return UsageError(
        f"The observations of {task.name} do not show the {quantity} of the joint that {motor!r} "
        "drives, so no policy could work out its torque. Add that to the observations as it is; "
        "`hide` can then keep it from the network."
    )
