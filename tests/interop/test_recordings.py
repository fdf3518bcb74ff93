import json
from pathlib import Path

import gymnasium
import minari
import numpy as np
import probes
import pytest

import etude
from etude import UsageError
from etude.bodies.catalogue import make_task
from etude.core.seeds import episode_seeds
from etude.core.stages import last_stage, linear_stage


@pytest.fixture(autouse=True)
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


@pytest.mark.parametrize(("out", "format"), [("r.csv", None), ("reach-v0", "minari")])
def test_a_recording_comes_back_whole_and_serves_the_analyses(arm_run, out, format):
    played = etude.record(arm_run, episodes=3, out=out, format=format)
    back = etude.load(out)
    assert (back.lengths, back.dt, back.names) == (played.lengths, played.dt, played.names)
    for name, values in played.signals.items():
        np.testing.assert_array_equal(back[name].astype(values.dtype), values)
    options = {"signal": "activation", "count": 3, "method": "pca"}
    assert etude.synergies(out, **options).r2 == pytest.approx(
        etude.synergies(played, **options).r2
    )
    ours, theirs = (etude.segment(x, columns=["qpos.*"])["segments"] for x in (out, played))
    assert ours == [x | {"file": out} for x in theirs]


def test_an_exported_dataset_and_one_of_a_task_file_replay_on_their_env_specs():
    stored = Path(__file__).parents[1] / "stored/1"
    etude.record(stored / "sac", episodes=1, parameters={"g": 3}, out="r.safetensors")
    etude.export("r.safetensors", out="exported-v0", format="minari")
    etude.record(stored / "own", episodes=1, out="own-v0", format="minari")
    for dataset in map(minari.load_dataset, ("exported-v0", "own-v0")):
        with dataset.recover_environment() as env:
            assert env.action_space == dataset.action_space
            seen = [env.reset(seed=episode_seeds(0, "play", 1)[0])[0]]
            seen += [env.step(action)[0] for action in dataset[0].actions]
        np.testing.assert_allclose(seen, dataset[0].observations, atol=1e-4)
    with pytest.raises(UsageError, match="not of CartPole-v1"):
        etude.export(
            stored / "sac/recording.safetensors", out="x-v0", format="minari", task="CartPole-v1"
        )


def test_minari_reads_what_was_written():
    played = etude.record(
        probes.train("CartPole-v1", steps=64), episodes=3, out="cart-v1", format="minari"
    )
    dataset = minari.load_dataset("cart-v1")
    assert dataset.action_space == gymnasium.spaces.Discrete(2)
    assert dataset.total_steps == sum(played.lengths)
    for episode, rows in zip(dataset, played.episodes("next_observation"), strict=True):
        np.testing.assert_array_equal(episode.observations[1:], rows)
        assert np.flatnonzero(episode.terminations | episode.truncations).tolist() == [
            len(rows) - 1
        ]


@pytest.mark.parametrize(
    ("task", "parameters"),
    [("Pendulum-v1", {"g": 3}), ("pinball", {}), ("Blackjack-v1", {}), ("Acrobot-v1", {})],
)
def test_minari_lists_a_dataset_and_replays_it_on_its_env_spec(task, parameters):
    with make_task(task, 1) as body:
        constant = np.zeros((len(body.observations.names), 1)), np.ones(1)
        stages = linear_stage("sample", *constant), last_stage(body.actions, False)
        policy = etude.Policy.on(body, stages, parameters)
    with pytest.raises(UsageError, match="mine-v0"):
        etude.record(policy, episodes=1, out="mine", format="minari")
    etude.record(policy, episodes=1, out="lab/mine-v0", format="minari")
    assert list(minari.list_local_datasets()) == ["lab/mine-v0"]
    dataset = minari.load_dataset("lab/mine-v0")
    with dataset.recover_environment() as env:
        assert env.action_space == dataset.action_space
        seen = [env.reset(seed=episode_seeds(0, "play", 1)[0])[0]]
        seen += [env.step(action)[0] for action in dataset[0].actions[:50]]
    np.testing.assert_allclose(seen, dataset[0].observations[:51], atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_a_dataset_that_minari_collected():
    env, first = minari.DataCollector(gymnasium.make("Pendulum-v1", max_episode_steps=5)), []
    for seed in range(2):
        first.append(env.reset(seed=seed)[0])
        rewards = [env.step(np.ones(1, "f"))[1] for _ in range(5)]
    env.create_dataset("swing-v0")
    back = etude.load("swing-v0")
    assert (back.lengths, back.task) == ((5, 5), "Pendulum-v1")
    np.testing.assert_allclose(back["observation"][::5], first)
    np.testing.assert_allclose(back["reward"][5:, 0], rewards)

    about = json.loads((file := Path("swing-v0/data/metadata.json")).read_text())
    file.write_text(json.dumps({k: x for k, x in about.items() if k != "action_space"}))
    with pytest.raises(UsageError, match="run the code"):
        etude.load("swing-v0")


def test_a_table_of_the_users_own():
    Path("t.csv").write_text(
        "My log\nTrial;Time (ms);x;action_1;Reward\n1;0;0,5;1;0\n1;20;0,6;1;0\n2;0;0,7;0;1\n"
    )
    back = etude.load("t.csv")
    assert (back.lengths, back.dt) == ((2, 1), 0.02)
    assert back.names == {"observation": ("x",), "action": ("action_1",), "reward": ("reward",)}
    assert back["observation"][:, 0].tolist() == [0.5, 0.6, 0.7]


def test_only_a_recording_is_ever_replaced(arm_run):
    Path("mine.csv").write_text("a,b\n1,2\n")
    for _ in range(2):
        etude.record(arm_run, episodes=1, out="r.csv")
    etude.export("r.csv", out="set-v0", format="minari")
    for options in ({"out": "mine.csv"}, {"out": "r.csv"}, {"out": "set-v0", "format": "minari"}):
        with pytest.raises(UsageError, match="overwr"):
            etude.export("r.csv", **options)
    assert Path("mine.csv").read_text() == "a,b\n1,2\n"


def test_an_option_that_would_do_nothing_is_refused(arm_run):
    with pytest.raises(UsageError, match="Give --out"):
        etude.record(arm_run, format="csv")
    with pytest.raises(UsageError, match="only for ONNX"):
        etude.export(arm_run, out="board", format="tensorboard", task="arm-reach")
