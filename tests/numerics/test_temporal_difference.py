import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etude.methods.skills.entries import Entry, joined, with_entry
from etude.numerics import fourier
from etude.numerics.temporal_difference import GOAL, ONGOING, STATE, Rules, mind_for, respond

BOX = np.array([[0.0, 0.0], [1.0, 1.0]])


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(1, 4), st.booleans())
def test_features_are_the_cosines_of_their_frequencies(orders, coupling, products):
    orders, coupling = np.array(orders), min(coupling, len(orders))
    c = fourier.frequencies(orders, coupling)
    every = itertools.product(*(range(n + 1) for n in orders))
    assert sorted(map(tuple, c)) == [x for x in every if np.count_nonzero(x) <= coupling]
    z = np.random.default_rng(0).random((5, len(orders)))
    angles, box = np.pi * z[:, None] * c, np.array([[-1.0], [3.0]]).repeat(len(orders), 1)
    expected = np.cos(angles).prod(2) if products else np.cos(angles.sum(2))
    found = fourier.design(4 * z - 1, box, orders, coupling, products)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def flat(precedence=True):
    top = Entry.blank(BOX, np.array([2, 2]), 2, np.ones(2, bool))
    return top, joined([top], False, precedence, 100)


def rules_for(tree, step_size, gamma, decay, greedy=False):
    rates = np.ones((len(tree.target), 9), "f")
    return Rules(rates, step_size, 0.0, gamma, decay, (greedy, greedy), 0.0, np.inf, 0.0, 0.0)


def episode(tree, rules, states, rewards, luck):
    mind, actions = mind_for(tree), []
    for t, state in enumerate(states):
        row, standing = np.append(np.zeros(STATE), state), GOAL if t == len(rewards) else ONGOING
        actions.append(respond(tree, rules, mind, row, rewards[t - 1], standing, luck[t]))
    return actions[:-1]


@pytest.mark.parametrize("decay", [0.0, 0.7, 1.0])
def test_sarsa_equals_the_online_lambda_return_algorithm(decay):
    """Its forward view (van Seijen et al., 2016) redoes the whole episode at each step."""
    rng, (top, tree), gamma, alpha = np.random.default_rng(0), flat(), 0.9, 0.05
    states, rewards = rng.random((9, 2)), rng.normal(size=8)
    actions = episode(
        tree, rules_for(tree, alpha, gamma, decay), states, rewards, rng.random((9, 2))
    )
    x = [np.kron(np.eye(2)[a], f) for a, f in zip(actions, top.design(states, False), strict=False)]
    x, weights = [*x, np.zeros(18)], [np.zeros(18)]
    for horizon in range(1, 9):
        ahead = [weights[t] @ x[t + 1] for t in range(horizon)]
        targets = [ahead[-1]]
        for t in reversed(range(horizon)):
            targets.insert(0, rewards[t] + gamma * ((1 - decay) * ahead[t] + decay * targets[0]))
        w = np.zeros(18)
        for t in range(horizon):
            w = w + alpha * (targets[t] - w @ x[t]) * x[t]
        weights.append(w)
    assert len(set(actions)) == 2
    np.testing.assert_allclose(tree.weights[:18], weights[-1], atol=1e-5)


@pytest.mark.parametrize(("greedy", "expected"), [(True, 1.0), (False, 0.5)])
def test_q_learning_values_the_best_action_and_sarsa_those_taken(greedy, expected):
    """Of two random actions, the second earns its own number."""
    rng, (top, tree) = np.random.default_rng(0), flat()
    rules, states = rules_for(tree, 0.005, 1.0, 0.0, greedy), np.array([[0, 0], [1, 1], [1, 1.0]])
    for luck in rng.random((1000, 3, 2)):
        episode(tree, rules, states, [0.0, float(luck[1, 0] >= 0.5)], luck)
    values = top.design(states[:1], False) @ tree.weights[:18].reshape(2, 9).T
    np.testing.assert_allclose(values, expected, atol=0.15)


def test_the_top_level_learns_an_options_whole_discounted_reward():
    top, tree = flat(precedence=False)
    tree = with_entry(tree, 1, top, worth=1.0)
    states, rewards = np.full((4, 2), 0.3), [2.0, 3.0, 5.0]
    seen = top.design(states[:1], False)[0]
    episode(tree, rules_for(tree, 1 / (seen @ seen), 0.5, 0.0), states, rewards, np.ones((4, 2)))
    assert tree.weights[27:36] @ seen == pytest.approx(2 + 3 / 2 + 5 / 4)
