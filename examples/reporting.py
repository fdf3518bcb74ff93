"""What the examples share: a folder to work in, and a table of means over seeds."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from etude.numerics.intervals import FRACTION, NONNEGATIVE, UNBOUNDED, mean_interval

SCALES = {
    **dict.fromkeys(["score", "overlap", "cosine", "ruggedness"], FRACTION),
    **dict.fromkeys(["return", "R2"], UNBOUNDED),
}
"""By a word in a figure's name. Any other figure is a count, a time or a distance."""


@contextlib.contextmanager
def workspace(name):
    """Work in a new folder under runs/. Gives the keywords for a run without page or progress."""
    Path("runs").mkdir(exist_ok=True)
    folder = tempfile.mkdtemp(prefix=f"{name}-", dir="runs")
    print(f"Working in {folder}")
    with contextlib.chdir(folder):
        yield {"report": False, "quiet": True}


def compare(title, measure, ways, seeds):
    """Print the mean and 95% interval of each figure that measure(way, seed) gives."""
    found = {way: [measure(way, seed) for seed in range(seeds)] for way in ways}
    print(f"\n{title}")
    for way, rows in found.items():
        cells = (f"{name} {_estimate([row[name] for row in rows], name)}" for name in rows[0])
        print(f"  {way:<28}{'; '.join(cells)}", flush=True)
    return found


def _estimate(values, name):
    values = np.array(values, float)
    if not np.ptp(values):
        return f"{values[0]:.4g}"
    if np.isnan(values).any():
        return " ".join(f"{x:.3g}" for x in values)
    scale = next((x for word, x in SCALES.items() if word in name), NONNEGATIVE)
    low, high = mean_interval(values, scale)
    return f"{values.mean():.3g} ({low:.3g} to {high:.3g})"
