"""Plans: trajectories with feedback around them, found by iterative LQR on the model's mean.

Gradients through a long swing-up are too chaotic to find it from a random policy. iLQR (Li and
Todorov, 2004) closes the loop at every iteration, and so avoids that. As in FDDP (Mastalli et al.,
2020), a plan may have gaps that the model does not explain yet, so it outlives a change of model.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from etude.methods.compute import quick_jit
from etude.methods.pilco.model import Dynamics
from etude.methods.pilco.objective import Objective
from etude.numerics.arrays import Array, Weights
from etude.numerics.feedback import embed

_STRIDES = np.array([1.0, 0.35, 0.08, 0.0])
_EFFORT = _CALM = 0.02
"""Costs of the squared drive and features, which leave room for feedback and stay near the data."""
STYLES = (
    (0.05, 0.5, 1.0),
    (0.3, 0.5, 1.0),
    (0.01, 0.05, 2.0),
    (0.1, 0.1, 10.0),
    (0.02, 0.005, 20.0),
)
"""Gains are designed for each of these costs: of a squared unit of departure from the plan, of
squared velocities, and of the objective."""
_TUBE = 0.7
"""A policy that follows a plan has faded out at three times this distance from it."""
_GAP_COST = 100.0
"""For a unit of a feature, at the last iteration."""
_STRONGEST = 2.5
"""Beyond this drive, tanh is too flat to come back from."""


class Plans(NamedTuple):
    """Each is (steps, plans, ...). An action is tanh(drive + (state - planned state) @ gains)."""

    states: Array
    drives: Array
    gains: Array
    urgency: Array
    """1 where the objective counts, which is from the time that the plan is to arrive."""


class Problem(NamedTuple):
    """Its functions take any leading axes."""

    dynamics: Dynamics
    mean: Any
    objective: Objective
    embedding: Weights
    moving: Array
    """1 for each column of the state that is a velocity."""
    caution: Array
    stillness: Array = np.float64(0.5)
    """The cost of squared velocities, once a plan has arrived."""
    settling: Array = np.float64(20.0)
    """And what is added to that towards its end."""

    def advance(self, xp: Any, states: Array, drives: Array) -> Array:
        rows = _rows(states), xp.tanh(_rows(drives))
        return self.dynamics.advance(xp, self.mean, *rows, 0.0).reshape(states.shape)

    def cost(self, states: Array, drives: Array, urgency: Array) -> Array:
        scaling = self.embedding["scaling"]
        aim = self.objective.guide(_rows(states), jnp.tanh(_rows(drives))).reshape(urgency.shape)
        late = np.linspace(0, 1, len(states))[:, None] ** 4  # a policy stays where its plan ends
        speed = jnp.square((states * self.moving) @ scaling).sum(-1)
        aim += self.stillness * speed + self.settling * late * (aim / 2 + speed)
        calm = jnp.square(states @ scaling - self.embedding["offset"]).sum(-1)
        effort = _EFFORT * self.caution * jnp.square(drives).sum(-1)
        return urgency * aim + _CALM * jnp.sqrt(self.caution) * calm * (urgency == 0) + effort

    def gaps(self, plans: Plans) -> Array:
        reached = self.advance(np, plans.states[:-1], plans.drives[:-1])
        return np.concatenate([plans.states[1:] - reached, 0 * reached[:1]])


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


@quick_jit
def _follow(problem: Problem, plans: Plans, gaps: Array) -> tuple[Array, Array, Array]:
    def step(state: Array, planned: tuple[Plans, Array]) -> tuple[Array, tuple[Array, Array]]:
        (there, drive, gains, _), gap = planned
        drive = jnp.clip(
            drive + ((state - there)[..., None] * gains).sum(1), -_STRONGEST, _STRONGEST
        )
        return problem.advance(jnp, state, drive) + gap, (state, drive)

    states, drives = jax.lax.scan(step, plans.states[0], (plans, gaps))[1]
    return states, drives, problem.cost(states, drives, plans.urgency).sum(0)


@quick_jit
def _expand(problem: Problem, plans: Plans) -> tuple[Array, Array, Array]:
    """With respect to [state, drive]: the model's Jacobian, and the cost's gradient and Hessian."""
    size, points = plans.states.shape[-1], jnp.concatenate([plans.states, plans.drives], -1)

    def jacobian(function: Any) -> tuple[Array, Array]:
        value, pull = jax.vjp(function, points)
        rows = jax.lax.map(lambda pick: pull(pick + 0 * value)[0], jnp.eye(value.shape[-1]))
        return value, jnp.moveaxis(rows, 0, -2)

    slope = jax.grad(lambda y: problem.cost(y[..., :size], y[..., size:], plans.urgency).sum())
    return jacobian(lambda y: problem.advance(jnp, y[..., :size], y[..., size:]))[1], *jacobian(
        slope
    )


def _backward(jacobian: Array, gradient: Array, hessian: Array, gaps: Array) -> tuple[Array, Array]:
    """The Riccati recursion: each step's change of drive, which also closes the gaps; and gains."""
    steps, count, n, _ = jacobian.shape
    slope, curve = np.zeros((count, n, 1)), np.zeros((count, n, n))
    solved = np.zeros((steps, count, gradient.shape[-1] - n, n + 1))
    for t in reversed(range(steps)):
        first = gradient[t, ..., None] + jacobian[t].mT @ (slope - curve @ gaps[t, ..., None])
        second = hessian[t] + jacobian[t].mT @ curve @ jacobian[t]
        both = np.concatenate([second[:, :, :n], first], 2)
        solved[t] = -np.linalg.solve(second[:, n:, n:], both[:, n:])
        value = both[:, :n] + second[:, :n, n:] @ solved[t]
        value *= 1e8 / np.maximum(np.abs(value).max((1, 2), keepdims=True), 1e8)
        curve, slope = (value[..., :n] + value[..., :n].mT) / 2, value[..., n:]
    return solved[..., n], solved[..., :n].mT


