"""The suites on MyoSuite's bodies. Baoding runs are kept in runs/benchmarks/."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import peer_jobs
from measuring import BARE, HERE, in_peers_environment, judge, once, ours, peer, train

ALIGNED, STOCK = "baoding-p1-aligned", "baoding-p1"
NOISE = 0.03
KEPT = HERE.parent / "runs/benchmarks"
ABLATIONS = {
    "no archive": "--archive 0",
    "no practice physics": "--practice 0",
    "no privileged critic": "--critic-sees policy",
    "score as the reward": "--shaping solved 1",
}
MYOSUITE = {
    "myoElbowPose1D6MRandom-v0": (0.9, "--steps 20000"),
    "myoHandPoseFixed-v0": (0.7, ""),
    "myoHandReachFixed-v0": (0.7, ""),
}
"""The score to reach, and any options."""


def final_scores(run, task):
    """On each of phase I's tasks: its one episode, and 20 under action noise."""
    both = {x: [judge(run, x, 1), judge(run, x, 20, NOISE)] for x in (ALIGNED, STOCK)}
    return {"score": both[task][0], "noisy": both[task][1], "both": both}


def kept_folder(task, name, seed):
    return KEPT / f"{task} {name} {seed}".replace(" ", "-")


def kept_run(suite, name, task, seed, options="", cap=None):
    """Train, and judge every snapshot in MyoSuite: a curve of steps, seconds and score."""

    def measure():
        run, start, row = train(task, seed, options, kept_folder(task, name, seed), cap)
        curve = [
            [step, round(file.stat().st_mtime - start, 1), round(judge(file, task, 1), 3)]
            for step, file in run.snapshots.items()
        ]
        if not cap:
            row |= final_scores(run, task)
        return row | {"curve": curve}

    return once("etude", suite, name, task, seed, measure)


def baoding():
    """The two tasks train alike, and differ only in which snapshot is kept."""
    for seed in range(1, 6):  # settings were chosen on seed 0, and from 100
        kept_run("baoding", "etude", ALIGNED if seed in (1, 3) else STOCK, seed)


def ablation(names=ABLATIONS):
    for name in names:
        kept_run("ablation", f"etude, {name}", ALIGNED, 1, ABLATIONS[name], cap=300)


def sds():
    def measure():
        options = "--preset sds --minutes 30 --evaluations 10 --test-episodes 20"
        run, _, row = train("baoding-p2", 0, options, KEPT / "sds")
        names = ("steps", "stage", "score", "length", "shaped_return")
        log = np.column_stack([run.metrics[name] for name in names])
        log = log[~np.isnan(log).any(1)].round(3).tolist()
        return row | {"stages_began": run.result["stages_began"], "columns": names, "log": log}

    once("etude", "sds", "etude", "baoding-p2", 0, measure)


def simulation():
    def here(name):
        return json.loads(subprocess.check_output([sys.executable, HERE / "simulators.py", name]))

    for name in ("etude", "bare"):
        once("etude", "simulation", name, STOCK, 0, partial(here, name))
    for name in ("myosuite", "envpool"):
        measure = partial(in_peers_environment, "simulators.py", name)
        once("peers", "simulation", name, STOCK, 0, measure)


def big_lstm():
    """SDS's network: 16 copies of 256 steps, minibatch 1,024, 10 epochs."""
    steps = 8 * 4096
    same = "--preset sds --envs 16 --rollout 256 --minibatch 1024 --epochs 10"
    for name, sequence in (("etude", 32), ("etude, sequences of 16", 16)):
        ours("big lstm", name, STOCK, 0, f"{same} {BARE} --steps {steps} --sequence {sequence}")
    network = {"lstm_hidden_size": 256, "net_arch": [256, 256]}
    settings = {"n_steps": 256, "batch_size": 1024, "n_epochs": 10, "gamma": 0.99}
    rest = {"steps": steps, "envs": 16, "threads": 2, "pool": False, "relu": True}
    settings |= {"policy_kwargs": network}
    peer("big lstm", peer_jobs.job("contrib", STOCK, "contrib", "RecurrentPPO", settings, **rest))


def myosuite():
    for task, (target, options) in MYOSUITE.items():
        row = ours("myosuite", "etude", task, 0, f"--no-report {options}", target)
        race = {"pool": False, "look": 0.15, "target": target, "cap": max(60, 2 * row["seconds"])}
        peer("myosuite", peer_jobs.tuned(task, 0, "sb3", "sac") | race | {"name": "sb3 sac"})


SUITES = (baoding, ablation, sds, simulation, big_lstm, myosuite)
