"""Whole skills, judged on Gymnasium's own environments."""

import gymnasium
import numpy as np
import probes
import pytest
from probes import train

import etude
from etude.bodies.catalogue import make_task
from etude.core.materials import Materials
from etude.methods.rl.ppo import PPO
from etude.methods.rl.settings import PPOSettings


def upstream_return(run, env, episodes=10):
    policy, total = etude.load(run), 0
    for seed in range(episodes):
        (observation, _), memory, over = env.reset(seed=seed), policy.reset(), False
        while not over:
            action, memory = policy(observation, memory)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_defaults_swing_the_pendulum_up(algo):
    run = etude.train("Pendulum-v1", algo=algo, quiet=True, report=False, threads=1)
    assert upstream_return(run, gymnasium.make("Pendulum-v1")) > -220


def test_the_defaults_balance_a_pole_with_discrete_actions():
    run = etude.train("CartPole-v1", steps=80_000, quiet=True, report=False, threads=1)
    assert upstream_return(run, gymnasium.make("CartPole-v1")) > 400


def test_choices_need_not_start_at_zero():
    assert upstream_return(train(probes.Choice, steps=1500), probes.Choice()) == 1


def test_only_a_recurrent_policy_remembers():
    settings = {"steps": 12_000, "learning_rate": 5e-3}
    recurrent = train(probes.Recall, net="lstm", memory=8, sequence=8, **settings)
    assert upstream_return(recurrent, probes.Recall(), 50) > -0.1
    assert upstream_return(train(probes.Recall, **settings), probes.Recall(), 50) < -0.35


@pytest.mark.parametrize("exploration", ["gaussian", "lattice"])
def test_minibatches_reproduce_the_policy_that_acted(exploration):
    """With no learning, every ratio is 1 only if each sequence starts from the right memory."""
    settings = PPOSettings(
        **probes.QUICK, net="lstm", sequence=4, exploration=exploration, learning_rate=1e-30
    )
    with make_task("Hopper-v5", 4) as task:
        learner = PPO(task, settings, Materials())
        state = learner.init()
        state.policy.weights[-1]["weight"] *= 100  # so that memory matters
        for _ in range(4):
            state, health = learner.step(state, 0.0)
            assert np.abs(health["kl"]).max() < 1e-6
        before = state.experience
        after, rollout, _ = learner.agent.collect(state.policy.weights, before, 0.0)
    inputs = learner.agent.normalise(np, learner.agent.normaliser(before.seen), rollout.observation)
    _, left = learner.replay_policy(
        state.policy.weights, inputs, before.memory, rollout.ended, rollout.sample
    )
    assert rollout.ended.any()
    memories = learner.memories(before.memory, np.array(left), rollout.ended)
    np.testing.assert_allclose(memories[-1], after.memory, atol=1e-5)
