"""A setting that would change nothing is refused, with the reason."""

from pathlib import Path
from typing import ClassVar

import probes
import pytest

import etude
from etude.bodies.pendulum import Pendulum

EXPERT = Path(__file__).parents[1] / "stored/1/sac"
ONE_UPDATE = {"algo": "sac", "envs": 1, "rollout": 1}


@pytest.mark.parametrize(
    ("task", "settings", "idle"),
    [
        ("Pendulum-v1", {"evaluations": 1}, {"finalists": 3}),
        ("Pendulum-v1", {}, {"cut_episodes": 400}),
        ("Pendulum-v1", {"hidden": (), "critic_hidden": ()}, {"activation": "relu"}),
        ("Pendulum-v1", {"gamma": 0}, {"gae_lambda": 0.5}),
        ("Pendulum-v1", {}, {"curriculum": [{"steps": 100, "episodes": 5}]}),
        ("Pendulum-v1", ONE_UPDATE, {"updates": 0.2}),
        ("Pendulum-v1", ONE_UPDATE | {"updates": 1}, {"policy_delay": 4}),
        ("Pendulum-v1", {"expert": EXPERT}, {"lead": 0.01}),
        ("Pendulum-v1", {"expert": EXPERT, "imitation": 1}, {"guidance": 0.2}),
        ("Pendulum-v1", {"algo": "pilco", "plans": 0}, {"caution": 2}),
        ("Pendulum-v1", {"algo": "pilco", "updates": 0}, {"step_size": 0.1}),
        ("CartPole-v1", {"algo": "pilco"}, {"vigour": 0.5}),
        ("planar-arm", {"algo": "explore"}, {"period": 20}),
        ("planar-arm", {"algo": "explore"}, {"variation": 0.2}),
        ("pinball", {}, {"goal_reward": 5}),
    ],
)
def test_a_setting_that_would_change_nothing_is_refused(task, settings, idle):
    with pytest.raises(etude.UsageError, match=f"'{next(iter(idle))}' would have no effect: "):
        etude.train(task, **settings, **idle, threads=1, minutes=0.01)
    assert not Path("runs").exists()


def test_a_recommended_value_is_accepted_from_a_runs_config():
    class Short(Pendulum):
        recommended: ClassVar = {"finalists": 3}

    run = probes.train(Short, steps=64, evaluations=1)
    again = etude.train(Short, config=run.config_file, quiet=True, report=False)
    assert again.result["return"] == run.result["return"]


def test_a_study_may_set_what_matters_in_only_some_of_its_runs():
    text = 'tasks = ["Pendulum-v1", "HalfCheetah-v5"]\n[settings]\ncut_episodes = 400'
    Path("s.toml").write_text(text)
    assert etude.study("s.toml", work=False, report=False)["done"] == 0
