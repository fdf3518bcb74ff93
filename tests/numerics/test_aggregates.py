import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from etude.numerics import aggregates

scores = st.lists(st.integers(-5, 5), min_size=2, max_size=9).map(lambda x: np.array(x, float))


@given(scores, scores)
def test_the_statistics_are_scipys(first, second):
    rng = np.random.default_rng(0)
    assert aggregates.stratified([first, second], rng)[0] == pytest.approx(
        stats.trim_mean([*first, *second], 0.25)
    )
    wins = stats.mannwhitneyu(first, second, method="exact").statistic / len(first) / len(second)
    assert aggregates.improvement([first], [second])[0] == pytest.approx(wins)


def test_the_bootstrap_keeps_tasks_apart_and_covers_the_truth():
    rng = np.random.default_rng(0)
    assert aggregates.stratified([np.zeros(4), np.ones(4)], rng) == (0.5, [0.5, 0.5])
    assert aggregates.stratified([np.zeros(1), np.ones(4)], rng)[1] is None
    for shape in ((4, 10), (1, 3)):
        intervals = [
            aggregates.stratified(list(rng.normal(size=shape)), rng)[1] for _ in range(100)
        ]
        assert sum(low < 0 < high for low, high in intervals) >= 88


@pytest.mark.parametrize(("tasks", "runs", "gap"), [(1, 3, 0), (1, 3, 2), (1, 10, 1), (4, 5, 1)])
def test_the_interval_of_improvement_covers_the_true_chance(tasks, runs, gap):
    draws = np.random.default_rng(0).normal(size=(300, 2, tasks, runs))
    low, high = np.transpose([aggregates.improvement(a + gap, b)[1] for a, b in draws])
    truth = stats.norm.cdf(gap / np.sqrt(2))
    assert np.mean((low <= truth) & (truth <= high)) > 0.88
    assert (low >= 0).all() and (high <= 1).all() and (high - low > 0.1).all()


def test_the_expected_best_is_the_mean_over_all_draws():
    values = np.array([3.0, 1, 4, 1.5])
    expected = [np.mean([max(x) for x in itertools.product(values, repeat=n)]) for n in range(1, 5)]
    np.testing.assert_allclose(aggregates.expected_best(values), expected)


def test_a_seed_has_no_say_in_the_setting_that_it_reports():
    assert aggregates.chosen_by_others(np.array([[9, 0, 0], [1, 1, 1]])).tolist() == [1, 0, 0]
