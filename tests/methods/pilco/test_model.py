"""What PILCO makes of trials, before any policy is searched for."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import bench, swings

from etude.core.stages import Stage, run_stages
from etude.methods.pilco.layout import Known, Layout, Trial
from etude.methods.pilco.model import Model
from etude.methods.pilco.review import misfits
from etude.methods.pilco.search import Lesson
from etude.methods.pilco.settings import PilcoSettings
from etude.methods.pilco.system import System
from etude.numerics import feedback, pathwise


def known(columns=2, **changes):
    return Known(np.zeros(columns), [], 1, 0.0, np.zeros(1))._replace(**changes)


def seen_as(function, trials):
    return [x._replace(observations=np.column_stack(function(*x.observations.T))) for x in trials]


VIEWS = {
    "wrapped": lambda a, w: ((a + np.pi) % (2 * np.pi) - np.pi, w),
    "degrees": lambda a, w: (np.degrees(a) % 360, 1e4 * w),
    "cosine and sine": lambda a, w: (np.cos(a), np.sin(a), w),
    "sine, speed, constant, cosine": lambda a, w: (np.sin(a), w, 0 * a + 7, np.cos(a)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_pendulum_is_learned_however_it_is_seen(view):
    *trials, fresh = seen_as(VIEWS[view], swings(4))
    layout = Layout(known(fresh.observations.shape[1]), trials)
    model = Model(layout, layout.joined(trials * 2).whole, 100, pairing=True, sloped=True)
    assert len(layout.angles) == len(model.pairs) == len(model.groups) == 1
    steps, mean = layout.transitions(fresh), pathwise.means(model.groups, 100)
    predicted = model.dynamics.advance(np, mean, steps.states, steps.actions, 0.0)
    usual = np.abs(steps.reached - steps.states).max(0)
    assert (np.abs(predicted - steps.reached) <= 0.03 * usual + 1e-9).all()
    np.testing.assert_allclose(layout.shown(np, steps.reached), fresh.observations[1:], atol=1e-6)


def test_no_difference_is_taken_across_a_reset_or_a_dropout():
    rows, pushes = np.arange(6.0)[:, None], np.zeros((5, 1))
    holed = Trial(np.where(rows == 3, np.nan, rows**2 + 100), pushes, pushes[:, 0], False)
    trials = [Trial(rows + 10, pushes, pushes[:, 0], False), holed]
    data = Layout(known(1), trials).joined(trials).whole
    assert (data.reached - data.states)[:, 0].tolist() == [1, 1, 1, 1, 1, 1, 3, 9]
    differenced = Layout(known(1, differenced=[0]), trials).joined(trials[1:]).whole
    assert differenced.states[:, 1].tolist() == [0, 1]


def test_sensor_noise_is_told_from_disturbances():
    for sensor, shaking in ((0.03, 0.0), (0.0, 0.05)):
        trials = swings(6, sensor=sensor, shaking=shaking)
        layout = Layout(known(periods=np.array([2 * np.pi, 0])), trials)
        model = Model(layout, layout.joined(trials).whole, 100, pairing=True, sloped=True)
        found = model.dynamics.sensor[1], model.dynamics.disturbance[0] * model.sizes[0]
        np.testing.assert_allclose(found, (sensor, shaking), atol=0.025)
        assert (found[0] > found[1]) == (sensor > shaking)


@given(st.integers(1, 3), st.sampled_from([0, 0.5, 2]), st.booleans(), st.integers(0, 99))
def test_a_deployed_policy_sees_the_states_that_it_was_found_for(hold, delay, differenced, seed):
    rng, trial = np.random.default_rng(seed), seen_as(VIEWS["wrapped"], swings(1, steps=12))[0]
    told = known(hold=hold, delay=delay, differenced=[0] * differenced, idle=np.array([-0.5]))
    layout = Layout(told, [trial])
    arrays = layout.embedding(layout.transitions(trial).states) | layout.sight
    width = len(feedback.embed(np, arrays, np.zeros(layout.size)))
    arrays |= {"centres": rng.normal(size=(4, width)), "gains": rng.normal(size=(4, width, 1))}
    arrays |= {"heights": np.ones((4, 1)), "log_lengths": np.ones(width), "times": np.arange(4.0)}
    stage = Stage(
        "a", "pilco", {"form": "local", "choices": 0, "hold": hold, "lag": told.lag}, arrays
    )
    memory, actions = np.zeros(stage.memory_size), []
    for row in trial.observations[:-1]:
        outputs, memory = run_stages(np, [stage], row, memory)
        actions.append(outputs["a"])
    steps = layout.transitions(trial._replace(actions=np.array(actions)))
    expected = feedback.act(np, "local", arrays, steps.states, np.arange(12 // hold)[:, None])
    np.testing.assert_allclose(actions, np.repeat(expected, hold, 0), atol=1e-9)


@pytest.mark.parametrize(
    ("flaw", "told", "words"),
    [
        ({}, {}, None),
        ({"delay": 2}, {}, "action of 0.1 s before"),
        ({"delay": 2}, {"delay": 0.1}, None),
        ({"wall": 0.4}, {}, "contacts"),
    ],
)
def test_a_model_that_does_not_fit_says_why(flaw, told, words):
    trials = swings(5, sensor=0.003, **flaw)
    settings = PilcoSettings(angles=["angle"], goal={"angle": 3}, **told)
    with jax.enable_x64():
        found = list(misfits(Lesson(System(bench(), settings, {}), trials), trials))
    assert len(found) == bool(words) and all(words in x for x in found)


def test_a_bounce_is_no_wrap_and_a_safe_range_may_span_one():
    speeds = np.array([2.2, 2.3, 2.4, 2.5, -2.4, -2.3, -2.2])[:, None]
    assert not Layout(known(1), [Trial(speeds, 0 * speeds[1:], speeds[1:, 0], False)]).angles.size
    system = System(bench(), PilcoSettings(angles=["angle"], safe={"angle": (2, 4.3)}), {})
    assert system.is_unsafe(np.array([[3.0, 0], [-3, 0], [1, 0]])).tolist() == [False, False, True]
