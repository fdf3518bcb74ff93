"""Take a measurement once, in a fresh process with an empty compilation cache, and keep it."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import upstream

import etude
from etude.core.threads import available_cores

HERE = Path(__file__).resolve().parent
BARE = "--evaluations 1 --eval-episodes 1 --test-episodes 1 --no-report"


def results(side="*"):
    files = sorted((HERE / "results").glob(f"{side}.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def once(side, suite, name, task, seed, measure):
    key = {"suite": suite, "name": name, "task": task, "seed": seed}
    for row in results(side):
        if key.items() <= row.items():
            return row
    row = key | measure() | {"cores": available_cores()}
    with (HERE / "results" / f"{side}.jsonl").open("a") as file:
        print(json.dumps(row), file=file)
    print(row, file=sys.stderr)
    return row


def in_peers_environment(script, *arguments):
    """The JSON on the last line that a script prints."""
    command = [HERE.parent / ".peers/bin/python", HERE / script, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])


def peer(suite, job):
    def measure():
        return in_peers_environment("peer.py", json.dumps(job | {"started": time.time()}))

    return once("peers", suite, job["name"], job["task"], job["seed"], measure)


def judge(policy, task, episodes=upstream.EPISODES, noise=0.0, sds=False, first=0):
    """A saved policy's score, or else its return, on the upstream environment."""
    policy = etude.load(policy)
    memory = policy.reset(episodes)

    def act(observation):
        nonlocal memory
        action, memory = policy(observation, memory)
        return action

    return upstream.outcome(task, act, episodes, noise, sds, first)


def timed(command, cap=None):
    """Run a command, for `cap` seconds at most. Returns its start, and its time and memory."""
    start = time.time()
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": cache}
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        timer = threading.Timer(cap or threading.TIMEOUT_MAX, process.terminate)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
    if status and not cap:
        raise SystemExit(f"{command} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return start, {"seconds": time.time() - start, "megabytes": megabytes}


def train(task, seed, options, out, cap=None):
    """Returns the run, its start, and its costs."""
    run = etude.Run(out)
    command = [sys.executable, "-m", "etude", "train", task, "--quiet", "--seed", str(seed)]
    start, row = timed([*command, "--out", run, *options.split()], cap)
    row["steps"] = int(run.metrics["steps"][-1])
    seconds, steps = (run.metrics[x][:-1] for x in ("seconds", "steps"))
    third = len(steps) // 3
    row["steady_rate"] = (steps[-1] - steps[third]) / (seconds[-1] - seconds[third])
    return run, start, row


def ours(suite, name, task, seed, options="", target=None):
    """Train, then judge what was saved on the upstream environment."""

    def measure():
        with tempfile.TemporaryDirectory() as folder:
            run, start, row = train(task, seed, options, Path(folder, "run"))
            if "score" in run.result and not target:
                return row | {"score": run.result["score"]}
            row["score" if "score" in run.result else "return"] = judge(run, task)
            if target:
                row |= {"whole_command": row["seconds"], "reached": False}
                for step, file in run.snapshots.items():
                    if judge(file, task) >= target:
                        seconds = file.stat().st_mtime - start
                        return row | {"seconds": seconds, "steps": step, "reached": True}
            return row

    return once("etude", suite, name, task, seed, measure)
