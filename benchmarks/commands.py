"""Time every command and its Python function: cold and warm, on a usual input and on ten times it.

Cold is with empty compilation caches. A warm command is the same one again, and a warm function is
its second call in the same process. `python benchmarks/commands.py [CASE ...]` times afresh and
keeps nothing; as a suite of run.py, it keeps its results.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from measuring import HERE, once

from etude.cli.commands import function_name

CALL = """
import json, shutil, sys, time
start = time.time()
import etude
name, arguments, options, fresh = json.loads(sys.argv[1])
seconds = []
for _ in range(2):
    getattr(etude, name)(*arguments, **options)
    seconds.append(time.time() - start)
    shutil.rmtree("out", ignore_errors=True)
    fresh and shutil.copytree(fresh, "out/run")
    start = time.time()
print(json.dumps(seconds))
"""
ACT = """
import json, sys, time
start = time.perf_counter()
import etude, numpy as np
policy = etude.load(sys.argv[1])
seen = np.ones(len(policy.observations.names), np.float32)
_, memory = policy(seen, policy.reset())
first, start = time.perf_counter() - start, time.perf_counter()
for _ in range(5000):
    _, memory = policy(seen, memory)
print(json.dumps({"first": first, "microseconds": (time.perf_counter() - start) / 5000 * 1e6}))
"""
OUT, LEARN = "out/run", {"out": "out/run", "quiet": True}


def cases(k):
    """By name, at k times the usual size: what that is, the command, its arguments and options, and
    any run that it changes, of which it gets a copy."""
    run, task, joints = f"run{k}", f"reach{k}.toml", f"{3 * k} joints"
    checkpoint = str(HERE.parent / "tests/interop/checkpoints/silu/model.zip")
    sized = {
        "check": (joints, "check", [task], {"out": "out/task.png"}),
        "train": (joints, "train", [task], {"steps": 50_000} | LEARN),
        "train sac": (joints, "train", [task], {"algo": "sac", "steps": 10_000} | LEARN),
        "resume": (joints, "resume", [OUT], {"steps": 100_000, "quiet": True}, run),
        "distill": (joints, "distill", [run], {"steps": 50_000} | LEARN),
        "pilco": (f"{3 * k} logs", "pilco", [f"rig{k}.toml"], LEARN),
        "ask": (f"{3 * k} logs", "ask", [f"rig{k}"], {}),
        "tell": (f"{3 * k} logs", "tell", [OUT, "next.csv"], {"quiet": True}, f"rig{k}"),
        "explore": (f"{k},000 moves", "explore", ["planar-arm"], {"movements": 1000 * k} | LEARN),
        "chain": (f"{9 * k} obstacles", "chain", [f"board{k}.cfg"], {"steps": 30_000} | LEARN),
        "eval": (f"{100 * k} episodes", "eval", ["run1"], {"episodes": 100 * k}),
        "record": (
            f"{100 * k} episodes",
            "record",
            ["run1"],
            {"episodes": 100 * k, "out": "out/r"},
        ),
        "video": (joints, "video", [run], {"out": "out/film.mp4"}),
        "export onnx": (joints, "export", [run], {"out": "out/policy.onnx"}),
        "export csv": (f"{100 * k} episodes", "export", [f"played{k}"], {"out": "out/r.csv"}),
        "export minari": (
            f"{100 * k} episodes",
            "export",
            [f"played{k}"],
            {"out": "out/r-v0", "format": "minari"},
        ),
        "report": (f"{2 * k} runs", "report", ["run1"] * 2 * k, {"out": "out/page.html"}),
        "synergies": (f"{20 * k},000 rows", "synergies", [f"emg{k}.csv"], {"out": "out/s"}),
        "segment": (f"{10 * k},000 rows", "segment", [f"moves{k}.csv"], {"out": OUT}),
        "analyze landscape": (
            joints,
            "analyze",
            ["landscape", run],
            {"grid": 11, "episodes": 4} | LEARN,
        ),
        "analyze gradients": (joints, "analyze", ["gradients", run], {"samples": 20_000} | LEARN),
        "study": (f"{2 * k} jobs", "study", [f"study{k}.toml"], LEARN),
    }
    unsized = {
        "tasks": ("", "tasks", [], {}),
        "rooms": ("", "rooms", [], {"out": OUT}),
        "import": ("", "import", [], {"checkpoint": checkpoint, "out": "out/p"}),
    }
    if os.getenv("DISPLAY"):
        sized["view"] = (joints, "view", [run], {"episodes": 1, "speed": 1000})
    return sized | (unsized if k == 1 else {})


def start(command, cache, fresh):
    shutil.rmtree("out", ignore_errors=True)
    if fresh:
        shutil.copytree(fresh, OUT)
    caches = {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": str(cache)}
    return subprocess.Popen(
        [sys.executable, *command], stdout=subprocess.PIPE, env=os.environ | caches
    )


def by_command(name, arguments, options, cache, fresh):
    """Its seconds and peak memory; and when it had opened its log and was about to learn."""
    words = [*arguments]
    for key, value in options.items():
        words += [] if key == "checkpoint" else [f"--{key}"]
        words += [] if value is True else [str(value)]
    process, began = start(["-m", "etude", name, *words], cache, fresh), time.time()
    started, learning = Path(OUT, "provenance.jsonl"), None
    before = started.stat().st_size if fresh else 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if learning is None and started.exists() and started.stat().st_size > before:
            learning = time.time() - began
        time.sleep(0.02)
    if ended[1]:
        raise SystemExit(f"etude {name} {words} failed.")
    return (
        time.time() - began,
        ended[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        learning,
    )


def measure(name, arguments, options, fresh=None, functions=True):
    with tempfile.TemporaryDirectory() as caches:
        cold, *_ = by_command(name, arguments, options, Path(caches, "command"), fresh)
        warm, megabytes, learning = by_command(
            name, arguments, options, Path(caches, "command"), fresh
        )
        row = {"cold": cold, "warm": warm, "megabytes": megabytes, "learning": learning}
        if functions:
            call = json.dumps([function_name(name), arguments, options, fresh])
            printed = start(["-c", CALL, call], Path(caches, "function"), fresh).communicate()[0]
            row |= zip(
                ("function cold", "function warm"),
                json.loads(printed.splitlines()[-1]),
                strict=True,
            )
    return {key: x and round(x, 2) for key, x in row.items()}


def acting(policy):
    return json.loads(subprocess.check_output([sys.executable, "-c", ACT, policy]))


def commands(chosen=(), kept=True):
    def taken(name, size, how):
        row = once("commands", "commands", name, size, 0, how) if kept else how()
        cells = (f"{key} {x:.3g}" for key, x in row.items() if isinstance(x, float))
        print(f"{name:<19}{size:<16}", "; ".join(cells), flush=True)

    (folder := HERE.parent / "runs/benchmarks/inputs").mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        subprocess.run(
            [sys.executable, HERE / "inputs.py"], check=True
        )  # a child would inherit its memory
        for name in (x for x in cases(1) if x in chosen or not chosen):
            for size, *case in (cases(k)[name] for k in (1, 10) if name in cases(k)):
                taken(name, size, lambda case=case: measure(*case, functions=kept))
        for policy in ("run1", "run10", "rig1", "baoding-p1", "baoding-p2-lstm"):
            if "load" in chosen or not chosen:
                taken("load", policy, lambda policy=policy: acting(policy))


SUITES = (commands,)

if __name__ == "__main__":
    commands(sys.argv[1:], kept=False)
