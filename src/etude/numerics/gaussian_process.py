"""Gaussian-process regression in float64, on inputs and targets of about unit scale.

The kernel is a squared exponential with a length for each input (Rasmussen and Williams, 2006),
optionally times a linear kernel. That suits forces, which are a function of the pose times a
command or a speed:

    k(z, z') = amplitude^2 exp(-|(z - z') / lengths|^2 / 2) (1 + (slopes z) . (slopes z'))
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from etude.numerics.arrays import Array, Namespace

QUIETEST = 1e-3
"""The least noise, as a share of the amplitude. It keeps every factorisation well conditioned."""
_PRIOR = {"length": 4.0, "amplitude": 1.0, "noise": 0.05, "slope": 0.3, "growth": 0.1}
_PRIOR_SD = 1.5
"""Of the logarithms, which have Gaussian hyperpriors."""
_NEGLIGIBLE = 1e-2
"""Centres are added until what they leave unexplained is this share of the noise's variance."""


def unit_bumps(a: Array, b: Array) -> Array:
    """exp(-|a - b|^2 / 2), between all rows of `a` and of `b`."""
    exponent = a @ b.mT
    exponent -= (a * a).sum(-1)[..., None] / 2
    exponent -= (b * b).sum(-1)[..., None, :] / 2
    return np.exp(exponent, out=exponent)


class Kernel(NamedTuple):
    lengths: Array
    amplitude: float
    noise: float
    """The sd of a target around the function."""
    slopes: Array
    """Zeros leave the squared exponential alone."""
    growth: Array
    """How the noise grows away from the data's middle, where errors in the inputs tell more."""

    def scatter(self, z: Array) -> Array:
        """The noise's sd at each row."""
        return self.noise * (1 + z**2 @ self.growth**2)

    def bumps(self, a: Array, b: Array) -> Array:
        """The squared exponential, between all rows of `a` and of `b`."""
        return self.amplitude**2 * unit_bumps(a / self.lengths, b / self.lengths)

    def __call__(self, a: Array, b: Array) -> Array:
        return self.bumps(a, b) * (1 + (a * self.slopes**2) @ b.T)

    def variance(self, z: Array) -> Array:
        return self.amplitude**2 * (1 + np.square(z * self.slopes).sum(1))


def with_one(xp: Namespace, z: Array) -> Array:
    return xp.concatenate([xp.ones_like(z[..., :1]), z], -1)


def _kernel(logs: Array, inputs: int) -> Kernel:
    values = np.exp(logs)
    amplitude, excess = values[inputs : inputs + 2]
    noise = np.hypot(excess, QUIETEST * max(amplitude, 1.0))
    optional = values[inputs + 2 :] if len(logs) > inputs + 2 else np.zeros(2 * inputs)
    return Kernel(values[:inputs], amplitude, noise, *optional.reshape(2, -1))


def evidence(logs: Array, z: Array, y: Array) -> tuple[float, Array]:
    """Minus the log marginal likelihood, up to a constant, and its gradient.

    `logs` are those of the lengths, the amplitude, the noise beyond its floor, and any slopes and
    growth.
    """
    kernel = _kernel(logs, z.shape[1])
    sloped, bumps = z * kernel.slopes, kernel.bumps(z, z)
    prior = bumps * (1 + sloped @ sloped.T)
    scatter = kernel.scatter(z)
    gram = prior + np.diag(scatter**2)
    root, failed = linalg.lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        return 1e10, np.zeros(len(logs))
    alpha = linalg.cho_solve((root, True), y, check_finite=False)
    value = y @ alpha / 2 + np.log(root.diagonal()).sum()
    half = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    pull = half + half.T - np.diag(half.diagonal()) - np.outer(alpha, alpha)  # 2 d value / d gram
    prior *= pull
    scaled, trace = z / kernel.lengths, pull.diagonal() @ (scatter / kernel.noise) ** 2
    floor = (QUIETEST * kernel.amplitude) ** 2 * (kernel.amplitude > 1)
    gradient = [
        prior.sum(1) @ scaled**2 - (scaled * (prior @ scaled)).sum(0),
        [prior.sum() + floor * trace, np.exp(2 * logs[z.shape[1] + 1]) * trace],
        (sloped * ((pull * bumps) @ sloped)).sum(0),
        2 * kernel.noise * (pull.diagonal() * scatter) @ (z * kernel.growth) ** 2,
    ]
    return value, np.concatenate(gradient)[: len(logs)]


