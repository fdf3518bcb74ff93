"""Network layers over an array namespace. The last axis holds features; the others are batch."""

from collections.abc import Callable, Sequence

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights

ACTIVATIONS: dict[str, Callable[[Namespace, Array], Array]] = {
    "none": lambda xp, x: x,
    "relu": lambda xp, x: xp.where(x > 0, x, 0),
    "tanh": lambda xp, x: xp.tanh(x),
    "elu": lambda xp, x: xp.where(x > 0, x, xp.expm1(xp.minimum(x, 0))),
    "leaky": lambda xp, x: xp.where(x > 0, x, 0.01 * x),
    "silu": lambda xp, x: x * (0.5 + 0.5 * xp.tanh(0.5 * x)),
}


def orthogonal(rng: np.random.Generator, rows: int, columns: int, gain: float) -> Array:
    """A random matrix with all singular values equal to `gain` (Saxe et al. 2014)."""
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= gain * np.sign(np.diag(r))
    return np.ascontiguousarray(q if rows >= columns else q.T, np.float32)


def init_dense(
    rng: np.random.Generator, inputs: int, outputs: int, gain: float, normed: bool = False
) -> Weights:
    weights = {"weight": orthogonal(rng, inputs, outputs, gain), "bias": np.zeros(outputs, "f")}
    if normed:
        weights |= {"norm_scale": np.ones(outputs, "f"), "norm_shift": np.zeros(outputs, "f")}
    return weights


def linear(weights: Weights, x: Array) -> Array:
    return x @ weights["weight"] + weights["bias"]


def dense(xp: Namespace, weights: Weights, x: Array, activation: str) -> Array:
    """Linear map, layer norm (Ba et al. 2016) if the weights have one, then the activation."""
    x = linear(weights, x)
    if "norm_scale" in weights:
        x = x - x.mean(-1, keepdims=True)
        x = x * (1 / xp.sqrt((x * x).mean(-1, keepdims=True) + 1e-5))
        x = x * weights["norm_scale"] + weights["norm_shift"]
    return ACTIVATIONS[activation](xp, x)


def init_lstm(rng: np.random.Generator, inputs: int, units: int) -> Weights:
    return init_dense(rng, inputs, 4 * units, 2.0) | {
        "recurrent": orthogonal(rng, units, 4 * units, 1.0)
    }


def lstm_cell(xp: Namespace, gates: Sequence[Array], cell: Array) -> tuple[Array, Array]:
    """(h_t, c_t) from c_(t-1) and the inputs to the input, forget, candidate and output gates."""
    keep_new, keep_old, show = (0.5 + 0.5 * xp.tanh(0.5 * gates[k]) for k in (0, 1, 3))
    cell = keep_old * cell + keep_new * xp.tanh(gates[2])
    return show * xp.tanh(cell), cell


def split_gates(gates: Array) -> list[Array]:
    n = gates.shape[-1] // 4
    return [gates[..., k * n : (k + 1) * n] for k in range(4)]


def lstm(xp: Namespace, weights: Weights, x: Array, memory: Array) -> tuple[Array, Array]:
    """One step of an LSTM whose memory is [h, c]. Returns h_t and the next memory."""
    n = memory.shape[-1] // 2
    gates = linear(weights, x) + memory[..., :n] @ weights["recurrent"]
    hidden, cell = lstm_cell(xp, split_gates(gates), memory[..., n:])
    return hidden, xp.concatenate([hidden, cell], -1)
