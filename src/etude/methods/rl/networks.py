"""Chains of stages with their weights held apart, so that JAX can differentiate them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from etude.core.stages import Stage, memory_size, run_stages, with_memory
from etude.methods.rl.projection import Projection
from etude.numerics import layers
from etude.numerics.arrays import Array, Weights
from etude.numerics.recurrence import lstm_sequence


def hidden_stages(
    rng: np.random.Generator,
    inputs: int,
    widths: Sequence[int],
    activation: str,
    memory: int = 0,
    normed: bool = False,
    projection: Projection | None = None,
) -> tuple[list[Stage], int]:
    """An LSTM if `memory`, then dense layers, with any projection; and the width that results."""
    stages: list[Stage] = []

    def project(after: str, width: int) -> int:
        if not projection or projection.after != after:
            return width
        stages.extend(projection.stages(rng, width))
        return len(stages[-1].arrays["bias"])

    inputs = project("normalised", inputs)
    if memory:
        stages.append(Stage("lstm", "lstm", {}, layers.init_lstm(rng, inputs, memory)))
        inputs = project("lstm", memory)
    for i, width in enumerate(widths, 1):
        weights = layers.init_dense(rng, inputs, width, 2**0.5, normed)
        stages.append(Stage(f"hidden{i}", "dense", {"activation": activation}, weights))
        inputs = project(f"hidden{i}", width)
    return stages, inputs


def value_stage(rng: np.random.Generator, features: int) -> Stage:
    return Stage("value", "dense", {"activation": "none"}, layers.init_dense(rng, features, 1, 1.0))


class Trained(NamedTuple):
    """Weights and their optimiser's state."""

    weights: Any
    optimiser: Any


class Adam:
    """Adam with the step size as an argument, so that schedules stay outside compiled code."""

    def __init__(self, max_grad_norm: float | None = None) -> None:
        clip = optax.clip_by_global_norm(max_grad_norm) if max_grad_norm else optax.identity()
        self.rule = optax.chain(clip, optax.scale_by_adam(eps=1e-6))

    def init(self, weights: Any) -> Trained:
        shapes = jax.eval_shape(self.rule.init, weights)
        return Trained(weights, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))

    def step(self, trained: Trained, gradient: Any, rate: Array) -> Trained:
        direction, optimiser = self.rule.update(gradient, trained.optimiser)
        return Trained(
            jax.tree.map(lambda w, d: w - rate * d, trained.weights, direction), optimiser
        )


class Network:
    """The shape of a chain. Its weights are a list with one entry for each stage.

    `frozen` names, for each stage, the arrays that are not to be learned.
    """

    def __init__(
        self, stages: Sequence[Stage], frozen: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.layout, self.frozen = tuple(stages), frozen or {}
        self.memory_size = memory_size(stages)

    def stages(self, weights: Sequence[Weights]) -> list[Stage]:
        """The first len(weights) stages, holding those weights."""
        return [stage._replace(arrays=w) for stage, w in zip(self.layout, weights, strict=False)]

    def held(self, weights: Sequence[Weights]) -> list[Weights]:
        """The same weights, but no gradient reaches the frozen ones."""
        return [
            own | {x: jax.lax.stop_gradient(own[x]) for x in self.frozen.get(stage.name, ())}
            for stage, own in zip(self.layout, weights, strict=True)
        ]

    def __call__(self, weights: Sequence[Weights], x: Array) -> Array:
        """The output of a chain that has no memory."""
        return [x, *run_stages(jnp, self.stages(weights), x, x[..., :0])[0].values()][-1]

    def unroll(
        self, weights: Sequence[Weights], x: Array, memory: Array, ended: Array
    ) -> tuple[Array, Array]:
        """Whole sequences, (T, B, ...): the outputs, and the memory that each step left."""
        remembered = [x[..., :0]]
        for stage, own in with_memory(self.stages(weights), memory):
            if stage.kind == "lstm":
                x, after = lstm_sequence(stage.arrays, x, own, ended)
                remembered.append(after)
            else:
                rows = x.reshape(-1, x.shape[-1])
                rows = run_stages(jnp, [stage], rows, rows[:, :0])[0][stage.name]
                x = rows.reshape(*x.shape[:-1], -1)
        return x, jnp.concatenate(remembered, -1)


def weights_of(stages: Sequence[Stage]) -> list[Weights]:
    return [stage.arrays for stage in stages]
