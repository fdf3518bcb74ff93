"""Tiny environments whose right answers are known, and helpers that keep runs short."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import etude
from etude.bodies.batched import BatchedTask
from etude.bodies.rig import Rig
from etude.core.driver import Driver
from etude.core.files import read_arrays
from etude.core.policy import load_critic
from etude.core.spaces import Actions, Observations
from etude.core.stages import last_stage, linear_stage, memory_size, run_stages
from etude.core.task import Parameter
from etude.methods.pilco.layout import Trial

QUICK = {"envs": 4, "rollout": 16, "minibatch": 32, "hidden": 16, "critic_hidden": 16}
QUICK |= {"evaluations": 2, "eval_episodes": 2, "test_episodes": 2, "threads": 1}


SHARED = Path(__file__).resolve().parents[2] / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs other people's files")


def planted(rows, seed=0):
    """Three synergies of nine muscles, and a noisy signal that they make in independent bursts."""
    weights = np.kron(np.eye(3), [1, 0.7, 0.4]) + 0.3 * np.roll(np.kron(np.eye(3), [1, 0, 0]), 1, 0)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    rng = np.random.default_rng(seed)
    return weights, rng.random((rows, 3)) ** 4 @ weights + 0.02 * rng.random((rows, 9))


def train(task, **settings):
    return etude.train(task, **({"quiet": True, "report": False} | QUICK | settings))


def flags(settings):
    return [
        x for name, value in settings.items() for x in (f"--{name.replace('_', '-')}", str(value))
    ]


def command(*arguments, **environment):
    """Start `etude` in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "etude", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def python(code, **environment):
    """What a fresh interpreter prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def contents(run):
    """Everything in a run that does not depend on the clock."""
    metrics = {name: x for name, x in run.metrics.items() if name != "seconds"}
    result = {name: x for name, x in run.result.items() if name not in ("seconds", "resumed_from")}
    files = [file.read_bytes() for file in (run.policy_file, *run.snapshots.values())]
    return metrics, result, files, read_arrays(run.checkpoint_file, "checkpoint")[1]


def broken_and_resumed(task, at, monkeypatch, **settings):
    """A run that died just before saving at this step, and was then continued."""
    save = Driver.save

    def die_before_saving(driver):
        if driver.spent == at:
            raise MemoryError
        save(driver)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Driver, "save", die_before_saving)
        train(task, out="broken", **settings)
    return etude.resume("broken", task=task, quiet=True, report=False)


def values(run, rows):
    """The last critic's values along one episode."""
    critic = load_critic(run.snapshots[max(run.snapshots)])
    memory, found = np.zeros(memory_size(critic), "f"), []
    for row in rows:
        outputs, memory = run_stages(np, critic, np.array(row, "f"), memory)
        found.append(float(outputs["value"][0]))
    return found


class Probe(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.secret = 0, self.np_random.choice([-0.5, 0.5])
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        return self.observe(), *self.outcome(action), {}

    def observe(self):
        return np.zeros(1, "f")


class Constant(Probe):
    """Pays 1 on each of three steps, then is truncated, terminated or both."""

    def __init__(self, terminated=False, truncated=True):
        self.ending = terminated, truncated

    def outcome(self, action):
        return 1.0, *(self.ending if self.t == 3 else (False, False))


class Counting(Constant):
    """Shows the step within the episode."""

    def observe(self):
        return np.array([self.t], "f")


class Recall(Probe):
    """Shows a secret at the start, and pays for repeating it three steps later."""

    def observe(self):
        return np.array([self.secret * (self.t == 0)], "f")

    def outcome(self, action):
        return -abs(float(action[0]) - self.secret) * (self.t == 4), self.t == 4, False


class Lottery(Probe):
    """Shows the one reward that it is about to pay, and a column of zeros."""

    observation_space = spaces.Box(-1, 1, (2,))

    def observe(self):
        return np.array([self.secret, 0], "f")

    def outcome(self, action):
        return self.secret, True, False


class Nested(Probe):
    """Pays for matching a deeply buried number, with lopsided bounds and sloppy types."""

    observation_space = spaces.Dict(
        {
            "b": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-0.1, 0.1, (2, 1))]),
            "a": spaces.Dict({"flags": spaces.MultiBinary(2)}),
        }
    )
    action_space = spaces.Box(np.array([[0, 10]], "f"), np.array([[1, 30]], "f"))

    def observe(self):
        return {"b": (2, np.array([[self.secret], [7.0]])), "a": {"flags": np.array([1, 0])}}

    def outcome(self, action):
        miss = abs(action[0, 0] - 0.5 - self.secret / 2) + abs(action[0, 1] - 25) / 20
        return -float(miss), True, False


class Choice(Lottery):
    """Pays for choosing 5 when the secret is negative, and 7 when it is not."""

    action_space = spaces.Discrete(3, start=5)

    def outcome(self, action):
        return float(action == 6 + 2 * self.secret), True, False


class Faulty(Counting):
    """After a while, gives NaN or raises."""

    def __init__(self, fault, after=0):
        super().__init__()
        self.fault, self.left = fault, after

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left < 0 and self.fault == "raise":
            raise ZeroDivisionError("the motor caught fire")
        if self.left < 0 and self.fault == "exit":
            os._exit(3)
        nan = {self.fault: np.nan} if self.left < 0 else {}
        return observation + nan.get("observation", 0), reward + nan.get("reward", 0), *rest


