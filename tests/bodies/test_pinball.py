import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import SHARED, needs_shared

from etude import UsageError
from etude.bodies.catalogue import make_task
from etude.bodies.layout import Layout
from etude.bodies.playroom import BALL, BELL, EYE, GREEN, HAND, MARKER, SWITCH, USE

BOX = "ball 0.02\ntarget 0.9 0.1 0.04\nstart 0.2 0.5\npolygon 0.5 0.3 0.7 0.3 0.7 0.7 0.5 0.7\n"


def on(text):
    Path("own.cfg").write_text(text)
    task = make_task("own.cfg", 1)
    task.reset([0])
    return task


@needs_shared
@pytest.mark.parametrize("name", ["empty", "box", "medium", "simple_single", "hard_single"])
def test_the_reference_plans_replay(name):
    plan = json.loads((SHARED / "pinball/reference_plans.json").read_text())[name]
    task = make_task(str(SHARED / f"pinball/pinball_{name}.cfg"), 1)
    task.reset([0])
    total = 0
    for action, state in zip(plan["actions"], plan["states_after_each_step"], strict=True):
        total += (step := task.transition(np.array([[int(action)]]))).reward[0]
        np.testing.assert_allclose(task.balls[0], state, atol=1e-9)
    assert step.terminated[0] and total == plan["total_return"]


def test_a_ball_coasts_as_a_geometric_series_and_bounces_straight_back():
    task = on(BOX)
    rewards = [task.step(np.array([[action]])).reward[0] for action in [0] + [4] * 19]
    travelled = 0.2 * 0.02 * (1 - 0.995**20) / (1 - 0.995)
    np.testing.assert_allclose(task.balls[0], [0.2 + travelled, 0.5, 0.2 * 0.995**20, 0])
    assert rewards == [-5] + [-1] * 19
    for _ in range(100):
        task.step(np.array([[4]]))
    np.testing.assert_allclose(task.balls[0, 2:], [-0.2 * 0.995**120, 0], atol=1e-12)


@pytest.mark.parametrize("name", ["pinball", "pinball-hard"])
def test_no_ball_sinks_into_an_obstacle(name):
    task, rng = make_task(name, 16), np.random.default_rng(0)
    task.reset(range(16))
    start, span = task.layout.edges[:, :2], task.layout.edges[:, 2:4]
    for actions in rng.integers(5, size=(200, 16, 1)).repeat(5, 0):
        to = task.step(actions).observation[:, None, :2] - start
        along = ((to * span).sum(2) / (span**2).sum(1)).clip(0, 1)
        assert np.linalg.norm(to - along[..., None] * span, axis=2).min() > 0.9 * task.layout.radius


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("start 0.2", "start 0.6", "Line 3 .* inside the obstacle of line 4"),
        ("start 0.2", "start 0.49", "Line 3 .* overlapping the obstacle of line 4"),
        ("start 0.2", "begin 0.2", "Line 3 .* begins with 'begin'"),
        ("0.5 0.7\n", "0.5\n", "Line 4 .* has 7 numbers"),
        ("ball 0.02", "ball 0,02", "Line 1 .* '0,02'"),
        ("ball 0.02", "ball nan", "Line 1 .* 'nan'"),
        ("ball 0.02", "ball -1", "Line 1 .* radius"),
        ("ball 0.02", "ball 0.02\nball 0.03", "Line 2 .* second ball"),
        ("target 0.9", "target 90", "Line 2 .* off the board"),
        ("ball 0.02", "", "has no ball"),
    ],
)
def test_a_bad_layout_is_refused_by_line(old, new, message):
    with pytest.raises(UsageError, match=message):
        on(BOX.replace(old, new))


def test_a_layout_as_windows_saves_it():
    Path("a.cfg").write_bytes(
        ("\ufeff# Mine\n\n" + BOX.upper().replace(" ", "\t ")).replace("\n", "\r\n").encode()
    )
    np.testing.assert_array_equal(Layout.read(Path("a.cfg")).edges, Layout.parse(BOX, "").edges)


@given(st.floats(0.03, 0.97), st.floats(0.03, 0.97))
def test_a_start_is_refused_exactly_if_the_ball_would_touch(x, y):
    gap = np.hypot(max(abs(x - 0.6) - 0.1, 0), max(abs(y - 0.5) - 0.2, 0)) - 0.02
    try:
        Layout.parse(BOX.replace("start 0.2 0.5", f"start {x} {y}"), "")
        assert gap > -1e-9
    except UsageError:
        assert gap < 1e-9


def test_the_monkey_cries_only_with_music_in_the_dark():
    task = make_task("playroom", 1)
    task.set_parameters({"game": 1})
    task.reset([0])
    task.places[0, 3:] = np.linspace(0.1, 0.9, 5)[:, None]
    task.places[0, MARKER] = task.places[0, 3 + BELL]
    cried = []
    for thing in (GREEN, BALL, SWITCH, GREEN, BALL, SWITCH, BALL):
        task.places[0, [EYE, HAND]] = task.places[0, 3 + thing]
        cried.append(task.step(np.array([[USE]])).terminated[0])
    assert cried == [False] * 6 + [True]
