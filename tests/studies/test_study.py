import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import probes
import pytest
import tomli_w
from probes import QUICK, contents, wait_for

import etude
from etude import UsageError
from etude.reports.study_page import study_page
from etude.studies import labour
from etude.studies.design import SHIPPED, Design, Job, Layer, Trial
from etude.studies.outcomes import Outcome, summarise
from etude.studies.pools import LocalPool, dispatch
from etude.studies.roster import Roster

HEAD = 'tasks = ["Pendulum-v1"]\n'
RIG = '''
import os, time
from pathlib import Path
import gymnasium, probes

class Rig(probes.Constant):
    """Pays what its model file says, and waits while the file that RIG_GATE names exists."""
    metadata = {"etude.parameters": {"broken": (0, 1)}}
    broken = 0.0

    def __init__(self):
        super().__init__()
        self.wage = float(Path("models/wage.txt").read_text())

    def outcome(self, action):
        if self.broken:
            raise ZeroDivisionError("the <b>motor</b> caught fire")
        if (gate := Path(os.environ.get("RIG_GATE", "none"))).exists():
            gate.with_name("busy").touch()
            time.sleep(0.05)
        return self.wage - float(action[0] - 0.3) ** 2, False, self.t == 3

gymnasium.register("Rig-v0", Rig)
'''


def written(**study):
    study["settings"] = QUICK | {"steps": 256} | study.get("settings", {})
    Path("lab/models").mkdir(parents=True, exist_ok=True)
    Path("lab/models/wage.txt").write_text("2")
    Path("lab/rig.py").write_text(RIG)
    Path("lab/s.toml").write_text(tomli_w.dumps(study))
    return "lab/s.toml"


