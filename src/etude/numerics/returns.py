"""Returns and advantages along trajectories. Every array is (T, copies).

Step t leads from state s_t to s'_t with reward r_t. `terminated` means that nothing follows s'_t.
`ended` means that step t + 1 is in another episode, for that or any other reason. A step that
is not `valid` never happened; it always ends its episode.
"""

import numpy as np

from etude.numerics.arrays import Array


def advantages(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    ended: Array,
    valid: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016), from V(s_t) and V(s'_t)."""
    advantage = valid * (reward + gamma * ~terminated * next_value - value)
    carried = gamma * gae_lambda * ~ended
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += carried[t] * advantage[t + 1]
    return advantage


def n_step_returns(
    reward: Array, terminated: Array, ended: Array, valid: Array, gamma: float, n: int
) -> tuple[Array, Array, Array]:
    """Look up to n steps ahead from each of the first T - n + 1 steps, within its episode.

    Returns the discounted sum of rewards, the last step k that it includes, and the discount
    owed to the value of s'_k, which is 0 if that step terminated.
    """
    length = len(reward) - n + 1
    total, taken = reward[:length].copy(), np.ones(reward[:length].shape, int)
    going, dead = ~ended[:length], terminated[:length].copy()
    for k in range(1, n):
        ahead = slice(k, k + length)
        going = going & valid[ahead]
        total += going * gamma**k * reward[ahead]
        taken += going
        dead |= going & terminated[ahead]
        going = going & ~ended[ahead]
    return total, np.arange(length)[:, None] + taken - 1, ~dead * gamma**taken


def running_sums(values: Array, ended: Array, start: Array, gamma: Array) -> tuple[Array, Array]:
    """x_t = gamma x_(t-1) + values_t, restarted with each episode; and where to continue from."""
    sums = np.empty(values.shape)
    for t in range(len(values)):
        sums[t] = gamma * start + values[t]
        start = np.where(ended[t], 0.0, sums[t])
    return sums, start
