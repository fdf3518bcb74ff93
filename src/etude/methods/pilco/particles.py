"""Policy search with particles, each of which follows one function drawn from the model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from etude.methods.compute import quick_jit
from etude.methods.pilco.model import Dynamics, Model
from etude.methods.pilco.objective import Objective
from etude.numerics import feedback, pathwise
from etude.numerics.arrays import Array, Weights

RATES = {"heights": 1.0, "gains": 0.6, "centres": 0.2, "log_lengths": 0.2}
"""The arrays of a policy that are learned, and their steps as shares of the learning rate."""
_STEEPEST = 30.0
"""The most that a particle's cost to come may seem to change for a unit of its features."""
_BATCHES, _REUSE = 8, 48
"""Functions are drawn for so many batches at once, and serve for so many updates."""


class Form(NamedTuple):
    """What decides the code that is compiled."""

    policy: str
    choices: int


class Batch(NamedTuple):
    functions: Any
    starts: Array
    sensor: Array
    disturbance: Array
    """Standard normal noise: (steps, particles, columns)."""

    def on_the_mean(self, model: Model) -> "Batch":
        """The same particles, were the model's mean the whole truth."""
        (basis, draws), mean = self.functions, pathwise.means(model.groups, model.size)[1]
        certain = pathwise.Draws(np.broadcast_to(mean.bumps, draws.bumps.shape), 0 * draws.waves)
        return self._replace(functions=(basis, certain), disturbance=0 * self.disturbance)


def batches(
    model: Model, starts: Callable[..., Array], count: int, steps: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Of `count` particles, whose first states are starts(rng, count)."""
    while True:
        basis, draws = pathwise.draw(model.groups, model.size, _BATCHES * count, rng)
        parts = zip(*(np.split(x, _BATCHES) for x in draws), strict=True)
        functions = jax.device_put([(basis, pathwise.Draws(*x)) for x in parts])
        for k in range(_REUSE):
            widths = (model.layout.size, len(model.members))
            noise = (rng.standard_normal((steps, count, width)) for width in widths)
            yield Batch(functions[k % _BATCHES], starts(rng, count), *noise)


@jax.custom_vjp
def _tamed(state: Array, scale: Array) -> Array:
    """The state itself, with a bound on each particle's gradient. Chaos would let one drown all."""
    return state


def _bound(scale: Array, gradient: Array) -> tuple[Array, None]:
    norm = jnp.linalg.norm(gradient * scale, axis=1, keepdims=True)
    return gradient * (_STEEPEST / jnp.maximum(norm, _STEEPEST)), None


_tamed.defvjp(lambda state, scale: (state, scale), _bound)


def _roll_out(form: Form, policy: Weights, dynamics: Dynamics, batch: Batch) -> tuple[Array, Array]:
    scale = 1 / jnp.abs(jnp.hstack([policy["scaling"], policy["turns"]])).max(1)

    def step(state: Array, noise: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        state = _tamed(state, scale)
        action = feedback.act(
            jnp, form.policy, policy, state + dynamics.sensor * noise[0], noise[2]
        )
        action += jax.lax.stop_gradient(feedback.nearest_choice(jnp, action, form.choices) - action)
        reached = dynamics.advance(jnp, batch.functions, state, action, noise[1])
        return reached, (reached, action)

    reached, actions = jax.lax.scan(
        step, batch.starts, (batch.sensor, batch.disturbance, jnp.arange(len(batch.sensor)))
    )[1]
    return jnp.concatenate([batch.starts[None], reached]), actions


def _nudges(policy: Weights, objective: Objective, states: Array, actions: Array) -> Array:
    """Small costs that give a slope where the objective is flat, and keep actions unsaturated."""
    states, actions = (x.reshape(-1, x.shape[-1]) for x in (states[1:], actions))
    wild = 9 * jnp.log1p(jnp.square(states @ policy["scaling"] - policy["offset"]).sum(-1) / 9)
    pinned = -jnp.log(1.0001 - actions**2).sum(-1)
    return 0.1 * objective.guide(states, actions) + 0.003 * (wild + pinned)


@partial(quick_jit, static_argnums=0)
def imagine(
    form: Form, policy: Weights, dynamics: Dynamics, objective: Objective, batch: Batch
) -> tuple[Array, Array, Array]:
    """States (steps + 1, particles, columns), each step's cost, and the mean of its nudges."""
    states, actions = _roll_out(form, policy, dynamics, batch)
    return (
        states,
        objective.along(states, actions),
        _nudges(policy, objective, states, actions).mean(),
    )


_ADAM = optax.scale_by_adam(0.9, 0.99)


@partial(quick_jit, static_argnums=0)
def _update(
    form: Form,
    policy: Weights,
    moments: Any,
    rate: float,
    nudging: float,
    dynamics: Dynamics,
    objective: Objective,
    batch: Batch,
) -> tuple[Weights, Any]:
    def cost(learned: Weights) -> Array:
        rollout = _roll_out(form, policy | learned, dynamics, batch)
        return (
            objective.along(*rollout).sum() + nudging * _nudges(policy, objective, *rollout).sum()
        )

    gradient = jax.tree.map(jnp.nan_to_num, jax.grad(cost)(learned_of(policy)))
    length = optax.tree.norm(gradient) + 1e-30
    steps, moments = _ADAM.update(optax.tree.scale(1 / length, gradient), moments)
    return policy | {k: policy[k] - rate * RATES[k] * x for k, x in steps.items()}, moments


def learned_of(policy: Weights) -> Weights:
    return {name: policy[name] for name in RATES if name in policy}


def refine(
    form: Form,
    policy: Weights,
    dynamics: Dynamics,
    objective: Objective,
    supply: Iterator[Batch],
    updates: int,
    rate: float,
) -> Weights:
    """Adam on gradients of unit length, with a rate that falls over the second half. The nudges
    fade out, so that they do not bias the result."""
    moments = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_ADAM.init, learned_of(policy))
    )
    policy, dynamics, objective = jax.device_put((policy, dynamics, objective))
    for k in range(updates):
        now = rate * float(np.clip(2 * (1 - k / updates), 0.05, min(1, (k + 1) / 10)))
        nudging = max(0.0, 1 - 1.5 * k / updates)
        policy, moments = _update(
            form, policy, moments, now, nudging, dynamics, objective, next(supply)
        )
        jax.block_until_ready(policy)
    return {name: np.asarray(x) for name, x in policy.items()}
