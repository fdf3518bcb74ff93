import base64
import json
import os
import pickle
import shutil
import zipfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import probes
import pytest
from probes import SHARED, needs_shared

import etude
from etude import UsageError
from etude.interop.pickles import numbers, unpickle

MADE = Path(__file__).parent / "checkpoints"
ZOO = SHARED / "sb3"


def imported(name, **options):
    normalizer = MADE / name / "vecnormalize.pkl"
    options.setdefault("normalizer", normalizer if normalizer.exists() else None)
    return etude.import_(MADE / name / "model.zip", **options)


def rewritten(change, name="ppo-sde"):
    with zipfile.ZipFile(MADE / name / "model.zip") as old, zipfile.ZipFile("new.zip", "w") as new:
        members = {x: old.read(x) for x in old.namelist()}
        for member, content in (members | change(members)).items():
            new.writestr(member, content)
    return "new.zip"


@pytest.mark.parametrize("name", sorted({x.name for x in MADE.iterdir()} - {"gelu"}))
def test_actions_are_the_librarys_own_over_an_episode(name):
    imported(name, out="policy.safetensors")
    policy, episode = etude.load("policy.safetensors"), dict(np.load(MADE / name / "episode.npz"))
    memory, expected = policy.reset(), episode.pop("actions")
    assert len(np.unique(expected)) > 1
    if name == "squash":  # the library would send actions beyond the bounds
        expected = expected.clip(policy.actions.low, policy.actions.high)
    for t, action in enumerate(expected):
        seen = (
            episode["vector"][t] if "vector" in episode else {k: x[t] for k, x in episode.items()}
        )
        mine, memory = policy(seen, memory)
        np.testing.assert_allclose(mine, action, atol=1e-5, rtol=0)
    explored = [policy(seen, memory, np.random.default_rng(k))[0] for k in range(300)]
    assert np.isfinite(explored).all()
    assert np.ptp(explored, axis=0).any() == (name not in ("td3", "ddpg"))


def test_what_cannot_be_imported_is_refused_by_name():
    with pytest.raises(UsageError, match="GELU"):
        imported("gelu", out="policy.safetensors")
    assert not list(Path().iterdir())


def placed(name, checkpoint, normalizer=None):
    for source, file in (("model.zip", checkpoint), ("vecnormalize.pkl", normalizer)):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(MADE / name / source, file)
    return checkpoint


@pytest.mark.parametrize("name", ["ppo", "ppo-dict", "sac", "ddpg"])
@pytest.mark.parametrize(
    "files",
    [
        ("Arm-v0_1/best_model.zip", "Arm-v0_1/Arm-v0/vecnormalize.pkl"),
        ("agent/Arm-v0.zip", "agent/Arm-v0/vecnormalize.pkl"),
        ("rl_model_90_steps.zip", "rl_model_vecnormalize_90_steps.pkl"),
        ("mine.zip", "statistics"),
    ],
)
def test_the_normaliser_is_found_where_tools_keep_it(name, files):
    found = etude.import_(placed(name, *files)).stages[0]
    np.testing.assert_equal(found.arrays, imported(name).stages[0].arrays)


@pytest.mark.parametrize("name", ["ppo", "sac", "ddpg"])
def test_a_missing_normaliser_is_noticed_and_anothers_is_not_taken(name):
    with pytest.raises(UsageError, match="was trained under VecNormalize"):
        etude.import_(placed(name, "model.zip"))
    placed("lstm", None, "other.pkl")
    with pytest.raises(UsageError, match=r"perhaps.*other\.pkl"):
        etude.import_("model.zip")
    assert etude.import_("model.zip", normalizer="none").stages[0].name == "hidden1"


@pytest.mark.parametrize(("raw", "refused"), [(300, True), (1e-4, True), (0.6, False)])
def test_a_change_of_scale_reveals_a_missing_normaliser(raw, refused):
    def change(members):
        data = json.loads(members["data"])
        box = pickle.loads(base64.b64decode(data["observation_space"][":serialized:"]))
        for name, value in {
            "observation_space": type(box)(-np.inf, np.inf, box.shape),
            "_last_obs": np.full((1, *box.shape), 0.5, "f"),
            "_last_original_obs": np.full((1, *box.shape), raw, "f"),
        }.items():
            data[name][":serialized:"] = base64.b64encode(pickle.dumps(value)).decode()
        return {"data": json.dumps(data)}

    with pytest.raises(UsageError, match="VecNormalize") if refused else nullcontext():
        etude.import_(rewritten(change, "td3"))


def test_a_normaliser_of_other_observations_casts_no_doubt():
    placed("ppo-dict", None, "other.pkl")
    assert etude.import_(placed("td3", "model.zip")).stages[0].kind != "normalise"


