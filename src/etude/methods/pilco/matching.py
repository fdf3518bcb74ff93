"""Policy search as published: one Gaussian is carried through policy, squashing and model."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import optimize

from etude.methods.pilco.model import Dynamics, Model
from etude.methods.pilco.objective import Objective
from etude.methods.pilco.particles import learned_of
from etude.numerics import feedback, moments
from etude.numerics.arrays import Array, Weights
from etude.numerics.moments import Bumps, Gaussian
from etude.numerics.pathwise import padded


class Prediction(NamedTuple):
    dynamics: Dynamics
    model: Bumps
    objective: Objective
    start: Gaussian

    @classmethod
    def of(cls, model: Model, objective: Objective, mean: Array, covariance: Array) -> "Prediction":
        parts = [
            (
                padded(x.centres.T, model.size).T,
                x.kernel.lengths,
                padded(x.heights(x.mean), model.size),
                x.kernel.amplitude**2,
                padded(padded(x.reduction(), model.size).T, model.size),
            )
            for x in model.members
        ]
        bumps = Bumps.of(*map(np.array, zip(*parts, strict=True)))
        return cls(model.dynamics, bumps, objective, Gaussian(mean, covariance))


def _embedded(x: Gaussian, embedding: Weights) -> tuple[Gaussian, Array, Gaussian]:
    """x with its sines and cosines, the map from that to the features, and the features."""
    count = 2 * embedding["turns"].shape[1]
    wide, matrix = (
        x.with_waves(embedding["turns"]),
        jax.scipy.linalg.block_diag(embedding["scaling"], jnp.eye(count)),
    )
    return wide, matrix, wide.mapped(matrix, -jnp.pad(embedding["offset"], (0, count)))


def with_action(form: str, policy: Weights, state: Gaussian) -> Gaussian:
    """[state, action]"""
    wide, matrix, features = _embedded(state, policy)
    width, size = policy["heights"].shape[-1], len(state.mean)
    if form == "linear":
        drive = moments.Moments(
            *features.mapped(policy["gains"], policy["heights"]), policy["gains"]
        )
    else:
        shared = (
            jnp.stack([x] * width) for x in (policy["centres"], jnp.exp(policy["log_lengths"]))
        )
        drive = moments.bumps(features, Bumps.of(*shared, policy["heights"].T))
    driven = wide.joined(matrix, drive)
    columns = np.eye(len(driven.mean) + 4 * width)
    drives = columns[: len(driven.mean), len(wide.mean) : len(driven.mean)]
    once, thrice = np.split(columns[:, len(driven.mean) :][:, : 2 * width], 2, 1)
    waved = driven.with_waves(np.hstack([drives, 3 * drives]))
    return waved.mapped(np.hstack([columns[:, :size], (9 * once + thrice) / 8]))


def advance(dynamics: Dynamics, model: Bumps, y: Gaussian) -> Gaussian:
    """From [state, action] to the next state."""
    wide, matrix, features = _embedded(y, dynamics.embedding)
    change = moments.bumps(features, model)
    change = change._replace(covariance=change.covariance + jnp.diag(dynamics.disturbance**2))
    unused = jnp.zeros((len(wide.mean) - len(y.mean), dynamics.carry.shape[1]))
    return wide.joined(matrix, change).mapped(jnp.vstack([dynamics.carry, unused, dynamics.mixing]))


def predict(form: str, policy: Weights, prediction: Prediction, steps: int) -> Gaussian:
    """The state at the start and after each step."""

    def step(state: Gaussian, _: None) -> tuple[Gaussian, Gaussian]:
        reached = advance(prediction.dynamics, prediction.model, with_action(form, policy, state))
        return reached, reached

    later = jax.lax.scan(step, prediction.start, None, steps)[1]
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), prediction.start, later)


def expected_cost(form: str, policy: Weights, prediction: Prediction, steps: int) -> Array:
    """In closed form for the saturating cost, and by cubature for any other."""
    states, objective = predict(form, policy, prediction, steps), prediction.objective
    if (cost := objective.saturating) and not (objective.ending or objective.fence):
        return jax.vmap(moments.expected_cost, (0, None))(states, cost)[1:].sum()
    size = states.mean.shape[1]
    jitter = 1e-6 * jnp.abs(states.covariance * np.eye(size)) + 1e-12 * np.eye(size)
    offsets = np.sqrt(size) * jnp.linalg.cholesky(states.covariance + jitter).mT
    points = states.mean[:, None] + jnp.concatenate([offsets, -offsets], 1)
    actions = feedback.act(jnp, form, policy, points[:-1], 0)
    return objective.along(points, actions).mean(1).sum()


@partial(jax.jit, static_argnums=(0, 4))
def cost_and_gradient(
    form: str, learned: Weights, policy: Weights, prediction: Prediction, steps: int
) -> tuple[Array, Weights]:
    return jax.value_and_grad(lambda x: expected_cost(form, policy | x, prediction, steps))(learned)


def optimise(
    form: str, policy: Weights, prediction: Prediction, steps: int, searches: int
) -> Weights:
    """L-BFGS, for at most so many line searches. It keeps the best policy that it meets."""
    flat, unravel = ravel_pytree(learned_of(policy))
    prediction, best = jax.device_put(prediction), (np.inf, np.asarray(flat))

    def objective(x: Array) -> tuple[float, Array]:
        nonlocal best
        value, gradient = cost_and_gradient(form, unravel(x), policy, prediction, steps)
        value, gradient = float(value), np.asarray(ravel_pytree(gradient)[0])
        if not np.isfinite([value, *gradient]).all():
            return 10.0 * steps, np.zeros(len(x))
        best = min(best, (value, x.copy()), key=lambda entry: entry[0])
        return value, gradient

    options = {"maxiter": searches, "maxfun": 2 * searches, "maxcor": 30, "ftol": 0, "gtol": 0}
    optimize.minimize(objective, best[1], jac=True, method="L-BFGS-B", options=options)
    return policy | {name: np.asarray(x) for name, x in unravel(jnp.asarray(best[1])).items()}
