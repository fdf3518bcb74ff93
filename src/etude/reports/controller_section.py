"""The part of a run's page that shows its position or velocity controller."""

from typing import NamedTuple

import numpy as np

from etude.actions.motors import find_motors
from etude.actions.tuning import Rig
from etude.core.stages import Stage
from etude.core.task import Task
from etude.numerics.arrays import Array
from etude.numerics.servo import GAINS
from etude.reports.drawing import colour, grid_of
from etude.reports.markup import figure, key, note, table


class Responses(NamedTuple):
    servo: Stage
    names: tuple[str, ...]
    dt: float
    covered: Array
    commands: Array
    """As shares of each motor's limit."""


def step_responses(task: Task, servo: Stage) -> Responses:
    motors = find_motors(task, servo.settings["kind"])
    gains = {name: servo.arrays[name] for name in GAINS["position"]}
    covered, commands = Rig(motors, servo.settings).step_responses(gains)
    return Responses(servo, motors.names, motors.dt, covered, task.actions.scaled(commands))


def controller_section(found: Responses) -> str:
    law, arrays, time = (
        found.servo.settings,
        found.servo.arrays,
        np.arange(len(found.covered)) * found.dt,
    )
    with grid_of(2, 2, 2.6) as (response, effort):
        response.axhline(1, color="#888888", linestyle="--")
        for i, name in enumerate(found.names):
            response.plot(time, found.covered[:, i], color=colour(i), label=name)
            effort.stairs(found.commands[:, i], time, baseline=None, color=colour(i), gid=name)
        response.set_title(f"{law['kind']}, as a share of the step")
        effort.set_title("command, as a share of the limit")
        response.set_xlabel("seconds")
        effort.set(xlabel="seconds", ylim=(-1.05, 1.05))
    gains = GAINS[law["kind"]]
    rows = ([name, *(f"{arrays[x][i]:.4g}" for x in gains)] for i, name in enumerate(found.names))
    return "".join(
        [
            f"<h2>The {'position' if len(gains) == 2 else 'velocity'} controller</h2>",
            key(found.names),
            figure(response.figure, "step responses"),
            note(
                "Each joint in turn gets a small step, with the body "
                "pinned in the air. Learner health shows how often commands saturated in training."
            ),
            table(["motor", *gains], rows),
        ]
    )