def _units(problem: Problem) -> Array:
    """Features for a unit of each column of [state, drive]."""
    maps = np.hstack([problem.embedding["scaling"], problem.embedding["turns"]])
    return np.append(np.abs(maps).max(1), np.ones(len(problem.dynamics.carry) - len(maps)))


def _design(problem: Problem, plans: Plans, gaps: Array, damping: Array) -> tuple[Array, Array]:
    jacobian, gradient, hessian = map(np.nan_to_num, _expand(problem, plans))
    metric = np.outer(_units(problem), _units(problem))
    values, axes = np.linalg.eigh(hessian / metric)
    convex = (axes * (values.clip(0) + damping)[..., None, :]) @ axes.mT * metric
    return _backward(jacobian, gradient, convex, gaps)


def restyled(problem: Problem, plans: Plans, style: tuple[float, float, float]) -> Plans:
    """With gains for one of `STYLES`."""
    tracking, stillness, weight = style
    problem = problem._replace(stillness=np.float64(stillness), settling=np.float64(0))
    weighed = plans._replace(urgency=weight * plans.urgency)
    return plans._replace(gains=_design(problem, weighed, 0 * plans.states, tracking)[1])


def _improve(problem: Problem, plans: Plans, iterations: int) -> tuple[Plans, Array]:
    """Side by side. Returns their costs too, with what they owe for any gaps."""
    _, count, size = plans.states.shape
    gaps, unit, tries = problem.gaps(plans), _units(problem)[:size], len(_STRIDES)
    damping, strides = np.ones(count), np.tile(_STRIDES, count)[:, None]
    for k in range(iterations):
        change, gains = _design(problem, plans, gaps, damping[:, None])
        plans = plans._replace(gains=gains)
        tried = Plans(*(np.repeat(x, tries, 1) for x in plans))
        tried = tried._replace(drives=tried.drives + strides * np.repeat(change, tries, 1))
        left = (1 - strides) * np.repeat(gaps, tries, 1)
        states, drives, costs = map(np.asarray, _follow(problem, tried, left))
        owed = np.linalg.norm(left * unit, axis=-1).sum(0) * _GAP_COST * (k + 1) / iterations
        costs = np.nan_to_num(costs + owed, nan=np.inf)
        stride = costs.reshape(count, tries).argmin(1)
        chosen = tries * np.arange(count) + stride
        plans, gaps = (
            plans._replace(states=states[:, chosen], drives=drives[:, chosen]),
            left[:, chosen],
        )
        damping = np.clip(damping * np.array([0.4, 0.8, 1.6, 5])[stride], 0.01, 1e4)
    return plans, costs[chosen]


