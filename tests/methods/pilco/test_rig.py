import json
from pathlib import Path

import numpy as np
import pytest
from probes import RIG, contents, swings

import etude
from etude import UsageError
from etude.bodies.rig import Rig
from etude.cli.main import run
from etude.methods.pilco.logs import Log


def write(name, trial, rng=None, start=0.0):
    time = start + 0.05 * np.arange(len(trial.actions))
    time += rng.uniform(-0.002, 0.002, len(time)) if rng else 0
    rows = np.column_stack([time, trial.observations[:-1], 3 * trial.actions])
    np.savetxt(name, rows, "%.6f", ",", header="time,angle,speed,torque", comments="")
    return Path(name)


def read(lines):
    Path("rig.toml").write_text(RIG)
    Path("log.csv").write_text("\n".join(lines))
    return Log(Path("log.csv"), Rig(Path("rig.toml")), np.array([2 * np.pi, 0]))


@pytest.fixture
def lines():
    return write("clean.csv", swings(1)[0]).read_text().splitlines()


def printed(capsys, *arguments):
    assert run([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_rig_with_a_delay_is_learned_from_its_logs(capsys):
    Path("rig.toml").write_text(f"delay = 0.05\n{RIG}\n[safe]\nspeed = [-6, 6]")
    rng, quick = np.random.default_rng(0), ["--quiet", "--threads", 1]
    printed(capsys, "pilco", "rig.toml", "--out", "run", "--updates", 0, *quick)
    assert printed(capsys, "ask", "run")["risk"] is None
    for number in range(4):
        policy = etude.load(printed(capsys, "ask", "run")["policy"])
        trial = swings(1, 60, number, policy, sensor=0.003, delay=1, push=0)[0]
        result = printed(capsys, "tell", "run", write(f"{number}.csv", trial, rng, 1.8e9), *quick)
    assert np.cos(trial.observations[-10:, 0]).max() < -0.98
    assert result["trials"] == 4 and not result["misfits"]
    assert result["next"]["risk"] < 0.3 and not result["history"][-1]["left_safe_ranges"]
    assert "leaves the safe ranges" in Path("run/report.html").read_text()

    before = contents(etude.Run("run"))
    Path("bad.csv").write_text(Path("0.csv").read_text().strip() + "x")
    good, grown = write("good.csv", swings(1)[0]), Path("3.csv").read_text()
    Path("3.csv").write_text(grown + f"{1.8e9 + 3},3,0,0")
    for logs, words in (
        ([good, "bad.csv"], "'torque' of bad.csv .* row 61"),
        (["3.csv"], "already"),
    ):
        with pytest.raises(UsageError, match=words):
            etude.tell("run", *logs)
    np.testing.assert_equal(contents(etude.Run("run")), before)
    with pytest.raises(UsageError, match="no simulator"):
        etude.eval("run")

    Path("tight.toml").write_text(f"delay = 0.05\n{RIG}\n[safe]\nangle = [0.5, 4]")
    logs = [f"{number}.csv" for number in range(4)]
    tight = etude.pilco("tight.toml", logs=logs, updates=0, quiet=True, report=False, threads=1)
    assert etude.ask(tight)["risk"] > 0.9  # every trial starts outside the range


def test_a_fast_jittered_log_is_put_on_the_clock():
    time = np.sort(np.arange(400) / 200 + np.random.default_rng(0).uniform(0, 0.002, 400))
    angle = (5 * time + np.pi) % (2 * np.pi) - np.pi
    rows = (f"{t},{a},{t},{t}" for t, a in zip(time, angle, strict=True))
    (trial,) = read(["Time (s),angle,speed,torque", *rows]).trials
    np.testing.assert_allclose(np.diff(np.unwrap(trial.observations[:, 0])), 0.25)
    np.testing.assert_allclose(
        3 * trial.actions[:, 0], trial.observations[:-1, 1] + 0.0225, atol=1e-3
    )


@pytest.mark.parametrize("gap", [[], [""], ["0.5,,,"], ["0.5,NaN,1,1"]])
def test_a_dropout_is_never_bridged(lines, gap):
    (whole,) = read(lines).trials
    log = read([*lines[:11], *gap, *lines[12:]])
    expected = whole.observations.copy()
    expected[10] = np.nan
    np.testing.assert_allclose(log.trials[0].observations, expected, atol=1e-6)
    assert np.isnan(log.trials[0].actions[9:11]).all() and "dropout" in log.notes[-1]


def test_one_file_may_hold_several_trials_and_repeated_rows(lines):
    (whole,) = read(lines).trials
    twice = read([*lines, *np.repeat(lines[1:], 2)]).trials
    np.testing.assert_equal(twice, [whole, whole])
    numbered = [f"{lines[0]},Trial", *(f"{x},{i // 25}" for i, x in enumerate(lines[1:]))]
    assert [len(x.actions) for x in read(numbered).trials] == [24, 24]


@pytest.mark.parametrize(
    ("row", "text", "words"),
    [
        (0, "time,angel,speed,torque", "Unknown column of log.csv 'angle'. Did you mean 'angel'"),
        (0, "when,angle,speed,torque", 'time = "NAME"'),
        (9, "0.4,1,oops,0", "'speed' of log.csv has 'oops'.* row 10"),
        (9, "0.4,1,inf,0", "'speed' of log.csv has 'inf'.* row 10"),
        (9, "0.4,1,1,7", "'torque' of log.csv, row 10, 7 is beyond"),
        (9, "0.3,1,1,0", "backwards in column 'time' of log.csv, row 10"),
    ],
)
def test_a_log_is_refused_by_row_and_column(lines, row, text, words):
    lines[row] = text
    with pytest.raises(UsageError, match=words):
        read(lines)


@pytest.mark.parametrize(("units", "words"), [((1e3, 1), "time_unit"), ((1, 57.3), "turn = 360")])
def test_other_units_are_not_mistaken(lines, units, words):
    rows = np.loadtxt(lines[1:], delimiter=",") * [*units, 1, 1]
    with pytest.raises(UsageError, match=words):
        read([lines[0], *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("rate = 20", "", "rate = 20"),
        ("[-3, 3]", "[3, -3]", "torque needs two numbers"),
        ("angles", "angels", "Did you mean 'angles'"),
        ("goal = { angle = 3.1416 }", "", "needs a goal"),
        ("rate = 20", 'rate = 20\nlogs = ["lost.csv"]', "there are none"),
    ],
)
def test_a_rigs_file_is_checked(old, new, words):
    Path("rig.toml").write_text(RIG.replace(old, new))
    with pytest.raises(UsageError, match=words):
        etude.pilco("rig.toml")


def test_an_unwrapped_angle_stays_so_across_a_dropout():
    rows = (f"{k / 20},{k / 2},10,0" for k in (*range(20), *range(30, 50)))
    assert np.nanmax(read(["t,angle,speed,torque", *rows]).trials[0].observations) == 24.5


def test_logs_that_were_never_learned_from_are_not_forgotten():
    read(["t,angle,speed,torque", *(f"{k / 20},1,0,0" for k in range(9))])
    with pytest.raises(UsageError, match="nothing to model"):
        etude.pilco("rig.toml", logs="log.csv", out="run")
    with pytest.raises(UsageError, match="Give them again"):
        etude.resume("run")


QUICK = {"quiet": True, "report": False, "threads": 1}


def test_every_log_counts_once_however_alike_they_are(monkeypatch):
    Path("rig.toml").write_text('logs = ["*.csv"]\n' + RIG)
    trials = swings(3, 30, push=0, sensor=1e-3)
    idle = swings(1, 8, policy=Idle(), push=0, sensor=1e-3)[0]

    def after_idling(trial):
        pairs = zip((idle.observations[:-1], idle.actions), trial, strict=False)
        return trial._replace(**dict(zip(trial._fields, map(np.vstack, pairs), strict=False)))

    write("a.csv", idle)
    write("b.CSV", first := after_idling(trials[0]))
    write("c.csv", first._replace(observations=1.0001 * first.observations))
    write("d.csv", first)
    run = etude.pilco("rig.toml", updates=1, policy="linear", **QUICK)
    assert [x["log"] for x in run.result["history"]] == ["a.csv", "b.CSV", "c.csv"]
    assert run.result["notes"] == ["d.csv repeats a trial of b.CSV, which counts once."]

    lines = write("e.csv", after_idling(trials[1])).read_text()
    Path("e.csv").write_text("\n".join(lines.splitlines()[:25]))
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("etude.methods.pilco.learner.Pilco.tell", die)
        etude.tell(run, "e.csv", **QUICK)
    with pytest.raises(UsageError, match="etude resume"):
        etude.ask(run)
    Path("e.csv").unlink()
    assert etude.resume(run, **QUICK).result["history"][3]["steps"] == 23
    Path("e.csv").write_text(lines)
    steps = [x["steps"] for x in etude.tell(run, "e.csv", **QUICK).result["history"]]
    assert steps == [7, 37, 37, 37]


class Idle:
    def reset(self):
        return None

    def __call__(self, observation, memory):
        return [0.0], None


def die(*_):
    raise MemoryError


@pytest.mark.parametrize("rig", [{"push": 0}, {"sensor": 0.003}, {"wall": 0.5}])
def test_a_reset_begins_a_trial_and_an_impact_does_not(rig):
    one, other = swings(2, **rig)
    joined = [np.vstack([one.observations[:-1], other.observations])]
    joined.append(np.vstack([one.actions, other.actions]))
    log = read(write("both.csv", type(one)(*joined, None, None)).read_text().splitlines())
    for found, trial in zip(log.trials, (one, other), strict=True):
        np.testing.assert_allclose(found.observations, trial.observations[:-1], atol=1e-5)
    assert "before row 52" in log.notes[0]


@pytest.mark.parametrize("fault", ["spike", "freeze"])
def test_a_false_reading_is_a_dropout_and_no_reset(fault):
    trial = swings(1, push=0)[0]
    seen = trial.observations.copy()
    row = 5 + np.abs(seen[5:-10, 1]).argmax()
    rows = [row] if fault == "spike" else [row, row + 1, row + 2]
    seen[rows] = seen[row] + [2, 0] if fault == "spike" else seen[row - 1]
    log = read(write("false.csv", trial._replace(observations=seen)).read_text().splitlines())
    expected = trial.observations[:-1].copy()
    expected[rows] = np.nan
    (found,) = log.trials
    np.testing.assert_allclose(found.observations, expected, atol=1e-5)


def test_hitting_the_end_stop_at_which_a_trial_began_is_no_reset():
    rows, angle, speed = [], 0.0, 0.0
    for step in range(80):
        rows.append(f"{step / 20},{angle},{speed},{(torque := np.sin(step / 5) - 0.2)}")
        for _ in range(10):
            speed += 0.03 * torque
            angle, speed = (angle + 0.005 * speed, speed) if angle + 0.005 * speed > 0 else (0, 0)
    assert len(read(["time,angle,speed,torque", *rows]).trials) == 1


def test_a_log_written_faster_than_its_sensors_is_split_only_at_a_reset():
    rows = np.vstack([np.c_[x.observations[:-1], 3 * x.actions] for x in swings(2, push=0)])
    lines = (f"{i / 200},{a},{b},{c}" for i, (a, b, c) in enumerate(rows.repeat(10, 0)))
    log = read(["time,angle,speed,torque", *lines])
    assert len(log.trials) == 2 and "before row 502" in log.notes[0]
