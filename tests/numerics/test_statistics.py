import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from etude.numerics.intervals import FRACTION, NONNEGATIVE, SUCCESS, mean_interval
from etude.numerics.statistics import Moments


@given(st.lists(st.integers(0, 9), min_size=1), st.floats(-1e6, 1e6))
def test_pooled_moments_are_those_of_all_rows(sizes, offset):
    rng = np.random.default_rng(0)
    chunks = [offset + rng.normal(size=(n, 3)) for n in [*sizes, 1]]
    moments = Moments.empty(3)
    for chunk in chunks:
        moments = moments.add(chunk)
    np.testing.assert_allclose(moments.mean, np.vstack(chunks).mean(0), atol=1e-6)
    np.testing.assert_allclose(moments.variance, np.vstack(chunks).var(0), atol=1e-6)


def test_interval_of_a_mean():
    values = np.random.default_rng(0).normal(size=7)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("hits", [0, 13, 20])
def test_interval_of_a_share(hits):
    expected = scipy.stats.binomtest(hits, 20).proportion_ci(method="wilson")
    found = mean_interval(np.arange(20) < hits, SUCCESS)
    assert found == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("count", [5, 20])
@pytest.mark.parametrize(
    ("law", "scale"),
    [
        (scipy.stats.bernoulli(0.9), SUCCESS),
        (scipy.stats.beta(0.5, 2), FRACTION),
        (scipy.stats.beta(20, 2), FRACTION),
        (scipy.stats.expon(), NONNEGATIVE),
    ],
)
def test_intervals_stay_in_their_scale_and_cover_the_mean(law, scale, count):
    samples = law.rvs(size=(500, count), random_state=0)
    low, high = np.transpose([mean_interval(x, scale) for x in samples])
    assert (low >= scale.low).all() and (high <= scale.high).all()
    assert 0.89 < np.mean((low <= law.mean()) & (law.mean() <= high)) < 0.99
