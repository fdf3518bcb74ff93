"""An LSTM over whole sequences, in JAX."""

from functools import partial

import jax
import jax.numpy as jnp

from etude.numerics.arrays import Array, Weights
from etude.numerics.layers import lstm_cell, split_gates


def lstm_sequence(weights: Weights, x: Array, memory: Array, ended: Array) -> tuple[Array, Array]:
    """Run `layers.lstm` along x, (T, B, inputs), from `memory`, (B, 2 units).

    Where ended[t, b] is true, step t + 1 starts from empty memory. Returns h_t, (T, B, units),
    and the memory after each step but before any such reset, (T, B, 2 units). No gradient flows
    into the starting memory or out of the returned one.
    """
    kept = 1.0 - ended[..., None].astype(x.dtype)
    matrix = jnp.vstack([weights["recurrent"], weights["weight"], weights["bias"]])
    x = jnp.concatenate([x, jnp.ones_like(kept)], -1)
    hidden, cell = _recur(matrix, x, jnp.split(memory, 2, -1), kept)
    return hidden, jax.lax.stop_gradient(jnp.concatenate([hidden, cell], -1))


# The gates' inputs are [h, x, 1] @ matrix. Left to itself, JAX adds up the matrix's gradient inside
# the loop, one thin product for each step. The rule below loops only over what is sequential, and
# takes that gradient as one product.


@jax.custom_vjp
def _recur(matrix: Array, x: Array, start: Array, kept: Array) -> tuple[Array, Array]:
    return _forward(matrix, x, start, kept)[0]


def _forward(matrix: Array, x: Array, start: Array, kept: Array) -> tuple[Array, Array]:
    def step(before: Array, now: Array) -> Array:
        x_t, kept_t = now
        inputs = jnp.concatenate([before[0], x_t], -1)
        gates = inputs @ matrix
        hidden, cell = lstm_cell(jnp, split_gates(gates), before[1])
        return [hidden * kept_t, cell * kept_t], ((hidden, cell), (inputs, gates, before[1]))

    outputs, seen = jax.lax.scan(step, start, (x, kept))[1]
    return outputs, (matrix, kept, *seen)


def _backward(saved: Array, cotangents: Array) -> Array:
    matrix, kept, inputs, gates, cell_before = saved
    units = cell_before.shape[-1]
    recurrent = jax.lax.optimization_barrier(matrix[:units].T)

    def step(later: Array, now: Array) -> Array:
        d_hidden, gates_t, cell_t, kept_t = now
        _, pull = jax.vjp(partial(lstm_cell, jnp), split_gates(gates_t), cell_t)
        d_each, d_cell = pull((d_hidden + later[0] * kept_t, later[1] * kept_t))
        d_gates = jnp.concatenate(d_each, -1)
        return (d_gates @ recurrent, d_cell), d_gates

    zero = jnp.zeros_like(cell_before[0])
    along = (cotangents[0], gates, cell_before, kept)
    d_gates = jax.lax.scan(step, (zero, zero), along, reverse=True)[1]
    rows = jax.lax.optimization_barrier(inputs.reshape(-1, len(matrix)).T)
    return rows @ d_gates.reshape(-1, 4 * units), d_gates @ matrix[units:].T, None, None


_recur.defvjp(_forward, _backward)
