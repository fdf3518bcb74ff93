"""Goal babbling: errors beside tuned peers, and what movements and answers cost."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import in_peers_environment, once, timed

import etude

QUIET = {"quiet": True, "report": False}
PEERS = {
    "nearest neighbour": [{"sigma": x} for x in (0.03, 0.07, 0.15, 0.25, 0.4)],
    "pyribs": [{"emitter": "iso-line", "sigma": x} for x in (0.03, 0.07, 0.15)]
    + [{"emitter": "cma-me", "sigma": 0.1}],
}


def explored(task, seed, **settings):
    with tempfile.TemporaryDirectory() as folder:
        run = etude.explore(task, seed=seed, out=Path(folder, "run"), **QUIET, **settings).run
        log, result = run.metrics, run.result
        early = float(log["eval_error"][log["movements"] == 1000][0])
        counts = {name: result[name] for name in ("error", "seconds", "demonstrations")}
        return counts | result["errors"] | {"error at 1000": early}


def repertoires():
    """With a teacher, fishing is in the shipped study."""
    for task, name, settings in (
        ("planar-arm", "etude", {}),
        ("planar-arm-large", "etude", {}),
        ("fishing", "etude, no teacher", {"teacher": "none"}),
    ):
        for seed in range(5):
            once(
                "babbling",
                "repertoires",
                name,
                task,
                seed,
                partial(explored, task, seed, **settings),
            )


def repertoire_peers():
    """Each is tuned on seed 100, with a teacher and without, and then run on three others."""

    def run(name, job):
        label = f"{name} {json.dumps({k: x for k, x in job.items() if k != 'seed'})}"
        measure = partial(in_peers_environment, "babbling_peer.py", json.dumps(job))
        return once("babbling", "repertoire peers", label, "fishing", job["seed"], measure)["error"]

    for teacher in (True, False):
        for name, options in PEERS.items():
            jobs = [x | {"teacher": teacher} for x in options]
            best = jobs[np.argmin([run(name, x | {"seed": 100}) for x in jobs])]
            for seed in range(3):
                run(name, best | {"seed": seed})


def repertoire_costs():
    def command():
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "run")
            row = timed(
                [sys.executable, "-m", "etude", "explore", "fishing", "--quiet", "--out", out]
            )[1]
            return row | {"learning": etude.Run(out).result["seconds"]} | answering(etude.load(out))

    def long_run(method):
        with tempfile.TemporaryDirectory() as folder:
            found = etude.explore(
                "planar-arm", movements=50_000, method=method, out=Path(folder, "run"), **QUIET
            )
            log = found.run.metrics
            seconds = np.interp(
                [0, 5000, 25_000, 50_000], [0, *log["movements"]], [0, *log["seconds"]]
            )
            pace = 1e3 * np.diff(seconds) / [5000, 20_000, 25_000]
            return {"ms a movement": pace.tolist(), "error": found.run.result["error"]} | answering(
                found
            )

    once("babbling", "repertoire costs", "etude", "fishing", 0, command)
    for method in ("model", "sagg-riac"):
        once(
            "babbling",
            "repertoire costs",
            f"etude, {method}",
            "planar-arm",
            0,
            partial(long_run, method),
        )


def answering(repertoire):
    goals = np.random.default_rng(0).uniform(*repertoire.outcomes, (2000, 2))
    repertoire.reach(goals[0])
    began = time.perf_counter()
    repertoire.reach(goals)
    return {"ms a goal": (time.perf_counter() - began) / 2}


def throw(parameters):
    speed, elevation, bearing = np.transpose(parameters)
    distance = speed**2 * np.sin(2 * elevation) / 9.81
    return np.transpose([distance * np.cos(bearing), distance * np.sin(bearing)])


def seven_joints(parameters):
    angles = np.cumsum(parameters, -1)
    return np.transpose([np.cos(angles).mean(-1), np.sin(angles).mean(-1)])


def repertoire_budgets():
    """Few movements of a user's function, scored on the outcomes of 150 other, random ones."""

    def measure(function, bounds, noise, movements, seed):
        rng, low = np.random.default_rng(seed), bounds[0]
        goals = function(np.random.default_rng(0).uniform(*bounds, (150, len(low))))
        with tempfile.TemporaryDirectory() as folder:
            skills = etude.explore(
                lambda x: function(x) + rng.normal(0, noise, 2),
                **{"parameters": bounds, "outcomes": ([-10, -10], 10), "movements": movements},
                **{"seed": seed, "out": Path(folder, "run"), **QUIET},
            )
        error = np.linalg.norm(function(skills.reach(goals)) - goals, axis=1).mean()
        miss, reachable = skills.assess(goals)
        return {"error": error, "expected": miss.mean(), "reachable": reachable.mean()}

    thrown = ([1, 0.1, -1], [7, 1.4, 1])
    for task, robot in {
        "throw": (throw, thrown, 0),
        "noisy throw": (throw, thrown, 0.03),
        "seven joints": (seven_joints, ([-1] * 7, [1] * 7), 0),
    }.items():
        for movements in (30, 60, 100, 300):
            for seed in range(10, 15):
                job = partial(measure, *robot, movements, seed)
                once("babbling", "repertoire budgets", f"etude, {movements}", task, seed, job)


SUITES = (repertoires, repertoire_peers, repertoire_costs, repertoire_budgets)
