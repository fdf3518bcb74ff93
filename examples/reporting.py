"""What the examples share: a folder to work in, and a table of means over seeds."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from etude.numerics.statistics import mean_interval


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
        cells = (f"{name} {_estimate([row[name] for row in rows])}" for name in rows[0])
        print(f"  {way:<28}{'; '.join(cells)}", flush=True)
    return found


def _estimate(values):
    values = np.array(values, float)
    if not np.ptp(values):
        return f"{values[0]:.4g}"
    if np.isnan(values).any():
        return " ".join(f"{x:.3g}" for x in values)
    return "{:.3g} ({:.3g} to {:.3g})".format(values.mean(), *mean_interval(values))
