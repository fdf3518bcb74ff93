"""Files written by each released format version, which must open whole for ever."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import etude

RUNS = sorted(Path(__file__).parent.glob("stored/*/*/"))
stored = pytest.mark.parametrize("folder", RUNS, ids=lambda x: f"{x.parent.name} {x.name}")


@stored
def test_a_stored_policy_acts_as_it_did(folder):
    policy, recording = etude.load(folder), etude.Recording.load(folder / "recording.safetensors")
    memory = policy.reset()
    for observation, expected in zip(recording["observation"], recording["action"], strict=True):
        action, memory = policy(observation, memory)
        np.testing.assert_allclose(action, expected, atol=1e-5)


@stored
def test_a_stored_run_resumes_and_reports(folder):
    shutil.copytree(folder, "run")
    run = etude.resume("run", steps=256, quiet=True)
    assert (run.result["resumed_from"], run.result["steps"]) == (128, 256)
    assert run.metrics["steps"].tolist() == [64, 128, 192, 256]
    assert run.report_file.exists()
