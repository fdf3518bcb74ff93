import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.interpolate import BPoly

import etude
from etude.bodies import fishing
from etude.bodies.robots import Gesture, PlanarArm


@pytest.fixture(scope="module")
def rod():
    with fishing.Fishing() as robot:
        yield robot


def test_the_arm_and_its_goals_are_explautos():
    arm, goals = PlanarArm(), PlanarArm().test_goals()
    assert len(goals) == 260
    assert [*goals.mean(0), np.linalg.norm(goals, axis=1).mean()] == pytest.approx(
        [0.0945, -0.0032, 0.6260], abs=1e-4
    )
    bent = np.eye(50)[[0]] * 0.2
    np.testing.assert_allclose(arm.perform(bent, None), [[np.cos(0.2), np.sin(0.2)]])


@given(st.floats(0.1, 2), st.floats(-9, 9), st.floats(-6, 9))
def test_the_flight_solves_its_equation(height, across, up):
    place, speed = np.array([[0, 0, height]]), np.array([[across, 0, up]])
    time = fishing.splash_time(place, speed)

    def slope(_, y):
        return [*y[3:], *(-fishing.DRAG * y[3:] - [0, 0, fishing.GRAVITY])]

    end = solve_ivp(slope, (0, time[0]), np.append(place, speed), rtol=1e-9, atol=1e-9).y[:3, -1]
    np.testing.assert_allclose(fishing.flight(place, speed, time)[0], end, atol=1e-6)
    assert time > 0 and end[2] == pytest.approx(0, abs=1e-6)


def test_only_a_lob_through_the_gap_passes_the_reeds():
    speeds = np.array([[0, 9, 6], [0, 12, 0], [9, 0, 6.0]])
    let_go = np.tile([0, 0, 1.0], (3, 1)), speeds
    radii = np.linalg.norm(fishing.flight(*let_go, fishing.flight_time(*let_go))[:, :2], axis=1)
    assert radii[0] > fishing.POND and radii[1:] == pytest.approx(fishing.LAKE)


def test_casts_rest_near_the_arm_and_their_noise_depends_on_them(rod):
    rng = np.random.default_rng(0)
    assert rod.perform(np.zeros((1, 24)), None)[0] == pytest.approx([0.68, 0], abs=0.01)
    casts = rod.parameters.within(rng.uniform(-1, 1, (300, 24)))
    assert not rod.zones(rod.perform(casts, rng))["pond"].any()
    spreads = rod.perform(np.repeat(casts[:20], 10, 0), rng).reshape(20, 10, 2).std(1).sum(1)
    assert spreads.max() > 3 * spreads.min() > 0


def test_the_teachers_casts_land_where_it_says_and_on_no_test_goal(rod):
    casts, landings = rod.demonstrations()
    assert np.median(np.abs(rod.perform(casts[::8], None) - landings[::8])) < 1e-3
    assert rod.zones(landings)["pond"].sum() > 50
    assert np.linalg.norm(landings[:, None] - rod.test_goals(), axis=-1).min() > 0


@given(st.integers(0, 99), st.sampled_from([None, 0.3]))
def test_bezier_curves_are_bernsteins_and_can_be_fitted(seed, rest):
    primitive, phases = etude.Bezier("ab", [-1, 0], 2, rest=rest), np.linspace(0, 1, 9)
    parameters = np.random.default_rng(seed).uniform(*primitive.box)
    points = [rest] * 2 * (rest is not None) + [*parameters[4:]]
    curves = primitive.curves(parameters, phases)
    np.testing.assert_allclose(curves[:, 1], BPoly(np.c_[points], [0, 1])(phases))
    np.testing.assert_allclose(primitive.fit(phases, curves), parameters, atol=1e-6)


def test_a_site_is_where_the_task_itself_says():
    with Gesture("arm-reach", "fingertip", 0.3, 1) as robot:
        outcomes = robot.perform(np.random.default_rng(0).uniform(-1, 1, (3, 56)), None)
        np.testing.assert_allclose(outcomes, robot.task.fingertip[:3], atol=1e-9)
        assert np.ptp(outcomes, axis=0).min() > 0
