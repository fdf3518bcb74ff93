import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from etude.methods.compute import quick_jit
from etude.methods.pilco import matching
from etude.numerics import feedback, moments
from etude.numerics.costs import Saturating
from etude.numerics.gaussian_process import Kernel, Posterior

POINTS = np.array([[0.0, 0], [1, 0], [0, 1]])
INPUT = moments.Gaussian(np.array([0.3, 0.2]), np.array([[0.2, 0.05], [0.05, 0.1]]))
SAMPLES = np.random.default_rng(0).multivariate_normal(*INPUT, 400_000)
POSTERIORS = [
    Posterior(
        Kernel(np.array(lengths), size, 0.1, np.zeros(2), np.zeros(2)), POINTS, POINTS, np.array(y)
    )
    for lengths, size, y in (([1.0, 2], 1, [1, -1, 0.5]), ([0.5, 1], 2, [0, 0.5, 2]))
]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def model():
    rows = [
        (POINTS, x.kernel.lengths, x.heights(x.mean), x.kernel.amplitude**2.0, x.reduction())
        for x in POSTERIORS
    ]
    return moments.Bumps.of(*map(np.array, zip(*rows, strict=True)))


def assert_moments(found, samples):
    np.testing.assert_allclose(found.mean, samples.mean(0), atol=0.006)
    np.testing.assert_allclose(found.covariance, np.cov(samples.T), atol=0.008)


def test_the_original_codes_figures_and_monte_carlo():
    found = quick_jit(lambda x, f: x.joined(np.eye(2), moments.bumps(x, f)))(INPUT, model())
    np.testing.assert_allclose(found.mean[2:], [0.26660577, 0.42410474], atol=1e-8)
    expected = [
        [-0.32568722, -0.10672266, 0.61580759, -0.14773025],
        [0.06855707, 0.12778535, -0.14773025, 1.26656161],
    ]
    np.testing.assert_allclose(found.covariance[2:], expected, atol=1e-8)
    rng, marginals = np.random.default_rng(1), (x.predict(SAMPLES) for x in POSTERIORS)
    drawn = [rng.normal(mean, np.sqrt(variance)) for mean, variance in marginals]
    assert_moments(found, np.column_stack([SAMPLES, *drawn]))


def test_gradients_agree_with_finite_differences():
    @jax.jit
    def spread(mean, root, centres, lengths, heights):
        x = moments.Gaussian(mean, root @ root.T)
        return moments.bumps(x, moments.Bumps.of(centres, lengths, heights)).covariance

    root = np.linalg.cholesky(INPUT.covariance)
    check_grads(spread, (INPUT.mean, root, *model()[:3]), 1, modes=["rev"], eps=1e-5)


def test_sines_and_cosines():
    turns = np.array([[2.0, 0], [1, 3]])
    angles = SAMPLES @ turns
    found = quick_jit(lambda x: x.with_waves(turns))(INPUT)
    assert_moments(found, np.hstack([SAMPLES, np.sin(angles), np.cos(angles)]))


def test_a_squashed_linear_policy():
    policy = {"scaling": np.eye(2), "offset": np.ones(2), "turns": np.zeros((2, 0))}
    policy |= {"gains": np.array([[2.0, 0.3], [-1, 1]]), "heights": np.array([0.5, 0.1])}
    found = quick_jit(lambda x: matching.with_action("linear", policy, x))(INPUT)
    assert_moments(found, np.hstack([SAMPLES, feedback.act(np, "linear", policy, SAMPLES, 0)]))


def test_an_rbf_policy_of_an_angle():
    """The drive is taken to be Gaussian, which holds nearly if the state is narrow."""
    rng, narrow = np.random.default_rng(0), INPUT._replace(covariance=INPUT.covariance / 16)
    policy = {"scaling": np.eye(2)[:, :1], "offset": np.zeros(1), "turns": np.eye(2)[:, 1:]}
    policy |= {"centres": rng.normal(size=(5, 3)), "heights": rng.normal(size=(5, 2))}
    policy |= {"log_lengths": np.log([1, 0.7, 2])}
    samples = (SAMPLES - INPUT.mean) / 4 + INPUT.mean
    found = quick_jit(lambda x: matching.with_action("rbf", policy, x))(narrow)
    both = np.hstack([samples, feedback.act(np, "rbf", policy, samples, 0)])
    np.testing.assert_allclose(found.mean, both.mean(0), atol=1e-3)
    np.testing.assert_allclose(found.covariance, np.cov(both.T), rtol=0.06)


def test_the_saturating_cost():
    cost = Saturating(np.zeros((2, 0)), np.array([[2.0, 0], [1, 3]]), np.array([1.0, 0]))
    found = quick_jit(moments.expected_cost)(INPUT, cost)
    assert found == pytest.approx(cost(np, SAMPLES).mean(), abs=0.002)
