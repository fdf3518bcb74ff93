"""Skill chaining: how fast it steps, how well it ends, and how soon it gets there.

`python benchmarks/chains.py` prints what has been measured.
"""

import json
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pilots
from boundaries import DATA
from measuring import in_peers_environment, once, results, timed

import etude
from etude.api.learners import planned
from etude.bodies.catalogue import make_task
from etude.core.episodes import play
from etude.methods.skills import abstractions
from etude.methods.skills.demonstrations import shown_for
from etude.methods.skills.learner import Chaining
from etude.methods.skills.sources import read_takes
from etude.numerics.bouncing import roll
from etude.numerics.options import decide, desk_for

SEEDS, FEWER, TUNING = range(20), range(8), range(100, 108)
CAP = 1_000_000
PLAIN, FLAT = (
    {"options": 0, "replay": 0, "step_size": 0.4, "sharing": 0.5, "trace": 0.8},
    {"options": 0},
)
NEARBY = [
    {},
    {"step_size": 0.12},
    {"step_size": 0.3},
    {"trace": 0.8},
    {"trace": 0.6},
    {"sharing": 0.7},
    {"falloff": 1.0},
    {"order": [14, 14, 2, 2]},
]
"""What each learner is tuned over, one change at a time."""


def source(name):
    return str(DATA / f"pinball/pinball_{name}.cfg") if name.endswith("_single") else name


def keep(suite, name, task, seed, measure):
    return once("skills", suite, name, task, seed, measure)


def command(task, seed, *options):
    with tempfile.TemporaryDirectory() as folder:
        run = etude.Run(Path(folder, "run"))
        line = [sys.executable, "-m", "etude", "chain", source(task), "--quiet", "--out", run]
        row = timed([*line, "--seed", str(seed), *options])[1]
        steps, seconds = run.metrics["steps"], run.metrics["seconds"]
        rates = {
            "rate": steps[-1] / row["seconds"],
            "steady_rate": (steps[-1] - steps[0]) / (seconds[-1] - seconds[0]),
        }
        return row | rates | {"return": run.result["return"]}


def sarsa():
    keep(
        "sarsa",
        "linear-rl",
        "simple_single",
        0,
        partial(in_peers_environment, "skill_peers.py", "sarsa"),
    )
    flat = "--method published --options 0 --steps 40000000 --evaluations 1 --no-report"
    keep("sarsa", "etude", "simple_single", 0, partial(command, "simple_single", 0, *flat.split()))
    keep("command", "etude", "hard_single", 0, partial(command, "hard_single", 0))


def learned(task, seed, **settings):
    with tempfile.TemporaryDirectory() as folder:
        quietly = {"out": Path(folder, "run"), "quiet": True, "report": False, "threads": 1}
        result = etude.chain(source(task), seed=seed, **quietly, **settings).result
    return {x: result[x] for x in ("return", "seconds")} | {"skills": len(result["skills"])}


def chains():
    for task, name, seeds, settings in (
        ("simple_single", "default", SEEDS, {}),
        ("hard_single", "default", SEEDS, {}),
        ("hard_single", "flat", FEWER, FLAT),
        ("simple_single", "published", FEWER, {"method": "published", "steps": 500_000}),
        ("MountainCar-v0", "default", FEWER, {"steps": 30_000, "evaluations": 5}),
        ("MountainCarContinuous-v0", "default", FEWER, {"steps": 10_000, "evaluations": 2}),
    ):
        for seed in seeds:
            keep("chains", name, task, seed, partial(learned, task, seed, **settings))


@numba.njit
def greedy_return(tree, desk, board, ball):
    """An episode that takes over 1,000 steps cannot earn 9,000."""
    memory, luck, total = np.zeros(2, np.int64), np.ones(2), 0.0
    for _ in range(1000):
        reward, sunk = roll(board, ball, decide(tree, ball, memory, luck, desk))
        total += reward
        if sunk:
            break
    return total


def soon(name, seed, skilled, cap, demonstrations=0, **given):
    """The steps and episodes after which skilled(learner, state) first holds."""
    settings = planned(source(name), {"algo": "chain", "seed": seed, "steps": cap} | given).settings
    task, shown, row = make_task(source(name), 1), None, {}
    if demonstrations:
        recording = pilots.demonstrations(source(name), demonstrations, seed)
        shown = shown_for(read_takes([recording])[0], task, settings)
        row["shown_return"] = float(recording["reward"].sum() / demonstrations)
    state, reached = (learner := Chaining(task, settings, shown)).init(), False
    while not reached and learner.spent(state) < cap:
        reached = bool(skilled(learner, learner.step(state, 0)[0]))
        if demonstrations and "at_once" not in row:
            row["at_once"] = pinball_return(learner, state)
    counts = {x: state.counts[x] for x in ("steps", "episodes")}
    return row | counts | {"reached": reached}


