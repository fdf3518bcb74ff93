"""Objective: what policy search lowers. A cost is given, or else learned from the rewards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from scipy import optimize, special

from etude.methods.compute import quick_jit
from etude.methods.pilco.layout import Layout, Shown, Transitions
from etude.methods.pilco.model import fit_group
from etude.numerics import pathwise
from etude.numerics.arrays import Array, Namespace, Weights
from etude.numerics.costs import Saturating
from etude.numerics.feedback import embed, shortest
from etude.numerics.gaussian_process import with_one

_CHUNK = 256
_BEYOND = 0.5
"""A learned cost may fall this share of its range below the least that was seen."""


class Ending(NamedTuple):
    """The chance that reaching a state ends the episode, and what that costs."""

    embedding: Weights
    weights: Array
    last: Array
    """The cost of the step that ends it."""
    after: Array
    """And of each that would have followed."""
    wanted: Array
    """1 if an end is better than going on, and otherwise -1."""

    def log_odds(self, states: Array) -> Array:
        return _ellipse(jnp, embed(jnp, self.embedding, states)) @ self.weights


class Fence(NamedTuple):
    """A cost that rises in the outer fifth of each safe range, to 2 at its edge and then on."""

    shown: Shown
    middle: Array
    closeness: Array
    """1 / half of each range, and 0 where there is none."""
    periods: Array

    def __call__(self, states: Array) -> Array:
        out = (
            jnp.abs(shortest(jnp, self.shown(jnp, states) - self.middle, self.periods))
            * self.closeness
        )
        return 2 * jnp.log2(1 + jnp.square(jnp.maximum(out - 0.8, 0) / 0.2)).sum(-1)


class Objective(NamedTuple):
    cost: Any
    """Of rows of states, actions and the states reached. Its range is about 1."""
    ending: Ending | None = None
    fence: Fence | None = None

    @property
    def saturating(self) -> Saturating | None:
        return self.cost.args[0] if self.cost.func is _saturating else None

    def along(self, states: Array, actions: Array) -> Array:
        """Each step's expected cost, for states (steps + 1, particles, columns)."""
        rows = (x.reshape(-1, x.shape[-1]) for x in (states[:-1], actions, states[1:]))
        costs = self.cost(*rows).reshape(actions.shape[:2])
        if ending := self.ending:
            alive = jnp.exp(jnp.cumsum(jax.nn.log_sigmoid(-ending.log_odds(states[1:])), 0))
            was = jnp.concatenate([jnp.ones_like(alive[:1]), alive[:-1]])
            costs = alive * costs + (was - alive) * ending.last + (1 - was) * ending.after
        return costs + (self.fence(states[1:]) if self.fence else 0)

    def guide(self, states: Array, actions: Array) -> Array:
        """A cost of single steps with the same aim, but nowhere flat; for plans."""
        if saturating := self.saturating:
            costs = jnp.sqrt(1 + 2 * saturating.exponent(jnp, states)) - 1
        else:
            costs = 4 * self.cost(states, actions, states)
        if ending := self.ending:
            costs += 3 * jnp.log1p(jax.nn.softplus(-ending.wanted * ending.log_odds(states)))
        return costs + (self.fence(states) if self.fence else 0)


def costs_of(objective: Objective, steps: Transitions) -> Array:
    """Of real steps, which are known not to have ended. One compiled shape serves any number."""
    rows = [np.pad(x, [(0, -len(x) % _CHUNK), (0, 0)]) for x in steps[:3]]
    chunks = (
        _costs(objective, *(x[i : i + _CHUNK] for x in rows))
        for i in range(0, len(rows[0]), _CHUNK)
    )
    return np.concatenate([np.zeros(0), *chunks])[: len(steps.states)]


@quick_jit
def _costs(objective: Objective, states: Array, actions: Array, reached: Array) -> Array:
    return objective._replace(ending=None).along(jnp.stack([states, reached]), actions[None])[0]


def _saturating(cost: Saturating, states: Array, actions: Array, reached: Array) -> Array:
    return cost(jnp, reached)


def saturating_cost(layout: Layout, cost: Saturating) -> Partial:
    """From one of the observations. No column that it is linear in may wrap."""
    shown, columns = layout.shown.matrix, len(cost.turns)
    linear, sines, cosines = np.split(cost.matrix, [columns, columns + cost.turns.shape[1]])
    direct, own_sines, own_cosines = np.split(
        shown @ linear, layout.size + np.array([0, 1]) * len(layout.angles)
    )
    turns = np.hstack([layout.turns, shown[: layout.size] @ cost.turns])
    matrix = np.vstack([direct, own_sines, sines, own_cosines, cosines])
    return Partial(_saturating, Saturating(turns, matrix, cost.target))


