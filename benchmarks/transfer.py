"""The suites on importing, synergies and distillation. They need other people's files.

Set ETUDE_DATA to a folder with sb3/ and emg/ (see docs/benchmarks.md). Each suite builds on what
the ones before it left in runs/benchmarks/.
"""

import csv
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl
from boundaries import DATA
from measuring import HERE, in_peers_environment, judge, once, timed
from muscles import ALIGNED, KEPT, NOISE, kept_folder, kept_run

import etude
from etude.analysis.comparison import matched

CHECKPOINTS = {
    ALIGNED: ("baoding/phase1_final.zip", "baoding/normalized_env_phase1_final"),
    "Hopper-v5": ("ppo-Hopper-v3/Hopper-v3.zip", "ppo-Hopper-v3/vecnormalize.pkl"),
    "Pendulum-v1": ("ppo-Pendulum-v1/Pendulum-v1.zip",),
    "Pendulum-v1 sac": ("sac-Pendulum-v1/Pendulum-v1.zip",),
}
PUBLISHED = KEPT / "published.safetensors"
SEEDS = (1, 2, 3)


def imported(name, out=None):
    checkpoint, *normalizer = (DATA / "sb3" / x for x in CHECKPOINTS[name])
    task = name.split()[0]
    return etude.import_(checkpoint, normalizer=next(iter(normalizer), None), task=task, out=out)


def importing():
    """The real library plays episodes, and the import is shown the same observations."""

    def measure(name):
        with tempfile.TemporaryDirectory() as folder:
            files = [DATA / "sb3" / x for x in CHECKPOINTS[name]]
            in_peers_environment("originals.py", name, f"{folder}/episodes.npz", *files)
            played = dict(np.load(f"{folder}/episodes.npz"))
        policy, worst, memory = imported(name), 0.0, None
        for seen, action, first in zip(*played.values(), strict=True):
            mine, memory = policy(seen, policy.reset() if first else memory)
            worst = max(worst, float(np.abs(mine - action).max()))
        return {"largest_difference": worst, "steps": len(played["seen"])}

    for name in CHECKPOINTS:
        once("etude", "import", "etude", name, 0, lambda name=name: measure(name))


def distillation(seeds=SEEDS):
    imported(ALIGNED, PUBLISHED)
    for seed in seeds:
        kept_run("distill", "etude, distilled", ALIGNED, seed, f"--expert {PUBLISHED}")


def experts():
    distilled = kept_folder(ALIGNED, "etude, distilled", 1)
    return {"shipped": ALIGNED, "published": PUBLISHED, "distilled": distilled}


def synergy_file(expert, method, seed):
    return KEPT / f"synergies/{expert}-{method}-{seed}.safetensors"


def components(methods=("task", "pca")):
    """The fewest that keep 90% of the score, and the score through them in MyoSuite."""
    from etude.analysis.survival import projected
    from etude.bodies.baoding import BaodingP1Aligned

    def measure(expert, method, seed):
        source, out, start = experts()[expert], synergy_file(expert, method, seed), time.time()
        options = {"method": method, "rule": "score", "seed": seed, "report": False, "quiet": True}
        found = etude.synergies(source, out=out, **options)
        row = {"seconds": time.time() - start, "count": found.count, "r2": found.r2}
        through = projected(etude.load(source), found, BaodingP1Aligned(1))
        scores = (judge(x, ALIGNED, 20, NOISE) for x in (through, source))
        return row | dict(zip(("noisy", "unprojected"), scores, strict=True))

    for method in methods:
        for seed, expert in enumerate(experts(), 1):
            key = ("components", f"etude {method}, {expert}", ALIGNED, seed)
            once("etude", *key, lambda x=(expert, method, seed): measure(*x))


