"""The mean and spread by which a learner standardises observations, whatever their units."""

import numpy as np

from etude.numerics.arrays import Array, Weights, needs_float64
from etude.numerics.statistics import Moments

_PADDING = 1e-8
"""What `Moments.sd` adds to a variance."""
_ROUNDING = 1e-13
"""A column that varies by less than this share of the others holds only rounding errors."""


def pooled(seen: Moments, rows: Array) -> Moments:
    """Add rows, (n, columns). Those in float64 are summed about the first, to keep their digits."""
    if rows.dtype != np.float64 or not len(rows):
        return seen.add(rows)
    origin = rows[0]
    about = seen._replace(mean=(seen.mean - origin) * bool(seen.rows)).add(rows - origin)
    return about._replace(mean=about.mean + origin)


def normaliser_of(seen: Moments, dtype: type) -> Weights:
    """Return the `mean` and `sd` of each column of observations that arrive as `dtype`.

    A column is scaled by its own spread, however small, unless it is constant but for rounding.
    The arrays are float32 unless that would blur the observations.
    """
    spread, size = np.sqrt(seen.variance), np.abs(seen.mean)
    rounding = np.maximum(np.finfo(dtype).eps * size, _ROUNDING * min(1, spread.max(initial=0)))
    constant = np.maximum(seen.sd, 1e-3 * size) if dtype == np.float64 else seen.sd
    varying = np.sqrt(seen.variance + np.minimum(seen.variance, _PADDING))
    sd = np.where(spread > rounding, varying, constant)
    kind = dtype if needs_float64(seen.mean, sd) else np.float32
    return {"mean": seen.mean.astype(kind), "sd": sd.astype(kind)}


def moments_of(normaliser: Weights, rows: int) -> Moments:
    """Return moments of so many rows, from which `normaliser_of` gives this normaliser."""
    mean, sd = (normaliser[x].astype(float) for x in ("mean", "sd"))
    return Moments(rows, mean, np.maximum(sd**2 - _PADDING, sd**2 / 2))


def in_frame(frame: Weights, rows: Array) -> Array:
    """Return rows scaled by a fixed `mean` and `sd`, so that float32 can hold them; or as they
    are, if the frame is empty."""
    return (rows - frame["mean"]) / frame["sd"] if frame else rows


def normaliser_in(frame: Weights, normaliser: Weights) -> Weights:
    """Return the float32 normaliser that does the same to rows which are `in_frame`."""
    mean, sd = in_frame(frame, normaliser["mean"]), normaliser["sd"] / frame.get("sd", 1)
    return {"mean": mean.astype("f"), "sd": sd.astype("f")}
