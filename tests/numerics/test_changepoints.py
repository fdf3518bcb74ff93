import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t, norm

from etude.numerics.changepoints import Detector
from etude.numerics.classifier import quadratic_boundary
from etude.numerics.evidence import Prior, bic, log_evidence, statistics

PRIOR = Prior(2.0, 0.7, 3.0)
seeds = st.integers(0, 1000)


def returns(rewards, gamma):
    later = np.arange(len(rewards)) - np.arange(len(rewards))[:, None]
    return np.where(later >= 0, gamma ** np.abs(later), 0) @ rewards


def student(features, targets):
    n = len(features)
    shape = PRIOR.u / PRIOR.v * (np.eye(n) + PRIOR.delta * features @ features.T)
    return np.sum(multivariate_t(np.zeros(n), shape, df=PRIOR.v).logpdf(targets.T))


@given(seeds, st.sampled_from([0.0, 0.9, 1.0]), st.sampled_from([0.8, 1.0]))
def test_running_sums_are_those_of_the_whole_batch(seed, gamma, rho):
    features, rewards = np.split(np.random.default_rng(seed).normal(size=(15, 5)), [3], 1)
    sums, targets = statistics(features, rewards, gamma, rho), returns(rewards, gamma)
    weighted = targets.T * rho ** np.arange(15)[::-1]
    np.testing.assert_allclose(sums.moment, weighted @ features, atol=1e-10)
    np.testing.assert_allclose(sums.square, np.diag(weighted @ targets))


@given(seeds, st.integers(2, 20), st.sampled_from([0.0, 1.0]))
def test_the_marginal_likelihood_is_a_student_t_density(seed, rows, gamma):
    features, rewards = np.split(np.random.default_rng(seed).normal(size=(rows, 6)), [4], 1)
    found = log_evidence(statistics(features, rewards, gamma), PRIOR)
    assert found == pytest.approx(student(features, returns(rewards, gamma)))


def test_bic_is_the_penalised_likelihood_of_least_squares():
    features, targets = np.split(np.random.default_rng(0).normal(size=(50, 4)), [3], 1)
    errors = targets - features @ np.linalg.lstsq(features, targets)[0]
    expected = norm.logpdf(errors, 0, np.sqrt(np.mean(errors**2))).sum() - 1.5 * math.log(50)
    assert bic(statistics(features, targets, 0), 1e-9) == pytest.approx(expected)


def viterbi(models, rewards, gamma, odds, shortest):
    best = [(0.0, [])] + [(-np.inf, [])] * len(rewards)
    for end in range(shortest, len(rewards) + 1):
        for start in range(end - shortest + 1):
            for q, features in enumerate(models):
                sums = statistics(features[start:end], rewards[start:end], gamma)
                score = best[start][0] + log_evidence(sums, PRIOR) + odds - math.log(len(models))
                best[end] = max(best[end], (score, [*best[start][1], (start, end, q)]))
    return best[-1]


@pytest.mark.parametrize("gamma", [0.0, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_the_particle_filter_finds_what_exact_viterbi_does(seed, gamma):
    rng = np.random.default_rng(seed)
    models = [np.insert(rng.normal(size=(60, k)), 0, 1, 1) for k in (1, 2)]
    parts = [
        models[q][20 * i :][:20] @ rng.normal(0, 2, (q + 2, 2)) for i, q in enumerate((0, 1, 0))
    ]
    rewards = np.vstack(parts) + 0.3 * rng.normal(size=(60, 2))
    score, segments = viterbi(models, rewards, gamma, -4.0, 3)
    for kept in (200, 12):  # all of them, and so few that it is thinned again and again
        detector = Detector([2, 3], 2, PRIOR, gamma, 3, kept, rng)
        for rows in (slice(25), slice(25, 60)):
            detector.add(np.hstack(models)[rows], rewards[rows], np.full(60, -4.0)[rows])
        assert detector.segments() == segments and len(segments) >= 3
        assert detector.best == pytest.approx(score)


def test_a_quadratic_boundary_finds_a_disc():
    points = np.random.default_rng(0).random((600, 3))
    inside = np.hypot(*(points[:, :2] - 0.5).T) < 0.3
    form = quadratic_boundary(points[inside], points[~inside], np.array([1, 1, 0]), True)
    z = np.insert(points, 3, 1, 1)
    found = ((z @ form) * z).sum(1) >= 0
    assert found[inside].all() and np.mean(found == inside) > 0.9 and not form[2].any()
