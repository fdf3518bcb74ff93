"""Learning inside synergies, through a projection, and from an expert."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import probes
import pytest
from probes import Steering, contents, steering_expert, train

import etude
from etude import UsageError
from etude.core.materials import Materials
from etude.core.stages import Stage
from etude.methods.rl.agent import Agent
from etude.methods.rl.settings import PPOSettings

LEARNERS = {
    "ppo": {"algo": "ppo"},
    "lstm": {"algo": "ppo", "net": "lstm", "memory": 8, "sequence": 4},
    "sac": {"algo": "sac", "warmup": 128, "updates": 0.25, "buffer": 2000},
}
both = pytest.mark.parametrize("learner", [LEARNERS["ppo"], LEARNERS["sac"]], ids=["ppo", "sac"])
every = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
EAGER = {"learning_rate": 1e-2, "gamma": 0.5, "test_episodes": 50, "eval_episodes": 20}


def principal(count, signal="action"):
    options = {"task": Steering, "method": "pca", "episodes": 50, "signal": signal}
    return etude.synergies(steering_expert(), count=count, **options)


def distill(expert, task, **settings):
    return etude.distill(expert, task=task, quiet=True, report=False, **probes.QUICK | settings)


@both
def test_a_novice_stays_inside_its_synergies_until_a_residual_opens(learner):
    useless = principal(2)  # they leave out the one action that earns
    inside = train(Steering, actions=useless, steps=1500, **learner | EAGER)
    moves = etude.record(inside, task=Steering, stochastic=True)["decoded"] - useless.mean
    np.testing.assert_allclose(moves @ useless.weights.T @ useless.weights, moves, atol=1e-5)
    freed = train(
        Steering, actions=useless, residual=0.3, steps=6000, evaluations=4, **learner | EAGER
    )
    assert inside.result["score"] < 0.5 and freed.result["score"] > 0.8
    reaches = [etude.load(x).stages[-3].arrays["high"][-1] for x in freed.snapshots.values()]
    assert reaches == pytest.approx([0, 0.15, 0.3, 0.3, 0.3], abs=0.01)


def test_synergies_of_muscles_give_their_excitations_in_any_column_order(arm_run):
    found = etude.synergies(arm_run, signal="excitation", count=3, episodes=4)
    backwards = {"weights": found.weights[:, ::-1], "sample": found.sample[:, ::-1]}
    run = train("arm-reach", steps=64, actions=replace(found, names=found.names[::-1], **backwards))
    recording = etude.record(run, episodes=1, stochastic=True)
    assert recording["synergy"].min() >= 0 and recording["sample"].shape[1] == 3
    np.testing.assert_allclose(
        recording["excitation"], found.decode(recording["synergy"]), atol=1e-4
    )


def test_synergies_that_do_not_fit_are_refused_before_anything_is_written(arm_run):
    etude.synergies(arm_run, method="pca", count=2, episodes=2, out="arm", report=False)
    hidden = etude.synergies(arm_run, signal="hidden1", count=2, episodes=2)
    for task, settings, message in (
        ("Hopper-v5", {"actions": "arm"}, "14 columns and Hopper-v5 has 3.*thigh.*deltoid_front"),
        ("CartPole-v1", {"actions": "arm"}, "discrete"),
        ("arm-reach", {"actions": hidden}, "--projection"),
        ("arm-reach", {"actions": "arm.weights.csv"}, "not a synergy file"),
        ("arm-reach", {"projection": hidden, "hidden": 8}, "16 values.*hidden1 has 8"),
        ("arm-reach", {"bottleneck": 2, "projection_after": "lstm"}, "Unknown layer"),
        ("arm-reach", {"residual": 0.1}, "no effect"),
        ("Hopper-v5", {"expert": arm_run}, "wrong shape"),
    ):
        with pytest.raises(UsageError, match=message):
            train(task, steps=64, out="run", **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("learner", "weights"),
    [(LEARNERS["sac"], "frozen"), (LEARNERS["lstm"], "frozen"), (LEARNERS["ppo"], "trainable")],
)
def test_a_projection_is_the_experts_and_moves_only_if_trainable(learner, weights, arm_run):
    found = etude.synergies(arm_run, signal="hidden1", count=5, episodes=4)
    settings = {"projection": found, "projection_weights": weights, "hidden": (16, 7)}
    run = train("arm-reach", steps=256, **learner | settings)
    recording = etude.record(run.snapshots[256], episodes=1)
    same = np.allclose(recording["projection"], found.encode(recording["hidden1"]), atol=1e-4)
    assert same == (weights == "frozen") and recording["hidden2"].shape[1] == 7


@pytest.mark.parametrize("after", ["normalised", "lstm", "hidden1"])
def test_a_bottleneck_may_follow_any_layer(after):
    settings = PPOSettings(net="lstm", bottleneck=2, projection_after=after)
    layout = Agent(Steering(2), settings, Materials(), False, memory=4).network.layout
    place = ["normalised", *(stage.name for stage in layout)].index(after)
    assert layout[place].name == "projection" and len(layout[place + 1].arrays["weight"]) == 2


def test_projected_outputs_stay_in_the_subspace_while_noise_leaves_it():
    found = principal(2)
    run = train(Steering, steps=256, projection=found)
    for stochastic in (False, True):
        recording = etude.record(run.snapshots[256], task=Steering, stochastic=stochastic)
        moves = recording["sample"] - found.mean
        inside = np.allclose(moves @ found.weights.T @ found.weights, moves, atol=1e-5)
        assert inside != stochastic


@every
def test_imitation_alone_copies_the_expert_inside_synergies(learner):
    settings = {"imitation": 1, "steps": 3000, "actions": principal(3)}
    run = distill(steering_expert(), Steering, **learner | EAGER | settings)
    recording = etude.record(run.snapshots[max(run.snapshots)], task=Steering)
    wanted, _ = steering_expert()(recording["observation"], steering_expert().reset())
    assert np.abs(recording["action"] - wanted).mean() < 0.04
    assert run.result["expert"]["score"] == 1


@both
def test_refining_passes_a_poor_expert(learner):
    run = distill(steering_expert(gain=0.3), Steering, steps=6000, **learner | EAGER)
    assert run.result["expert"]["score"] < 0.6 and run.result["score"] > 0.85


def test_a_novice_without_memory_gets_an_experts_labels_with_its_memory():
    """The expert's only input is its memory, which counts the steps of an episode."""
    base = train(probes.Counting, steps=64).policy
    counter = {"weight": np.zeros((1, 4), "f"), "recurrent": np.zeros((1, 4), "f")}
    counter["bias"] = np.array([20, 20, 0.3, 20], "f")
    expert = replace(base, stages=(Stage("lstm", "lstm", {}, counter), base.stages[-1]))
    run = distill(expert, probes.Counting, imitation=1, steps=3000, learning_rate=1e-2)
    novice = etude.load(run.snapshots[max(run.snapshots)])
    actions, _ = novice(np.arange(3.0)[:, None], novice.reset())
    np.testing.assert_allclose(actions[:, 0], np.tanh(np.tanh(0.3) * np.arange(1, 4)), atol=0.02)


