"""`check`."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from etude.api.learners import planned
from etude.bodies.catalogue import TaskSource, batched_class, make_player, task_name
from etude.bodies.engine import caught_warnings, column_names, mujoco
from etude.bodies.own.actuators import MOTOR, OTHER
from etude.bodies.own.body import Body
from etude.bodies.own.controls import HELD
from etude.bodies.own.design import Design
from etude.bodies.own.goals import Arrive
from etude.bodies.own.spaces import JointSpace
from etude.bodies.own.statics import statics_of, units_of
from etude.bodies.own.task import rewarded
from etude.bodies.rig import Rig, is_rig
from etude.core.curriculum import Curriculum
from etude.core.destinations import View
from etude.core.errors import UsageError, few
from etude.core.files import PathLike, require_suffix
from etude.core.seeds import episode_seeds, generator
from etude.core.task import Task
from etude.core.threads import thread_budget
from etude.methods.rl.settings import ALGORITHMS

_EPISODES, _MOST_STEPS = 16, 300


def check(task: TaskSource, *, out: PathLike | None = None, picture: bool = True) -> dict[str, Any]:
    """Say what etude understands a task to be, and what may go wrong, before any training.

    A mistake that would stop training is raised. `problems` lists those that would only spoil it.

    Args:
        task: As in `train`; or a model alone, to see its parts; or a rig.
        out: The picture, as .png, .pdf or .svg; by default runs/NAME.png.
        picture: Draw that.
    """
    name = task_name(task)
    path = Path("runs", re.sub(r"[^\w.-]+", "-", name) + ".png") if out is None else Path(out)
    require_suffix(path, ".png", ".pdf", ".svg")
    if out is not None and (not picture or is_rig(task)):
        cause = "of a rig" if picture else "with picture off"
        raise UsageError(f"out names the picture, and none is drawn {cause}. Leave it out.")
    if is_rig(task):
        return _columns(Rig(Path(str(task)))) | {"problems": [], "picture": None}
    view, kind = View(path, name, chosen=out is not None), batched_class(task)
    source, design = rewarded(kind) or task, getattr(kind, "design", None)
    with (
        thread_budget(None) as threads,
        caught_warnings(),
        make_player(source, _EPISODES, {}, threads, True) as made,
    ):
        plan = planned(task, {})
        found = _columns(made) | (_understood(design) if design else {})
        found["training"] = {"algo": plan.algo, plan.settings.unit: plan.settings.budget}
        found["problems"] = [
            *(_of_the_model(design) if design else ()),
            *_under_noise(made, source in (kind, task)),
        ]
        if plan.algo in ALGORITHMS:
            Curriculum(plan.settings, made)
        if picture:
            from etude.reports.task_figure import task_figure

            drawn, missing = task_figure(made, design, path.suffix[1:].lower())
            found["notes"] = [*found.get("notes", ()), *missing]
            if picture := drawn is not None:
                view.write(drawn or b"")
    return found | {"task": name, "picture": str(view.path) if picture else None}


def _columns(task: Task) -> dict[str, Any]:
    actions = task.actions
    ranges = zip(actions.names, actions.low, actions.high, strict=True)
    return {
        "task": task.name,
        "observations": list(task.observations.names),
        "actions": [{"name": name, "low": low, "high": high} for name, low, high in ranges],
        "dt": task.dt,
        "horizon": task.horizon,
        "scored": task.scored,
        "parameters": dict(task.parameters),
    }


def _understood(design: Design) -> dict[str, Any]:
    from etude.bodies.own.models import MARKERS, names_of

    body, goal, model = design.body, design.goal, design.model
    found: dict[str, Any] = {
        "model": design.model_name,
        "joints": names_of(model, "joint"),
        "sites": [x for x in names_of(model, "site") if x not in MARKERS],
        "actuators": dict(
            Counter(x for i, x in enumerate(body.actuators.kinds) if not body.actuators.rank[i])
        ),
        "substeps": design.substeps,
        "goal": goal.describe() if goal else None,
        "start": design.describe_start(),
        "notes": list(goal.notes if goal else ()),
    }
    if design.floor_added:
        found["notes"].append("The model has no floor, so it is given one.")
    controls = np.array(column_names(model, "ctrl"))
    if held := controls[body.action_range[1] == HELD].tolist():
        found["notes"].append(f"Nothing bounds {few(held)}, so each stays at 0. See [actions].")
    if body.root:
        found["notes"].append(f"{names_of(model, 'body')[body.root]} stands free, and can fall.")
    if goal and goal.space:
        places, lost = goal.space.places, goal.space.postures.lost
        found["region"] = {
            "axes": goal.space.labels,
            "low": places.min(0).tolist(),
            "high": places.max(0).tolist(),
            "diameter": getattr(goal.space, "diameter", None),
            "tolerance": np.asarray(goal.space.tolerance).tolist(),
            "left_out": lost,
        }
    return found


def _of_the_model(design: Design) -> Iterator[str]:
    body, goal, model = design.body, design.goal, design.model
    at_rest = body.posed(body.rest)
    if (
        design.starts is None
        and (depth := -at_rest.contact.dist.min(initial=0)) > 0.03 * model.stat.extent
    ):
        yield f"It starts {depth:.2g} m deep in a contact. Give `start` a keyframe that is clear."
    body.data.qvel = 1  # a damper acts only in motion
    mujoco.mj_fwdVelocity(body.model, body.data)
    strengths, body.data.qvel = np.ptp(body.forces(), axis=0)[body.actuators.output], 0
    idle = (strengths == 0) & np.isin(body.actuators.kinds, (MOTOR, OTHER))
    weak = np.array(column_names(model, "ctrl"))[idle].tolist()
    if weak:
        yield f"The controls of {few(weak)} change no force. Check their gains and force ranges."
    if goal and goal.space:
        postures = goal.space.postures
        if postures.settled:
            yield (
                "The actuators can hold almost no posture still, so the targets are where the body "
                "comes to rest. Check their strength, and that every joint is driven."
            )
        elif (share := postures.lost.get("cannot be held", 0)) > 0.5:
            yield f"The actuators cannot hold {share:.0%} of postures. Check their strength."
        if (share := postures.lost.get("collides", 0)) > 0.75:
            yield f"{share:.0%} of postures collide. Check the joints' ranges, and their unit."
    if isinstance(goal, Arrive) and goal.fixed is not None:
        yield from _of_the_pose(body, goal)
    narrow = body.own & body.hinges & ~body.follows & (body.high - body.low < np.radians(7))
    if names := [body.names[i] for i in np.flatnonzero(narrow)]:
        yield (
            f"{few(names)} can turn by under 7 degrees. If the model's angles are in radians, it "
            'needs <compiler angle="radian"/>.'
        )


def _of_the_pose(body: Body, goal: Arrive) -> Iterator[str]:
    """Yield why a fixed body cannot keep a fixed pose, if the pose sets all of its joints."""
    if body.root or (body.own & ~goal.dofs & ~body.follows).any():
        return
    qpos, at_rest = body.rest.copy(), -body.posed(body.rest).contact.dist.min(initial=0)
    assert isinstance(goal.space, JointSpace)
    qpos[goal.space.addresses] = goal.fixed
    depth = -body.posed(body.consistent(qpos)).contact.dist.min(initial=0)
    if depth > at_rest + 0.03 * body.model.stat.extent:
        yield f"The pose lies {depth:.2g} m deep in a contact. Change the pose, or the obstacle."
    elif not body.data.ncon:
        statics = statics_of(body, body.own)
        if not statics.solve(5 * units_of([statics]))[1]:
            yield "The actuators are too weak to hold the pose. Check their strength."


def _under_noise(task: Task, paid: bool) -> Iterator[str]:
    """What a novice's first episodes would meet."""
    rng, actions = generator(0, "check"), task.actions
    task.reset(episode_seeds(0, "check", task.copies))
    running, steps = np.ones(task.copies, bool), []
    for _ in range(min(task.horizon or _MOST_STEPS, _MOST_STEPS)):
        draws = rng.uniform(
            actions.low, np.add(actions.high, actions.discrete), (task.copies, len(actions.names))
        )
        steps.append(step := task.step(np.floor(draws) if actions.discrete else draws.astype("f")))
        if len(steps) == 2 and np.any([x.terminated for x in steps], 0).all():
            yield "Every episode ends within two steps. Check the start, and what ends an episode."
        running &= ~step.diverged
    if lost := int((~running).sum()):
        yield (
            f"Under random actions the simulation blew up in {lost} of {task.copies} copies. Use a "
            "shorter timestep, the implicitfast integrator, armature, or narrower controls."
        )
    flat = not np.ptp([x.reward for x in steps]) and not any(x.terminated.any() for x in steps)
    if paid and flat:
        yield "The reward never changed under random actions, so it may teach nothing."
