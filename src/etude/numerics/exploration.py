"""Action distributions: a policy's last layer, and how it explores around its best guess.

Each takes h, the last hidden layer, (..., features). `mode` and `sample` run on NumPy or JAX.
`log_prob` and `entropy` are for training and import JAX.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights
from etude.numerics.layers import init_dense, linear

_LOG_2PI = math.log(2 * math.pi)
_GAIN = 0.01  # a novice's best guess is the middle of the action range


class Exploration(Protocol):
    """To add one, write these six methods and name it in `EXPLORATIONS`."""

    def init(self, rng: np.random.Generator, features: int, size: int, sd: float) -> Weights: ...

    def mode(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        """The most likely output."""

    def noise(self, rng: np.random.Generator, weights: Weights, batch: tuple[int, ...]) -> Array:
        """The random numbers that `sample` needs for a batch of this shape."""

    def sample(self, xp: Namespace, weights: Weights, h: Array, noise: Array) -> Array: ...

    def log_prob(self, weights: Weights, h: Array, sample: Array) -> Array: ...

    def entropy(self, weights: Weights, h: Array) -> Array:
        """In nats, with h's batch shape."""


class Gaussian:
    """Independent normal noise on each action, with one learned sd each."""

    def init(self, rng: np.random.Generator, features: int, size: int, sd: float) -> Weights:
        return init_dense(rng, features, size, _GAIN) | {"log_sd": np.full(size, math.log(sd), "f")}

    def log_sd(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return weights["log_sd"]

    def mode(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return linear(weights, h)

    def noise(self, rng: np.random.Generator, weights: Weights, batch: tuple[int, ...]) -> Array:
        return rng.standard_normal((*batch, weights["bias"].shape[-1]), np.float32)

    def sample(self, xp: Namespace, weights: Weights, h: Array, noise: Array) -> Array:
        return self.mode(xp, weights, h) + xp.exp(self.log_sd(xp, weights, h)) * noise

    def log_prob(self, weights: Weights, h: Array, sample: Array) -> Array:
        import jax.numpy as jnp

        log_sd = self.log_sd(jnp, weights, h)
        z = (sample - self.mode(jnp, weights, h)) * jnp.exp(-log_sd)
        return -(0.5 * z * z + log_sd + 0.5 * _LOG_2PI).sum(-1)

    def entropy(self, weights: Weights, h: Array) -> Array:
        import jax.numpy as jnp

        total = (self.log_sd(jnp, weights, h) + 0.5 * (1 + _LOG_2PI)).sum(-1)
        return jnp.broadcast_to(total, h.shape[:-1])


class StateGaussian(Gaussian):
    """Independent normal noise whose sds depend on the state, as in Haarnoja et al. 2018."""

    def init(self, rng: np.random.Generator, features: int, size: int, sd: float) -> Weights:
        return super().init(rng, features, size, sd) | {
            "sd_weight": np.zeros((features, size), "f")
        }

    def log_sd(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return xp.clip(h @ weights["sd_weight"] + weights["log_sd"], -10.0, 2.0)


class StateDependent(Gaussian):
    """gSDE (Raffin et al. 2021) with its noise redrawn every step, for imported policies."""

    def log_sd(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return 0.5 * xp.log((h * h) @ xp.exp(2 * weights["log_sd"]) + 1e-6)

    def mode(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        limit = weights.get("limit", np.inf)
        return xp.clip(linear(weights, h), -limit, limit)


class Lattice:
    """Noise on the last hidden layer too, so muscles that work together explore together.

    Chiappa et al. 2023, with alpha = 1, noise redrawn every step, and one learned sd for each
    hidden unit in each of the two noise matrices. The covariance is then v W'W + u I with two
    scalars (v, u) for each state, so one eigendecomposition serves a whole batch.
    """

    def init(self, rng: np.random.Generator, features: int, size: int, sd: float) -> Weights:
        log_sd = np.full((features, 2), math.log(sd), "f")
        return init_dense(rng, features, size, _GAIN) | {"log_sd": log_sd}

    def variances(self, xp: Namespace, weights: Weights, h: Array) -> tuple[Array, Array]:
        """v and u, each (..., 1). As published, they pass no gradient to h."""
        if xp is not np:
            import jax

            h = jax.lax.stop_gradient(h)
        sd = xp.clip(xp.exp(weights["log_sd"]), 1e-3, 10.0)
        both = (h * h) @ (sd * sd) / h.shape[-1] + 1e-6
        return both[..., :1], both[..., 1:]

    def mode(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return linear(weights, h)

    def noise(self, rng: np.random.Generator, weights: Weights, batch: tuple[int, ...]) -> Array:
        return rng.standard_normal((*batch, sum(weights["weight"].shape[-2:])), np.float32)

    def sample(self, xp: Namespace, weights: Weights, h: Array, noise: Array) -> Array:
        (v, u), n = self.variances(xp, weights, h), h.shape[-1]
        return linear(weights, h + xp.sqrt(v) * noise[..., :n]) + xp.sqrt(u) * noise[..., n:]

    def _spectrum(self, weights: Weights, v: Array, u: Array) -> tuple[Array, Array]:
        """The covariance's eigenvectors, held constant, and its eigenvalues."""
        import jax

        w = weights["weight"]
        axes = jax.numpy.linalg.eigh(jax.lax.stop_gradient(w.T @ w))[1]
        return axes, v * ((w @ axes) ** 2).sum(0) + u

    def log_prob(self, weights: Weights, h: Array, sample: Array) -> Array:
        import jax

        w, (v, u) = weights["weight"], self.variances(jax.numpy, weights, h)
        axes, variances = self._spectrum(weights, v, u)
        r = sample - linear(weights, h)
        # r' inv(C) r is the maximum over y of 2 y'r - y'C y. Holding the best y constant gives the
        # exact gradient without that of the eigenvectors, which is infinite at equal eigenvalues.
        y = jax.lax.stop_gradient((r @ axes / variances) @ axes.T)
        distance = y * (2 * r - v * (y @ (w.T @ w)) - u * y)
        return -0.5 * (distance + jax.numpy.log(variances) + _LOG_2PI).sum(-1)

    def entropy(self, weights: Weights, h: Array) -> Array:
        import jax.numpy as jnp

        variances = self._spectrum(weights, *self.variances(jnp, weights, h))[1]
        return 0.5 * (jnp.log(variances) + 1 + _LOG_2PI).sum(-1)


class Categorical:
    """Independent choices, each among so many values; one choice, unless `choices` are given.

    The output has the index of each choice, with shape (..., len(choices)).
    """

    def __init__(self, choices: Sequence[int] = ()) -> None:
        self.several = len(choices) > 1
        if self.several:
            counts, places = np.array(choices)[:, None], np.arange(max(choices))
            self.columns = counts.cumsum(0) - counts + np.minimum(places, counts - 1)
            self.padding = np.where(places < counts, 0, -1e9).astype("f")

    def _by_choice(self, logits: Array) -> Array:
        """From (..., all values) to (..., choices, most values), padded with impossible ones."""
        if not self.several:
            return logits[..., None, :]
        grouped = logits[..., self.columns.ravel()]
        return grouped.reshape(*logits.shape[:-1], *self.columns.shape) + self.padding

    def init(self, rng: np.random.Generator, features: int, size: int, sd: float) -> Weights:
        return init_dense(rng, features, size, _GAIN)

    def mode(self, xp: Namespace, weights: Weights, h: Array) -> Array:
        return self.sample(xp, weights, h, 0.0)

    def noise(self, rng: np.random.Generator, weights: Weights, batch: tuple[int, ...]) -> Array:
        return rng.gumbel(size=(*batch, weights["bias"].shape[-1]))

    def sample(self, xp: Namespace, weights: Weights, h: Array, noise: Array) -> Array:
        return xp.argmax(self._by_choice(linear(weights, h) + noise), -1).astype(h.dtype)

    def log_prob(self, weights: Weights, h: Array, sample: Array) -> Array:
        import jax

        log_p = jax.nn.log_softmax(self._by_choice(linear(weights, h)))
        return (log_p * (sample[..., None] == jax.numpy.arange(log_p.shape[-1]))).sum((-2, -1))

    def entropy(self, weights: Weights, h: Array) -> Array:
        import jax

        log_p = jax.nn.log_softmax(self._by_choice(linear(weights, h)))
        return -(jax.numpy.exp(log_p) * log_p).sum((-2, -1))


class EpsilonGreedy(Categorical):
    """The best choice, or a random one with chance `epsilon`, for imported value-based policies."""

    def noise(self, rng: np.random.Generator, weights: Weights, batch: tuple[int, ...]) -> Array:
        at_random = rng.random((*batch, 1)) < weights["epsilon"]
        return 1e30 * at_random * super().noise(rng, weights, batch)


EXPLORATIONS: dict[str, Exploration] = {
    "gaussian": Gaussian(),
    "state-gaussian": StateGaussian(),
    "sde": StateDependent(),
    "lattice": Lattice(),
    "categorical": Categorical(),
    "epsilon-greedy": EpsilonGreedy(),
}
_categorical = functools.lru_cache(Categorical)


def exploration_of(settings: Mapping[str, Any]) -> Exploration:
    """Return the distribution that an `explore` stage's settings name."""
    if "choices" in settings:
        return _categorical(tuple(settings["choices"]))
    return EXPLORATIONS[settings["exploration"]]


class Drift:
    """Stands in for a generator. Each draw is still standard normal, but follows on from the last.

    This is an Ornstein-Uhlenbeck process whose successive values have correlation `persistence`.
    """

    def __init__(self, rng: np.random.Generator, persistence: float, last: Array) -> None:
        self.rng, self.persistence, self.last = rng, persistence, last

    def standard_normal(self, shape: tuple[int, ...], dtype: type) -> Array:
        fresh = math.sqrt(1 - self.persistence**2) * self.rng.standard_normal(shape, np.float32)
        self.last = (self.persistence * self.last + fresh).astype(dtype)
        return self.last


def log_tanh_slope(xp: Namespace, x: Array) -> Array:
    """log(1 - tanh(x)^2), without overflow."""
    return 2 * (math.log(2) - xp.abs(x) - xp.log1p(xp.exp(-2 * xp.abs(x))))