def test_discrete_choices_are_imitated():
    expert = train(probes.Choice, steps=2000, learning_rate=1e-2)
    run = distill(expert, probes.Choice, imitation=1, steps=640, learning_rate=1e-2)
    assert run.result["return"] == run.result["expert"]["return"] == 1


def test_the_novice_takes_the_experts_task_and_parameters_unless_told_otherwise():
    expert = train("arm-reach", steps=64, parameters={"spread": 0.3})
    assert distill(expert, "arm-reach", steps=64).policy.parameters == {"spread": 0.3}
    harder = distill(expert, None, steps=64, parameters={"spread": 1})
    assert harder.policy.parameters == {"spread": 1}


@both
def test_a_run_keeps_what_it_was_given_and_resumes_exactly(learner, arm_run, monkeypatch):
    def given():
        etude.synergies(arm_run, method="pca", count=3, episodes=2, out="given/s", report=False)
        return {"actions": "given/s", "expert": shutil.copy(arm_run.policy_file, "given")}

    settings = given() | learner | {"residual": 0.2, "steps": 768, "checkpoint_seconds": 0}
    whole = train("arm-reach", imitation=0.3, guidance=0.6, **settings)
    resumed = probes.broken_and_resumed(
        "arm-reach", 512, monkeypatch, imitation=0.3, guidance=0.6, **settings
    )
    np.testing.assert_equal(contents(resumed), contents(whole))
    shutil.rmtree("given")
    longer = etude.resume(whole, steps=2048, quiet=True, report=False)
    assert longer.result["resumed_from"] == 768
    reaches = [etude.load(x).stages[-3].arrays["high"][-1] for x in longer.snapshots.values()]
    assert reaches == sorted(reaches)
    assert train("arm-reach", config=whole.config_file, steps=256).config["residual"] == 0.2


def test_continuing_with_other_synergies_is_refused():
    train(Steering, steps=64, out="run", actions=principal(2))
    with pytest.raises(UsageError, match="another file as actions"):
        train(Steering, steps=128, out="run", resume=True, actions=principal(3))


def test_one_report_tells_of_teacher_synergies_and_novice(arm_run):
    found = etude.synergies(arm_run, method="pca", count=3, episodes=2)
    page = etude.report(distill(arm_run, None, steps=128, actions=found)).read_text()
    assert all(x in page for x in ("its teacher", "<span>taught</span>", "3 synergies for the 14"))


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_an_expert_that_leads_drives_the_task_itself(algo):
    settings = {"expert": probes.steering_expert(), "imitation": 1, "sd": 0.001, "steps": 128}
    led, alone = (probes.train(probes.Steering, algo=algo, lead=x, **settings) for x in (1, 0))
    assert led.metrics["score"].min() == 1 and alone.metrics["score"][0] < 0.5
