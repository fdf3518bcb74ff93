"""How well a minibatch's gradient points along the true one (Ilyas et al. 2020).

Experience comes in independent blocks. Block k gives g_k, the mean of its minibatches' gradients,
and u_k, the mean of their directions. For k other than l, g_k . g_l estimates the true gradient's
squared length without bias, and u_k . g_l that length times the mean cosine. So no reference
gradient is needed, and none of its noise lowers the result.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from etude.analysis.frozen import VALUE_WEIGHT, Block, Frozen
from etude.analysis.losses import LOSSES
from etude.numerics.arrays import Array
from etude.numerics.intervals import Scale, mean_interval

FEWEST_BLOCKS = 8
PRECISION = 0.1
"""Gathering stops early once every interval is within this share of its cosine, either way."""
_RESAMPLES = 1000


class Gradients:
    def __init__(self, frozen: Frozen, batch: int, rng: np.random.Generator) -> None:
        self.frozen, self.rng = frozen, rng
        self.size = max(1, batch // frozen.ppo.settings.span)
        self._summarise = jax.jit(self.summarise)

    def summarise(self, weights: Any, gains: Array, block: Block, order: Array) -> Any:
        """For each loss: the mean gradient, the mean direction, and the mean squared length."""

        def minibatch(chosen: Array) -> Any:
            rows = jax.tree.map(lambda x: x[:, chosen], block)._asdict()
            found = {
                name: ravel_pytree(jax.grad(self.frozen.loss, 1)(name, weights[name], x, gains))[0]
                for name, x in rows.items()
            }
            found["total"] = jnp.concatenate([found["policy"], VALUE_WEIGHT * found["value"]])
            return {k: (g, g / (jnp.linalg.norm(g) + 1e-30), g @ g) for k, g in found.items()}

        def add(total: Any, chosen: Array) -> tuple[Any, None]:
            return jax.tree.map(lambda t, x: t + x / len(order), total, minibatch(chosen)), None

        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(minibatch, order[0]))
        return jax.lax.scan(add, nothing, order)[0]

    def more(self) -> list[Any]:
        found = []
        for block in self.frozen.gather():
            count = block.policy.valid.shape[1]
            order = self.rng.permutation(count)[: count - count % self.size].reshape(-1, self.size)
            found.append(self._summarise(self.frozen.weights, self.frozen.gains, block, order))
        return jax.device_get(found)

    def from_rollouts(self, samples: int) -> dict[str, Any]:
        blocks, each = self.more(), self.frozen.block_samples
        step = len(blocks)
        while True:
            blocks += self.more()
            found = {name: _estimate(blocks, name) for name in LOSSES}
            precise = len(blocks) >= 2 * FEWEST_BLOCKS and all(map(_is_precise, found.values()))
            if precise or (len(blocks) + step) * each > samples:
                return found | {"samples": len(blocks) * each}

    def from_reference(self, samples: int) -> dict[str, Any]:
        """As published: the mean gradient of that many samples stands for the true one."""
        totals, count = dict.fromkeys(LOSSES, 0.0), 0
        while count * self.frozen.block_samples < samples:
            for block in self.more():
                totals = {name: totals[name] + block[name][0].astype(float) for name in LOSSES}
                count += 1
        others = [block for _ in range(4) for block in self.more()]
        found = {
            name: against_reference(np.array([x[name][1] for x in others]), totals[name])
            for name in LOSSES
        }
        return found | {"samples": (count + len(others)) * self.frozen.block_samples}


def _estimate(blocks: list[Any], name: str) -> dict[str, Any]:
    means, directions, squares = (np.array([x[name][k] for x in blocks], float) for k in range(3))
    return independent(means, directions, squares, np.random.default_rng(0))


def _is_precise(found: dict[str, Any]) -> bool:
    return bool(found["cosine"] and np.ptp(found["interval"]) <= 2 * PRECISION * found["cosine"])


def independent(
    means: Array, directions: Array, squares: Array, rng: np.random.Generator
) -> dict[str, Any]:
    """The mean cosine with a 95% interval, by a bootstrap over blocks.

    It is None, for unresolved, while the true gradient cannot be told from zero. The interval then
    runs from 0 to about the most that it could be.
    """
    n = len(means)
    counts = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES)])
    pairs = np.maximum(n * n - (counts * counts).sum(1), 1)

    def over_pairs(products: Array) -> Array:
        return ((counts @ (products - np.diag(np.diag(products)))) * counts).sum(1) / pairs

    signal, along = over_pairs(means @ means.T), over_pairs(directions @ means.T)
    low, high = np.quantile(signal[1:], (0.025, 0.975))
    found = {"signal": float(signal[0]), "noise": float(squares.mean() - signal[0])}
    if low <= 0:
        most = np.sqrt(max(high, signal[1:].std() * 2) / (squares.mean() or 1))
        return {"cosine": None, "interval": [0.0, float(min(most, 1))], **found}
    cosines = np.clip(along / np.sqrt(np.maximum(signal, low / 100)), 0, 1)
    interval = np.quantile(cosines[1:], (0.025, 0.975)).tolist()
    return {"cosine": float(cosines[0]), "interval": interval, **found}


def against_reference(directions: Array, reference: Array) -> dict[str, Any]:
    """The interval is over the minibatches alone. Noise in the reference lowers the cosine."""
    cosines = directions @ reference / (np.linalg.norm(reference) or 1)
    return {"cosine": float(cosines.mean()), "interval": [*mean_interval(cosines, Scale(-1, 1))]}
