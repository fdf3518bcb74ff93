import json
from pathlib import Path

import numpy as np
import pytest

import etude
from etude import UsageError
from etude.bodies.fishing import Fishing
from etude.cli.main import run as command
from etude.core.errors import TrainingError

QUIET = {"quiet": True, "report": False, "threads": 1}
LOW, HIGH = np.array([100, 10, -1e-3]), np.array([700, 80, 1e-3])
BOUNDS = {"parameters": (LOW, HIGH), "outcomes": ([-1e5, -1e5], [1e5, 1e5])}
GOALS = np.array([[1000, 0], [2500, -1500], [3500, 900.0]])


def throw(parameters):
    """Speed in cm/s, elevation in degrees and bearing in kiloradians, to a place in mm."""
    speed, elevation, bearing = np.transpose(parameters)
    distance = speed**2 * np.sin(np.radians(2 * elevation)) / 98.1
    return np.transpose([distance * np.cos(1e3 * bearing), distance * np.sin(1e3 * bearing)])


def misses(skills, goals=GOALS):
    return np.linalg.norm(throw(skills.reach(goals)) - goals, axis=1)


def movements(skills):
    return etude.Recording.load(skills.run.movements_file)


def test_a_users_function_in_its_own_units():
    calls = []
    skills = etude.explore(
        lambda x: calls.append(x) or throw(x), movements=500, **BOUNDS, quiet=True
    )
    assert len(calls) == skills.run.result["steps"] == 500 and skills.run.report_file.exists()
    assert (np.min(calls, 0) >= LOW).all() and (np.max(calls, 0) <= HIGH).all()
    assert misses(skills).max() < 5
    np.testing.assert_allclose(skills.predict(skills.reach(GOALS)), GOALS, atol=20)
    far = np.array([30_000, 10_000.0])
    nearest = far * (700**2 / 98.1) / np.linalg.norm(far)
    np.testing.assert_allclose(throw(skills.reach(far)), nearest, atol=60)
    miss, reachable = skills.assess([GOALS[0], far])
    assert reachable.tolist() == [True, False] and miss[0] < 20
    assert miss[1] == pytest.approx(np.linalg.norm(far - nearest), rel=0.01)
    np.testing.assert_array_equal(etude.load(skills.run).reach(GOALS), skills.reach(GOALS))
    assert skills.reach(np.zeros((0, 2))).shape == (0, 3)
    with pytest.raises(UsageError, match="2 numbers in a row"):
        skills.reach([1, 2, 3])
    with pytest.raises(UsageError, match="repertoire, not a policy"):
        etude.eval(skills.run)


def test_the_fifty_joint_arm_beats_its_baselines(capsys):
    errors = {}
    for method in ("model", "sagg-riac", "random"):
        line = (
            f"explore planar-arm --movements 1000 --evaluations 1 --method {method} --out {method}"
        )
        assert command([*line.split(), "--quiet", "--no-report", "--json"]) == 0
        errors[method] = json.loads(capsys.readouterr().out)["error"]
    assert errors["model"] < 0.025 < errors["sagg-riac"] < errors["random"]
    assert "3 runs compared" in etude.report(*errors).read_text()


@pytest.mark.parametrize("method", ["model", "sgim-d"])
def test_failures_are_recorded_and_avoided(method):
    def fragile(parameters):
        if parameters[1] > 60:
            raise OSError("The arm hit the ceiling.")
        return throw(parameters) if parameters[1] > 20 else [np.inf, 0]

    skills = etude.explore(fragile, movements=400, method=method, **BOUNDS, **QUIET)
    made, result = movements(skills), skills.run.result
    failing = np.abs(made["parameters"][:, 1] - 40) > 20
    np.testing.assert_array_equal(np.isnan(made["outcome"][:, 0]), failing)
    assert result["failed"] == failing.sum() > 10 and "ceiling" in result["first_exception"]
    assert np.mean(np.abs(skills.reach(np.linspace(*GOALS[1:], 30))[:, 1] - 40) < 20) > 0.9


@pytest.mark.parametrize(
    ("accident", "error"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError, TrainingError), (None, UsageError)],
)
def test_no_earlier_movement_is_lost(accident, error):
    calls = []

    def robot(parameters):
        calls.append(parameters)
        if len(calls) <= 70:
            return throw(parameters)
        if accident:
            raise accident
        return [1, 2, 3]

    with pytest.raises(error):
        etude.explore(robot, movements=150, out="run", **BOUNDS, **QUIET)
    etude.resume("run", task=throw, **QUIET)
    made = movements(etude.load("run"))
    np.testing.assert_allclose(made["outcome"][:70], throw(calls[:70]), atol=1e-6)
    assert len(made["outcome"]) == 150


