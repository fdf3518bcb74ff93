import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import contents

import etude
from etude import UsageError

QUIET = {"quiet": True, "report": False, "threads": 1}


class Puck(gymnasium.Env):
    """A noise-free mass that starts anywhere, and is paid for being at 1. One column is 5."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Box(-2, 4, (1,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = np.array([self.np_random.uniform(-1, 1), 0, 5]), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[1] += 0.2 * action[0]
        self.state[0] += 0.2 * self.state[1]
        self.age, Puck.steps = self.age + 1, Puck.steps + 1
        return self.state.copy(), -((self.state[0] - 1) ** 2), False, self.age == 20, {}


def puck():
    return gymnasium.wrappers.TimeLimit(Puck(), 20)


def final_places(run):
    return np.array(etude.record(run, task=puck).episodes("observation"))[:, -1, 0]


def test_mc_pilcos_cart_pole_is_learned_from_12_s_and_reported():
    run = etude.pilco("cartpole-mc", quiet=True, threads=1, test_episodes=20)
    result, trials = run.result, etude.Recording.load(run.trials_file)
    assert (result["trials"], result["steps"], result["interaction_seconds"]) == (4, 240, 12)
    assert result["score"] > 0.9 and not result["misfits"]
    low, real, high = (
        trials.episodes(x)[-1] for x in ("predicted_low", "followed", "predicted_high")
    )
    assert np.mean((low <= real) & (real <= high)) > 0.7 and np.median(high - low) < 0.5
    assert result["next"]["cost"] == pytest.approx(-result["return"], abs=2)
    assert "Predicted, and what happened" in run.report_file.read_text()
    assert jnp.zeros(1).dtype == jnp.float32 and not jax.config.jax_enable_x64


def test_a_cost_is_learned_from_rewards_and_every_episode_is_counted():
    Puck.steps, options = 0, QUIET | {"eval_episodes": 0, "updates": 60, "plans": 0}
    whole = etude.pilco(puck, trials=3, **options)
    assert Puck.steps == whole.result["steps"] == 60
    np.testing.assert_allclose(final_places(whole), 1, atol=0.1)
    etude.pilco(puck, trials=2, out="halted", **options)
    resumed = etude.resume("halted", trials=3, task=puck, quiet=True, report=False, threads=2)
    np.testing.assert_equal(contents(resumed), contents(whole))


def test_a_users_cost_starts_and_first_controller():
    def cost(observation, action):
        return jnp.abs(observation[0] + 2)

    def starts(rng, count):
        return np.column_stack([rng.uniform(-1, 1, count), np.zeros(count), np.full(count, 5)])

    options = QUIET | {"cost": cost, "starts": starts, "updates": 60, "plans": 0}
    run = etude.pilco(puck, trials=3, first=lambda x: np.cos(9 * x[1]) - 2 * x[0], **options)
    trials = etude.Recording.load(run.trials_file)
    seen, sent = trials.episodes("observation")[0], trials.episodes("action")[0][:, 0]
    np.testing.assert_allclose(
        sent, (np.cos(9 * seen[:, 1]) - 2 * seen[:, 0]).clip(-2, 4), atol=1e-5
    )
    np.testing.assert_allclose(final_places(run), -2, atol=0.3)
    with pytest.raises(UsageError, match="cost is a Python function"):
        etude.resume(run, trials=4, task=puck)


def test_moment_matching_learns_as_well():
    goal = {"goal": {"observation.0": 1}, "widths": {"observation.0": 0.5}}
    goal["start"] = {"observation.0": (-1, 1)}
    run = etude.pilco(
        puck, trials=2, method="moments", policy="linear", updates=30, **goal, **QUIET
    )
    np.testing.assert_allclose(final_places(run), 1, atol=0.1)


def test_discrete_actions_and_episodes_that_end_early():
    def short():
        return gymnasium.make("CartPole-v1", max_episode_steps=60)

    run = etude.pilco(short, trials=4, updates=0, **QUIET)
    assert run.result["history"][0]["steps"] < 60 and run.result["return"] > 55


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        ("HalfCheetah-v5", {}, "23 observations and actions.*--algo sac"),
        ("cartpole-mc", {"angles": ["angel"]}, "Did you mean 'angle'"),
        ("cartpole-mc", {"safe": {"x": (1, -1)}}, "x needs two numbers, the lower first"),
        ("cartpole-mc", {"cost": lambda x, u: np.sin(x[0])}, "jax.numpy"),
        ("cartpole-mc", {"starts": lambda rng, n: np.zeros((n, 3))}, r"shape \(2, 4\)"),
        ("cartpole-mc", {"method": "moments", "policy": "local"}, "rbf or linear"),
        ("cartpole-mc", {"method": "moments", "plans": 3}, "no effect"),
        ("cartpole-mc", {"steps": 100}, "setting of ppo"),
        ("cartpole-mc", {"logs": ["a.csv"]}, "Only a rig"),
        ("cartpole-mc", {"delay": 50}, "in seconds"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(task, settings, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        etude.pilco(task, out="run", **settings)
    assert not list(tmp_path.iterdir())
