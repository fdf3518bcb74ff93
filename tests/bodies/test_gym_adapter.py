import threading
from functools import partial

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from etude import UsageError
from etude.bodies.catalogue import make_task
from etude.core.errors import TrainingError

ZERO = np.zeros((2, 1), "f")


@pytest.mark.parametrize("mode", [*AutoresetMode, "single", "wrapped"])
def test_every_autoreset_convention_gives_the_same_transitions(mode):
    factory = {
        "single": probes.Counting,
        "wrapped": lambda: gymnasium.wrappers.Autoreset(probes.Counting()),
    }.get(mode, lambda: SyncVectorEnv([probes.Counting] * 2, autoreset_mode=mode))
    with make_task(factory, 2) as task:
        observation, seen = task.reset([0, 1]), []
        while len(seen) < 7:
            step = task.step(ZERO)
            if step.valid[0]:
                seen.append((observation[0, 0], step.reached[0, 0], step.reward[0], step.ended[0]))
            assert not step.terminated.any()
            observation = step.observation
    assert seen == ([(0, 1, 1, False), (1, 2, 1, False), (2, 3, 1, True)] * 3)[:7]


def test_an_undeclared_convention_is_not_guessed():
    envs = gymnasium.vector.VectorEnv()
    envs.num_envs, envs.metadata = 2, {}
    envs.single_observation_space = envs.single_action_space = spaces.Box(-1, 1, (1,))
    with pytest.raises(UsageError, match="autoreset_mode"):
        make_task(lambda: envs, 2)


def test_nested_observations_are_flattened_by_path_and_not_clipped():
    with make_task(probes.Nested, 1) as task:
        row = dict(zip(task.observations.names, task.reset([0])[0].tolist(), strict=True))
        secret = task.local.envs[0].secret
    assert row == {"a.flags.0": 1, "a.flags.1": 0, "b.0.0": 0, "b.0.1": 1, "b.0.2": 0} | {
        "b.1.0": secret,
        "b.1.1": 7,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action_space": spaces.Box(-np.inf, np.inf, (2,))}, "unbounded"),
        ({"action_space": spaces.Box(0, np.finfo("f").max, (2,))}, "unbounded"),
        ({"action_space": spaces.Box(0, np.inf, (2,), np.int32)}, "unbounded"),
        ({"action_space": spaces.Tuple([spaces.Discrete(2)])}, "Tuple space.*ActionWrapper"),
        ({"observation_space": spaces.Text(5)}, "Text space"),
        ({"observation_space": spaces.Box(0, 255, (96, 96, 3))}, "not images"),
        ({"observation_space": spaces.Box(0, 1, (4,))}, r"breaks its observation_space.*\(4,\)"),
    ],
)
def test_unusable_spaces_are_explained(change, message):
    with pytest.raises(UsageError, match=message):
        make_task(type("Odd", (probes.Constant,), change), 2).reset([0, 1])


def test_a_factory_must_make_new_environments():
    env = probes.Constant()
    with pytest.raises(UsageError, match="same environment every time"):
        make_task(lambda: env, 2)
    with pytest.raises(UsageError, match="function that makes a new environment"):
        make_task(env, 2)
    envs = SyncVectorEnv([probes.Constant] * 4)
    with pytest.raises(UsageError, match="same environment every time"):
        probes.train(lambda: envs)


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_statistics_that_would_be_lost_are_refused(name):
    def single():
        return gymnasium.wrappers.TimeLimit(getattr(gymnasium.wrappers, name)(probes.Constant()), 9)

    def vector():
        return getattr(gymnasium.wrappers.vector, name)(SyncVectorEnv([probes.Constant]))

    for factory in (single, vector, lambda: SyncVectorEnv([single])):
        with pytest.raises(UsageError, match=f"Remove the {name} wrapper"):
            make_task(factory, 2)


def test_the_old_gym_interface_is_explained():
    old = type("Old", (probes.Constant,), {"reset": lambda self, seed: np.zeros(1)})
    with pytest.raises(UsageError, match="reset must return"):
        make_task(old, 1).reset([0])


@pytest.mark.parametrize("task", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
def test_training_episodes_can_be_cut_short(task):
    run = probes.train(task, steps=64, cut_episodes=5)
    assert (run.metrics["length"].tolist(), run.result["length"]) == ([5], 200)


def test_a_worker_knows_what_was_registered_at_run_time():
    gymnasium.register("Late-v0", probes.Constant)
    with make_task(lambda: gymnasium.make("Late-v0"), 2, workers=1) as task:
        assert task.reset([0, 1]).shape == (2, 1)


def test_workers_change_nothing_but_speed():
    def episodes(workers):
        with make_task(lambda: gymnasium.make("Acrobot-v1"), 5, workers=workers) as task:
            assert len(task.workers) == workers
            start = task.reset(range(5))
            return start, [tuple(task.step(np.arange(5.0)[:, None] % 3)) for _ in range(5)]

    np.testing.assert_equal(episodes(2), episodes(0))


def test_only_slow_environments_get_workers(monkeypatch):
    for cost, expected in [(1e9, 0), (1e-9, 1)]:
        monkeypatch.setattr("etude.bodies.gym_adapter.WORTH_A_WORKER", cost)
        with make_task(probes.Constant, 4, threads=2, workers=None) as task:
            assert len(task.workers) == expected
    lock = threading.Lock()  # which cannot be sent to another process
    with make_task(lambda: lock and probes.Constant(), 4, threads=2, workers=None) as task:
        assert not task.workers and task.reset(range(4)).shape == (4, 1)


@pytest.mark.parametrize(
    ("fault", "message"), [("raise", r"(?s)Traceback.*motor caught fire"), ("exit", "status 3")]
)
def test_a_workers_failure_is_passed_on(fault, message):
    with make_task(partial(probes.Faulty, fault, after=30), 2, workers=1) as task:
        task.local.envs[0].left = 99
        task.reset([0, 1])
        with pytest.raises(TrainingError, match=message):
            for _ in range(31):
                task.step(ZERO)


@pytest.mark.parametrize("fault", ["observation", "reward"])
def test_a_non_finite_number_is_named(fault):
    with make_task(partial(probes.Faulty, fault, after=99), 2) as task:
        task.local.envs[0].left = 1
        task.reset([0, 1])
        task.step(ZERO)
        with pytest.raises(TrainingError, match=f"Copy 0 .* nan for .*{fault}.* 2 steps"):
            task.step(ZERO)
