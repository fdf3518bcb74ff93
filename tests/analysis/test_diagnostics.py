"""Landscapes and gradient accuracy, on a linear-quadratic task whose return is known exactly."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import probes
import pytest
from jax.flatten_util import ravel_pytree

import etude
from etude import UsageError
from etude.analysis import landscape
from etude.analysis.frozen import Frozen
from etude.analysis.gradients import Gradients, independent
from etude.api.configuration import stored_plan
from etude.bodies.batched import BatchedTask
from etude.bodies.pendulum import Pendulum
from etude.core.episodes import play
from etude.core.materials import Materials
from etude.core.policy import load_critic
from etude.core.seeds import generator
from etude.core.spaces import Actions, Observations

DRIFT, PUSH, STEPS, LIMIT = np.array([[0.9, 0.2], [0.0, 0.8]]), np.array([[0.1], [0.5]]), 4, 20.0


class LinearQuadratic(BatchedTask):
    name, horizon = "lq", STEPS
    observations, actions = Observations.vector(["x", "v"]), Actions.vector(["u"], -LIMIT, LIMIT)

    def __init__(self, copies, threads=1):
        super().__init__(copies, threads)
        self.x = self.state["x"] = np.zeros((copies, 2))

    def begin(self, copies):
        for copy in copies:
            self.x[copy] = self.generators[copy].standard_normal(2)

    def advance(self, action):
        self.x[:] = self.x @ DRIFT.T + action @ PUSH.T
        return np.zeros(self.copies, bool)

    def observe(self):
        return [self.x]

    def reward(self, action):
        return -(self.x**2).sum(1) - 0.1 * action[:, 0] ** 2

    def terminated(self):
        return self.age >= STEPS


def exact_return(xp, normaliser, head):
    """By carrying the state's mean and covariance forward."""
    gain = LIMIT * head["weight"].T / normaliser["sd"]
    bias, noise = (
        LIMIT * head["bias"] - gain @ normaliser["mean"],
        (LIMIT * xp.exp(head["log_sd"][0])) ** 2,
    )
    mean, spread, total, closed = xp.zeros(2), xp.eye(2), 0.0, DRIFT + PUSH @ gain
    for _ in range(STEPS):
        push = gain @ mean + bias
        total -= 0.1 * (push @ push + (gain @ spread @ gain.T)[0, 0] + noise)
        mean, spread = (
            DRIFT @ mean + PUSH @ push,
            closed @ spread @ closed.T + noise * PUSH @ PUSH.T,
        )
        total -= mean @ mean + xp.trace(spread)
    return total


@pytest.fixture(scope="module")
def run(private_cache, tmp_path_factory):
    settings = {"hidden": (), "sd": 0.04, "gamma": 1, "gae_lambda": 1, "envs": 32, "rollout": 8}
    return probes.train(
        LinearQuadratic, out=tmp_path_factory.mktemp("lq") / "run", steps=512, **settings
    )


def test_both_estimates_give_the_cosine_with_the_exact_gradient(run):
    file = run.snapshots[512]
    policy, settings = etude.load(file), stored_plan(run.config).settings
    normaliser, head = (stage.arrays for stage in policy.stages[:2])
    exact = -ravel_pytree(jax.grad(lambda x: exact_return(jax.numpy, normaliser, x))(head))[0]
    frozen = Frozen(LinearQuadratic(128), settings, Materials(), 128, 1)
    frozen.load(policy, load_critic(file), 1.0)
    gradients = Gradients(frozen, 32, np.random.default_rng(0))
    blocks = [block["policy"] for _ in range(6) for block in gradients.more()]
    mean, direction = (np.mean([x[k] for x in blocks], 0) for k in (0, 1))
    assert mean @ exact / np.linalg.norm(mean) / np.linalg.norm(exact) > 0.99
    truth = float(direction @ exact / np.linalg.norm(exact))
    assert 0.1 < truth < 0.9

    options = {"task": LinearQuadratic, "at": [512], "samples": 100_000, "quiet": True}
    for reference in (False, True):
        (found,) = etude.analyze("gradients", run, reference=reference, out=".", **options)[
            "snapshots"
        ]
        assert found["policy"]["cosine"] == pytest.approx(truth, rel=0.1)
    assert "cosine" in Path("gradients.html").read_text()


