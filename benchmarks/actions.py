"""The suites on action representations, their diagnostics, and studies."""

import csv
import json
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from measuring import HERE, in_peers_environment, once, timed
from muscles import KEPT

import etude
from etude.reports import study_page
from etude.reports.drawing import rendered
from etude.studies.pools import ClusterPool, LocalPool, dispatch

ETUDE = [sys.executable, "-m", "etude"]
REACHER = "Reacher-v5"


def trained(task):
    options = {"seed": 1, "resume": True, "quiet": True, "report": False}
    return etude.train(task, out=KEPT / f"{task}-analysed", **options)


def landscape():
    def measure(seed):
        run = trained(REACHER)
        _, row = timed([*ETUDE, "analyze", "landscape", run, "--quiet", "--seed", str(seed)])
        (found,) = json.loads(run.analysis_file("landscape").read_bytes())["snapshots"]
        surface = found["surfaces"]["return"]
        kept = {name: surface[name] for name in ("largest_error", "mean_error", "draws")}
        return row | kept | {"steps": found["samples"]}

    for seed in range(3):
        once("etude", "landscape", "etude", REACHER, seed, partial(measure, seed))
    for envs in (1, 16):
        loop = partial(in_peers_environment, "sb3_landscape.py", str(envs))
        once("peers", "landscape", f"sb3, {envs} environments", REACHER, 0, loop)


def gradients(cases=((REACHER, (200_000,)), ("Pendulum-v1", (30_000, 150_000)))):
    """The published reference, and the default estimate from three other seeds."""

    def measure(task, step, seed):
        options = {
            "at": [step],
            "seed": seed,
            "reference": not seed,
            "report": False,
            "quiet": True,
        }
        with tempfile.TemporaryDirectory() as folder:
            run, start = trained(task), time.time()
            (found,) = etude.analyze("gradients", run, out=folder, **options)["snapshots"]
        cosines = {name: found[name]["cosine"] for name in ("policy", "value", "total")}
        return {"seconds": time.time() - start, "samples": found["samples"], **cosines}

    for task, steps in cases:
        for step in steps:
            for seed in range(4):
                name = f"etude {'default' if seed else 'reference'} {step}"
                once("etude", "gradients", name, task, seed, partial(measure, task, step, seed))


def step_costs(folder):
    """Median microseconds for each step of training, once started and between evaluations."""
    costs = defaultdict(list)
    for row in csv.DictReader((folder / "runs.csv").read_text().splitlines()):
        log = etude.Run(folder / row["folder"]).metrics
        costs[row["task"], row["method"]].append(
            np.median(np.diff(log["seconds"]) / np.diff(log["steps"]))
        )
    return {" ".join(key): round(1e6 * float(np.median(x)), 2) for key, x in costs.items()}


def shipped_studies(
    names=("action-spaces", "action-ingredients", "action-gains", "action-relative"),
):
    def measure(name):
        found = etude.study(name, out=KEPT / name, quiet=True)
        values = {
            f"{t} {m}": np.round(x["values"], 1).tolist()
            for t, own in found["tasks"].items()
            for m, x in own["methods"].items()
        }
        return {"values": values, "microseconds": step_costs(KEPT / name)}

    for name in names:
        once("etude", "study", name, "", 0, partial(measure, name))


def pictures():
    """For docs/action-study.md."""
    summary = json.loads((KEPT / "action-spaces/study.json").read_text())
    methods, tasks = study_page.drawn_methods(summary), summary["tasks"]
    maps = [(t, m, x["landscape"]) for t in tasks for m, x in tasks[t]["methods"].items()]
    for name, figure in (
        ("spaces", study_page.curves(summary, methods)),
        ("gradients", study_page.accuracy(summary, methods)),
        ("landscapes", study_page.landscapes(maps, 3)),
    ):
        (HERE.parent / f"docs/pictures/action-{name}.svg").write_bytes(rendered(figure, "svg"))


def scale_out():
    def six_runs():
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "six.toml")
            file.write_text(f'tasks = ["{REACHER}"]\nseeds = 6\n[settings]\nsteps = 200_000')
            _, row = timed([*ETUDE, "study", file, "--out", f"{folder}/study", "--quiet"])
            alone = [
                *ETUDE,
                "train",
                REACHER,
                *["--steps", "200000", "--threads", "1", "--quiet", "--no-report"],
            ]
            runs = ([*alone, "--seed", str(i), "--out", f"{folder}/{i}"] for i in range(6))
            return row | {"alone": [round(timed(x)[1]["seconds"], 2) for x in runs]}

    def per_job(pool, count):
        """Milliseconds to hand over a job that does nothing; and to plan and report on one."""
        list(dispatch(pool, range(20), lambda i: (abs, i), lambda *_: True))
        start = time.time()
        list(dispatch(pool, range(count), lambda i: (abs, i), lambda *_: True))
        row = {"dispatch_ms": 1000 * (time.time() - start) / count}
        with tempfile.TemporaryDirectory() as folder:
            sds = np.linspace(0.1, 1, count // 5).tolist()
            (file := Path(folder, "s.toml")).write_text(
                f'tasks = ["Pendulum-v1"]\nseeds = 5\n[grid]\nsd = {sds}'
            )
            for _ in range(2):  # the first time imports JAX
                start = time.time()
                etude.study(file, out=f"{folder}/study", work=False, report=False)
        return row | {"planning_ms": 1000 * (time.time() - start) / count}

    from distributed import LocalCluster

    once("etude", "scale-out", "etude, six runs", REACHER, 0, six_runs)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        for name, make in (
            ("local", partial(LocalPool, 2)),
            ("dask", partial(ClusterPool, cluster.scheduler_address)),
        ):
            with make() as pool:
                for count in (100, 1000):
                    once(
                        "etude",
                        "scale-out",
                        f"etude {name}, {count} jobs",
                        "",
                        0,
                        partial(per_job, pool, count),
                    )


SUITES = (landscape, gradients, shipped_studies, pictures, scale_out)
