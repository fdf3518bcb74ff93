"""Synergies of policies: signals, the score that survives, and the task-weighted method."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import probes
import pytest
from probes import Steering, steering_expert

import etude
from etude import UsageError
from etude.analysis.survival import projected
from etude.bodies.arm import ArmReach
from etude.bodies.baoding import BaodingP1
from etude.core.decoding import action_stages
from etude.core.stages import apply_stage


def test_variance_is_not_skill_and_the_task_method_knows():
    options = {"task": Steering, "episodes": 50, "quiet": True}
    pca = etude.synergies(steering_expert(), method="pca", **options)
    assert pca.count == 2 and pca.r2 > 0.9 and pca.findings["survival"]["kept"] < 0.3
    assert etude.synergies(steering_expert(), method="pca", rule="score", **options).count == 3
    found = etude.synergies(steering_expert(), **options)
    assert (found.method, found.count) == ("task", 1) and found.findings["survival"]["kept"] > 0.9
    assert abs(found.weights[0, 0]) > 0.9 and found.r2 < 0.1


@pytest.mark.parametrize(
    ("signal", "method", "count"),
    [
        ("action", "ica", 14),
        ("excitation", "pca", 14),
        ("excitation", "nmf", 14),
        ("hidden1", "pca", 16),
    ],
)
def test_a_whole_basis_changes_nothing(arm_run, signal, method, count):
    found = etude.synergies(arm_run, signal=signal, method=method, count=count, episodes=4)
    if method == "nmf":  # it only comes near to a whole basis
        found = replace(found, weights=np.eye(14)[::-1])
    recording, policy = etude.record(arm_run, episodes=1), arm_run.policy
    through = projected(policy, found, ArmReach(1))
    actions, _ = through(recording["observation"], through.reset())
    np.testing.assert_allclose(actions, recording["action"], atol=1e-4)
    assert found.names == recording.names[signal]


def test_a_recording_serves_and_defaults_follow_the_signal(arm_run):
    recording = etude.record(arm_run, episodes=3, out="r.safetensors")
    found = etude.synergies("r.safetensors", signal="activation", count=2)
    assert found.method == "nmf" and found.activations.shape == (150, 2)
    assert etude.synergies(recording, method="nmf", count=2).signal == "activation"
    assert etude.synergies(recording, signal="position", columns="shoulder*").names == (
        "shoulder_swing",
        "shoulder_lift",
    )
    with pytest.raises(UsageError, match=r"Unknown signal 'hiden1'.*hidden1"):
        etude.synergies(recording, signal="hiden1")


def test_a_comparison_takes_the_other_sides_signal(arm_run):
    recording = etude.record(arm_run, episodes=3)
    theirs = etude.synergies(recording, signal="excitation", count=2)
    found = etude.synergies(recording, count=2, compare=theirs)
    assert found.signal == "excitation" and found.findings["comparison"]["cosine"] > 0.999
    with pytest.raises(UsageError, match="same --signal"):
        etude.synergies(recording, signal="action", count=2, compare=theirs)


def test_a_saturated_action_has_its_true_excitation():
    task = BaodingP1(1)
    rows = np.random.default_rng(0).random((50, 39))
    found = replace(etude.synergies(rows, method="pca", count=39), names=task.actions.names)
    encoder, decoder = action_stages(found, task)
    actions = np.linspace(-1, 1, 39, dtype="f")
    np.testing.assert_allclose(
        found.decode(apply_stage(encoder, actions)), task.controls(actions), atol=1e-5
    )
    np.testing.assert_allclose(
        apply_stage(decoder, apply_stage(encoder, actions)), actions, atol=1e-3
    )


def test_joint_motion_leaves_out_the_balls():
    found = etude.synergies("baoding-p1", signal="velocity", episodes=1)
    assert len(found.names) == 23 and "ball1" in found.findings["notes"][0]


def test_snapshots_lead_to_the_kept_policys_synergies(arm_run):
    options = {"method": "pca", "count": 3, "episodes": 4, "quiet": True}
    found = etude.synergies(arm_run, snapshots=True, out="s.safetensors", **options)
    rows = {row["steps"]: row for row in found.findings["snapshots"]}
    assert list(rows) == list(arm_run.snapshots)
    assert rows[arm_run.result["best_at"]]["cosine"] == pytest.approx(1) and rows[0]["cosine"] < 0.9
    assert len(Path("s.groups.csv").read_text().splitlines()) == 1 + 3 * len(rows)
    assert Path("s.html").read_text().count("<img") == 4


def test_the_command_prints_count_and_r2(arm_run):
    arguments = ["--method", "pca", "--count", 3, "--episodes", 2, "--json"]
    result = json.loads(probes.command("synergies", arm_run.path, *arguments).communicate()[0])
    expected = etude.synergies(arm_run, method="pca", count=3, episodes=2)
    assert (result["count"], result["r2"]) == (3, pytest.approx(expected.r2))
