from pathlib import Path

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium.vector import AsyncVectorEnv
from probes import Corridor, contents, train

import etude
from etude import UsageError
from etude.api.configuration import new_plan
from etude.bodies.catalogue import make_task

STAGES = [
    {"name": "<b>poor</b>", "parameters": {"wage": 2}, "steps": 500, "score": 0.9},
    {"parameters": {"wage": 9}, "score": 0.89, "episodes": 4},
    {"shaping": {"cell": 1}, "mean_return": 431, "episodes": 8},
]


def test_stages_advance_on_steps_score_and_return_and_end_in_the_task_itself():
    run = train(Corridor, curriculum=STAGES, steps=2560)
    # Four copies end their episodes every 192 steps. Those that end in a stage's first 192 may
    # have begun before it, and do not count.
    assert run.result["stages_began"] == [0, 512, 768, 1344]
    metrics = {name: x[~np.isnan(run.metrics["score"])] for name, x in run.metrics.items()}
    assert metrics["stage"].tolist() == [1, 1, 2, 2, 3, 3, 3, *[4] * 6]
    assert metrics["score"].tolist() == [0.2] * 3 + [0.9] * 5 + [0.1] * 5
    assert metrics["shaped_return"][5] == sum(range(49)) + 9 * 48
    assert set(run.metrics["eval_score"][~np.isnan(run.metrics["eval_score"])]) == {0.1}
    assert etude.load(run.snapshots[1280]).parameters["wage"] == 1

    page = etude.report(run, task=Corridor).read_text()
    assert "passed 3 of the curriculum&#x27;s 3 stages" in page and "<td>768</td>" in page
    assert "&lt;b&gt;poor" in page and "<b>poor" not in page


def test_a_stage_that_is_not_mastered_does_not_end():
    run = train(Corridor, curriculum=[{"score": 0.11, "episodes": 2}, {}], steps=1024)
    assert run.result["stages_began"] == [0]


@pytest.mark.parametrize("at", [576, 1216])
def test_a_curriculum_resumes_exactly(at, monkeypatch):
    settings = {"curriculum": STAGES, "steps": 1600, "checkpoint_seconds": 0, "archive": 0.5}
    resumed = probes.broken_and_resumed(Corridor, at, monkeypatch, **settings)
    np.testing.assert_equal(contents(resumed), contents(train(Corridor, **settings)))
    assert len(resumed.result["stages_began"]) > 2


@pytest.mark.parametrize("workers", [0, 1])
def test_stages_reach_a_wrapped_gymnasium_environment_and_survive_resuming(workers):
    def make():
        return gymnasium.wrappers.TimeLimit(probes.Tunable(), 3)

    stages = [{"parameters": {"wage": 2}, "steps": 128}, {"parameters": {"wage": 5}}]
    run = train(make, curriculum=stages, steps=192, workers=workers, threads=2)
    etude.resume(run, steps=256, task=make, quiet=True, report=False)
    assert run.metrics["return"][[0, 1, 3]].tolist() == [6, 6, 15]
    assert run.result["return"] == 3


def test_a_config_file_holds_a_curriculum_in_any_letter_case_and_a_runs_own_repeats_it():
    Path("c.toml").write_text(
        "[[Curriculum]]\nSteps = 64\nparameters = { wage = 3 }\n[[Curriculum]]\nMean-Return = 9e9\n"
    )
    run = train(Corridor, config="c.toml", steps=256)
    assert run.result["stages_began"] == [0, 64]
    again = etude.train(Corridor, config=run.config_file, quiet=True, report=False)
    np.testing.assert_equal(contents(again), contents(run))


@pytest.mark.parametrize(
    ("task", "last", "message"),
    [
        ("arm-reach", {"parameters": {"sprea": 1}}, "Did you mean 'spread'"),
        ("arm-reach", {"parameters": {"spread": 1.5}}, "at most 1"),
        ("arm-reach", {"parameters": {"spread": "wide"}}, "finite number"),
        ("arm-reach", {"spread": 1}, "parameters go in a table"),
        ("arm-reach", {"shaping": {"solved": 1}}, "Unknown reward term"),
        ("arm-reach", {"score": 80}, "at most 1"),
        ("arm-reach", "easy", "must be a table"),
        ("arm-reach", {}, "never end"),
        ("Pendulum-v1", {"score": 0.5}, "no score"),
        ("CartPole-v1", {"parameters": {"gravity": 1}}, "There are none"),
        ("baoding-p1", {"parameters": {"mass_max": 0.01}}, "mass_min .* is above"),
    ],
)
def test_an_impossible_stage_is_refused_before_training(task, last, message):
    with pytest.raises(UsageError, match=f"Stage 2 of the curriculum: .*{message}"):
        etude.train(task, curriculum=[{"steps": 10**9}, last, {}])
    assert not list(Path().iterdir())


def test_an_archive_does_not_carry_one_stages_episodes_into_the_next(monkeypatch):
    monkeypatch.setattr(Corridor, "drawn", ())  # the wage is now part of a saved state
    stages = [{"parameters": {"wage": 2}, "steps": 512}, {"parameters": {"wage": 9}}]
    log = train(Corridor, curriculum=stages, archive=0.9, steps=1536).metrics
    late = log["score"][log["steps"] > 512 + 192 + 64]
    assert np.nanmin(late) == 0.9 and np.nanmin(log["length"][-8:]) < 48


def test_a_parameter_that_is_given_beats_one_recommended_for_training():
    recommended = {"training_parameters": {"a": 1, "b": 2}}
    plan = new_plan("x", recommended, {"parameters": {"a": 3}})
    assert plan.settings.training_parameters == {"b": 2}


def test_an_environment_keeps_its_own_value_of_a_parameter_that_is_not_set():
    def paying(wage):
        env = probes.Tunable()
        env.wage = wage
        return env

    with make_task(
        lambda: AsyncVectorEnv([lambda: paying(1), lambda: paying(2)], context="spawn"), 2
    ) as task:
        for values, paid in (({}, [1, 2]), ({"wage": 1}, [1, 1]), ({}, [1, 2])):
            task.reset_parameters()
            task.set_parameters(values)
            task.reset([0, 1])
            assert task.step(np.zeros((2, 1))).reward.tolist() == paid
        assert type(task.simulators()[0].wage) is int
        with pytest.raises(UsageError, match="whole number"):
            task.set_parameters({"wage": 1.5})
    run = train(lambda: paying(1), steps=64)
    assert etude.eval(run, task=lambda: paying(5), episodes=1)["return"] == 15