def pinball_return(learner, state):
    tree, ball = learner.tree(state), np.append(learner.task.layout.starts[0], [0.0, 0.0])
    return greedy_return(tree, desk_for(tree), learner.task.board, ball)


def nine_thousand():
    """Each learner is tuned on other seeds, by its geometric mean, and then measured."""

    def steps(suite, name, seed, settings, cap=CAP):
        race = partial(soon, "hard_single", seed, lambda *x: pinball_return(*x) >= 9000, cap)
        label = f"{name} {json.dumps(settings)}"
        return keep(suite, label, "hard_single", seed, partial(race, **settings))["steps"]

    for name, usual, more in (
        ("chaining", {}, [{"replay": 8}, {"replay": 4}, {"gestation": 3}]),
        ("flat, with replay", FLAT, [{"replay": 8}, {"replay": 4}, {"replay": 8, "trace": 0.8}]),
        ("flat", PLAIN, [{"step_size": 0.6}, {"trace": 0.9}, {"update": "q"}]),
    ):
        tried = [usual | x for x in (*NEARBY, *more)]
        cap = 400_000 if name == "flat" else 100_000
        costs = [np.log([steps("tuning", name, s, x, cap) for s in TUNING]).mean() for x in tried]
        for seed in SEEDS:
            steps("to 9000", name, seed, usual if name == "chaining" else tried[np.argmin(costs)])
    for seed in SEEDS:
        steps("to 9000", "CST", seed, {"demonstrations": 10})
        steps("to 9000", "CST, flat", seed, {"demonstrations": 10} | FLAT)


def choices(randomness, seed, trials=25):
    """How often five trajectories, with this share of random actions, choose rightly."""
    rng, right = np.random.default_rng(seed), defaultdict(list)
    for _ in range(trials):
        task, effector, thing = make_task("playroom", 32), rng.integers(3), rng.integers(5)
        task.set_parameters({"effector": effector, "object": thing})
        seen, pair, found = (
            [task.reset(rng.integers(2**31, size=32).tolist())],
            5 * effector + thing,
            {},
        )
        while len(found) < 5:
            way = seen[-1][:, 2 * pair : 2 * pair + 2]
            best = 4 * effector + np.hstack([way, -way]).argmax(1)
            action = np.where(rng.random(32) < randomness, rng.integers(13, size=32), best)
            step = task.step(action[:, None].astype("f"))
            for copy in set(np.flatnonzero(step.terminated)) - set(found):
                found[copy] = np.array([x[copy] for x in seen[-250:]], float)
            seen.append(step.observation)
        trajectories = [(x, -np.ones(len(x))) for x in list(found.values())[:5]]
        for name, pace in (("default", np.full(33, 0.05)), ("published", None)):
            scores = abstractions.scores(task.abstractions, trajectories, 1.0, pace)
            right[name].append(scores.argmax() == pair)
    return {name: np.mean(x) for name, x in right.items()}


def playroom():
    judge, last = make_task("playroom", 40), [0]

    def skilled(learner, state):
        """Nine in ten episodes reach the goal within 100 steps. Asked every 10% more steps."""
        if abs(learner.spent(state) - last[0]) < 0.1 * last[0]:
            return False
        last[0] = learner.spent(state)
        return play(judge, learner.policy(state), range(40), most_steps=100).scores.mean() >= 0.9

    for seed in FEWER:
        for randomness in (0.0, 0.5, 1.0):
            keep(
                "choices",
                f"{randomness:.0%} random",
                "playroom",
                seed,
                partial(choices, randomness, seed),
            )
        for name, settings in (("with", {}), ("without", {"abstractions": ["none"]})):
            keep(
                "abstractions",
                name,
                "playroom",
                seed,
                partial(soon, "playroom", seed, skilled, 100_000, **settings),
            )


def rooms():
    def measure(seed):
        found = etude.rooms(seed=seed)
        return found["second_room"] | {
            "ratio": found["ratio"],
            "episodes": len(found["first_room"]),
        }

    for seed in FEWER:
        keep("rooms", "etude", "rooms", seed, partial(measure, seed))


SUITES = (sarsa, chains, nine_thousand, playroom, rooms)

if __name__ == "__main__":
    groups = defaultdict(list)
    for row in results("skills"):
        groups[row.pop("suite"), row.pop("task"), row.pop("name")].append(row)
    for key, rows in groups.items():
        print(*key, f"({len(rows)})", sep="; ")
        for name in [x for x in rows[0] if x not in ("seed", "cores", "kernel")]:
            values = [float(row[name]) for row in rows]
            middles = (
                f"mean {statistics.mean(values):,.5g}, median {statistics.median(values):,.5g}"
            )
            print(f"    {name}: {middles}, from {min(values):,.5g} to {max(values):,.5g}")
