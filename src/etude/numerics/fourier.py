"""The Fourier basis (Konidaris, Osentoski and Thomas, 2011), full or with limited coupling.

A state is scaled to z in [0, 1]^d. Feature c is cos(pi c.z), for whole numbers c_j up to the order
of column j, of which at most `coupling` are not zero. With `products` it is the product of the
cos(pi c_j z_j): unlike the first form, that series can tend to any function.
"""

import itertools
import math
from typing import Any

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.compiled import vectorised


def size(orders: Array, coupling: int) -> int:
    counts = [1] + [0] * coupling  # of the features that couple so many columns
    for order in orders.tolist():
        counts = [1] + [x + order * fewer for fewer, x in itertools.pairwise(counts)]
    return sum(counts)


def frequencies(orders: Array, coupling: int) -> Array:
    """Each c, in the order of `features`."""
    found = np.zeros((1, len(orders)), np.int64)
    for j in np.flatnonzero(orders):
        roots = found[np.count_nonzero(found, 1) < coupling]
        grown = np.tile(roots, (orders[j], 1))
        grown[:, j] = np.repeat(np.arange(1, orders[j] + 1), len(roots))
        found = np.vstack([found, grown])
    return found


def rates(orders: Array, coupling: int, products: bool, falloff: float) -> Array:
    """Step sizes that fall as |c|^-falloff. With them, a step of 1 about cancels an error."""
    c = frequencies(orders, coupling)
    used = np.count_nonzero(c, 1)
    power = 0.5 ** (used if products else used > 0)
    rate = np.maximum(np.linalg.norm(c, axis=1), 1) ** -falloff / (power if products else 1)
    return (rate / (rate @ power)).astype(np.float32)


@vectorised
def features(
    state: Array, box: Array, orders: Array, coupling: int, products: bool, out: Array
) -> int:
    """Fill the first of the three rows of `out`, and say how far. `box` is scaled to [0, 1].

    Each feature is an earlier one times a power of exp(i pi z_j), so a column costs one cosine.
    """
    real, imaginary, coupled = out[0], out[1], out[2]
    real[0], imaginary[0], coupled[0] = 1, 0, 0
    count, full = 1, coupling >= len(orders)
    for j in range(len(orders)):
        if orders[j] == 0:
            continue
        angle = math.pi * min(max((state[j] - box[0, j]) / (box[1, j] - box[0, j]), 0.0), 1.0)
        cos, sin, c, s, roots = math.cos(angle), math.sin(angle), 1.0, 0.0, count
        for _ in range(orders[j]):
            c, s = c * cos - s * sin, c * sin + s * cos
            a, b = np.float32(c), np.float32(0.0 if products else s)
            new_real, new_imaginary = real[count:], imaginary[count:]
            if full and products:
                for i in range(roots):
                    new_real[i] = real[i] * a
                count += roots
            elif full:
                for i in range(roots):
                    new_real[i] = real[i] * a - imaginary[i] * b
                    new_imaginary[i] = real[i] * b + imaginary[i] * a
                count += roots
            else:
                for i in range(roots if coupling > 1 else 1):
                    if coupled[i] < coupling:
                        real[count] = real[i] * a - imaginary[i] * b
                        imaginary[count] = real[i] * b + imaginary[i] * a
                        coupled[count] = coupled[i] + 1
                        count += 1
    return count


@vectorised
def _fill(
    states: Array, box: Array, orders: Array, coupling: int, products: bool, out: Array, work: Array
) -> None:
    for row in range(len(states)):
        for i in range(features(states[row], box, orders, coupling, products, work)):
            out[row, i] = work[0, i]


def design(states: Array, box: Array, orders: Array, coupling: int, products: bool) -> Array:
    """A row of features for each state."""
    out = np.empty((len(states), size(orders, coupling)))
    work = np.zeros((3, out.shape[1]), np.float32)
    rows, box = np.ascontiguousarray(states, float), np.ascontiguousarray(box, float)
    _fill(rows, box, np.ascontiguousarray(orders), int(coupling), bool(products), out, work)
    return out


@vectorised
def dot(a: Array, b: Array, count: int) -> Any:
    total = np.float32(0)
    for i in range(count):
        total += a[i] * b[i]
    return total