@pytest.mark.parametrize("method", ["model", "sgim-d"])
def test_ask_and_tell_across_sittings(method):
    explorer = etude.Explorer("run", method=method, report=False, **BOUNDS)
    with explorer:
        for _ in range(100):
            parameters = explorer.ask()
            np.testing.assert_array_equal(explorer.ask(), parameters)
            explorer.tell(parameters, throw(parameters))
        parameters = explorer.ask()
    with pytest.raises(UsageError, match="closed"):
        explorer.tell(parameters, None)
    with etude.Explorer("run") as explorer:
        explorer.tell(parameters, None)
        with pytest.raises(UsageError, match="3 numbers"):
            explorer.tell(parameters, [1, 2, 3])
        while explorer.movements < 300 or explorer.wants_help() is None:
            explorer.tell(parameters := explorer.ask(), throw(parameters))
        assert explorer.wants_help().shape == (2,)
        explorer.show(LOW)
        explorer.show(outcome=GOALS[0])
        assert explorer.wants_help() is None
        assert (np.abs(explorer.ask() - LOW) <= 0.05 * (HIGH - LOW)).all()
    result = explorer.run.result
    assert (result["failed"], result["demonstrations"]) == (1, 2) and result["movements"] < 800
    assert misses(etude.load("run")).max() < (20 if method == "model" else 600)
    assert len(list(Path("run/chunks").glob("*movements*"))) < 6


def secret(parameters):
    """A square, and an island that only a needle's eye of movements leads to."""
    return parameters[:2] + 5 * (np.abs(parameters[2:] - 0.7).max() < 0.12)


@pytest.mark.parametrize("method", ["model", "sgim-d"])
def test_a_teacher_shows_an_isolated_zone(method):
    asked, bounds = [], {"parameters": ([-1] * 6, 1), "outcomes": ([-2, -2], 7)}

    def teacher(goal):
        asked.append(goal)
        shown = np.append((goal - 5).clip(-1, 1), [0.7] * 4)
        return {"parameters": shown, "outcome": secret(shown)}

    options = {"movements": 600, "method": method, **bounds, **QUIET}
    alone = etude.explore(secret, teacher="none", **options)
    taught = etude.explore(secret, teacher=teacher, period=50, **options)
    assert secret(alone.reach([5, 5]))[0] < 2 and not alone.assess([5, 5]).reachable
    assert np.abs(secret(taught.reach([5, 5])) - 5).max() < (0.3 if method == "model" else 1.5)
    assert 0 < len(asked) == taught.run.result["demonstrations"] <= 12


def trajectory(name, cast, header="Time,base,shoulder,elbow,roll,pitch,yaw", unit=1):
    phases = np.sort(np.append([0, 1], np.random.default_rng(0).random(40)))
    rows = np.column_stack([3 + 1.2 * phases, unit * Fishing().primitive.curves(cast, phases)])
    Path(name).parent.mkdir(exist_ok=True)
    np.savetxt(name, rows, delimiter=",", header=header, comments="")


def test_recorded_trajectories_are_fitted_and_kept_with_the_run():
    robot = Fishing()
    casts, landings = robot.demonstrations()
    cast = casts[np.argmin(np.linalg.norm(landings - [0, 4.2], axis=1))]
    trajectory("shown/lob.csv", cast)
    options = {"method": "sgim-d", "period": 20, "variation": 1e-4, "evaluations": 1, **QUIET}
    etude.explore("fishing", teacher="shown", movements=10, out="run", **options)
    Path("shown/lob.csv").unlink()
    etude.resume("run", movements=60, quiet=True)
    made = movements(etude.load("run"))
    np.testing.assert_allclose(made["parameters"][made["why"][:, 0] == 3], [cast] * 5, atol=1e-3)
    assert etude.Run("run").result["outcomes_in"]["pond"] >= 5

    for flaw, words in (
        ({"header": "t,base,shoulder,knee,roll,pitch,yaw"}, "lacks the joints elbow"),
        ({"unit": 57.3}, "Check its unit"),
    ):
        trajectory("shown/lob.csv", cast, **flaw)
        with pytest.raises(UsageError, match=words):
            etude.explore("fishing", teacher="shown")


@pytest.mark.parametrize("clock_runs_on", [False, True])
def test_each_trial_in_a_teachers_table_is_a_demonstration(clock_runs_on):
    primitive, phases = etude.Bezier(["a", "b"], low=-1, high=1), np.linspace(0, 1, 20)
    shown = np.random.default_rng(0).uniform(-1, 1, (2, len(primitive.box.low)))
    rows = [
        np.c_[0 * phases + i, phases + 2 * i * clock_runs_on, primitive.curves(x, phases)]
        for i, x in enumerate(shown)
    ]
    Path("shown").mkdir()
    np.savetxt("shown/all.csv", np.vstack(rows), delimiter=",", header="trial,t,a,b", comments="")
    made = []

    def robot(parameters):
        made.append(parameters)
        return parameters[:2]

    options = {"method": "demonstrations", "period": 10, "variation": 1e-4, "evaluations": 1}
    bounds = {"parameters": primitive, "outcomes": ([-1, -1], 1)}
    etude.explore(robot, teacher="shown", movements=30, **bounds, **options, **QUIET)
    assert np.abs(np.array(made)[:, None] - shown).max(-1).min(0).max() < 0.01


def test_a_site_of_any_mujoco_task():
    skills = etude.explore(
        "Reacher-v5", site="fingertip", seconds=0.1, movements=250, evaluations=1, **QUIET
    )
    result = skills.run.result
    assert result["error"] < -0.1 * result["novice"]


