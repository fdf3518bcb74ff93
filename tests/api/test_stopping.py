"""Whatever stops a run, real movements and trials are kept, and none is made twice."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import etude

QUIET = {"quiet": True, "report": False, "threads": 1}
BOUNDS = {"parameters": ([0, 0, 0], 7), "outcomes": ([-9, -9], 9)}


def hand(parameters):
    return np.sin(parameters[:2] / 3) * parameters[2]


def robot(calls, at=None, accident=None):
    """A function that notes its calls, and has an accident in the one after `at` of them."""

    def move(parameters):
        if len(calls) == at:
            accident()
        calls.append(parameters)
        return hand(parameters)

    return move


def made(run):
    return etude.Recording.load(Path(run, "movements.safetensors"))["parameters"]


def freeze():
    """Copy the folder as SIGKILL would leave it."""
    shutil.copytree("run", "killed")


@pytest.mark.parametrize("method", ["model", "sagg-riac"])
def test_a_killed_exploration_loses_and_repeats_nothing(method):
    first, second = [], []
    options = {"movements": 30, "method": method, "evaluations": 1, **BOUNDS, **QUIET}
    etude.explore(robot(first, 21, freeze), out="run", **options)
    with Path("killed/movements.csv").open("a") as file:
        file.write("22,0.31")
    etude.resume("killed", task=robot(second), **QUIET)
    np.testing.assert_allclose(made("killed"), [*first[:21], *second], atol=1e-9)
    assert len(second) == 9 and not np.isin(second, first[:21]).all(1).any()
    if method == "model":
        np.testing.assert_array_equal(made("killed"), made("run"))
    table = np.loadtxt("killed/movements.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 4:6], [hand(x) for x in made("killed")])


def test_a_killed_exploration_can_be_ended_without_the_robot_moving():
    etude.explore(robot([], 12, freeze), movements=15, out="run", **BOUNDS, **QUIET)
    run = etude.resume("killed", movements=12, task=robot(calls := []), **QUIET)
    assert run.result["movements"] == 12 and not calls


def test_a_demonstration_is_saved_before_it_is_imitated():
    options = {"movements": 4, "method": "demonstrations", **BOUNDS, **QUIET}
    asked = []

    def teacher(goal):
        asked.append(goal)
        return [1, 2, 3]

    etude.explore(robot([], 0, freeze), teacher=teacher, out="run", **options)
    etude.explore(robot([]), teacher=teacher, out="killed", resume=True, **options)
    assert len(asked) == 1


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_stops_the_robot_after_its_movement(number, request):
    earlier = signal.signal(number, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(number, earlier))
    move = robot(calls := [], 6, lambda: signal.raise_signal(number))
    with pytest.raises(SystemExit) as stop:
        etude.explore(move, movements=100, out="run", **BOUNDS, **QUIET)
    assert stop.value.code == 128 + number and signal.getsignal(number) == signal.SIG_DFL
    assert len(made("run")) == len(calls) == 7


@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *_: freeze()], ids=["nohup", "own"])
def test_a_programs_own_choice_about_sighup_holds(handler, request):
    earlier = signal.signal(signal.SIGHUP, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, earlier))
    move = robot([], 6, lambda: signal.raise_signal(signal.SIGHUP))
    assert len(made(etude.explore(move, movements=9, out="run", **BOUNDS, **QUIET).run)) == 9
    if callable(handler):
        assert len(etude.load("killed").arrays["parameters"]) == 7


def test_the_command_saves_when_its_terminal_closes():
    Path("bounds.toml").write_text("parameters = [[0], [1]]\noutcomes = [[0], [1]]")
    Path("talker.py").write_text(
        "import time\n"
        "def move(x):\n    print('moving', flush=True)\n    time.sleep(0.2)\n"
        "    print('moved', flush=True)\n    return x"
    )
    ours, theirs = pty.openpty()
    start = (
        "import os, runpy, signal; os.login_tty(0); signal.signal(signal.SIGHUP, signal.SIG_DFL); "
        "runpy.run_module('etude', run_name='__main__')"
    )
    line = ["explore", "talker:move", "--config", "bounds.toml", "--out", "run"]
    with subprocess.Popen([sys.executable, "-c", start, *line], stdin=theirs) as child:
        os.close(theirs)
        shown = b""
        while shown.count(b"moving") < 2:
            shown += os.read(ours, 4096)
        os.close(ours)
    outcomes = etude.Recording.load("run/movements.safetensors")["outcome"]
    assert child.returncode == 128 + signal.SIGHUP
    assert len(outcomes) >= 2 and np.isfinite(outcomes).all()


class Cart(gymnasium.Env):
    """Stands for hardware: it notes every call, and may have an accident as it is reset."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, calls, accident=None):
        self.calls, self.accident = calls, accident
        calls.append("open")

    def reset(self, *, seed=None, options=None):
        if self.accident and "step" in self.calls:
            self.accident()
        self.calls.append("reset")
        self.place = np.zeros(1)
        return self.place, {}

    def step(self, action):
        self.calls.append("step")
        self.place = self.place + 0.3 * action
        return self.place, -abs(self.place[0] - 1), False, False, {}


def cart(calls, accident=None):
    return lambda: gymnasium.wrappers.TimeLimit(Cart(calls, accident), 6)


TRIAL = ["reset"] + ["step"] * 6
BRIEF = {"quiet": True, "threads": 1, "policy": "linear", "updates": 1}


def test_pilco_moves_a_users_environment_for_its_trials_alone():
    def trip():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        etude.pilco(cart(calls := [], trip), trials=2, out="run", **BRIEF)
    assert etude.Recording.load("run/trials.safetensors").lengths == (6,)
    run = etude.resume("run", task=cart(calls), quiet=True, threads=1)
    etude.report(run, task=cart(calls))
    assert calls == ["open", *TRIAL] * 2
    assert run.result["return"] == run.result["history"][1]["return"]

    options = BRIEF | {"trials": 1, "test_episodes": 2, "report": False}
    calls.clear()
    for _ in range(2):
        assert (
            etude.pilco(cart(calls), out="tested", resume=True, **options).result["episodes"] == 2
        )
    assert calls.count("step") == 3 * 6


def test_a_trial_that_outlasts_the_minutes_is_learned_from():
    run = etude.pilco(cart(calls := []), minutes=1e-9, report=False, **BRIEF)
    assert calls.count("step") == run.result["steps"] == 6
    assert run.metrics["trials"].tolist() == [1] and run.result["next"]["cost"] is not None
