"""Refusing a [vary] table that changes nothing, by playing both its ends under the same actions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import FREE
from etude.bodies.own.variation import Variation
from etude.core.errors import UsageError
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask

COPIES, _STEPS, _ROUNDS = 16, 50, 40
_REASONS = {
    "sensor_noise": "MuJoCo stores that number, and adds no noise",
    "sensor": "a sensor counts only if `sensors` names it",
    "geom_size": "a mesh keeps its size, and a geom's size moves only its contacts, not its mass",
    "geom_friction": "the geom must touch something, with a condim that uses that friction",
    "geom": "a geom matters only where it touches something",
    "range": "a range counts only if the model turns that limit on, and something reaches it",
    "body": "a body that is fixed to the world has no dynamics",
}


def require_effects(first: "ModelTask", second: "ModelTask") -> None:
    """Refuse any entry of a table's `of` that changes no state, observation or reward.

    The two tasks are of one class, with `COPIES` copies each, and are of no use afterwards.
    """
    for variation in first.draws:
        low, high = (first.parameters[x] for x in variation.declared)
        if low == high:  # a curriculum may yet move it
            most = next(iter(variation.declared.values())).high
            high = min(1.5 * low or 0.1, most)
        for pattern, parts in variation.selection.groups.items():
            chosen = np.isin(variation.selection.parts, parts).repeat(variation.width)
            ends: Array = np.where(chosen, high, low)  # an end for each draw
            first.parameters |= dict.fromkeys(variation.declared, low)
            second.parameters |= {name: ends for name in variation.declared}  # noqa: C420
            if not any(_differences(first, second, variation)):
                raise _refusal(variation, pattern, low, high)
        second.parameters = dict(first.parameters)


def _differences(first: "ModelTask", second: "ModelTask", variation: Variation) -> Iterator[bool]:
    """Step by step: through the start of an episode, and then from states that provoke contacts
    and limits which random actions seldom meet."""
    rng, seeds, (low, high) = np.random.default_rng(0), range(COPIES), first.body.action_range
    yield _differ(first.reset(seeds), second.reset(seeds), 1e-6) or _differ(first.qpos, second.qpos)
    for step in range(_STEPS + _ROUNDS):
        if step % 3 == 0:
            action = low + (high - low) * rng.uniform(-0.5, 1.5, (COPIES, len(low))).clip(0, 1)
        if step >= _STEPS:
            _provoke(first, variation, rng)
        second.batch.state[:] = first.batch.state  # or rounding errors would grow into differences
        one, other = first.transition(action), second.transition(action)
        yield (
            _differ(first.qvel, second.qvel)
            or _differ(one.reached, other.reached, 1e-6)
            or _differ(one.reward, other.reward)
        )


def _differ(one: Array, other: Array, share: float = 1e-7) -> bool:
    return bool(
        (np.abs(one - other) > share * (np.abs(one).max(0) + 1e-3 * np.abs(one).max())).any()
    )


def _provoke(task: "ModelTask", variation: Variation, rng: np.random.Generator) -> None:
    """Pose each copy at random, a little past its limits, with a free body against a geom."""
    body, model, selection = task.body, task.model, variation.selection
    bounded = body.scalar & np.isfinite(body.high)
    low, span = body.low[bounded], (body.high - body.low)[bounded]
    varied = np.arange(model.ngeom)
    if selection.owner == "geom":
        varied = np.array(selection.parts)
    elif selection.owner == "pair":
        varied = model.pair_geom1[selection.parts]
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[model.pair_geom1] = solid[model.pair_geom2] = True
    for qpos, qvel in zip(task.qpos, task.qvel, strict=True):
        qpos[:], qvel[:] = body.rest, 0
        qpos[body.address[bounded]] = low + span * rng.uniform(-0.05, 1.05, len(low))
        qvel[bounded] = body.stride(bounded) * rng.standard_normal(len(low))
        if not solid.any():
            continue
        geoms = rng.permutation([rng.choice(varied), rng.choice(np.flatnonzero(solid))])
        body.data.qpos = qpos
        mujoco.mj_kinematics(body.model, body.data)
        for mover, other in (geoms, geoms[::-1]):
            carriers = body.carrying(model.geom_bodyid[mover]) & ~body.carrying(
                model.geom_bodyid[other]
            )
            if len(free := np.flatnonzero(carriers & (body.kind == FREE))):
                size = model.geom_rbound[mover] * rng.uniform(-0.5, 0.5, 3)
                gap = body.data.geom_xpos[other] - body.data.geom_xpos[mover]
                qpos[body.address[free[0]] :][:3] += gap + size
                qvel[free] = np.append(50 * size, rng.standard_normal(3))
                break


def _refusal(variation: Variation, pattern: str, low: float, high: float) -> UsageError:
    field = variation.fields[0]
    reasons = (_REASONS.get(x) for x in (field, field[-5:], field.partition("_")[0]))
    reason = next((f" Note that {x}." for x in reasons if x), "")
    parts = f" of {pattern}" * (pattern != "*")
    return UsageError(
        f"In [vary.{variation.name}], {' and '.join(variation.fields)}{parts} has no effect: under "
        f"the same actions, {variation.how} = {low:g} and {high:g} give the same motion, "
        f"observations and rewards.{reason} Vary something else, or remove that."
    )