def test_a_study_of_repertoires():
    Path("s.toml").write_text(
        'tasks = ["planar-arm"]\nseeds = 2\n[settings]\nalgo = "explore"\nmovements = 200\n'
        'evaluations = 2\n[grid]\nmethod = ["model", "random"]'
    )
    found = etude.study("s.toml", threads=1, quiet=True)
    assert found["methods"]["method model"]["value"] > found["methods"]["method random"]["value"]
    assert "outcomes and goals" in Path(found["report"]).read_text()


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        (throw, BOUNDS | {"parameters": (HIGH, LOW)}, "parameters are reversed at index 0"),
        (throw, BOUNDS | {"outcomes": ([0, 0], [1, 0])}, "outcomes are equal at index 1"),
        (throw, BOUNDS | {"outcomes": ([0, 0], [1, 1, 1])}, "two arrays of one length"),
        (throw, BOUNDS | {"outcomes": ([0, 0], np.inf)}, "finite"),
        (throw, {"parameters": (LOW, HIGH)}, "needs the bounds"),
        (throw, BOUNDS | {"teacher": "."}, "no movement primitive"),
        (throw, BOUNDS | {"method": "demonstrations"}, "no scripted teacher"),
        ("fising", {}, "Did you mean 'fishing'"),
        ("fishing", {"method": "random", "period": 5}, "no effect"),
        ("fishing", {"outcomes": (0, 1)}, "each of x, y"),
        ("arm-reach", {"site": "fingertop"}, "Did you mean 'fingertip'"),
        ("CartPole-v1", {"site": "pole"}, "not a MuJoCo task"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(task, settings, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        etude.explore(task, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("glitch", [9e4, -999_999, 1e200])
def test_one_wild_outcome_does_no_harm(glitch):
    calls = []

    def robot(parameters):
        calls.append(parameters)
        return [glitch, glitch] if len(calls) == 7 else throw(parameters)

    skills = etude.explore(robot, movements=300, **BOUNDS, **QUIET)
    assert misses(skills).max() < 20 and not skills.assess([9000, 0]).reachable


def test_a_process_for_each_movement_and_a_robot_that_rounds():
    def once(action, **settings):
        with etude.Explorer("run", report=False, **settings) as explorer:
            return action(explorer)

    once(lambda explorer: explorer.show(HIGH), **BOUNDS)
    for _ in range(9):
        asked = once(etude.Explorer.ask)
        np.testing.assert_array_equal(once(etude.Explorer.ask), asked)
        used = (np.round((asked - LOW) / (HIGH - LOW), 2) * (HIGH - LOW) + LOW).clip(LOW, HIGH)
        once(lambda explorer, used=used: explorer.tell(used, throw(used)))
    assert movements(etude.load("run"))["why"][:, 0].tolist() == [3] * 5 + [0] * 4


def arm(parameters):
    angles = np.cumsum(parameters, -1)
    return np.stack([np.cos(angles).mean(-1), np.sin(angles).mean(-1)], -1)


@pytest.mark.parametrize(
    ("robot", "bounds", "budget", "share"),
    [
        (throw, BOUNDS, 30, 0.08),
        (throw, BOUNDS, 100, 0.01),
        (throw, BOUNDS, 150, 0.01),
        (arm, {"parameters": (-np.ones(7), 1), "outcomes": ([-1, -1], 1)}, 60, 0.04),
    ],
)
def test_a_small_budget_is_enough_for_every_seed(robot, bounds, budget, share):
    """The mean miss is within a `share` of the goals' sd."""
    low, high = bounds["parameters"]
    goals = robot(np.random.default_rng(0).uniform(low, high, (100, len(low))))
    for seed in range(3):
        skills = etude.explore(robot, movements=budget, seed=seed, evaluations=1, **bounds, **QUIET)
        miss = np.linalg.norm(robot(skills.reach(goals)) - goals, axis=1).mean()
        expected, reachable = skills.assess(goals)
        assert miss < share * np.sqrt(goals.var(0).sum()) and reachable.mean() > 0.9
        assert miss / 3 < expected.mean() < 3 * miss
        assert not skills.assess(2 * np.abs(goals).max(0)).reachable


def test_a_sensor_that_is_sometimes_wrong_does_no_harm():
    rng = np.random.default_rng(0)

    def robot(parameters):
        return throw(parameters) + (rng.random() < 0.05) * rng.normal(0, 2000, 2)

    assert misses(etude.explore(robot, movements=100, evaluations=1, **BOUNDS, **QUIET)).max() < 20


def test_a_thousand_movements_are_not_fitted_more_coarsely_than_fewer():
    goals = arm(np.random.default_rng(0).uniform(-1, 1, (100, 7)))
    bounds = {"parameters": (-np.ones(7), 1), "outcomes": ([-1, -1], 1)}
    skills = etude.explore(arm, movements=1000, evaluations=1, **bounds, **QUIET)
    assert np.linalg.norm(arm(skills.reach(goals)) - goals, axis=1).mean() < 1e-4
