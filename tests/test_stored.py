"""Files written by each released format version, which must open whole for ever."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import etude

STORED = Path(__file__).parent / "stored"
RUNS = sorted(x.parent for x in STORED.glob("*/*/recording.safetensors"))
stored = pytest.mark.parametrize("folder", RUNS, ids=lambda x: f"{x.parent.name} {x.name}")


@stored
def test_a_stored_policy_acts_as_it_did(folder):
    policy, recording = etude.load(folder), etude.Recording.load(folder / "recording.safetensors")
    memory = policy.reset()
    for observation, expected in zip(recording["observation"], recording["action"], strict=True):
        action, memory = policy(observation, memory)
        np.testing.assert_allclose(action, expected, atol=1e-5)


@pytest.mark.parametrize(
    "folder", [x for x in RUNS if x.name not in ("rig", "chain")], ids=lambda x: x.name
)
def test_a_stored_run_resumes_and_reports(folder):
    shutil.copytree(folder, "run")
    run = etude.resume("run", steps=256, quiet=True)
    assert (run.result["resumed_from"], run.result["steps"]) == (128, 256)
    assert run.metrics["steps"].tolist() == [64, 128, 192, 256]
    assert run.report_file.exists()


@pytest.mark.parametrize("name", ["own", "walker"])
def test_a_stored_task_file_plays_the_episode_that_it_did(name):
    then = etude.load(STORED / "1" / name / "recording.safetensors")
    now = etude.record(STORED / "1" / name, episodes=1)
    assert (now.dt, now.names) == (then.dt, then.names)
    np.testing.assert_allclose(now["observation"], then["observation"], atol=1e-4)
    np.testing.assert_allclose(now["reward"], then["reward"], atol=1e-4)


def test_a_stored_policy_keeps_the_model_that_it_holds():
    shutil.copy(STORED / "1/own/policy.safetensors", "alone.safetensors")
    played = etude.record("alone.safetensors", episodes=1)
    assert etude.load(STORED / "1/own/recording.csv").names == played.names


def test_a_stored_walker_resumes_on_its_own_task_file_as_it_was_trained():
    shutil.copytree(STORED / "1/walker", "run")
    shutil.unpack_archive("run/inputs/task.zip", "files")
    assert etude.resume("run", task="files/task.toml", steps=192, quiet=True, report=False).finished


def test_a_stored_chain_resumes_on_its_own_layout():
    shutil.copytree(STORED / "1/chain", "run")
    before = etude.Run("run").result
    after = etude.resume("run", steps=3000, quiet=True, report=False).result
    assert after["resumed_from"] == before["steps"] and after["successes"] > before["successes"]


def test_a_stored_rig_takes_another_log():
    shutil.copytree(STORED / "1/rig", "run")
    log = etude.tell("run", STORED / "1/rig/next.csv", quiet=True, threads=1).metrics
    assert log["trials"].tolist() == [1, 2] and log["model_error"][1] < 0.5


def test_a_stored_repertoire_answers_as_it_did_and_resumes():
    shutil.copytree(STORED / "1/repertoire", "run")
    answers = np.loadtxt("run/answers.csv", delimiter=",")
    np.testing.assert_allclose(etude.load("run").reach(answers[:, :2]), answers[:, 2:], atol=1e-6)
    with etude.Explorer("run") as explorer:
        explorer.tell(parameters := explorer.ask(), parameters[:2] * parameters[2])
    assert explorer.run.result["movements"] == 31
