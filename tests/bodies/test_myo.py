"""MyoSuite's own environments, through the Gymnasium adapter."""

import gymnasium
import numpy as np
import pytest
from probes import train

import etude
from etude.bodies.catalogue import make_task

ELBOW = "myoElbowPose1D6MRandom-v0"


@pytest.mark.parametrize("workers", [0, 1])
def test_the_score_is_the_share_of_steps_solved(workers):
    actions = np.repeat(np.random.default_rng(0).uniform(-1, 1, (20, 4, 6)), 10, 0).astype("f")
    with make_task(ELBOW, 4, 2, workers) as task:
        task.reset(range(4))
        scores = [step.score for step in map(task.step, actions) if step.ended.all()]
    env, expected = gymnasium.make(ELBOW), np.zeros((2, 4))
    for copy in range(4):
        for k, episode in enumerate(np.split(actions[:, copy], 2)):
            env.reset(seed=None if k else copy)
            expected[k, copy] = np.mean([env.step(action)[4]["solved"] for action in episode])
    assert task.scored and expected.any()
    np.testing.assert_array_equal(scores, expected)


def test_an_id_trains_with_settings_for_muscles_and_records_their_names():
    run = train(ELBOW, steps=512)
    assert run.config["algo"] == "sac" and run.config["persistence"] > 0
    assert 0 <= run.result["score"] <= 1
    recording = etude.record(run, episodes=1)
    muscles = ("TRIlong", "TRIlat", "TRImed", "BIClong", "BICshort", "BRA")
    assert recording.names["action"] == recording.names["activation"] == muscles
    np.testing.assert_allclose(recording["activation"], recording["observation"][:, 3:], atol=1e-6)


def test_pictures_show_the_goal_of_the_present_episode():
    with make_task("myoFingerReachRandom-v0", 1) as task:
        site = task.scene().model.site("IFtip_target").id
        for seed in (0, 1):
            seen = task.reset([seed])[0]
            target = seen[8:11] + seen[11:14]  # the fingertip, and the way from it to the target
            np.testing.assert_allclose(task.appearance()["site_pos"][site], target, atol=1e-6)


def test_the_time_limit_and_the_step_are_the_environments_own():
    with make_task(ELBOW, 1, cut=400) as task, make_task("myoElbowPoseTaskFixed-v0", 1) as other:
        assert (task.horizon, task.dt, other.dt) == (100, 0.02, 0.02)