def test_intervals_cover_the_truth_and_no_signal_is_unresolved():
    rng, covered, resolved = np.random.default_rng(0), 0, 0
    truth = np.eye(20)[0]
    many = truth + rng.standard_normal((100_000, 20))
    cosine = (many[:, 0] / np.linalg.norm(many, axis=1)).mean()

    def estimate(signal):
        batches = signal + rng.standard_normal((16, 8, 20))
        lengths = np.linalg.norm(batches, axis=2, keepdims=True)
        return independent(
            batches.mean(1), (batches / lengths).mean(1), (lengths**2).mean((1, 2)), rng
        )

    for _ in range(60):
        low, high = estimate(truth)["interval"]
        covered += low <= cosine <= high
        resolved += estimate(0 * truth)["cosine"] is not None
    assert covered >= 52 and resolved <= 2


def test_a_landscape_is_the_exact_return_and_the_loss_is_zero_at_its_centre(run):
    options = {"task": LinearQuadratic, "grid": 5, "radius": 2, "at": [512], "quiet": True}
    found = etude.analyze("landscape", run, episodes=400, out=".", **options)
    surfaces, policy = found["snapshots"][0]["surfaces"], etude.load(run.snapshots[512])
    along = landscape.directions(policy.stages, "unit", generator(0, "directions"))["sample"]
    normaliser, head = (stage.arrays for stage in policy.stages[:2])
    exact = [
        exact_return(np, normaliser, landscape.moved(np, head, along, x))
        for x in landscape.plane(5, 2)
    ]
    measured = surfaces["return"]
    assert (np.abs(np.ravel(measured["values"]) - exact) < 4 * np.ravel(measured["errors"])).all()
    assert measured["range"] == pytest.approx(np.ptp(exact), rel=0.3)
    assert abs(surfaces["policy"]["centre"]) < 1e-4 < surfaces["policy"]["range"]
    total = np.add(surfaces["policy"]["values"], np.multiply(0.5, surfaces["value"]["values"]))
    np.testing.assert_allclose(surfaces["total"]["values"], total)
    assert json.loads(Path("landscape.json").read_text())["snapshots"] == found["snapshots"]


@pytest.mark.parametrize(
    "settings",
    [
        {"net": "lstm", "memory": 4, "sequence": 4, "actions": "velocity"},
        {"algo": "sac", "exploration": "lattice"},
    ],
)
def test_a_crowd_plays_as_its_members_would_alone(settings):
    policy, points = probes.train("Pendulum-v1", steps=64, **settings).policy, landscape.plane(3, 1)
    along = landscape.directions(policy.stages, "input", np.random.default_rng(0))
    own = policy.stages[-3].arrays["weight"], along[policy.stages[-3].name]["weight"][0]
    np.testing.assert_allclose(*(np.linalg.norm(x, axis=1) for x in own), rtol=1e-5)
    task, alone = Pendulum(10), Pendulum(2)
    task.horizon = alone.horizon = 10
    together, _ = landscape.returns(task, policy, along, points, 2, 2, 0, 0, print)
    for point, earned in zip(points, together, strict=True):
        stages = [
            x._replace(arrays=landscape.moved(np, x.arrays, along.get(x.name, {}), point))
            for x in policy.stages
        ]
        seeds, rng = landscape.episode_seeds(0, "landscape 0", 2), generator(0, "landscape 0")
        expected = play(alone, replace(policy, stages=tuple(stages)), seeds, rng).returns
        np.testing.assert_allclose(earned, expected, rtol=1e-4)


def test_ruggedness_is_free_of_sampling_noise():
    rng, line = np.random.default_rng(0), np.linspace(0, 1, 41)
    slope, bumps = np.add.outer(line, line).ravel(), 0.02 * rng.standard_normal(41 * 41)
    noise = 0.04 * rng.standard_normal((41 * 41, 8))
    smooth, rugged = (landscape.surface((slope + x)[:, None] + noise) for x in (0, bumps))
    assert smooth["ruggedness"] is None
    assert rugged["ruggedness"] * rugged["range"] == pytest.approx(0.02 * 6**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("gradient", {}, "Did you mean 'gradients'"),
        ("gradients", {"grid": 5}, "belongs to the landscape"),
        ("landscape", {"grid": 4}, "must be odd"),
        ("landscape", {"at_return": [5]}, "never reached a return of 5"),
    ],
)
def test_mistakes_are_named(run, kind, options, message):
    with pytest.raises(UsageError, match=message):
        etude.analyze(kind, run, task=LinearQuadratic, **options)
