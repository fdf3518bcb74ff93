"""A result counts as done only while everything that it was made from is the same."""

import importlib
import json
import shutil
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path

import gymnasium
import probes
import pytest
import tomli_w

import etude
from etude import UsageError
from etude.api.inputs import content_digest
from etude.studies.labour import Order, work_remotely
from etude.studies.reads import first_change, read_record

LAYOUT = "ball 0.02\ntarget 0.5 0.5 {}\nstart 0.4 0.5\npolygon 0 0 0 0.01 1 0.01 1 0\n"
CHAIN = {"steps": 300, "evaluations": 1, "eval_episodes": 1, "test_episodes": 1}
ENVIRONMENT = """
import os
from pathlib import Path
import gymnasium, mujoco, probes
from parts import gains

class Env(probes.Constant):
    def __init__(self):
        super().__init__()
        self.wage = gains.GAIN * float(Path("wage.txt").read_text())
        mujoco.MjModel.from_xml_path(f"body{1}.xml")
        with open("log.txt", "a") as log:
            log.write("made")

    def outcome(self, action):
        bonus = sum(float(x.read_text()) for x in Path("bonuses").iterdir())
        os.system(f"echo {action} {os.getenv('SLURM_JOB_ID')} > answer.txt")  # a simulator
        Path("answer.txt").read_text()
        return self.wage + bonus + float(os.environ.get("TIP", 0)), True, False

def main():
    Path("notes.txt").write_text("a result")

if __name__ == "__main__":
    main()

gymnasium.register("Lab-v0", Env)
"""
LAB = {
    "lab_env.py": ENVIRONMENT,
    "parts/gains.py": "GAIN = 2",
    "wage.txt": "1",
    "bonuses/a": "1",
    "body1.xml": '<mujoco><include file="part.xml"/></mujoco>',
    "part.xml": "<mujoco><worldbody/></mujoco>",
}
QUIET = {"quiet": True, "report": False}


