import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import etude
from etude import UsageError
from etude.core.files import read_arrays


def rewrite(source, change):
    header, arrays = read_arrays(source, "policy")
    change(header, arrays)
    safetensors.numpy.save_file(arrays, "changed", {"etude": json.dumps(header)})
    return "changed"


def test_it_is_deterministic_unless_given_a_generator(policy):
    observation, memory = np.ones(31), policy.reset()
    np.testing.assert_array_equal(policy(observation, memory)[0], policy(observation, memory)[0])
    noisy = policy(observation, memory, np.random.default_rng(0))[0]
    assert (noisy != policy(observation, memory)[0]).all()


def test_a_batch_acts_as_its_rows_do(policy):
    rows = np.random.default_rng(0).normal(size=(5, 31))
    singly = [policy(row, policy.reset())[0] for row in rows]
    np.testing.assert_allclose(policy(rows, policy.reset(5))[0], singly, atol=1e-6)


def test_memory_cannot_be_left_out(policy):
    with pytest.raises(UsageError, match=r"policy\.reset\(\)"):
        policy(np.ones(31), None)


def test_wrong_shapes_are_explained(policy):
    with pytest.raises(UsageError, match=r"shape \(31,\).*found shape \(17,\)"):
        policy(np.ones(17), policy.reset())
    with pytest.raises(UsageError, match=r"takes 31 observations.*shows 3 .*arm-reach"):
        etude.eval(policy, task="Pendulum-v1")


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_a_truncated_file_is_explained(arm_run, kept):
    Path("cut").write_bytes(arm_run.policy_file.read_bytes()[:kept])
    with pytest.raises(UsageError, match="truncated"):
        etude.load("cut")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: h.update(version=99), "Upgrade etude"),
        (lambda h, a: h.update(kind="chunk"), "is a chunk file"),
        (lambda h, a: h["policy"][0].update(kind="os.system"), "Unknown kind of stage.*lstm"),
        (lambda h, a: h.pop("actions"), "damaged"),
        (lambda h, a: a.update({"policy/hidden1/bias": np.zeros(3, "f")}), "damaged"),
        (lambda h, a: a["policy/hidden1/bias"].fill(np.nan), "not finite"),
    ],
)
def test_an_unusable_file_is_explained(arm_run, change, message):
    with pytest.raises(UsageError, match=message):
        etude.load(rewrite(arm_run.policy_file, change))


def test_loading_runs_no_code(arm_run, monkeypatch):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    Path("pickled").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(UsageError):
        etude.load("pickled")

    Path("stranger.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(UsageError, match="does not import a module because a file names it"):
        etude.eval(rewrite(arm_run.policy_file, lambda h, a: h.update(task="stranger:Env-v0")))
    assert not Path("ran").exists()


def test_a_policy_file_past_the_limits_is_refused_at_once(policy):
    with Path("huge.safetensors").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(UsageError, match="may be 2 at most"):
        etude.load("huge.safetensors")
    replace(policy, stages=policy.stages * 60).save("deep.safetensors")
    with pytest.raises(UsageError, match="the limit is 200"):
        etude.load("deep.safetensors")