def passage(run):
    """The first snapshots to score 0.9 in MyoSuite: in its one episode, and under noise."""
    found = {}
    for step, file in etude.Run(run).snapshots.items():
        score = judge(file, ALIGNED, 1) if step >= 150_000 else 0
        if score >= 0.9:
            found.setdefault("steps", step)
        if "noisy_steps" not in found and score >= 0.75 and judge(file, ALIGNED, 10, NOISE) >= 0.9:
            found["noisy_steps"] = step
        if len(found) == 2:
            break
    return found | {"sds_return": judge(run, ALIGNED, 10, NOISE, sds=True)}


def novices(seeds=SEEDS):
    """Default settings, as for the 39 muscles; stopped after 6 minutes on one core."""
    if not (file := KEPT / "synergies/six.safetensors").exists():
        etude.synergies(experts()["distilled"], count=6, out=file, report=False, quiet=True)
    options = f"--threads 1 --actions {file}"
    for seed in seeds:
        kept_run("inside", "etude, synergies", ALIGNED, seed, options, cap=360)
        run = kept_folder(ALIGNED, "etude, synergies", seed)
        once("etude", "to 0.9", "etude, synergies", ALIGNED, seed, lambda run=run: passage(run))


def all_muscles():
    """The runs of the `baoding` suite."""
    for seed in range(1, 6):
        run = kept_folder(ALIGNED if seed in (1, 3) else "baoding-p1", "etude", seed)
        once("etude", "to 0.9", "etude, 39 muscles", ALIGNED, seed, lambda run=run: passage(run))


def walking():
    def rows(name):
        text = (DATA / f"emg/walking_reference_{name}.csv").read_text()
        return list(csv.reader(text.splitlines()))[1:]

    def measure(seed):
        start = time.time()
        groups = etude.synergies(DATA / "emg/walking_envelopes.csv", by="trial", seed=seed).groups
        seconds, agreed, gaps, cosines = time.time() - start, 0, [], []
        for trial, count, r2 in rows("counts"):
            theirs = np.array([x[2:] for x in rows("weights") if x[0] == trial], float)
            agreed += groups[trial].count == int(count)
            gaps.append(abs(groups[trial].r2 - float(r2)))
            cosines.append(matched(groups[trial].weights, theirs)[2])
        least = {
            "least_mean_cosine": min(map(np.mean, cosines)),
            "least_cosine": min(map(min, cosines)),
        }
        return {"seconds": seconds, "agreed": agreed, "r2_gap": max(gaps), **least}

    for seed in SEEDS:
        once("etude", "walking", "etude", "emg", seed, lambda seed=seed: measure(seed))


def write_large(folder):
    rng = np.random.default_rng(0)
    values = rng.random((1_000_000, 10), "f") ** 3 @ rng.random((10, 39), "f") ** 3
    values += 0.1 * rng.random(values.shape, "f")
    np.save(f"{folder}/signal.npy", values)
    pl.DataFrame(values).write_csv(f"{folder}/signal.csv", float_precision=5)


def large():
    """A million rows of 39 muscles, through the command; and scikit-learn on the same array.

    Run it by itself: a child's peak memory starts from its parent's.
    """
    sklearn = "import numpy, sklearn.decomposition as d; d.{}(10).fit_transform(numpy.load({!r}))"
    with tempfile.TemporaryDirectory() as folder:
        code = f"import transfer; transfer.write_large({folder!r})"
        subprocess.run([sys.executable, "-c", code], cwd=HERE, check=True)
        array = f"{folder}/signal.npy"
        for method in ("pca", "nmf"):
            for kind in ("npy", "csv"):
                command = f"-m etude synergies {folder}/signal.{kind} --method {method} --count 10"
                command = [sys.executable, *command.split()]
                once("etude", "large", f"etude {method}", kind, 0, lambda x=command: timed(x)[1])
            command = [sys.executable, "-c", sklearn.format(method.upper(), array)]
            once(
                "peers",
                "large",
                f"scikit-learn {method}",
                "npy",
                0,
                lambda x=command: timed(x, 60)[1],
            )


SUITES = (importing, distillation, components, novices, all_muscles, walking, large)
