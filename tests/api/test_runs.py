"""Run folders: what they hold, who may write them, and what survives."""

import hashlib
import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import probes
import pytest
from probes import QUICK, command, flags, train, wait_for

import etude
from etude import Run, UsageError
from etude.core.episodes import Outcomes
from etude.core.errors import StorageError
from etude.core.judge import Judge, Verdict

SAC = {"algo": "sac", "steps": 12_800, "buffer": 2000, "checkpoint_seconds": 0}


def resume(run, **options):
    return etude.resume(run, quiet=True, report=False, **options)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train("Reacher-v5", out=tmp_path_factory.mktemp("unbroken"), **SAC)


def test_a_run_keeps_what_is_needed_to_repeat_it():
    Path("mine.toml").write_text("gamma = 0.5\nsteps = 640\n[parameters]\ng = 5\n")
    run = train("Pendulum-v1", config="mine.toml", algo="ppo", evaluations=10)
    assert list(run.snapshots) == list(range(0, 641, 64))
    assert (run.config["gamma"], run.policy.parameters) == (0.5, {"g": 5})
    provenance = json.loads((run.path / "provenance.jsonl").read_text())
    assert provenance["packages"]["numpy"] == np.__version__
    digest = hashlib.sha256(Path("mine.toml").read_bytes()).hexdigest()
    assert provenance["inputs"] == {"mine.toml": digest}
    again = etude.train("Pendulum-v1", config=run.config_file, quiet=True, report=False)
    assert again.path != run.path
    assert again.policy_file.read_bytes() == run.policy_file.read_bytes()


def test_the_best_snapshot_is_kept_unless_it_diverged(monkeypatch):
    script, seeds_used = iter([(1, 0), (5, 0), (9, 1), (2, 0), (4, 0)]), []

    def play(task, policy, seeds, noise):
        seeds_used.append(set(seeds))
        return Outcomes(
            *np.array([[(x := next(script))[0]], [1], [x[1]]]), None, None, None, {}, {}
        )

    monkeypatch.setattr("etude.core.judge.play", play)
    run = train("Pendulum-v1", algo="ppo", steps=256, evaluations=4)
    assert (run.result["best_at"], run.result["return"]) == (128, 4)
    etude.load(run.snapshots[128]).save("best")
    assert run.policy_file.read_bytes() == Path("best").read_bytes()
    assert seeds_used[0] == seeds_used[3] and not seeds_used[0] & seeds_used[4]


def test_a_budget_in_minutes_replaces_the_default_steps():
    run = train("Pendulum-v1", minutes=1e-6)
    assert "steps" not in run.config and run.result["steps"] == 64


def test_a_finished_run_can_be_extended():
    settings = {"algo": "ppo", "final_rate": 1}
    whole, run = (train("Pendulum-v1", steps=n, **settings) for n in (512, 256))
    assert resume(run).result["resumed_from"] == run.result["steps"] == 256
    with pytest.raises(UsageError, match="already taken 256 steps"):
        resume(run, steps=100)
    with pytest.raises(UsageError, match=r"already taken .* minutes"):
        resume(run, minutes=1e-9)
    assert resume(run, steps=512).result["steps"] == run.config["steps"] == 512
    assert run.snapshots[512].read_bytes() == whole.snapshots[512].read_bytes()