class Tunable(Constant):
    """Pays its `wage`, which it reads only when it resets."""

    metadata = {"etude.parameters": {"wage": (0, 10)}}  # noqa: RUF012
    wage = 1.0

    def reset(self, *, seed=None, options=None):
        self.paying = self.wage
        return super().reset(seed=seed)

    def outcome(self, action):
        return self.paying, False, self.t == 3


class Corridor(BatchedTask):
    """Walks a cell a step, pays `wage`, and falls in at `pit`. It scores its wage in tenths."""

    name, horizon, scored, drawn = "corridor", 48, True, ("wage",)
    observations = Observations.vector(["cell"])
    actions = Actions.vector(["push"], 0.0, 4.0)
    declared = {"wage": Parameter(1.0, 0, 10, ""), "pit": Parameter(99.0, 1, 99, "")}  # noqa: RUF012
    declared_terms = {"cell": "Where it is."}  # noqa: RUF012

    def __init__(self, copies, threads=1):
        super().__init__(copies, threads)
        self.cell, self.wage = np.zeros((2, copies))
        self.state |= {"cell": self.cell, "wage": self.wage}

    def begin(self, copies):
        self.cell[copies], self.wage[copies] = 0, self.parameters["wage"]

    def advance(self, action):
        self.cell += 1
        self.terms = {"cell": self.cell.copy()}
        return np.zeros(self.copies, bool)

    def observe(self):
        return [self.cell[:, None]]

    def reward(self, action):
        return self.wage.copy()

    def terminated(self):
        return self.cell >= self.parameters["pit"]

    def score(self):
        return self.wage / 10


class Steering(BatchedTask):
    """A point goes where the first action puts it, and should follow a small goal.

    Two more observations are large and mean nothing, and three more actions do nothing.
    """

    name, horizon, scored = "steering", 8, True
    observations = Observations.vector(["goal", "idle1", "idle2", "miss"])
    actions = Actions.vector(["steer", "fidget1", "fidget2", "slack"], -1.0, 1.0)

    def __init__(self, copies, threads=1):
        super().__init__(copies, threads)
        self.shown, self.hits = np.zeros((copies, 4)), np.zeros(copies)
        self.state |= {"shown": self.shown, "hits": self.hits}

    def draw(self, copies):
        for copy in copies:
            self.shown[copy, :3] = self.generators[copy].uniform(-1, 1, 3)

    def begin(self, copies):
        self.shown[copies] = self.hits[copies] = 0
        self.draw(copies)

    def advance(self, action):
        self.shown[:, 3] = action[:, 0] - 0.2 * self.shown[:, 0]
        self.hits += np.abs(self.shown[:, 3]) < 0.04
        self.draw(range(self.copies))
        return np.zeros(self.copies, bool)

    def observe(self):
        return [self.shown]

    def reward(self, action):
        return -np.abs(self.shown[:, 3])

    def score(self):
        return self.hits / self.horizon


def steering_expert(gain=1.0):
    """Steers with this share of what is needed, and fidgets far more."""
    layer = linear_stage("sample", np.diag([0.2 * gain, 0.8, 0.7, 0]), np.zeros(4))
    stages = (layer, last_stage(Steering.actions, False))
    return etude.Policy("python Steering", Steering.observations, Steering.actions, stages)


class Unbounded(Constant):
    action_space = spaces.Box(-np.inf, np.inf, (2,))


class Chatty(Constant):
    def outcome(self, action):
        print("hello")
        os.write(1, b"from native code\n")
        return super().outcome(action)


for _probe in (Constant, Unbounded, Chatty):
    gymnasium.register(f"{_probe.__name__}-v0", _probe)


RIG = """
rate = 20
seconds = 3
observations = ["angle", "speed"]
angles = ["angle"]
actions = { torque = [-3, 3] }
goal = { angle = 3.1416 }
"""


def bench():
    """The rig that `swings` come from."""
    Path("bench.toml").write_text(RIG)
    return Rig(Path("bench.toml"))


def swings(count, steps=50, seed=0, policy=None, sensor=0, shaking=0, delay=0, wall=np.inf, push=1):
    """Trials of a pendulum that hangs at 0, under a policy or else random torques."""
    rng, trials = np.random.default_rng(seed), []
    for k in range(count):
        angle, speed = 0.0, push * (-1) ** k * (5.0 + k)
        rows, sent, memory = [], [0.0] * delay, policy and policy.reset()
        for _ in range(steps + 1):
            rows.append([angle, speed] + sensor * rng.standard_normal(2))
            action, memory = policy(rows[-1], memory) if policy else (rng.uniform(-3, 3, 1), None)
            sent.append(action[0])
            for _ in range(5):
                speed += 0.01 * (2 * sent[-1 - delay] - 5 * np.sin(angle) - 0.1 * speed)
                angle += 0.01 * speed
                speed = -abs(speed) if angle > wall else speed
            speed += shaking * rng.standard_normal()
        actions = np.array(sent[delay:-1])[:, None] / 3
        trials.append(Trial(np.array(rows), actions, np.zeros(steps), np.array(False)))
    return trials
