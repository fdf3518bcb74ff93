import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from etude.core.ring import Ring
from etude.methods.babbling.interest import InterestMap, competence, interest
from etude.methods.babbling.inverses import local_inverse
from etude.methods.babbling.memory import Memory
from etude.numerics import exact_surface, surface


def test_competence_and_interest_are_as_published():
    outcomes, goal = np.array([[2.0, 0], [9, 0], [3.9, 0], [np.nan, np.nan]]), np.array([4.0, 0])
    assert competence(outcomes, goal, np.zeros(2)).tolist() == [-0.5, -1, 0, -1]
    assert competence(goal, goal, goal) == 0
    assert interest(np.repeat([0, -1, -0.2], 10)) == pytest.approx(0.4)
    assert interest(np.array([-1.0])) == 0


def test_goals_go_where_competence_changes():
    rng = np.random.default_rng(0)
    goals = rng.uniform(-1, 1, (300, 2))
    found = InterestMap(
        2, np.column_stack([goals, np.where(goals[:, 0] > 0.5, -rng.random(300), -1)])
    )
    assert np.prod(np.diff(found.corners, axis=1), -1).sum() == pytest.approx(4)
    assert np.mean([found.choose(rng)[0] > 0.5 for _ in range(300)]) > 0.55
    assert len(InterestMap(2, np.zeros((200, 3))).regions) == 1


def test_the_local_inverse_does_not_average_distant_solutions():
    parameters = np.array([[[0.5], [-0.5], [0.52], [-0.6]]])
    answer = local_inverse(parameters, parameters**2, np.array([[0.26]]))[0]
    assert answer.parameters[0, 0] ** 2 == pytest.approx(0.26, abs=0.005)


@given(st.integers(0, 99), st.integers(1, 400))
def test_the_memory_finds_the_nearest_outcomes_as_it_grows(seed, batch):
    rng, memory = np.random.default_rng(seed), Memory(Ring(2000, 6, float), 2)
    for _ in range(4):
        outcomes = np.where(rng.random((batch, 1)) < 0.2, np.nan, rng.random((batch, 2)))
        memory.add(np.zeros(batch), outcomes, outcomes, np.zeros(batch))
        truth = np.argsort(np.linalg.norm(memory.outcomes - 0.5, axis=1))[
            : min(5, len(memory.done))
        ]
        assert memory.nearest(np.full(2, 0.5), 5).tolist() == truth.tolist()


def test_a_surface_finds_the_direction_that_matters():
    rng, direction = np.random.default_rng(0), np.ones(10) / np.sqrt(10)
    x, fresh = rng.uniform(-1, 1, (2, 300, 10))
    y = np.sin(2 * x @ direction)[:, None] + 0.05 * rng.standard_normal((300, 1))
    found = surface.fit(surface.sized(np.eye(10), x, 1), x, y, x[:100])
    for _ in range(3):
        found = surface.fit(surface.better_metric(found, x, 1), x, y, x[:100])
    assert abs(found.metric[:, -1] @ direction) > 0.99 * np.linalg.norm(found.metric[:, -1])
    assert np.std(found(fresh)[:, 0] - np.sin(2 * fresh @ direction)) < 0.035
    assert found.error == pytest.approx(0.05, rel=0.3)
    slope = approx_fprime(x[0], lambda row: found(row[None])[0, 0], 1e-6)
    np.testing.assert_allclose(found.with_slopes(x[:1])[1][0, 0], slope, atol=1e-4)


@pytest.mark.parametrize("size", [1e-3, 0.02, 0.1, 0.5])
def test_a_surface_that_is_too_smooth_knows_its_error(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2000, 3))
    y = np.sin(5 * x[:, :2]) + 0.1 * rng.standard_normal((2000, 2))
    found = surface.fit(surface.sized(np.eye(3), x, size), x, y, x[:300])
    assert found.error == pytest.approx(np.sqrt(np.square(found(x) - y).sum(1).mean()), rel=0.1)


def test_the_gradient_of_an_exact_surfaces_cost():
    rng = np.random.default_rng(0)
    z, y, logs = rng.normal(size=(20, 3)), rng.normal(size=(20, 2)), rng.normal(size=4)
    slope = approx_fprime(logs, lambda x: exact_surface.cost(x, z, y)[0], 1e-6)
    np.testing.assert_allclose(exact_surface.cost(logs, z, y)[1], slope, atol=1e-3)
