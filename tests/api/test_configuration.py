from pathlib import Path

import numpy as np
import pytest

import etude
from etude import UsageError
from etude.api.configuration import new_plan, read_config


def test_later_layers_win():
    recommended = {"algo": "sac", "gamma": 0.5, "envs": 2, "sac": {"envs": 3}, "ppo": {"envs": 4}}
    assert new_plan("x", recommended, {}).settings.envs == 3
    plan = new_plan("x", recommended, {"gamma": np.float32(0.25), "steps": 1e4})
    assert (plan.algo, plan.settings.gamma, plan.settings.steps) == ("sac", 0.25, 10_000)
    assert new_plan("x", recommended, {"algo": "ppo"}).settings.envs == 4
    assert new_plan("x", recommended, {"net": "lstm"}).algo == "ppo"


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("arm-rech", {}, "Did you mean 'arm-reach'.*Hopper-v5.*CartPole-v1"),
        ("nowhere:Env-v0", {}, "Could not import 'nowhere'"),
        ("probes:Unbounded-v0", {}, "unbounded action space"),
        ("CartPole-v1", {"algo": "sac"}, 'discrete. Use algo "ppo"'),
        ("CartPole-v1", {"exploration": "lattice"}, "no effect: the actions are discrete"),
        ("arm-reach", {"algo": "dqn"}, "Choose from: ppo, sac"),
        ("arm-reach", {"gama": 0.9}, "Did you mean 'gamma'"),
        ("arm-reach", {"ppo": {"gamma": 0.9}}, "top level"),
        ("arm-reach", {"algo": "ppo", "tau": 0.1}, "setting of sac"),
        ("Pendulum-v1", {"n_step": 3}, 'setting of sac, and this run uses ppo.*algo "sac"'),
        ("baoding-p1", {"epochs": 3}, "setting of ppo, and this run uses sac"),
        ("pinball", {"hidden": 8}, "setting of ppo, and this run uses chain"),
        ("arm-reach", {"algo": "sac", "net": "lstm"}, "no recurrent form"),
        ("arm-reach", {"memory": 8}, "no effect"),
        ("arm-reach", {"net": "gru"}, "Choose from: mlp, lstm"),
        ("arm-reach", {"net": "lstm", "sequence": 7}, "must divide"),
        ("arm-reach", {"minibatch": 1}, "at least 2"),
        ("arm-reach", {"gamma": 1.5}, "at most 1"),
        ("arm-reach", {"gamma": "0,9"}, "finite number"),
        ("arm-reach", {"minutes": float("nan")}, "finite number"),
        ("arm-reach", {"steps": 0}, "at least 1"),
        ("arm-reach", {"envs": 2.5}, "whole number"),
        ("arm-reach", {"envs": True}, "finite number"),
        ("arm-reach", {"envs": 16_000, "rollout": 60_000}, "GB of memory"),
        ("arm-reach", {"algo": "sac", "buffer": 10**8}, "GB of memory"),
        ("arm-reach", {"practice": 0.5}, "no cheaper physics"),
        ("arm-reach", {"workers": 2, "threads": 1}, "Lower workers"),
        ("arm-reach", {"hide": "speed*"}, "Choose from: qpos"),
        ("arm-reach", {"hide": "*"}, "every observation"),
        ("arm-reach", {"parameters": {"sprea": 1}}, "Choose from: spread"),
        ("arm-reach", {"training_parameters": {"spread": 2}}, "at most 1"),
        ("arm-reach", {"shaping": {"speed": 1}}, "Choose from: reward, alive, effort"),
        ("arm-reach", {"shaping": {"reward": 0}}, "nothing to learn"),
        ("arm-reach", {"preset": "sds"}, "Unknown preset for arm-reach"),
        ("baoding-p1", {"parameters": {"period_min": 8}}, r"period_min \(8\) is above period_max"),
        ("myoElbowPose1D6MRandm-v0", {}, "Did you mean 'myoElbowPose1D6MRandom-v0'"),
        ("CartPole-v1", {"archive": 0.5}, "cannot be saved"),
        ("arm-reach", {"archive": 0.5, "cut_episodes": 10}, "too short for an archive"),
        ("CartPole-v1", {"shaping": {"effort": -1}}, "have no size"),
        ("CartPole-v1", {"eval_noise": 0.1}, "no effect"),
        ("arm-reach", {"config": "absent.toml"}, "no settings file at absent.toml"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(task, settings, message):
    with pytest.raises(UsageError, match=message):
        etude.train(task, **settings)
    assert not list(Path().iterdir())


def test_a_config_file_as_windows_saves_it():
    Path("a.toml").write_bytes(b'\xef\xbb\xbf# mine\r\n\r\nAlgo = "SAC"\r\nn-step = 5\r\n')
    assert read_config(Path("a.toml")) == {"algo": "sac", "n_step": 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps = 1\ngamma = 0,5", "line 2"),
        ("gamma = 0.5".encode("utf-16"), "Save it as UTF-8"),
        (b"seed = 1\nSeed = 2", "twice"),
        (b"format = 2", "Upgrade etude"),
        (b"a = " + b"[" * 10_000, "not valid TOML"),
        (b"#" * 2**21, "too large"),
    ],
    ids=["comma", "utf-16", "twice", "newer", "nested", "huge"],
)
def test_an_unreadable_config_file_is_explained(content, message):
    Path("a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_config(Path("a.toml"))
