import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from etude.numerics import layers
from etude.numerics.recurrence import lstm_sequence


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_orthogonal_matrices_have_the_given_gain(rng, shape):
    np.testing.assert_allclose(np.linalg.svdvals(layers.orthogonal(rng, *shape, 2.0)), 2, 1e-5)


def test_layer_norm_standardises_each_row(rng):
    weights = layers.init_dense(rng, 5, 32, 3.0, normed=True)
    y = layers.dense(np, weights, rng.normal(size=(4, 5)), "none")
    np.testing.assert_allclose([y.mean(1), y.std(1) - 1], 0, atol=1e-4)


def test_lstm_follows_the_textbook(rng):
    weights = layers.init_lstm(rng, 3, 4) | {"bias": rng.normal(size=16)}
    x, h, c = rng.normal(size=3), rng.normal(size=4), rng.normal(size=4)
    i, f, g, o = np.split(x @ weights["weight"] + h @ weights["recurrent"] + weights["bias"], 4)
    cell = expit(f) * c + expit(i) * np.tanh(g)
    _, memory = layers.lstm(np, weights, x, np.r_[h, c])
    np.testing.assert_allclose(memory, np.r_[expit(o) * np.tanh(cell), cell])


def test_sequences_and_their_gradients_match_stepping_with_resets(rng):
    weights = layers.init_lstm(rng, 3, 4)
    x, start, probe = (rng.normal(size=s).astype("f") for s in [(6, 5, 3), (5, 8), (6, 5, 4)])
    ended = rng.random((6, 5)) < 0.3

    def stepped(weights, x):
        memory, total, left = start, 0, []
        for t in range(6):
            hidden, memory = layers.lstm(jnp, weights, x[t], memory)
            left.append(memory)
            total, memory = total + (hidden * probe[t]).sum(), memory * ~ended[t, :, None]
        return total, jnp.stack(left)

    def scanned(weights, x):
        hidden, left = lstm_sequence(weights, x, start, ended)
        return (hidden * probe).sum(), left

    both = (jax.jit(jax.value_and_grad(f, (0, 1), has_aux=True)) for f in (stepped, scanned))
    for expected, found in zip(*(jax.tree.leaves(f(weights, x)) for f in both), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
