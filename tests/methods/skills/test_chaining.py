import json
import os
from pathlib import Path

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium import spaces

import etude
from etude import UsageError
from etude.bodies.catalogue import make_task
from etude.cli.main import run as command
from etude.core.driver import Driver
from etude.core.files import read_arrays, write_arrays
from etude.core.judge import GoalJudge
from etude.methods.skills.judging import PinballJudge
from etude.numerics import options

OPEN = "ball 0.02\ntarget 0.85 0.15 0.06\nstart 0.15 0.85\npolygon 0.4 0.4 0.6 0.4 0.5 0.6\n"
OPEN += "polygon 0 0 1 0 1 .01 .01 .01 .01 .99 .99 .99 .99 .01 1 .01 1 1 0 1\n"


def chain(task, **settings):
    quick = {"quiet": True, "report": False, "threads": 1, "evaluations": 2, "test_episodes": 5}
    return etude.chain(task, **quick | {"eval_episodes": 3} | settings)


class Corridor(gymnasium.Env):
    """The goal is 40 steps to the right. To the left is a pit, or else a wall."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2, start=3)

    def __init__(self, pit=False, goal=40):
        self.pit, self.goal = pit, goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.x, self.steps = max(self.x + 2 * (action - 3) - 1, -10), self.steps + 1
        fell, won = self.pit and self.x == -10, self.x == self.goal
        return (
            np.array([1000.0 * self.x], "f"),
            won - 5.0 * fell,
            won or fell,
            self.steps == 500,
            {},
        )


@pytest.fixture(scope="module")
def maze(private_cache, tmp_path_factory):
    out = tmp_path_factory.mktemp("maze") / "run"
    return chain("pinball-hard", steps=60_000, evaluations=3, out=out)


def test_skills_chain_back_from_the_goal_without_overlapping(maze):
    skills, stage = maze.result["skills"], maze.policy.stages[0]
    assert maze.result["return"] > 9400 and len(skills) >= 5
    assert skills[0]["target"] == 0 and all(x["target"] < x["skill"] for x in skills)
    played = etude.record(maze, episodes=1)
    tree, acting = options.tree_of(stage.arrays, stage.settings, 4), played["skill"][:, 0]
    np.testing.assert_array_equal(options.owners(tree, played["observation"]), acting)
    assert acting[-1] < acting[0] and played["reward"].sum() == maze.result["return"]


def test_a_layout_is_kept_with_its_run_and_reported(capsys):
    Path("<b>.cfg").write_text(OPEN)
    line = "chain <b>.cfg --steps 15000 --evaluations 2 --test-episodes 3 --out run --json"
    assert command([*line.split(), "--subgoals", "x=0.2:0.4,y=0.2:0.4", "visits"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [x["kind"] for x in result["skills"]][:3] == ["subgoal", "subgoal", "option"]
    page = Path("run/report.html").read_text()
    assert "the same without options" in page and "skill tree" in page and "<b>:" not in page
    Path("<b>.cfg").write_text(OPEN.replace("0.85 0.15", "0.85 0.25"))
    with pytest.raises(UsageError, match="another layout"):
        etude.chain(
            "<b>.cfg",
            out="run",
            resume=True,
            evaluations=2,
            test_episodes=3,
            subgoals=["x=0.2:0.4,y=0.2:0.4", "visits"],
        )
    os.remove("<b>.cfg")  # noqa: PTH107
    assert etude.eval("run")["return"] == result["return"] > 9700
    assert etude.resume("run", steps=16_000, quiet=True, report=False).result["steps"] >= 16_000


@pytest.mark.parametrize("method", ["handover", "published"])
def test_a_resumed_run_is_bit_for_bit_an_unbroken_one(method, monkeypatch):
    settings = {"steps": 30_000, "evaluations": 3, "method": method, "gestation": 2}
    Path("open.cfg").write_text(OPEN)
    whole, save = chain("open.cfg", **settings), Driver.save

    def die_late(driver):
        if driver.progress() > 0.6:
            raise MemoryError
        save(driver)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Driver, "save", die_late)
        chain("open.cfg", out="broken", **settings)
    resumed = etude.resume("broken", quiet=True, report=False)
    assert resumed.result["resumed_from"] and whole.result["skills"]
    np.testing.assert_equal(probes.contents(resumed), probes.contents(whole))


def test_with_no_bounds_no_step_cost_and_a_pit_it_finds_the_shortest_way():
    result = chain(lambda: Corridor(pit=True, goal=25), steps=8000).result
    assert (result["return"], result["length"]) == (1, 25)


@pytest.mark.parametrize("paid", [{0: 0.1, 1: 5, -5: 0}, {0: -1, 1: 0, -5: -10}])
def test_the_goal_is_reached_though_dawdling_or_falling_would_earn_more(paid):
    def make():
        return gymnasium.wrappers.TransformReward(Corridor(pit=True, goal=25), paid.get)

    result = chain(make, steps=8000, evaluations=8).result
    assert result["score"] == 1 and result["skills"]


def test_demonstrations_that_miss_the_goal_are_left_out():
    rows = [f"{x},{x / 50},4,{'1' * (x == 39)},{int(x == 39)},0" for x in range(40)]
    rows += [f"{-x},{x / 50},3,{'-5' * (x == 9)},{int(x == 9)},0" for x in range(10)]
    rows += [f"0,{x / 50},3,,0,{int(x == 19)}" for x in range(20)]
    Path("a.csv").write_text("\n".join(["place,time,action,reward,terminated,truncated", *rows]))
    result = chain(Corridor, demonstrations="a.csv", steps=100).result
    assert result["notes"] == ["Left out 2 of 3 episodes, which missed the goal."]


@pytest.mark.parametrize(
    ("name", "least"), [("MountainCar-v0", -125), ("MountainCarContinuous-v0", 90)]
)
def test_a_policy_reaches_the_goal_in_gymnasiums_own_environment(name, least):
    policy, env = etude.load(chain(name, steps=15_000, evaluations=3)), gymnasium.make(name)
    (observation, _), memory, total, over = env.reset(seed=0), policy.reset(), 0, False
    while not over:
        action, memory = policy(observation, memory)
        observation, reward, won, cut, _ = env.step(action)
        total, over = total + reward, won or cut
    assert won and total > least


def test_a_new_skill_takes_the_abstraction_that_explains_it():
    result = chain(
        "playroom", steps=16_000, parameters={"effector": 2, "object": 3}, evaluations=4
    ).result
    assert result["skills"][0]["abstraction"] == "marker-bell" and result["length"] < 30


@pytest.mark.parametrize("task", [lambda: Corridor(goal=-99), "CartPole-v1"])
def test_without_a_goal_the_run_says_that_no_skill_could_be_made(task):
    result = chain(task, steps=2000).result
    assert not result["skills"] and "no skill could be made" in result["notes"][0]


def test_demonstrations_give_skills_that_run_at_once(maze):
    shown = etude.record(maze, episodes=4, stochastic=True, out="shown.safetensors")
    run = chain("pinball-hard", demonstrations="shown.safetensors", steps=1500, evaluations=1)
    assert run.metrics["steps"][0] == 0 and run.metrics["eval_return"][0] > 9000
    rows = np.hstack([shown["action"], shown["observation"][:, ::-1]])
    rows = np.column_stack([np.repeat(range(4), shown.lengths), rows])
    np.savetxt("shown.csv", rows, delimiter=";", header="Episode;Action;VY;VX;Y;X", comments="")
    found = etude.segment("shown.csv", task="pinball-hard", out="skills", report=False)
    assert etude.eval("skills/policy.safetensors")["return"] == found["options"]["return"] > 9000
    with pytest.raises(UsageError, match="no column 'vx'"):
        etude.segment("shown.csv", task="pinball-hard", columns=["x", "y"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 30}, "features, and the limit"),
        ({"order": (3, 3)}, "one for each of the 4"),
        ({"subgoals": "x=3"}, "ranges from low to high"),
        ({"subgoals": "z=0:1"}, "Unknown column"),
        ({"options": 0, "gestation": 2}, "no effect"),
        ({"demonstrations": np.ones((9, 4))}, "Demonstrations need actions"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(settings, message):
    with pytest.raises(UsageError, match=message):
        chain("pinball", out="run", **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("name", ["target", "orders", "weight_start", "anchor_start"])
def test_a_policy_file_whose_indices_stray_is_refused(maze, name):
    header, arrays = read_arrays(maze.policy_file, "policy")
    arrays[f"policy/skill/{name}"][1] += 1000
    write_arrays(Path("bad.safetensors"), "policy", header, arrays)
    with pytest.raises(UsageError, match="damaged"):
        etude.load("bad.safetensors")


def test_a_robot_solves_the_second_room_sooner_with_its_own_skills():
    found = etude.rooms(out="rooms")
    assert found["acquired"] == ["button", "handle", "switch"] and found["ratio"] < 0.6
    moves = [x for x in found["solution"] if x != "withdraw"]
    assert moves == "button extend handle extend down switch extend right".split()  # noqa: SIM905
    assert "second room, with skills" in Path(found["files"]["html"]).read_text()


def test_the_compiled_judge_agrees_with_playing_step_by_step():
    run = etude.chain("pinball", steps=20_000, evaluations=2, quiet=True, report=False)
    with make_task("pinball", 6, cut=1500) as task:
        for file in run.snapshots.values():
            quick, plain = (
                x(task, 0, 6, 0).evaluate(etude.load(file)) for x in (PinballJudge, GoalJudge)
            )
            assert quick == plain
