"""The yardstick that etude and its peers share: Gymnasium's and MyoSuite's own environments."""

from collections.abc import Callable

import gymnasium
import numpy as np

EPISODES = 10
SEED = 90_000
BAODING = {
    "baoding-p1": "myoChallengeBaodingP1-v1",
    "baoding-p1-aligned": "myoChallengeBaodingP1-v1",
    "baoding-p2": "myoChallengeBaodingP2-v1",
}
_POOLS: dict[str, list[gymnasium.Env]] = {}
"""Environments are kept, since MyoSuite's are slow to make."""


def is_myosuite(task: str) -> bool:
    return task in BAODING or task.startswith("myo")


def make(task: str) -> gymnasium.Env:
    if is_myosuite(task):
        import myosuite  # noqa: F401
    env = gymnasium.make(BAODING.get(task, task))
    if task.endswith("aligned"):  # as MyoSuite had it up to 1.2.2
        env.unwrapped.ball_1_starting_angle = 3 * np.pi / 4
        env.unwrapped.ball_2_starting_angle = -np.pi / 4
    return env


def outcome(
    task: str,
    act: Callable,
    episodes: int = EPISODES,
    noise: float = 0.0,
    sds: bool = False,
    first: int = 0,
) -> float:
    """The mean return of `act`, which maps a batch of observations to actions, over fixed episodes.

    On MyoSuite it is the share of the time limit's steps that were solved. With `sds`
    it is Baoding's return under the reward of Chiappa et al.: alive + 5 solved - distances.
    """
    pool, rng = _POOLS.setdefault(task, []), np.random.default_rng(SEED)
    pool += [make(task) for _ in range(episodes - len(pool))]
    envs = pool[:episodes]
    seen = np.array([env.reset(seed=SEED + first + i)[0] for i, env in enumerate(envs)])
    total, running = 0.0, dict(enumerate(envs))
    while running:
        actions = act(seen)
        actions = actions + noise * rng.standard_normal(actions.shape, np.float32)
        for i, env in list(running.items()):
            seen[i], reward, terminated, truncated, info = env.step(actions[i])
            if sds:
                reward = (not terminated) + 5 * info["solved"] + reward / 5
            elif is_myosuite(task):
                reward = info["solved"] / env.spec.max_episode_steps
            total += reward
            if terminated or truncated:
                del running[i]
    return round(float(total / episodes), 9)