def runs_of(folder):
    return {
        x.parent.relative_to(folder): etude.Run(x.parent) for x in Path(folder).rglob("result.json")
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task = ['Pendulum-v1']", "top level: there must be"),
        (HEAD + "sedes = 3", "top level: Unknown key 'sedes'. Did you mean 'seeds'"),
        (HEAD + "seeds = [1, 1]", "seeds has a value twice"),
        (HEAD + "[grid]\ngama = [0.9]", r"\[grid\]: Unknown setting 'gama'. Did you mean 'gamma'"),
        (HEAD + "[grid]\ngamma = 0.9", r"\[grid\]: gamma must be a list"),
        (HEAD + "[grid]\ngamma = [0.9, 2]", r"gamma 2 on Pendulum-v1 \(\[grid\]\): gamma must be"),
        (
            HEAD + "[grid]\ngamma = [0.9]\n[settings]\ngamma = 0.8",
            r"\[settings\]: gamma is also in \[grid\]",
        ),
        (
            HEAD + "[grid]\nalgo = ['ppo', 'sac']\n[settings]\nepochs = 3",
            r"\[settings\].*setting of ppo",
        ),
        (
            HEAD + "[[variant]]\n[[variant]]\nsd = 1\nclp = 3",
            r"\[\[variant\]\] 2: Unknown setting 'clp'",
        ),
        (HEAD + "[task.Pendulum-v0]\nsd = 1", "Unknown task of this study 'Pendulum-v0'"),
        (HEAD + "[search]\nsd = {log = [0, 1]}", r"\[search\]: sd must be above 0"),
        (HEAD + "[search]\ngain_scale = {log = [1, 2]}", r"\[search\].*no effect"),
        (HEAD + "[analyze.landscape]\ngird = 5", r"\[analyze.landscape\]: Unknown option 'gird'"),
        (HEAD + "[settings]\nalgo = 'sac'\n[analyze.gradients]", "needs algo ppo"),
        (HEAD + "files = ['a**']", "nothing within"),
        (HEAD + "[search]\ndraws = 4", "no setting has a range"),
        (HEAD + "[[variant]]\nsd = 1\nsearch.sd = {log = [1, 2]}", "both set and searched"),
        (HEAD + "[grid]\nhidden = [16, [16]]", "value twice"),
        (HEAD + "files = ['../secret']", "nothing within"),
        (HEAD + "seeds = 60000\n[grid]\nsd = [1, 2]", "120,000 jobs"),
        (
            "tasks = ['Pendulum-v1', 'arm-reach']\n[grid]\nactions = ['position']",
            "arm-reach.*is a muscle",
        ),
        ("tasks = ['Pendulum-v1', 'Pendulm-v1']", "Unknown task 'Pendulm-v1'"),
        ("tasks = ['stranger:Env-v0']", "--allow"),
    ],
)
def test_a_mistake_is_refused_by_its_place_before_any_run(text, message):
    Path("s.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"s\.toml.*{message}"):
        etude.study("s.toml")
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_studies_are_sound(name):
    found = etude.study(name, work=False, report=False)
    assert found["unfinished"] == found["jobs"] > 0


def test_every_method_gets_the_same_draws_across_the_ranges():
    search = {
        "draws": 5,
        "sd": {"log": [0.01, 1000]},
        "epochs": {"uniform": [1, 9]},
        "clip": {"uniform": [0, 1]},
    }
    variants = [{"name": "a"}, {"name": "b", "search": {"gain_scale": {"choice": [1, 2]}}}]
    trials = list(Design(Path(written(tasks=["x"], search=search, variant=variants))).trials())
    first, second = ([x.settings for x in trials if x.method == name] for name in "ab")
    assert sorted(np.floor(np.log10(x["sd"])) for x in first) == [-2, -1, 0, 1, 2]
    assert all(
        a.items() < b.items() and type(a["epochs"]) is int
        for a, b in zip(first, second, strict=True)
    )
    assert len({x["clip"] for x in first}) == 5


def test_failures_count_as_the_worst_and_levels_are_reached_between_evaluations():
    def outcome(method, seed, value):
        job = Job(Trial("task", method, {}, 0, (Layer("", {}),)), seed, (), f"{method}{seed}")
        if value is None:
            return Outcome(job, "failed", "it broke")
        return Outcome(
            job, "done", "", "return", value, np.array([100.0, 200]), np.array([0.0, value])
        )

    values = {"steady": [4, 4, 4], "brittle": [8, None, None]}
    found = summarise([outcome(m, i, x) for m, own in values.items() for i, x in enumerate(own)])
    assert found["failed"] == 2 and found["failures"][0] == {
        "run": "brittle1",
        "reason": "it broke",
    }
    assert [x["value"] for x in found["methods"].values()] == pytest.approx([0.5, 1 / 3])
    assert found["improvement"][0]["value"] == pytest.approx(2 / 3)
    task = found["tasks"]["task"]
    assert task["levels"][0] == 2 and task["methods"]["steady"]["steps_to"][0]["steps"] == 150
    assert task["methods"]["brittle"]["steps_to"][0] == {"steps": None, "never": 2}


def test_intervals_over_runs_stay_within_the_scale_of_a_score():
    def outcome(method, seed, score):
        job = Job(Trial("task", method, {"a": method, "b": "x"}, 0, ()), seed, (), "")
        return Outcome(job, "done", "", "score", score, np.array([0, 9]), np.array([0, score]))

    scores = {"good": [1.0, 1.0, 0.0], "poor": [0.0, 0.0, 0.1]}
    found = summarise([outcome(m, i, x) for m, own in scores.items() for i, x in enumerate(own)])
    cells = list(found["tasks"]["task"]["methods"].values())
    estimates = [*cells, *found["methods"].values(), *found["factors"]["a"].values()]
    for estimate in (*estimates, *found["improvement"]):
        low, high = estimate["value_interval"]
        assert 0 <= low < estimate["value"] < high <= 1
    assert all(min(x["curve"]["low"]) >= 0 and max(x["curve"]["high"]) <= 1 for x in cells)


def test_a_search_reports_what_other_seeds_chose():
    def outcome(draw, seed, value):
        job = Job(Trial("task", "m", {}, draw, (Layer("", {"sd": draw}),)), seed, (), "")
        return Outcome(job, "done", "", "return", value, np.array([0.0, 9]), np.array([0.0, value]))

    table = [[9.0, 0, 0], [1, 1, 1]]
    found = summarise([outcome(i, k, x) for i, row in enumerate(table) for k, x in enumerate(row)])
    cell = found["tasks"]["task"]["methods"]["m"]
    assert cell["values"] == [1, 0, 0] and cell["search"]["expected_best"] == [2, 2.5]
    assert "The search" in study_page(found | {"name": "s"})


def test_a_process_that_dies_costs_only_its_own_job():
    with LocalPool(2) as pool:
        jobs = [(os._exit, 1), (abs, -1), (abs, -2)]
        errors = dict(dispatch(pool, jobs, lambda job: job, lambda job, result: result == -job[1]))
    assert [errors[job] is None for job in jobs] == [False, True, True]


def test_a_stopped_study_goes_on_from_checkpoints_and_a_job_runs_alone():
    analyses = {"landscape": {"seeds": 1, "grid": 3, "episodes": 2}}
    search = {"draws": 1, "learning_rate": {"log": [1e-4, 1e-2]}}
    file = written(tasks=["Pendulum-v1"], seeds=2, search=search, analyze=analyses, files=["*"])
    plan = Roster(Design(Path(file)), None, (), 1)
    first, second = (etude.Run(plan.folder / job.folder) for job in plan.jobs)
    plan.mark()
    assert labour.work(plan.order(plan.jobs[0]), first.path, plan.home, pause=0) is None
    assert etude.study(file, work=False, report=False)["unfinished"] == 2
    with first.locked(), pytest.raises(etude.EtudeError, match="another process"):
        etude.study(file, index=0, quiet=True)
    assert etude.study(file, index=0, quiet=True)["jobs"] == 2
    assert first.result["resumed_from"] == 64 and not second.path.exists()
    written_at = first.result_file.stat().st_mtime_ns
    found = etude.study(file, quiet=True)
    assert found["done"] == 2 and first.result_file.stat().st_mtime_ns == written_at
    whole = probes.train("Pendulum-v1", steps=256, learning_rate=first.config["learning_rate"])
    np.testing.assert_equal(contents(first), contents(whole))
    assert all(x in Path(found["report"]).read_text() for x in ("Learning curves", "Landscapes"))
    with pytest.raises(UsageError, match="index must be at least 0 and at most 1"):
        etude.study(file, index=2)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on this machine's loopback, each in an empty folder."""
    processes, address = [], tmp_path / "scheduler.json"

    def start(name, *arguments, **environment):
        (tmp_path / name).mkdir()
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *common, "--scheduler-file", address]
        log = (tmp_path / f"{name}.log").open("w")
        processes.append(
            subprocess.Popen(command, cwd=tmp_path / name, env=os.environ | environment, stderr=log)
        )
        log.close()

    start("scheduler", "scheduler", "--port", "0")
    start("doomed", "worker", "--nthreads", "1", "--no-nanny", RIG_GATE=str(tmp_path / "gate"))
    start("steady", "worker", "--nthreads", "1", "--no-nanny")
    try:
        wait_for(
            lambda: all(
                "Registered to" in (tmp_path / f"{x}.log").read_text() for x in ("doomed", "steady")
            )
        )
        yield json.loads(address.read_text())["address"], processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results_and_failures(cluster):
    variants = [{"name": "sound"}, {"name": "=broken", "parameters": {"broken": 1}}]
    file = written(tasks=["rig:Rig-v0"], seeds=2, variant=variants)
    address, doomed = cluster
    Path("gate").touch()
    options = ["--allow", "rig", "--json", "--out", "remote", "--scheduler", address]
    study = probes.command("study", file, *options)
    wait_for(lambda: Path("busy").exists() or study.poll() is not None)
    doomed.send_signal(signal.SIGKILL)
    local = json.loads(
        probes.command("study", file, *options[:4], "local", "--threads", 1).communicate()[0]
    )
    output, errors = study.communicate()
    assert study.returncode == 0 and Path("busy").exists(), errors
    remote = json.loads(output)
    assert (remote["done"], remote["failed"]) == (2, 2) and remote["tasks"] == local["tasks"]
    ours, theirs = runs_of("local"), runs_of("remote")
    assert ours.keys() == theirs.keys()
    for name, run in ours.items():
        np.testing.assert_equal(contents(theirs[name]), contents(run))
    page = Path("remote/report.html").read_text()
    assert "2 failed" in page and "&lt;b&gt;motor" in page
    rows = list(csv.DictReader(Path("remote/runs.csv").read_text().splitlines()))
    assert [(x["method"], x["status"]) for x in rows[1:3]] == [
        ("sound", "done"),
        ("'=broken", "failed"),
    ]
