import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import probes
import pytest
from models import SERVOS, arm, written
from probes import train

import etude
from etude.core.stages import Stage, bounding_stage
from etude.interop import graphs

TESTS = Path(__file__).parent.parent
STORED = [TESTS / "stored/1" / x for x in ("coached", "lstm", "rig", "sac", "servo", "taught")]
CHECKPOINTS = ("lstm", "ppo-dict", "ppo-sde", "sac", "sac-sde", "silu")


def assert_acts_alike(policy, rows, tolerance=2e-4):
    """Two episodes side by side, each side with its own memory."""
    session = onnxruntime.InferenceSession("policy.onnx")
    ours = theirs = policy.reset(2)
    for pair in np.stack([rows, rows[::-1]], 1).astype("f"):
        action, ours = policy(pair, ours)
        given = {"observation": pair} | ({"memory": theirs} if ours.size else {})
        exported, *left = session.run(None, given)
        theirs = left[0] if left else theirs
        assert exported.shape == action.shape
        np.testing.assert_allclose(exported, action, atol=tolerance)


@pytest.mark.parametrize("folder", STORED, ids=lambda x: x.name)
def test_stored_policies_of_every_kind(folder):
    policy = etude.load(folder)
    if policy.stages[-1].settings.get("feedback") == "physics":
        with pytest.raises(etude.UsageError, match="every physics step"):
            etude.export(folder, out="policy.onnx")
        return
    assert etude.export(folder, out="policy.onnx", episodes=1)["check"]["error"] < 1e-4
    assert_acts_alike(policy, etude.load(folder / "recording.safetensors")["observation"])


def test_a_recurrent_expert_with_derived_features():
    found = etude.export("baoding-p2-lstm", out="policy.onnx", episodes=1)
    assert found["inputs"] == {"observation": ["batch", 86], "memory": ["batch", 537]}
    assert_acts_alike(
        etude.load("baoding-p2-lstm"),
        etude.record("baoding-p2-lstm", episodes=1)["observation"],
        2e-3,
    )
    about = onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map
    assert len(json.loads(about["etude"])["actions"]) == 39


def test_a_decoder_of_excitations(arm_run):
    synergies = etude.synergies(arm_run, signal="excitation", method="nmf", count=3, episodes=2)
    run = train("arm-reach", actions=synergies, residual=0.2, hide=["act.*"], steps=64)
    etude.export(run, out="policy.onnx", episodes=1)
    assert_acts_alike(run.policy, etude.record(run, episodes=1)["observation"])


@pytest.mark.parametrize("settings", [{"model": arm(SERVOS)}, {"actions": "position"}])
def test_controllers_of_a_users_model(settings):
    run = train(written(model=settings.pop("model", None)), steps=64, **settings)
    etude.export(run, out="policy.onnx", episodes=1)
    assert_acts_alike(run.policy, etude.record(run, episodes=1)["observation"], 1e-3)


@pytest.mark.parametrize("form", ["linear", "rbf", "local", "sequence"])
def test_each_form_of_pilco_with_its_clock_and_delay(form):
    rng, task = np.random.default_rng(0), probes.Steering
    arrays = {"plain": np.array([0, 1]), "cosines": np.array([2]), "sines": np.array([3])}
    arrays |= {
        "periods": np.array([0, 0, 2 * np.pi]),
        "differenced": np.array([2]),
        "idle": np.zeros(4),
    }
    shapes = {"turns": (8, 1), "scaling": (8, 2), "offset": 2, "log_lengths": 4, "centres": (5, 4)}
    shapes |= (
        {"heights": (5, 4), "gains": (5, 4, 4)}
        if form != "linear"
        else {"heights": 4, "gains": (4, 4)}
    )
    arrays |= {name: 0.3 * rng.normal(size=x) for name, x in shapes.items()} | {
        "times": np.arange(5.0)
    }
    stage = Stage("drive", "pilco", {"form": form, "choices": 0, "hold": 2, "lag": 1}, arrays)
    if form == "sequence":
        stage = Stage("drive", "sequence", {}, {"outputs": rng.uniform(-1, 1, (7, 4)).astype("f")})
    stages = (stage, bounding_stage("action", task.actions.low, task.actions.high, False))
    policy = etude.Policy("", task.observations, task.actions, stages)
    assert etude.export(policy, out="policy.onnx")["check"]["on"] == "random observations"
    assert_acts_alike(policy, rng.normal(size=(30, 4)))


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_imported_policies(name):
    folder = TESTS / "interop/checkpoints" / name
    normalizer = next(folder.glob("*.pkl"), "none")
    policy = etude.import_(folder / "model.zip", normalizer=normalizer)
    assert etude.export(policy, out="policy.onnx", episodes=1)["check"]["error"] < 1e-4


def test_nested_observations_go_in_as_they_are():
    run = train(probes.Nested, steps=64)
    etude.export(run, out="policy.onnx", task=probes.Nested)
    seen = probes.Nested().reset(seed=0)[0]
    parts = {"a.flags": seen["a"]["flags"], "b.0": seen["b"][0], "b.1": seen["b"][1]}
    given = {f"observation.{name}": np.array([x], "f") for name, x in parts.items()}
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(None, given)
    np.testing.assert_allclose(action[0], run.policy(seen, run.policy.reset())[0], atol=1e-5)


def test_a_discrete_action_comes_out_as_the_environment_takes_it():
    etude.export(run := train("CartPole-v1", steps=64), out="policy.onnx")
    rows = etude.record(run, episodes=3)["observation"]
    assert_acts_alike(run.policy, rows, 0)
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": rows[:1]})
    assert gymnasium.make("CartPole-v1").action_space.contains(action[0])


def test_a_model_that_differs_is_not_written(policy, monkeypatch):
    monkeypatch.setitem(graphs._PLAIN, "tanh", "Sin")
    with pytest.raises(etude.EtudeError, match="not written"):
        etude.export(policy, out="policy.onnx", episodes=1)
    assert not Path("policy.onnx").exists()


def test_what_cannot_be_exported_says_what_can():
    with pytest.raises(etude.UsageError, match="etude distill"):
        etude.export(TESTS / "stored/1/chain", out="policy.onnx")
    with pytest.raises(etude.UsageError, match="That is a repertoire"):
        etude.export(TESTS / "stored/1/repertoire", out="policy.onnx")
