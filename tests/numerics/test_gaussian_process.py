import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from etude.numerics import gaussian_process as gp
from etude.numerics import pathwise

KERNEL = gp.Kernel(np.array([1.0, 2.0]), 1.5, 0.1, np.array([0.5, 0.2]), np.array([0.3, 0.0]))


def data(rows, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((rows, 2))
    return z, np.sin(2 * z[:, 0]) * z[:, 1] + 0.1 * rng.standard_normal(rows)


def by_the_book(a, b):
    squares = (((a[:, None] - b) / KERNEL.lengths) ** 2).sum(-1)
    return 1.5**2 * np.exp(-squares / 2) * (1 + (a * KERNEL.slopes) @ (b * KERNEL.slopes).T)


def exact(z, y, at):
    gram = by_the_book(z, z) + np.diag((0.1 * (1 + 0.09 * z[:, 0] ** 2)) ** 2)
    weights = np.linalg.solve(gram, by_the_book(z, at))
    return y @ weights, by_the_book(at, at) - by_the_book(at, z) @ weights


def posterior(z, y, most=1000):
    return gp.Posterior(KERNEL, gp.choose_centres(KERNEL, z, most), z, y)


@pytest.mark.parametrize("count", [4, 8])
def test_the_evidence_is_a_gaussian_density_and_its_gradient_is_right(count):
    (z, y), logs = data(20), np.log([1, 2, 1.5, 0.1, 0.5, 0.2, 0.3, 1e-9])[:count]
    value, gradient = gp.evidence(logs, z, y)
    slope = approx_fprime(logs, lambda x: gp.evidence(x, z, y)[0], 1e-7)
    np.testing.assert_allclose(gradient, slope, rtol=1e-3, atol=1e-3)
    if count == 8:
        gram = by_the_book(z, z) + np.diag((0.1 * (1 + 0.09 * z[:, 0] ** 2)) ** 2)
        truth = -multivariate_normal(cov=gram).logpdf(y) - 10 * np.log(2 * np.pi)
        assert value == pytest.approx(truth, abs=0.02)


def test_with_enough_centres_the_posterior_is_exact_and_so_is_leaving_one_out():
    (z, y), at = data(60), data(10, 1)[0]
    found, (mean, covariance) = posterior(z, y), exact(z, y, at)
    np.testing.assert_allclose(found.predict(at), [mean, covariance.diagonal()], atol=0.01)
    without = [y[i] - exact(np.delete(z, i, 0), np.delete(y, i), z[[i]])[0][0] for i in range(60)]
    np.testing.assert_allclose(found.left_out[0], without, atol=0.02)


def test_few_centres_serve_long_data():
    (z, y), at = data(5000), data(50, 1)[0].clip(-2, 2)
    mean = posterior(z, y, most=60).predict(at)[0]
    np.testing.assert_allclose(mean, np.sin(2 * at[:, 0]) * at[:, 1], atol=0.08)


def test_an_input_that_does_not_matter_gets_a_long_length():
    z = data(100)[0]
    kernel = gp.fit_kernel(z, np.sin(2 * z[:, 0]) + 0.05 * data(100, 1)[0][:, 0], sloped=False)
    assert kernel.lengths[1] > 20 * kernel.lengths[0]
    assert kernel.noise == pytest.approx(0.05, rel=0.25)


@given(st.integers(0, 1000), st.integers(1, 12), st.booleans())
def test_noise_free_duplicate_and_constant_data_are_fitted(seed, rows, sloped):
    z = np.repeat(data(rows, seed)[0] * [1, 0], 3, 0)
    kernel = gp.fit_kernel(z, z[:, 0], sloped)
    fitted = gp.Posterior(kernel, gp.choose_centres(kernel, z, 50), z, z[:, 0])
    mean, variance = fitted.predict(z)
    np.testing.assert_allclose(mean, z[:, 0], atol=0.05)
    assert (variance >= 0).all() and len(fitted.centres) <= rows


def test_drawn_functions_have_the_posteriors_mean_and_covariance():
    (z, y), at, rng = (
        data(15),
        np.array([[0.1, 0.2], [1.5, -1], [2, -1], [4, 3]]),
        np.random.default_rng(0),
    )
    groups, values = [[posterior(z, y)]], []
    for _ in range(300):
        drawn = pathwise.draw(groups, 20, 16, rng)
        values += [np.hstack([pathwise.evaluate(np, *drawn, np.tile(x, (16, 1))) for x in at])]
    (mean, covariance), values = exact(z, y, at), np.vstack(values)
    sd = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose((values.mean(0) - mean) / sd, 0, atol=0.06)
    np.testing.assert_allclose((np.cov(values.T) - covariance) / np.outer(sd, sd), 0, atol=0.15)
    np.testing.assert_allclose(
        pathwise.evaluate(np, *pathwise.means(groups, 20), at)[:, 0], mean, atol=0.01
    )
