"""95% confidence intervals for a mean, which stay within the scale of their quantity."""

import math
from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array


class Scale(NamedTuple):
    """The values that a quantity can take, whichever of them happened to occur."""

    low: float = -math.inf
    high: float = math.inf
    binary: bool = False
    """Whether each value is a success (1) or a failure (0)."""


UNBOUNDED, NONNEGATIVE = Scale(), Scale(0.0)
FRACTION, SUCCESS = Scale(0.0, 1.0), Scale(0.0, 1.0, binary=True)


def mean_interval(values: Array, scale: Scale = UNBOUNDED) -> tuple[float, float]:
    """Return the 95% interval for the mean of two or more independent values, shape `(n,)`.

    Successes get Wilson's interval, and unbounded values Student's. For other values the variance
    is taken to shrink in proportion to the mean's distance from each bound, as in quasi-likelihood
    (Wedderburn 1974). That is Student's interval far from the bounds, and leans away from a near
    one. Values that are all equal, other than successes, give an interval of no width.
    """
    from scipy.special import ndtri, stdtrit

    n, mean = len(values), float(np.mean(values, dtype=float))
    if scale.binary:
        reach = ndtri(0.975) ** 2 / n
        lean, bend, reach = reach * (1 - 2 * mean), reach, reach * mean * (1 - mean)
    else:
        reach = stdtrit(n - 1, 0.975) ** 2 * np.var(values, ddof=1, dtype=float) / n
        if not scale.low < mean < scale.high:
            scale = UNBOUNDED
        below, above = mean - scale.low, scale.high - mean
        lean, bend = reach * (1 / below - 1 / above), reach / below / above
    # The ends are at the distances d from the mean for which d² = reach + lean d - bend d².
    root = math.sqrt(lean**2 + 4 * (1 + bend) * reach)
    ends = mean + (lean + np.array([-root, root])) / (2 * (1 + bend))
    low, high = np.clip(ends, (scale.low, mean), (mean, scale.high)).tolist()
    return low, high
