"""Measure etude beside its peers: `python benchmarks/run.py [SUITE ...]`, on a quiet machine.

Each measurement is a fresh process with an empty compilation cache, timed from its start. It is
added to benchmarks/results/ and never repeated; delete its line to measure it again.
"""

import math
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import actions
import bodies
import chains
import commands
import cuts
import muscles
import numpy as np
import peer_jobs
import poster
import repertoires
import transfer
import trials
from measuring import BARE, once, ours, peer, results
from peer_jobs import CHEETAH, TARGETS, plain, tuned

SEEDS = range(3)
SHOWN = ("whole_command", "return", "score", "noisy", "megabytes", "count", "unprojected", "agreed")
SHOWN += ("largest_difference", "noisy_steps", "sds_return", "largest_error", "dispatch_ms")
APART = ("skills", "poster", "bodies", "commands")
"""Results that their own suites print."""
SAME_PPO = "--envs 32 --rollout 128 --epochs 10 --gamma 0.98 --gae-lambda 0.92 --cut-episodes 1000"


def median_time(rows):
    return statistics.median(row["seconds"] if row["reached"] else math.inf for row in rows)


def race_peers(suite, task, makers):
    """Later peers run only while they could still have the best median."""
    cap = peer_jobs.CAP
    for make in makers:
        rows = []
        for seed in SEEDS:
            rows.append(peer(suite, make(task, seed) | {"cap": cap}))
            if cap < peer_jobs.CAP and sum(not row["reached"] for row in rows) == 2:
                break
        cap = min(cap, median_time(rows))


def peers():
    for suite in ("throughput", "recurrent"):
        for job in getattr(peer_jobs, suite)():
            peer(suite, job)
    sbx_sac, sb3_ppo = partial(tuned, algo="sac"), partial(tuned, library="sb3")
    race_peers("sac", CHEETAH, [sbx_sac, peer_jobs.busy_sac, partial(sbx_sac, library="sb3")])
    race_peers("race", CHEETAH, [plain])
    for task in ("Hopper-v5", "Walker2d-v5"):
        race_peers("race", task, [tuned, sbx_sac, sb3_ppo, plain])
    race_peers("race", "Ant-v5", [tuned, sbx_sac])


def throughput():
    ours("throughput", "etude", CHEETAH, 0, f"{SAME_PPO} {BARE} --steps {2**20}")
    lstm = (
        "--net lstm --memory 128 --sequence 128 --minibatch 1024 --hide qvel.* --critic-sees policy"
    )
    ours("recurrent", "etude", CHEETAH, 0, f"{SAME_PPO} {BARE} {lstm} --steps {50 * 4096}")


def race():
    for task, target in TARGETS.items():
        for seed in range(5) if task == CHEETAH else SEEDS:
            ours("race", "etude", task, seed, target=target)


def sac():
    for seed in SEEDS:
        ours("sac", "etude", CHEETAH, seed, "--algo sac --no-report", TARGETS[CHEETAH])


def masked():
    for net in ("lstm", "mlp"):
        options = f"--net {net} --hide qvel.* --critic-sees policy --steps 400000 --no-report"
        for seed in SEEDS:
            ours("masked", f"etude {net}", "Pendulum-v1", seed, options)


def demo():
    for seed in SEEDS:
        ours("demo", "etude", "arm-reach", seed)


def adapter():
    for task, steps in (("Humanoid-v5", 20 * 4096), ("CartPole-v1", 100 * 4096)):
        ours("adapter", "etude", task, 0, f"--steps {steps} {BARE}")
        ours("adapter", "etude, no workers", task, 0, f"--steps {steps} {BARE} --workers 0")


def footprint():
    for steps in (300_000, 3_000_000):
        ours("memory", f"etude {steps}", CHEETAH, 0, f"--steps {steps} --no-report")

    def help_time():
        start = time.time()
        subprocess.run([Path(sys.executable).with_name("etude"), "--help"], capture_output=True)
        return time.time() - start

    once(
        "etude",
        "help",
        "etude",
        "",
        0,
        lambda: {"seconds": np.median([help_time() for _ in range(9)])},
    )


def summarise():
    groups, apart = defaultdict(list), [x for side in APART for x in results(side)]
    for row in (row for row in results() if row not in apart):
        if row["suite"] not in ("race", "sac", "myosuite"):
            row.pop("reached", None)  # there was no return to reach
        groups[row["suite"], row["task"], row["name"]].append(row)
    for (suite, task, name), rows in sorted(groups.items()):
        timed = [x for x in rows if "seconds" in x]
        cells = {
            "seconds": " ".join(
                f"{'>' * (x.get('reached') is False)}{x['seconds']:.3g}" for x in timed
            )
        }
        if "reached" in rows[0]:
            cells["median"] = f"{median_time(rows):.3g}"
        if suite in ("throughput", "recurrent", "adapter", "big lstm"):
            cells["steps/s"] = f"{rows[0]['steps'] / rows[0]['seconds']:,.0f}"
            cells["once started"] = f"{rows[0]['steady_rate']:,.0f}"
        if suite == "simulation":
            cells = {"steps/s": f"{rows[0]['rate']:,.0f}"}
        for key in SHOWN if "etude" in name else ():
            cells[key] = " ".join(f"{x[key]:.4g}" for x in rows if key in x)
        print(
            f"{suite:<13}{task:<27}{name:<28}", "; ".join(f"{k} {v}" for k, v in cells.items() if v)
        )


SUITES = {
    suite.__name__: suite
    for suite in (
        throughput,
        race,
        sac,
        masked,
        demo,
        adapter,
        footprint,
        peers,
        *muscles.SUITES,
        *transfer.SUITES,
        *actions.SUITES,
        *trials.SUITES,
        *repertoires.SUITES,
        *chains.SUITES,
        *cuts.SUITES,
        *poster.SUITES,
        *bodies.SUITES,
        *commands.SUITES,
    )
}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or SUITES:
        SUITES[chosen]()
    summarise()
