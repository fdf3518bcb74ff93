"""Telling raw EMG from envelopes and other signals, by how its samples behave."""

from typing import Literal, NamedTuple

import numpy as np

from etude.numerics.arrays import Array

FEWEST_ROWS = 50
_WINDOW, _MOST_WINDOWS = 0.05, 400
"""Seconds over which a muscle's activity is about steady; and how many such windows to look at."""
_USUAL_CROSSINGS = 250
"""Times a second that surface EMG crosses its mean."""
_GRID = 64
"""So many columns may be a high-density grid, whose neighbouring electrodes do swing together."""


class Behaviour(NamedTuple):
    """Each is the median over the columns that vary."""

    crossings: float
    """Of the window's own mean, in a window. The windows that vary most count most."""
    fast: float
    """The share of the variance that lies within windows."""
    roughness: float
    """The variance of the steps between rows, relative to white noise's."""
    bursts: float
    """How far the correlation of amplitude between a window's halves is above chance."""
    following: float
    """The correlation of a window's amplitude with its mean. Raw EMG has none."""
    lopsided: float
    """How far the mean is above the median, in standard deviations."""
    floor: float
    """How far the mean is above zero, in standard deviations. Huge for a signed signal."""
    shared: float
    """The greatest correlation of a column's steps with another's. Electrodes share little."""
    scatter: float
    """The standard deviation within windows, over their mean. Rectified noise has 0.76."""
    levels: float
    """How many different values occur."""


def emg_state(values: Array, rate: float | None) -> Literal["raw", "rectified"] | None:
    """Whether rows sampled at `rate` Hz, if that is known, are EMG that needs filtering.

    Raw EMG swings about any offset many times in 50 ms, in bursts that leave its mean unmoved.
    Noise has no bursts, and an envelope does not swing. Rectified EMG swings by about as much as
    its level. Coarsely sampled movements may do all that, but their columns swing together.
    """
    width = int(np.clip(round(_WINDOW * rate), 20, 1000)) if rate else FEWEST_ROWS
    if not (found := _behaviour(values, min(width, len(values)))) or found.crossings < 3.5:
        return None
    fast_enough = bool(rate and rate >= 500)
    apart = found.shared < 0.8 or values.shape[1] >= _GRID
    about_offset = found.fast > 0.5 and found.floor > 2.5
    if fast_enough and about_offset and abs(found.lopsided) < 0.3:
        return "raw"
    if found.bursts <= 0:
        return None
    if abs(found.following) < 0.5:
        noisy = about_offset and found.roughness > 0.05 and abs(found.lopsided) < 0.1
        return "raw" if rate or (noisy and apart) else None
    rectified = found.following > 0.7 and found.fast > 0.25 and found.levels > 16
    likely = fast_enough or (found.shared < 0.8 and found.scatter > 0.55)
    return "rectified" if rectified and likely else None


def likely_rate(values: Array, rectified: bool) -> float:
    """The rate in Hz at which these rows would swing as surface EMG does; 1,000 at least."""
    found, usual = _behaviour(values, FEWEST_ROWS), _USUAL_CROSSINGS * (1.4 if rectified else 1)
    rate = usual * FEWEST_ROWS / max(found.crossings if found else np.inf, 1)
    return float(max(1000, round(rate, -3)))


def smooth_columns(values: Array) -> Array:
    """Marks the columns that vary, but far too slowly to be raw EMG, as a joint angle does."""
    head = values[:20_000]
    return np.diff(head, 2, axis=0).var(0) < 1e-6 * head.var(0)


def _behaviour(values: Array, width: int) -> Behaviour | None:
    if len(values) < FEWEST_ROWS:
        return None
    count = min(len(values) // width, _MOST_WINDOWS)
    starts = np.linspace(0, len(values) - width, count).astype(int)
    windows = values[:, :64][starts[:, None] + np.arange(width)].astype(float)
    if not np.isfinite(windows).all() or not (live := np.ptp(windows, axis=1).any(0)).any():
        return None
    windows = windows[..., live]
    means, variances, sd = windows.mean(1), windows.var(1), windows.std((0, 1))
    crossings = np.diff(windows > means[:, None], axis=1).sum(1)
    steps = np.diff(windows, axis=1)
    squares = steps**2
    with np.errstate(invalid="ignore"):  # a ramp's steps do not vary
        together = np.atleast_2d(np.corrcoef(steps.reshape(-1, steps.shape[2]).T))
    np.fill_diagonal(together, 0)
    early, late = (np.sqrt(x.mean(1)) for x in np.array_split(squares, 2, 1))
    signed = windows.min((0, 1)) < -0.5 * sd
    measures = (
        (crossings * variances).sum(0) / variances.sum(0),
        variances.mean(0) / sd**2,
        squares.mean((0, 1)) / (2 * variances.mean(0)),
        _correlation(early, late) - max(0.3, 2 / np.sqrt(count)),
        _correlation(early + late, means),
        (means.mean(0) - np.median(windows, (0, 1))) / sd,
        np.where(signed, 1e9, means.mean(0) / sd),
        np.abs(np.nan_to_num(together)).max(0),
        np.sqrt(variances).sum(0) / (np.abs(means).sum(0) + 1e-300),
        [len(np.unique(x)) for x in windows[:: 1 + count // 20].T],
    )
    return Behaviour(*(float(np.median(x)) for x in measures))


def _correlation(a: Array, b: Array) -> Array:
    """Between matching columns; 0 where either is constant."""
    scale = a.std(0) * b.std(0)
    return ((a - a.mean(0)) * (b - b.mean(0))).mean(0) / np.where(scale > 0, scale, np.inf)