def fit_kernel(z: Array, y: Array, sloped: bool, most: int = 500) -> Kernel:
    """The most probable kernel, given at `most` evenly spaced rows."""
    rows, inputs = _spaced(len(z), most), z.shape[1]
    counts = (inputs, 1, 1, inputs * sloped, inputs * sloped)
    centre, z, y = np.repeat(np.log(list(_PRIOR.values())), counts), z[rows], y[rows]

    def objective(logs: Array) -> tuple[float, Array]:
        value, gradient = evidence(logs, z, y)
        off = (logs - centre) / _PRIOR_SD
        return value + off @ off / 2, gradient + off / _PRIOR_SD

    bounds = optimize.Bounds(centre - 7, centre + np.repeat([7, 4, 4, 4, 3], counts))
    options = {"maxiter": 100, "ftol": 1e-5}
    found = optimize.minimize(objective, centre, jac=True, bounds=bounds, options=options)
    return _kernel(found.x, inputs)


def rescale_kernel(kernel: Kernel, z: Array, y: Array, most: int = 500) -> Kernel:
    """The kernel of the same shape, with the size and noise that best suit another target."""
    rows = _spaced(len(z), most)
    z, relative = z[rows], kernel.scatter(z[rows]) / kernel.noise
    spectrum, axes = linalg.eigh(kernel(z, z) / np.outer(relative, relative))
    ratios = np.geomspace(QUIETEST, 1 / QUIETEST, 60)[:, None] * max(kernel.amplitude, 1.0)
    variances = spectrum.clip(0) + ratios**2
    sizes = np.mean((y[rows] / relative @ axes) ** 2 / variances, 1) + 1e-24
    best = np.argmin(np.log(sizes) + np.log(variances).mean(1))
    size = np.sqrt(sizes[best])
    return kernel._replace(amplitude=size * kernel.amplitude, noise=size * ratios[best, 0])


def _spaced(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def choose_centres(kernel: Kernel, z: Array, most: int) -> Array:
    """The rows that explain the others best, by a pivoted Cholesky factorisation.

    Duplicates are never chosen, and rows that add nothing beside the noise are left out.
    """
    left, noise, chosen = kernel.variance(z), kernel.scatter(z) ** 2, list[int]()
    factor = np.zeros((min(most, len(z)), len(z)))
    while len(chosen) < len(factor) and (not chosen or (left / noise).max() > _NEGLIGIBLE):
        row, k = int((left / noise).argmax()), len(chosen)
        column = kernel(z[row : row + 1], z)[0] - factor[:k, row] @ factor[:k]
        factor[k] = column / np.sqrt(left[row])
        left -= factor[k] ** 2
        chosen.append(row)
    return z[chosen]


class Posterior:
    """FITC (Snelson and Ghahramani, 2006), which is exact when every row is a centre.

    Time and memory are linear in the rows. The function is a weighted sum of the kernel at the
    centres; `whitening` turns those terms into features with independent priors.
    """

    def __init__(self, kernel: Kernel, centres: Array, z: Array, y: Array) -> None:
        self.kernel, self.centres = kernel, centres
        self.whitening = inverse_root(kernel(centres, centres))
        features, unexplained = self._features(z)
        variance = kernel.scatter(z) ** 2 + unexplained
        weighed = features / np.sqrt(variance)[:, None]
        self.spread = inverse_root(weighed.T @ weighed + np.eye(features.shape[1]))
        """The weights' covariance is spread.T @ spread."""
        self.mean = self.spread.T @ (self.spread @ (features.T @ (y / variance)))
        others = np.maximum(1 - np.square(weighed @ self.spread.T).sum(1), 1e-9)
        self.left_out = (y - features @ self.mean) / others, np.sqrt(variance / others)
        """Each row's error were it left out, and the sd that the model expects of that."""

    def _features(self, z: Array) -> tuple[Array, Array]:
        features = self.kernel(z, self.centres) @ self.whitening.T
        return features, np.maximum(self.kernel.variance(z) - np.square(features).sum(1), 0)

    def predict(self, z: Array) -> tuple[Array, Array]:
        """The function's mean and variance, without the noise."""
        features, unexplained = self._features(z)
        return features @ self.mean, unexplained + np.square(features @ self.spread.T).sum(1)

    def heights(self, weights: Array) -> Array:
        """Rows of weights, as multiples of the kernel of amplitude 1 at each centre."""
        return self.kernel.amplitude**2 * weights @ self.whitening

    def reduction(self) -> Array:
        """W, such that the data lowers the variance by b'Wb, for those same terms b."""
        known = np.eye(len(self.centres)) - self.spread.T @ self.spread
        return self.kernel.amplitude**4 * self.whitening.T @ known @ self.whitening


def inverse_root(matrix: Array) -> Array:
    """The inverse of the Cholesky factor, with the least jitter that gives one."""
    for jitter in (0, *np.geomspace(1e-14, 1e-2, 7)):
        root, failed = linalg.lapack.dpotrf(matrix + np.diag(jitter * matrix.diagonal()), lower=1)
        if not failed:
            break
    return linalg.lapack.dtrtri(root, lower=True)[0]