def test_a_used_folder_is_never_overwritten(arm_run):
    shutil.copytree(arm_run, "run")
    Path("notes").mkdir()
    Path("notes/config.toml").write_text("mine = 1")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    for out, resuming, message in [
        ("run", False, "never overwritten"),
        ("run", True, "started with seed = 0, not 1"),
        ("notes", False, "never overwritten"),
        ("notes", True, "not a run folder"),
        ("notes/config.toml", True, "never overwritten"),
    ]:
        with pytest.raises(UsageError, match=message):
            train("arm-reach", out=out, resume=resuming, algo="ppo", steps=1024, seed=1)
    assert before == {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    Path("run/checkpoint.safetensors").unlink()
    shutil.rmtree("run/snapshots")
    with pytest.raises(UsageError, match="starting again would overwrite"):
        resume("run")


def test_a_requeued_job_starts_or_continues():
    results = [train("Pendulum-v1", steps=n, resume=True).result for n in (128, 128, None)]
    assert [(x["resumed_from"], x["steps"]) for x in results] == [(None, 128), *[(128, 128)] * 2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_ends_as_an_unbroken_one(unbroken, number):
    run = Run("run")
    settings = QUICK | SAC | {"checkpoint_seconds": 0 if number == signal.SIGKILL else 1000}
    process = command("train", "Reacher-v5", "--out", "run", "--no-report", *flags(settings))

    def under_way():  # it stands still while we look, so it cannot finish behind our back
        process.send_signal(signal.SIGCONT)
        time.sleep(0.05)
        process.send_signal(signal.SIGSTOP)
        return run.policy_file.exists() and len(run.metrics.get("steps", ())) > 40

    wait_for(under_way)
    with pytest.raises(UsageError, match="Another process is writing"):
        resume(run)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    assert 2500 <= resume(run).result["resumed_from"] < SAC["steps"]
    assert run.policy_file.read_bytes() == unbroken.policy_file.read_bytes()
    np.testing.assert_array_equal(run.metrics["value"], unbroken.metrics["value"])


@pytest.mark.parametrize("victim", ["checkpoint", "replay-", "000000006400", "config"])
def test_a_kill_in_the_middle_of_a_save_loses_nothing(unbroken, victim):
    code = f"""
import os, probes, pathlib
replace, count = pathlib.Path.replace, 0
def die(partial, target):
    global count
    count += {victim!r} in target.name
    if count == (45 if {victim!r} in ("checkpoint", "replay-") else 1):
        os.truncate(partial, 100)
        os.kill(os.getpid(), 9)
    replace(partial, target)
pathlib.Path.replace = die
probes.train("Reacher-v5", out="run", **{SAC})"""
    with pytest.raises(AssertionError):
        probes.python(code)
    assert list(Path("run").rglob("*.partial"))
    run = train("Reacher-v5", out="run", resume=True, **SAC)
    assert run.policy_file.read_bytes() == unbroken.policy_file.read_bytes()
    assert not list(run.path.rglob("*.partial"))


def test_a_full_disk_keeps_the_last_checkpoint(unbroken, monkeypatch):
    def fsync(descriptor):
        if Run("run").snapshot_file(6400).exists():
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        patch.setattr("os.fsync", fsync)
        train("Reacher-v5", out="run", **SAC)
    assert not list(Path("run").rglob("*.partial"))
    run = resume("run")
    assert run.result["resumed_from"] == 6400 - 64
    assert run.policy_file.read_bytes() == unbroken.policy_file.read_bytes()


def test_a_task_made_in_python_must_be_given_again():
    run = train(probes.Constant, steps=64)
    with pytest.raises(UsageError, match="Pass it again"):
        resume(run, steps=128)
    assert resume(run, steps=128, task=probes.Constant).result["steps"] == 128
    assert etude.eval(run, task=probes.Constant, episodes=2)["return"] == 3


def test_a_play_off_overturns_a_lucky_evaluation(monkeypatch):
    first, again = iter([0.5, 0.9, 0.1, 0.8]), iter([0.6, 0.7])

    def evaluate(judge, policy, final=False):
        score = next(again if final else first)
        return Verdict([0, score, 0], {"eval_score": score, "eval_return": 0}, 10)

    monkeypatch.setattr(Judge, "evaluate", evaluate)
    run = train(probes.Corridor, steps=256, evaluations=4, finalists=2)
    assert (run.result["best_at"], run.result["evaluation_steps"]) == (256, 60)
    kept, last = (etude.load(x).stages[-2].arrays["weight"] for x in (run, run.snapshots[256]))
    np.testing.assert_array_equal(kept, last)