def plan(
    problem: Problem,
    start: Array,
    earlier: Plans | None,
    shape: tuple[int, int],
    iterations: int,
    rng: np.random.Generator,
) -> tuple[Plans, Array]:
    """Plans of this many steps and in this number, and their costs.

    A new one first tries only to arrive at a time of its own, and then to stay. The `earlier` plan
    is carried on twice: as it is, and to arrive a little sooner.
    """
    (steps, count), width = shape, problem.dynamics.carry.shape[0] - len(start)
    clock = np.arange(steps)[:, None]
    arrival = (steps * (0.2 + 0.35 * (np.arange(count) + rng.random(count)) / count)).astype(int)
    drives = np.repeat(rng.normal(0, 0.5, (steps, count, width)), 4, 0)[:steps]
    plans = Plans(
        np.tile(start, (steps, count, 1)),
        drives * (clock < arrival)[..., None],
        np.zeros((steps, count, len(start), width)),
        1.0 * ((arrival <= clock) & (clock < arrival + 3)),
    )
    plans = plans._replace(states=_open_loop(problem, plans))
    plans, costs = _improve(problem, plans, iterations // 2)
    there = plans.states[np.minimum(arrival + 1, steps - 1), np.arange(count)]
    after = (clock > arrival + 1)[..., None]
    states = np.where(after, there * (1 - problem.moving), plans.states)
    plans = Plans(states, plans.drives * ~after, plans.gains, 1.0 * (clock >= arrival))
    if earlier:
        worst = np.argsort(costs)[-2:]
        for new, old in zip(plans, earlier, strict=True):
            new[:, worst] = old
        plans.urgency[:-2, worst[0]], plans.states[0] = plans.urgency[2:, worst[0]].copy(), start
    return _improve(problem, plans, iterations - iterations // 2)


def _open_loop(problem: Problem, plans: Plans) -> Array:
    states = [plans.states[0]]
    for drives in plans.drives[:-1]:
        states.append(problem.advance(np, states[-1], drives))
    return np.array(states)


def as_policy(plans: Plans, which: int, embedding: Weights, centres: int) -> Weights:
    """A policy of the local form, with a plan's controllers at its states and times.

    The plan's end is left out: with no future to guard, its gains are weak.
    """
    steps = np.arange(centres).clip(0, int(0.75 * len(plans.states)))
    states, drives, gains, _ = (x[steps, which] for x in plans)
    features, turns = embed(np, embedding, states), embedding["turns"]
    angles = (states @ turns)[:, None]
    scaling = np.broadcast_to(embedding["scaling"], (centres, *embedding["scaling"].shape))
    slopes = np.concatenate([scaling, turns * np.cos(angles), -turns * np.sin(angles)], -1)
    lengths = np.full(features.shape[1], np.log(_TUBE))
    own = {"centres": features, "heights": drives, "gains": np.linalg.pinv(slopes) @ gains}
    return embedding | own | {"log_lengths": lengths, "times": steps.astype(float)}