def test_the_zoos_settings_reveal_a_normaliser():
    config = Path("Arm-v0_1/Arm-v0/config.yml")
    config.parent.mkdir(parents=True)
    config.write_text("- - - normalize\n    - '{''norm_obs'': False, ''norm_reward'': True}'\n")
    etude.import_(placed("td3", "Arm-v0_1/best_model.zip"))
    config.write_text("- - - normalize\n    - true\n")
    with pytest.raises(UsageError, match="was trained under VecNormalize"):
        etude.import_("Arm-v0_1/best_model.zip")


def test_a_policy_counts_the_time_feature_for_itself():
    policy, episode = imported("timed", task="Pendulum-v1"), np.load(MADE / "timed/episode.npz")
    memory = policy.reset()
    for seen, action in zip(episode["vector"], episode["actions"], strict=True):
        mine, memory = policy(seen[:-1], memory)
        np.testing.assert_allclose(mine, action, atol=1e-5)
    later = etude.eval(imported("timed"), task="Pendulum-v1", episodes=2)
    assert later == etude.eval(policy, episodes=2)
    assert etude.export(policy, out="timed.onnx", episodes=1)["check"]["error"] < 1e-4


def test_mismatches_are_named():
    with pytest.raises(UsageError, match="normalises 4 observations under 'z'"):
        imported("ppo", normalizer=MADE / "ppo-dict/vecnormalize.pkl")
    with pytest.raises(UsageError, match="wrong shape for Pendulum-v1"):
        imported("ppo", task="Pendulum-v1")
    with pytest.raises(UsageError, match="imported without a task"):
        etude.eval(imported("ppo"))


class Bomb:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_in_the_files_is_run():
    def plant(members):
        data = json.loads(members["data"])
        options = pickle.dumps({"squash_output": True, "optimizer_class": Bomb()})
        data["policy_kwargs"] = {":type:": "", ":serialized:": base64.b64encode(options).decode()}
        return {"data": json.dumps(data)}

    assert etude.import_(rewritten(plant)).stages[-1].settings["squash"]
    Path("bomb.pkl").write_bytes(pickle.dumps(Bomb()))
    with pytest.raises(UsageError, match="not a Stable-Baselines3 VecNormalize"):
        imported("ppo", normalizer="bomb.pkl")
    with pytest.raises(UsageError, match="damaged"):
        etude.import_(rewritten(lambda _: {"policy.pth": pickle.dumps(Bomb())}))
    assert not Path("ran").exists()


def test_damaged_files_get_a_message():
    whole = (MADE / "ppo-sde/model.zip").read_bytes()
    for content in (b"", whole[: len(whole) // 2], whole[:200] + bytes(50) + whole[250:]):
        Path("bad.zip").write_bytes(content)
        with pytest.raises(UsageError, match="damaged"):
            etude.import_("bad.zip")
    with pytest.raises(ValueError, match="more objects"):
        unpickle(b"\x80\x02Nr\xff\xff\xff\x7f.")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickled_arrays_are_read_as_numpy_reads_them(protocol):
    grid = np.arange(6.0).reshape(2, 3)
    for value in (grid, np.asfortranarray(grid), grid.astype(">f4"), np.float32(2.5), np.int64(7)):
        np.testing.assert_equal(numbers(unpickle(pickle.dumps(value, protocol))), value)


def test_the_command_needs_no_pytorch_and_overwrites_only_policies():
    shutil.copy(MADE / "ppo-sde/model.zip", "model.zip")
    done = probes.command("import", "model.zip", "--out", "p.safetensors", "--json").communicate()
    assert json.loads(done[0])["actions"] == 2
    with pytest.raises(UsageError, match="is not a policy"):
        etude.import_("model.zip", out="model.zip")


@needs_shared
@pytest.mark.parametrize(
    ("file", "normalizer", "task", "published"),
    [
        ("ppo-Hopper-v3/Hopper-v3.zip", "ppo-Hopper-v3/vecnormalize.pkl", "Hopper-v5", 2410),
        ("ppo-Pendulum-v1/Pendulum-v1.zip", None, "Pendulum-v1", -172),
        ("sac-Pendulum-v1/Pendulum-v1.zip", None, "Pendulum-v1", -157),
    ],
)
def test_the_zoos_agents_earn_their_published_returns(file, normalizer, task, published):
    policy = etude.import_(ZOO / file, normalizer=normalizer and ZOO / normalizer, task=task)
    earned = etude.eval(policy, episodes=4 if normalizer else 400)["return"]
    assert earned == pytest.approx(published, rel=0.15)


@needs_shared
def test_the_published_baoding_expert_turns_the_balls():
    files = ZOO / "baoding/phase1_final.zip", ZOO / "baoding/normalized_env_phase1_final"
    policy = etude.import_(files[0], normalizer=files[1], task="baoding-p1-aligned")
    assert etude.eval(policy, episodes=6, noise=0.03)["score"] > 0.5