@dataclass(frozen=True)
class Given:
    """A cost of rows of observations and actions. Equal ones share their compiled code."""

    function: Callable[..., Array]
    by_user: bool
    """A user's takes one observation and one action; a task's takes xp and rows of observations."""

    def __call__(self, shown: Shown, bounds: Array, size: Array, *step: Array) -> Array:
        observations, actions = shown(jnp, step[2]), bounds[0] + bounds[1] * step[1]
        if self.by_user:
            return jax.vmap(self.function)(observations, actions).reshape(len(actions)) / size
        return self.function(jnp, observations)


def given_cost(layout: Layout, given: Given, bounds: Array, data: Transitions) -> Partial:
    """`bounds` are the middle and the half range of the actions."""
    size = (
        float(
            np.ptp(costs_of(Objective(Partial(given, layout.shown, bounds, np.float64(1))), data))
        )
        or 1.0
    )
    return Partial(given, layout.shown, bounds, np.float64(size))


def _learned(
    embedding: Weights, trend: Array, mean: Any, late: Array, levels: Array, *step: Array
) -> Array:
    z = embed(jnp, embedding, jnp.concatenate([jnp.where(late, step[2], step[0]), step[1]], 1))
    detail = levels[0] * pathwise.evaluate(jnp, mean[0], mean[1], z)[:, 0]
    return jnp.maximum(_ellipse(jnp, z) @ trend + detail, levels[1])


def learned_cost(layout: Layout, data: Transitions, size: int, unit: float) -> Partial:
    """Minus the reward in this unit: from the state before a step or after it, as fits better.

    It is a quadratic trend, plus a Gaussian process of the rest. Without the trend it would go back
    to its mean just beyond the data, and so wall off every better state that has not been seen.
    """
    embedding, costs, fits = layout.embedding(data.inputs), -data.rewards / unit, []
    for late, states in enumerate((data.states, data.reached)):
        z = embed(np, embedding, np.hstack([states, data.actions]))
        rows = _ellipse(np, z)
        rows[:, 1 + z.shape[1] + len(embedding["offset"]) :] = (
            0  # of angles, only the first harmonic
        )
        ridge = 0.1 * np.diag(np.arange(rows.shape[1]) > 0)
        trend = np.linalg.solve(rows.T @ rows + ridge, rows.T @ costs)
        spread = np.std(costs - rows @ trend) + 1e-9
        group = fit_group(z, [(costs - rows @ trend) / spread], size, sloped=True)
        fits.append((spread * np.abs(group[0].left_out[0]).mean(), late, trend, spread, group))
    _, late, trend, spread, group = min(fits, key=lambda fit: fit[0])
    levels = np.array([spread, costs.min() - _BEYOND * np.ptp(costs) - 1e-9])
    return Partial(_learned, embedding, trend, pathwise.means([group], size), np.bool(late), levels)


def _familiarity(embedding: Weights, middle: Array, *step: Array) -> Array:
    return -jnp.log1p(jnp.square(embed(jnp, embedding, step[2]) - middle).mean(-1)) / 2


def curious_cost(layout: Layout, data: Transitions) -> Partial:
    """Lower, the further from where the trials have been."""
    embedding = layout.embedding(data.states)
    return Partial(_familiarity, embedding, embed(np, embedding, data.states).mean(0))


def tells_nothing(data: Transitions) -> bool:
    """Whether the rewards so far depend on the actions at most."""
    effort = with_one(np, np.hstack([data.actions, data.actions**2, np.abs(data.actions)]))
    left = data.rewards - effort @ np.linalg.lstsq(effort, data.rewards)[0]
    return bool(np.abs(left).max() <= 1e-4 * np.abs(data.rewards).max())


def _ellipse(xp: Namespace, features: Array) -> Array:
    return with_one(xp, xp.concatenate([features, features**2], -1))


def fit_ending(
    layout: Layout, data: Transitions, last: float, after: float, wanted: bool
) -> Ending:
    """Logistic regression, with a prior that episodes end far from the middle of the data."""
    embedding = layout.embedding(data.reached, np.arange(layout.modelled))
    rows, count = _ellipse(np, embed(np, embedding, data.reached)), len(embedding["offset"])
    width = rows.shape[1] // 2
    centre = np.concatenate([[-5], np.zeros(width), 1 / count * (np.arange(width) < count)])
    sd = np.concatenate([[10], np.full(width, 1.0), np.full(width, 0.5)])
    sd[1:][np.tile(np.arange(width) >= count, 2)] = 5

    def objective(weights: Array) -> tuple[float, Array]:
        odds, off = rows @ weights, (weights - centre) / sd
        value = np.sum(np.logaddexp(0, odds) - data.terminal * odds) + off @ off / 2
        return value, rows.T @ (special.expit(odds) - data.terminal) + off / sd

    least = np.where(np.arange(len(centre)) > width, 0.2 * centre, -np.inf)
    weights = optimize.minimize(objective, centre, jac=True, bounds=optimize.Bounds(least)).x
    return Ending(embedding, weights, *map(np.float64, (last, after, 2 * wanted - 1)))
