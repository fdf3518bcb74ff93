"""An LSTM over whole sequences, in JAX."""

import jax
import jax.numpy as jnp

from etude.numerics.arrays import Array, Weights
from etude.numerics.layers import linear, lstm_cell


def lstm_sequence(weights: Weights, x: Array, memory: Array, ended: Array) -> tuple[Array, Array]:
    """Run `layers.lstm` along x, (T, B, inputs), from `memory`, (B, 2 units).

    Where ended[t, b] is true, step t + 1 starts from empty memory. Returns h_t, (T, B, units),
    and the memory after each step but before any such reset, (T, B, 2 units). No gradient flows
    into the starting memory or out of the returned one.
    """
    kept = 1.0 - ended[..., None].astype(x.dtype)
    hidden, cell = _recur(weights["recurrent"], linear(weights, x), jnp.split(memory, 2, -1), kept)
    return hidden, jax.lax.stop_gradient(jnp.concatenate([hidden, cell], -1))


# Left to itself, JAX adds up the recurrent matrix's gradient inside the loop, one thin product per
# step. The rule below loops only over what is sequential, and takes that gradient as one product.


@jax.custom_vjp
def _recur(matrix: Array, drive: Array, start: Array, kept: Array) -> tuple[Array, Array]:
    return _forward(matrix, drive, start, kept)[0]


def _forward(matrix: Array, drive: Array, start: Array, kept: Array) -> tuple[Array, Array]:
    def step(before: Array, now: Array) -> Array:
        drive_t, kept_t = now
        gates = drive_t + before[0] @ matrix
        hidden, cell = lstm_cell(jnp, gates, before[1])
        return [hidden * kept_t, cell * kept_t], (hidden, cell, gates)

    hidden, cell, gates = jax.lax.scan(step, start, (drive, kept))[1]
    return (hidden, cell), (matrix, start, kept, hidden, cell, gates)


def _backward(saved: Array, cotangents: Array) -> Array:
    matrix, start, kept, hidden, cell, gates = saved
    hidden_before = jnp.concatenate([start[0][None], (hidden * kept)[:-1]])
    cell_before = jnp.concatenate([start[1][None], (cell * kept)[:-1]])
    transposed = matrix.T

    def step(later: Array, now: Array) -> Array:
        d_hidden, gates_t, cell_t, kept_t = now
        _, pull = jax.vjp(lambda g, c: lstm_cell(jnp, g, c), gates_t, cell_t)
        d_gates, d_cell = pull((d_hidden + later[0] * kept_t, later[1] * kept_t))
        return (d_gates @ transposed, d_cell), d_gates

    zero = jnp.zeros_like(start[0])
    along = (cotangents[0], gates, cell_before, kept)
    d_gates = jax.lax.scan(step, (zero, zero), along, reverse=True)[1]
    return jnp.einsum("tbi,tbj->ij", hidden_before, d_gates), d_gates, None, None


_recur.defvjp(_forward, _backward)
