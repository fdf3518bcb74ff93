"""Recordings whose boundaries are known, and the F1 of a guess at them. NumPy alone."""

import csv
import os
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("ETUDE_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
TOLERANCES = {"mocap6": 10, "pick_and_place": 12}
"""In rows; the second is 0.2 s at 60 Hz."""


def labelled(name):
    """Each file, its signals, and the rows at which its publisher's label changes."""
    for file in sorted((DATA / "demos" / name).glob("*.csv")):
        header, *rows = csv.reader(file.read_text().splitlines())
        kept = [i for i, x in enumerate(header) if x not in ("frame", "time", "label")]
        values, labels = np.array(rows)[:, kept].astype(float), np.array(rows)[:, -1]
        yield file, values, np.flatnonzero(labels[1:] != labels[:-1]) + 1


def f1(guesses, truths, tolerance):
    """Pooled over recordings. A guess and a truth are each matched once at most."""
    hits = 0
    for guess, truth in zip(guesses, truths, strict=True):
        left = sorted(guess)
        for row in truth:
            left = [x for x in left if x >= row - tolerance]
            if left and left[0] <= row + tolerance:
                hits, left = hits + 1, left[1:]
    return 2 * hits / sum(map(len, [*guesses, *truths]))


def synthetic(kind, columns, noise, count, rng):
    """Signals of `count` segments, and their boundaries."""
    lengths, parts, here = rng.integers(60, 160, count), [], np.zeros(columns)
    for length in lengths:
        t, aim = np.arange(1, length + 1)[:, None] / length, rng.normal(size=columns)
        if kind == "levels":
            parts.append(aim + 0 * t)
        elif kind == "rhythms":
            parts.append(np.sin(rng.uniform(2, 12) * 2 * np.pi * t + rng.uniform(0, 7, columns)))
        else:
            share = t if kind == "lines" else t**3 * (10 - 15 * t + 6 * t**2)
            parts.append(here + (aim - here) * share)
        here = aim
    values = np.vstack(parts)
    return values + noise * rng.normal(size=values.shape), np.cumsum(lengths)[:-1]
