"""MyoSuite's own environments, through the Gymnasium adapter."""

import gymnasium
import numpy as np
import pytest
from probes import train

import etude
from etude.bodies.catalogue import make_task

ELBOW = "myoElbowPose1D6MRandom-v0"


def scored_both_ways(name, actions, workers=0):
    """Each copy's first score in etude, and the `info` of the same steps in MyoSuite alone."""
    copies, scores, paths = actions.shape[1], {}, []
    with make_task(name, copies, 2, workers) as task:
        task.reset(range(copies))
        for step in map(task.step, actions):
            scores = (
                dict(zip(np.flatnonzero(step.ended), step.score[step.ended], strict=True)) | scores
            )
            if len(scores) == copies:
                break
    env = gymnasium.make(name)
    for copy in range(copies):
        env.reset(seed=copy)
        paths.append([])
        for action in actions[:, copy]:
            *_, terminated, truncated, info = env.step(action)
            paths[-1].append(info["solved"])
            if terminated or truncated:
                break
    return [scores[x] for x in range(copies)], paths, env.unwrapped


@pytest.mark.parametrize("workers", [0, 1])
def test_the_score_is_myosuites_own(workers):
    actions = np.repeat(np.random.default_rng(0).uniform(-1, 1, (10, 6, 6)), 10, 0).astype("f")
    scores, paths, env = scored_both_ways(ELBOW, actions, workers)
    theirs = [env.evaluate_success([{"env_infos": {"solved": np.array(x)}}]) / 100 for x in paths]
    assert scores == theirs and set(scores) == {0, 1}


def test_a_body_that_falls_through_its_goal_has_not_succeeded():
    scores, (solved,), _ = scored_both_ways("myoLegStandRandom-v0", -np.ones((150, 1, 80), "f"))
    assert sum(solved) > 5 and scores == [0]


def test_a_success_that_ends_the_episode_scores_in_full(monkeypatch):
    with make_task("myoChallengeSoccerP1-v0", 1) as task:
        task.reset([0])
        monkeypatch.setattr(type(task.simulators()[0]), "_goal_scored_condition", lambda _: True)
        step = task.step(np.zeros((1, len(task.actions.names)), "f"))
    assert step.ended[0] and step.score[0] == 1 and task.binary_score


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