def write(folder, files):
    for name, text in files.items():
        (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def pinball_study(folder, size=0.04, **more):
    study = {"tasks": ["table.cfg"], "seeds": 1, "settings": CHAIN} | more
    write(folder, {"table.cfg": LAYOUT.format(size), "s.toml": tomli_w.dumps(study)})
    return Path(folder, "s.toml")


def done(file, **options):
    return etude.study(file, work=False, report=False, **options)["done"]


def test_a_layout_a_budget_and_a_folder_belong_to_their_own_study():
    file = pinball_study("one")
    assert etude.study(file, **QUIET)["done"] == 1
    assert done(pinball_study("one", 0.2)) == 0
    assert done(pinball_study("one")) == 1
    other = pinball_study("two", seeds=2)
    assert etude.study(other, work=False, report=False)["study"] == "runs/s-2"
    with pytest.raises(UsageError, match=r"holds the study of .*one"):
        done(other, out="runs/s")
    shutil.move("one", "moved")
    assert done("moved/s.toml") == 1
    (run,) = Path("runs/s/runs").glob("*/*/seed0")
    etude.resume(run, steps=2000, **QUIET)
    assert done("moved/s.toml") == 0


def test_a_study_knows_all_that_an_environment_imports_and_opens(monkeypatch):
    settings = probes.QUICK | {"steps": 64}
    study = {"tasks": ["lab_env:Lab-v0"], "seeds": 1, "settings": settings}
    write("lab", LAB | {"s.toml": tomli_w.dumps(study)})
    etude.study("lab/s.toml", allow="lab_env", **QUIET)
    assert "lab_env" not in sys.modules
    run, home = etude.Run(next(Path("runs/s/runs").glob("*/*/seed0"))), Path("lab").resolve()
    assert run.result["return"] == 3
    for name, text in LAB.items():
        write("lab", {name: text + "\n"})
        assert first_change(run, read_record(run), [], home, content_digest) == name
        write("lab", {name: text, "log.txt": name, "notes.txt": name})
    assert first_change(run, read_record(run), [], home, content_digest) is None
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert done("lab/s.toml") == 1
    monkeypatch.setenv("TIP", "5")
    assert first_change(run, read_record(run), [], home, content_digest) == "$TIP"
    monkeypatch.delenv("TIP")
    write("lab", {"bonuses/b": "1"})
    assert done("lab/s.toml") == 0


def test_resume_is_refused_after_a_change_to_the_environments_files(monkeypatch):
    write(".", LAB)
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("lab_env", "parts", "parts.gains"):
        monkeypatch.setitem(sys.modules, name, importlib.import_module(name))
    for _ in range(2):
        run = probes.train("lab_env:Lab-v0", steps=64, out="run", resume=True)
    write(".", {"parts/gains.py": "GAIN = 30"})
    with pytest.raises(UsageError, match=r"another version of gains\.py"):
        probes.train("lab_env:Lab-v0", steps=64, out="run", resume=True)
    assert etude.resume(run, **QUIET).finished


def test_a_finished_run_is_not_returned_for_another_factory():
    def train(name):
        options = {"steps": 64, "out": "run", "resume": True}
        return probes.train(lambda: gymnasium.make(name, max_episode_steps=5), **options)

    assert train("Pendulum-v1").result["return"] == train("Pendulum-v1").result["return"]
    with pytest.raises(UsageError, match="another version of <lambda>"):
        train("MountainCarContinuous-v0")


def test_a_finished_run_is_not_returned_for_another_value_in_a_closure():
    def train(gravity):
        def make():
            nonlocal made
            made += 1
            return gymnasium.make("Pendulum-v1", g=gravity, max_episode_steps=5)

        return probes.train(make, steps=64, out="run", resume=True)

    made = 0
    assert train(3).result["return"] == train(3).result["return"]
    with pytest.raises(UsageError, match="another version of make"):
        train(20)


def test_a_studys_runs_are_named_after_the_bytes_of_their_expert():
    expert = Path(__file__).parents[1] / "stored/1/sac/policy.safetensors"
    settings = '[settings]\nexpert = "expert.safetensors"'
    shutil.copy(expert, "expert.safetensors")
    write(".", {"s.toml": f'tasks = ["Pendulum-v1"]\nseeds = 1\n{settings}'})
    run = "runs/s/runs/Pendulum-v1/default-4b142faa/seed0"  # as etude 0.6 named it
    shutil.copytree(expert.parent, run)
    write(run, {"analysis/novice.json": '{"format": 1, "value": -1500}'})
    write(".", {"runs/s/.study": ""})
    assert done("s.toml") == 1


def test_an_analysis_never_replaces_another():
    shutil.copytree(Path(__file__).parents[1] / "stored/1/sac", "run")
    options = {"episodes": 2, "threads": 1, **QUIET}
    files = [etude.analyze("landscape", "run", grid=x, **options)["file"] for x in (3, 5, 3)]
    assert [Path(x).stem for x in files] == ["landscape", "landscape-2", "landscape"]
    assert json.loads(Path(files[0]).read_text())["request"]["grid"] == 3


def test_a_study_of_the_first_release_keeps_its_runs():
    text, run = (
        'tasks = ["Pendulum-v1"]\nseeds = 1\n',
        "runs/s/runs/Pendulum-v1/default-0bb0d953/seed0",
    )
    shutil.copytree(Path(__file__).parents[1] / "stored/1/sac", run)
    write(run, {"analysis/novice.json": '{"format": 1, "value": -1500}'})
    write(".", {"s.toml": text + "# edited", "runs/s/study.toml": text, "runs/s/.study": ""})
    assert done("s.toml") == 1


def test_a_job_that_crashes_leaves_its_dask_worker_alive():
    needs = {"doomed.py": b"import os; os._exit(9)"}
    with pytest.raises(BrokenExecutor):
        work_remotely(Order("doomed:Env-v0", {"threads": 1}, ()), {}, needs, None)
