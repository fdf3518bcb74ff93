"""The batched Gymnasium tasks, step for step against Gymnasium's own."""

import gymnasium
import numpy as np
import pytest

from etude.bodies.catalogue import BUILT_IN, make_task

SHARED = [name for name in BUILT_IN if name in gymnasium.registry]


def test_all_six_are_covered():
    assert len(SHARED) == 6


@pytest.mark.parametrize("name", SHARED)
def test_same_episodes_from_the_same_seeds(name):
    seeds, rng = [3, 4], np.random.default_rng(0)
    envs = [gymnasium.make(name) for _ in seeds]
    with make_task(name, 2, threads=2) as task:
        assert (task.horizon, task.dt) == (envs[0].spec.max_episode_steps, envs[0].unwrapped.dt)
        np.testing.assert_array_equal(task.actions.high, envs[0].action_space.high)
        expected = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
        np.testing.assert_allclose(task.reset(seeds), expected, atol=1e-6)
        endings = 0
        for _ in range(1010):
            action = 1.1 * rng.uniform(
                task.actions.low, task.actions.high, (2, len(task.actions.low))
            )
            step = task.step(action)
            for i, env in enumerate(envs):
                observation, reward, terminated, truncated, _ = env.step(action[i])
                np.testing.assert_allclose(step.reached[i], observation, 1e-6, 1e-6)
                assert step.reward[i] == pytest.approx(reward, abs=1e-9)
                assert (step.terminated[i], step.ended[i]) == (terminated, terminated or truncated)
                if step.ended[i]:
                    endings += 1
                    np.testing.assert_allclose(step.observation[i], env.reset()[0], atol=1e-6)
        assert endings >= 2
