"""PPO's losses over a plane, on experience that the policy at its centre gathered."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from etude.analysis.frozen import VALUE_WEIGHT, Frozen
from etude.analysis.landscape import moved
from etude.methods.compute import together
from etude.methods.rl.ppo import Sequences
from etude.numerics.arrays import Array, Weights

BLOCK_SAMPLES, GATHERINGS = 2048, 2


class Surrogate:
    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self.layouts = {
            "policy": frozen.ppo.agent.network.layout,
            "value": frozen.ppo.critic_network.layout,
        }
        self._over_plane = jax.jit(self.over_plane, static_argnums=0)

    def over_plane(
        self, which: str, weights: Any, along: Any, points: Array, data: Sequences, gains: Array
    ) -> Array:
        def at(point: Array) -> Array:
            there = [moved(jnp, w, d, point) for w, d in zip(weights, along, strict=True)]
            return self.frozen.loss(which, there, data, gains)

        return jax.lax.map(at, points)

    def losses(self, along: dict[str, dict[str, Weights]], points: Array) -> dict[str, Array]:
        """Each is (points, independent blocks). `along` has each network's directions."""
        frozen = self.frozen
        blocks = [block for _ in range(GATHERINGS) for block in frozen.gather()]

        def all_blocks(which: str) -> list[Array]:
            ways = [along[which].get(stage.name, {}) for stage in self.layouts[which]]
            given = (which, frozen.weights[which], ways, points)
            return [self._over_plane(*given, getattr(x, which), frozen.gains) for x in blocks]

        both = together(
            frozen.ppo.threads, partial(all_blocks, "policy"), partial(all_blocks, "value")
        )
        policy, value = (np.array(x, float).T for x in both)
        return {"policy": policy, "value": value, "total": policy + VALUE_WEIGHT * value}
