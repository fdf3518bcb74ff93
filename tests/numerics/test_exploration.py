import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from scipy.special import softmax

from etude.numerics.exploration import EXPLORATIONS, Drift, log_tanh_slope
from etude.numerics.layers import orthogonal

CONTINUOUS = ["gaussian", "state-gaussian", "lattice"]
H = np.array([0.5, -1.0, 0.2, 0.9, -0.3])


def weights_for(name, rng):
    weights = EXPLORATIONS[name].init(rng, 5, 3, 0.5)
    return {key: x + 0.4 * rng.normal(size=x.shape) for key, x in weights.items()}


def truth(name, w):
    """The distribution that the papers define."""
    if name == "lattice":
        latent, direct = (np.exp(2 * w["log_sd"]).T @ H**2 / 5) + 1e-6
        covariance = latent * w["weight"].T @ w["weight"] + direct * np.eye(3)
    else:
        covariance = np.diag(np.exp(2 * (w["log_sd"] + H @ w.get("sd_weight", np.zeros((5, 3))))))
    return scipy.stats.multivariate_normal(H @ w["weight"] + w["bias"], covariance)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_density_entropy_and_samples_agree_with_the_definition(name):
    rng, exploration = np.random.default_rng(0), EXPLORATIONS[name]
    weights = weights_for(name, rng)
    normal = truth(name, weights)
    samples = exploration.sample(np, weights, H, exploration.noise(rng, weights, (100_000,)))
    np.testing.assert_allclose(np.cov(samples.T), normal.cov, atol=0.02 * normal.cov.max())
    np.testing.assert_allclose(exploration.mode(np, weights, H), normal.mean)
    found = exploration.log_prob(weights, H, samples[:9])
    np.testing.assert_allclose(found, normal.logpdf(samples[:9]), atol=1e-4)
    np.testing.assert_allclose(exploration.entropy(weights, H), normal.entropy(), atol=1e-4)


@pytest.mark.parametrize("equal_eigenvalues", [False, True])
def test_lattice_gradients_match_finite_differences(equal_eigenvalues):
    rng = np.random.default_rng(1)
    weights, sample = weights_for("lattice", rng), rng.normal(size=3)
    if equal_eigenvalues:  # as at the start of training
        weights["weight"] = orthogonal(rng, 5, 3, 1.0).astype(float)
    gradient = jax.jit(jax.grad(EXPLORATIONS["lattice"].log_prob))(weights, H, sample)
    for key, x in weights.items():
        nudge = 1e-5 * rng.normal(size=x.shape)
        up, down = (
            truth("lattice", weights | {key: x + d}).logpdf(sample) for d in (nudge, -nudge)
        )
        assert float((gradient[key] * nudge).sum()) == pytest.approx((up - down) / 2, rel=2e-3)


def test_choices_are_drawn_with_their_probabilities():
    rng, exploration = np.random.default_rng(0), EXPLORATIONS["categorical"]
    weights = weights_for("categorical", rng)
    p = softmax(H @ weights["weight"] + weights["bias"])
    drawn = exploration.sample(np, weights, H, exploration.noise(rng, weights, (50_000,)))
    np.testing.assert_allclose(np.bincount(drawn[:, 0].astype(int)) / 50_000, p, atol=0.01)
    found = exploration.log_prob(weights, H, np.arange(3.0)[:, None])
    np.testing.assert_allclose(found, np.log(p), atol=1e-5)
    assert float(exploration.entropy(weights, H)) == pytest.approx(scipy.stats.entropy(p), 1e-5)


def test_tanh_correction_is_exact_and_does_not_overflow():
    x = np.linspace(-5, 5, 11)
    np.testing.assert_allclose(log_tanh_slope(np, x), np.log(1 - np.tanh(x) ** 2), atol=1e-9)
    assert jnp.isfinite(jax.grad(lambda x: log_tanh_slope(jnp, x))(-500.0))


def test_drifting_noise_is_standard_normal_with_the_asked_correlation():
    rng = np.random.default_rng(0)
    drift = Drift(rng, 0.6, rng.standard_normal(500))
    draws = np.array([drift.standard_normal((500,), np.float32) for _ in range(200)])
    lagged = [(draws[k:] * draws[: len(draws) - k]).mean() for k in range(3)]
    assert lagged == pytest.approx([1, 0.6, 0.36], abs=0.02)
