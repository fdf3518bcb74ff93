"""The yardstick that etude and its peers share: returns on Gymnasium's own environments."""

from collections.abc import Callable

import gymnasium
import numpy as np

EPISODES = 10
SEED = 90_000


def mean_return(env_id: str, act: Callable[[np.ndarray], np.ndarray]) -> float:
    """Mean return of `act`, which maps a batch of observations to actions, over fixed episodes."""
    envs = gymnasium.make_vec(env_id, EPISODES, vectorization_mode="sync")
    observation, _ = envs.reset(seed=SEED)
    returns, running = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while running.any():
        observation, reward, terminated, truncated, _ = envs.step(act(observation))
        returns += reward * running
        running &= ~(terminated | truncated)
    envs.close()
    return float(returns.mean())
