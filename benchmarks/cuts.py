"""CST: boundaries beside ruptures', and the cost of long recordings."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import boundaries
import numpy as np
import polars
from chains import keep
from measuring import in_peers_environment, timed

import etude


def starts(*sources, **options):
    """Each source's boundaries."""
    found = etude.segment(*sources, **options)["segments"]
    return [[x["start"] for x in found if x["episode"] == i][1:] for i in range(len(sources))]


def published_f1(name, seed):
    files, _, truths = zip(*boundaries.labelled(name), strict=True)
    guesses = {
        "f1": starts(*files, seed=seed),
        "file by file": [starts(x, seed=seed)[0] for x in files],
    }
    guesses["by return"] = starts(*files, seed=seed, target="return")
    return {k: boundaries.f1(x, truths, boundaries.TOLERANCES[name]) for k, x in guesses.items()}


def made_f1(kind, seed):
    rng, scores = np.random.default_rng(seed), {}
    for noise in (0, 0.01, 0.1):
        made = [boundaries.synthetic(kind, columns, noise, 10, rng) for columns in (2, 6)]
        guesses = [starts(values)[0] for values, _ in made]
        scores[f"noise {noise}"] = boundaries.f1(guesses, [x for _, x in made], 10)
    return scores


def cuts():
    for name in boundaries.TOLERANCES:
        keep("cuts", "ruptures", name, 0, partial(in_peers_environment, "skill_peers.py", name))
        for seed in range(8):
            keep("cuts", "etude", name, seed, partial(published_f1, name, seed))
    for kind in ("levels", "lines", "reaches", "rhythms"):
        for seed in range(10, 18):
            keep("cuts", "etude", kind, seed, partial(made_f1, kind, seed))


def long_cuts():
    """Rhythms, in which no rows are averaged, through the command."""

    def measure(rows):
        values = boundaries.synthetic("rhythms", 12, 0.05, rows // 100, np.random.default_rng(0))[0]
        with tempfile.TemporaryDirectory() as folder:
            polars.DataFrame(values[:rows]).write_csv(
                file := Path(folder, "long.csv"), float_precision=4
            )
            line = [sys.executable, "-m", "etude", "segment", file, "--out", Path(folder, "out")]
            row = timed(line)[1]
        return row | {"rate": rows / row["seconds"]}

    for rows in (1000, 100_000, 1_000_000):
        keep("long cuts", "etude", f"{rows} rows", 0, partial(measure, rows))


SUITES = (cuts, long_cuts)
