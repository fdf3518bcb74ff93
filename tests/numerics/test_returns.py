import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from etude.numerics.returns import advantages, n_step_returns, running_sums

T = 12


def trajectory(seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["on", "terminated", "truncated", "void"], (T, 1), p=[0.7, 0.1, 0.1, 0.1])
    return *rng.normal(size=(3, T, 1)), kind == "terminated", kind != "on", kind != "void"


def look_ahead(t, n, reward, terminated, ended, valid, gamma):
    """The n-step sum by its definition."""
    last = t
    while last - t + 1 < n and last + 1 < T and not ended[last, 0] and valid[last + 1, 0]:
        last += 1
    total = sum(gamma ** (k - t) * reward[k, 0] for k in range(t, last + 1))
    return total, last, 0.0 if terminated[last, 0] else gamma ** (last - t + 1)


@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(0, 1))
def test_n_step_returns_match_their_definition(seed, n, gamma):
    reward, _, _, *flags = trajectory(seed)
    found = np.hstack(n_step_returns(reward, *flags, gamma, n))
    expected = [look_ahead(t, n, reward, *flags, gamma) for t in range(T - n + 1)]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_lambda_average_of_n_step_returns(seed, gamma, lam):
    reward, value, next_value, terminated, ended, valid = trajectory(seed)
    next_value[:-1] = np.where(ended[:-1], next_value[:-1], value[1:])
    found = advantages(reward, value, next_value, terminated, ended, valid, gamma, lam)
    shares = [*((1 - lam) * lam ** np.arange(T - 1)), lam ** (T - 1)]
    for t in range(T):
        ahead = (look_ahead(t, n + 1, reward, terminated, ended, valid, gamma) for n in range(T))
        returns = [total + discount * next_value[last, 0] for total, last, discount in ahead]
        expected = np.dot(shares, returns) - value[t, 0] if valid[t, 0] else 0
        np.testing.assert_allclose(found[t, 0], expected, atol=1e-9)


def test_running_sums_restart_with_each_episode():
    ended = np.array([[False], [True], [False]])
    sums, carried = running_sums(np.ones((3, 1)), ended, np.array([2.0]), 0.5)
    assert sums.ravel().tolist() == [2.0, 2.0, 1.0]
    assert carried.tolist() == [1.0]
