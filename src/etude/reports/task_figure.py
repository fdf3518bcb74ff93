"""A picture of a task: the body as an episode begins, and where its targets lie."""

import io
import itertools
from typing import Any

import numpy as np
from PIL import Image

from etude.bodies.own.design import Design
from etude.bodies.own.spaces import PointSpace
from etude.core.errors import RenderError
from etude.core.seeds import episode_seeds
from etude.core.task import Task
from etude.numerics.arrays import Array
from etude.reports import film
from etude.reports.camera import pose_of
from etude.reports.drawing import colour, grid_of, rendered

_STARTS = 3


def task_figure(task: Task, design: Design | None, kind: str) -> tuple[bytes | None, list[str]]:
    """A file of that kind, unless there is nothing to draw; and why any part is missing."""
    stills, missing = _stills(task)
    space = design.goal.space if design and design.goal else None
    if not (count := len(stills) + 3 * bool(space)):
        return None, missing
    with grid_of(count, 3, 3.0, left=0.08, wspace=0.3, hspace=0.25) as panels:
        for number, (panel, still) in enumerate(zip(panels, stills, strict=False), 1):
            panel.imshow(still)
            panel.set_title(f"start of episode {number}")
            panel.axis("off")
        if design and space:
            _targets(panels[len(stills) :], design, space)
    return rendered(panels[0].figure, kind), missing


def _stills(task: Task) -> tuple[list[Array], list[str]]:
    scene, frames = task.scene(), list[Any]()
    idle = np.tile(task.actions.middle, (task.copies, 1))
    try:
        for seed in episode_seeds(0, "play", _STARTS):
            task.reset([seed] * task.copies)
            frames.append(pose_of(task, idle) if scene else task.picture())
        if scene:
            shots = [film.Shot(scene, [[frame]], 1) for frame in frames]
            strip = Image.open(io.BytesIO(film.develop(shots, ".png", (480, 400), 1)))
            frames = np.split(np.array(strip), _STARTS, 1)
    except RenderError as error:
        return [], [f"The body is not pictured. {error}"]
    return frames, []


def _targets(panels: list[Any], design: Design, space: Any) -> None:
    """Along the three axes that vary most, two at a time; or against time, for a motion."""
    goal: Any = design.goal
    axes = np.sort(np.argsort(-np.ptp(space.places, axis=0), kind="stable")[:3])
    if len(axes) < 3 or (design.keys.kind == "track" and not isinstance(space, PointSpace)):
        for panel, k in itertools.zip_longest(panels, axes):
            if k is None:
                panel.set_visible(False)
            elif design.keys.kind == "track":
                panel.plot(goal.time, goal.motion[:, k], color=colour(0))
                panel.set(title=space.labels[k], xlabel="seconds")
            else:
                span = space.places[:, k].min(), space.places[:, k].max()
                panel.hist(
                    goal.targets[:, k], 40, span if span[0] < span[1] else None, color=colour(0)
                )
                panel.set(title="targets", xlabel=space.labels[k])
        return
    tolerance, circle = (
        np.broadcast_to(space.tolerance, len(space.labels)),
        np.linspace(0, 2 * np.pi),
    )
    chosen = goal.motion if design.keys.kind == "track" else goal.targets
    for panel, pair in zip(panels, map(list, itertools.combinations(axes, 2)), strict=True):
        panel.plot(
            *space.places[:, pair].T, ".", ms=1.5, color=colour(0), alpha=0.35, rasterized=True
        )
        if len(chosen) != len(space.places):
            panel.plot(*chosen[:, pair].T, ".-", ms=2, color=colour(2))
        ring = chosen[0, pair] + tolerance[pair] * np.column_stack([np.cos(circle), np.sin(circle)])
        panel.plot(*ring.T, color=colour(1))
        panel.set(xlabel=space.labels[pair[0]], ylabel=space.labels[pair[1]])
        panel.set_aspect("equal" if isinstance(space, PointSpace) else "auto", "datalim")
    panels[0].set_title("within reach; the ring is the tolerance")
