"""What a policy is shown of a user's model."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.own.body import FREE, SLIDE
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask


class Senses:
    """An endless hinge shows no angle, and a travelling body no place on the floor."""

    def __init__(self, task: "ModelTask") -> None:
        self.task, model, body, positions = task, task.model, task.body, task.names("qpos")
        wide = body.hinges & (body.high - body.low > np.pi + 0.01)
        self.angles, unseen = body.address[wide], [*body.address[body.turns]]
        if task.design.keys.kind == "velocity":
            vertical, axes, carries = 2, model.jnt_axis, body.moved
            if not task.design.literal:
                vertical, axes = body.vertical, body.posed(body.rest).xaxis
                on_world = model.body_treeid[model.body_parentid[model.dof_bodyid]] < 0
                carries = body.moved & (body.floating | on_world)
            level = (body.kind == SLIDE) & (np.abs(axes[model.dof_jntid, vertical]) < 0.5)
            free = body.address[body.floating & (body.kind == FREE)]
            unseen += [*body.address[level & np.isinf(body.high) & carries]]
            unseen += [x + k for x in free for k in range(3) if k != vertical]
        self.seen = np.setdiff1d(np.arange(model.nq), unseen)
        sensors = [model.sensor(i) for i in task.design.sensors]
        self.sensed = [x.adr[0] + k for x in sensors for k in range(x.dim[0])]
        self.names = [
            *(positions[i] for i in self.seen),
            *(f"{wave}.{body.names[i]}" for wave in ("cos", "sin") for i in np.flatnonzero(wide)),
            *task.names("qvel"),
            *task.names("act"),
            *(f"sensor.{x.name or x.id}.{k}" for x in sensors for k in range(x.dim[0])),
            *(task.goal.names if task.goal else ()),
        ]

    def blocks(self) -> list[Array]:
        task, angles = self.task, self.task.qpos[:, self.angles]
        blocks = [task.qpos[:, self.seen], np.cos(angles), np.sin(angles), task.qvel, task.act]
        blocks += [task.batch.sensordata[:, self.sensed]] if self.sensed else []
        return blocks + (task.goal.observe(task) if task.goal else [])

    def names_of(self, blocks: list[Array]) -> list[str]:
        """Of a subclass's blocks, in a state in which no two are alike. One that is among the
        usual keeps its names."""
        usual, names = self.blocks(), list[str]()
        labels = np.split(self.names, np.cumsum([x.shape[1] for x in usual]))
        extra = (f"own.{i}" for i in itertools.count())
        for block in blocks:
            same = [x for x, y in zip(labels, usual, strict=False) if np.array_equal(block, y)]
            new = same and not set(same[0]) & set(names)
            names += same[0].tolist() if new else itertools.islice(extra, block.shape[1])
        return names
