"""The batched DeepMind Control tasks, step for step against dm_control's own."""

import importlib

import numpy as np
import pytest
from probes import train

from etude.bodies.dmc import TASKS


@pytest.fixture
def upstream(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    suite = importlib.import_module("dm_control.suite")

    def make(name, seed):
        env = suite.load(*name.split("-")[1:])
        env.task._random = np.random.default_rng(seed)  # it only draws uniform numbers
        return env

    return make


@pytest.mark.parametrize("kind", TASKS, ids=lambda kind: kind.name)
def test_same_episodes_from_the_same_seeds(kind, upstream):
    env, rng, paid = upstream(kind.name, 5), np.random.default_rng(0), 0
    with kind(2, threads=2) as task:
        flat = task.observations.flatten
        assert (task.dt, task.horizon) == (pytest.approx(env.control_timestep()), env._step_limit)
        np.testing.assert_allclose(task.reset([4, 5])[1], flat(env.reset().observation), atol=1e-5)
        for t in range(1100):
            if t % 8 == 0:
                action = rng.uniform(-1.1, 1.1, (2, len(task.actions.names)))
                # Contacts magnify rounding; and random play alone would never be paid in some.
                speeds = task.qvel[1] + rng.normal(0, 10, task.model.nv) * (t % 80 == 0)
                task.qvel[1] = env.physics.data.qvel[:] = speeds
                if "reacher" in kind.name and t % 80 == 40:
                    target = task.target[1] = task.finger[1, :2].copy()
                    env.physics.named.model.geom_pos["target", :2] = target
                    task.qvel[1] = env.physics.data.qvel[:] = 0
                env.physics.data.qpos[:] = task.qpos[1]
                env.physics.forward()
            step, expected = task.step(action), env.step(action[1])
            np.testing.assert_allclose(step.reached[1], flat(expected.observation), 1e-4, 1e-4)
            assert step.reward[1] == pytest.approx(expected.reward, abs=1e-6)
            assert step.ended[1] == expected.last() and not step.terminated.any()
            paid += expected.reward
            if expected.last():
                np.testing.assert_allclose(
                    step.observation[1], flat(env.reset().observation), atol=1e-5
                )
    assert paid > 0


def test_a_position_policy_acts_on_dm_controls_own_observations(upstream):
    policy = train(
        "dmc-walker-walk",
        steps=64,
        actions="position",
        targets="absolute",
        stiffness=3,
        damping=0.1,
        eval_episodes=1,
        test_episodes=1,
        evaluations=1,
    ).policy
    env = upstream("dmc-walker-walk", 0)
    action, _ = policy(env.reset().observation, policy.reset())
    aim = policy.trace(
        policy.observations.flatten(env.task.get_observation(env.physics)), policy.reset()
    )[0]["target"]
    error = env.physics.model.jnt_range[3:].mean(1) + aim - env.physics.data.qpos[3:]
    np.testing.assert_allclose(action, np.clip(3 * error, -1, 1), atol=1e-4)
