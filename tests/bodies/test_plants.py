import numpy as np
import pytest

from etude.bodies.catalogue import make_task

ORIGINAL = {  # a state, an action, and the next state under the original code
    "pendulum-swingup": ((1, 2), [1.5], (1.15804945, 1.14323469)),
    "cartpole-swingup": ((0.1, 1, 0.5, 2), [3], (0.17596557, 1.03351869, 1.01186579, -1.31906096)),
    "double-pendulum": (
        (1, 2, 0.5, -1),
        [1, -0.5],
        (1.1950046, 1.82917504, 3.6565844, -3.05595015),
    ),
    "cart-double-pendulum": (
        (0.1, 1, 2, 0.5, 1.5, -1),
        [3],
        (0.13059667, 1.10195759, 1.94375847, 0.71138494, 2.58568773, -1.30832173),
    ),
}
sin, cos = np.sin, np.cos
EXPONENTS = {
    "pendulum-swingup": lambda a, *_: 2 * (1 + cos(a)) / 0.5,
    "cartpole-swingup": lambda x, a, *_: ((x + sin(a) / 2) ** 2 + (1 + cos(a)) ** 2 / 4) / 0.125,
    "double-pendulum": lambda a, b, *_: ((sin(a) + sin(b)) ** 2 + (2 - cos(a) - cos(b)) ** 2) / 2,
    "cart-double-pendulum": lambda x, a, b, *_: (
        2 * ((x - sin(a) - sin(b)) ** 2 + (2 - cos(a) - cos(b)) ** 2)
    ),
}


def placed(name, state):
    task = make_task(name, 1)
    task.reset([0])
    task.place(0, np.array(state, float))
    return task


@pytest.mark.parametrize("name", ORIGINAL)
def test_a_step_and_its_cost_are_as_published(name):
    state, action, expected = ORIGINAL[name]
    task = placed(name, state)
    step = task.step(np.array([action], float))
    np.testing.assert_allclose(task.truth[0], expected, atol=1e-5)
    assert -np.log1p(step.reward[0]) == pytest.approx(EXPONENTS[name](*expected), abs=1e-3)
    assert 0 < np.abs(step.reached[0] - expected).max() < 0.5


@pytest.mark.parametrize(
    ("x", "angle", "score"), [(0.09, np.pi, 1), (0, -np.pi, 1), (0.11, np.pi, 0), (0, 3 * np.pi, 0)]
)
def test_mc_pilcos_success_and_cost(x, angle, score):
    task = placed("cartpole-mc", (x, angle, 0, 0))
    steps = [task.step(np.zeros((1, 1))) for _ in range(20)]
    assert (steps[-2].score[0], steps[-1].score[0]) == (0, score)
    assert steps[0].reward[0] == pytest.approx(np.expm1(-(((abs(angle) - np.pi) / 3) ** 2) - x**2))
