"""Building a Tree, entry by entry."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.options import Tree

_EVERYWHERE = np.array([[-1e300], [1e300]])


class Entry(NamedTuple):
    """One row of each of a Tree's arrays."""

    box: Array
    orders: Array
    coupling: int
    allowed: Array
    target: int
    region: Array
    classifier: Array
    nearness: Array
    anchors: Array
    weights: Array
    """(rows, features)"""

    @classmethod
    def blank(
        cls, box: Array, orders: Array, coupling: int, allowed: Array, target: int = 0
    ) -> "Entry":
        """Its set is everywhere, and its values are 0."""
        columns, rows = len(orders), (len(allowed) + 1) * allowed.any()
        everywhere = _EVERYWHERE.repeat(columns, 1), np.zeros((columns + 1,) * 2), np.zeros(columns)
        weights = np.zeros((rows, fourier.size(orders, coupling)), np.float32)
        return cls(
            box, orders, coupling, allowed, target, *everywhere, np.zeros((0, columns)), weights
        )

    def scaled(self, states: Array) -> Array:
        return (states - self.box[0]) / (self.box[1] - self.box[0])

    def design(self, states: Array, products: bool) -> Array:
        return fourier.design(states, self.box, self.orders, self.coupling, products)

    def rows_at(self, states: Array, products: bool) -> Array:
        """What each row of weights gives for each state."""
        return self.design(states, products) @ self.weights.T

    def fitted(self, states: Array, rows: Array, products: bool, ridge: float = 1.0) -> "Entry":
        """With the smoothest weights that give about those `rows_at` these states."""
        features, middle = self.design(states, products), rows.mean(0)
        cost = ridge * (1e-3 + (fourier.frequencies(self.orders, self.coupling) ** 2).sum(1))
        if len(states) < len(cost):
            kernel = features / cost @ features.T + np.eye(len(states))
            weights = (features / cost).T @ np.linalg.solve(kernel, rows - middle)
        else:
            weights = np.linalg.solve(
                features.T @ features + np.diag(cost), features.T @ (rows - middle)
            )
        weights[0] += middle
        return self._replace(weights=weights.T.astype(np.float32))

    def around(self, states: Array, radius: Array) -> "Entry":
        """With its set held to within `radius` of these states, in the columns that it sees."""
        nearness = (self.orders > 0) / radius
        left, anchors = states, []
        while len(left):
            anchors.append(left[0])
            left = left[(((left - left[0]) * nearness) ** 2).sum(1) > 0.4**2]
        reach = np.array([states.min(0) - radius, states.max(0) + radius])
        region = np.where(self.orders > 0, reach, _EVERYWHERE)
        return self._replace(region=region, nearness=nearness, anchors=np.array(anchors))


def joined(entries: Sequence[Entry], products: bool, precedence: bool, patience: int) -> Tree:
    arrays: dict[str, Any] = {name: [getattr(x, name) for x in entries] for name in Entry._fields}
    anchors, weights = arrays.pop("anchors"), [x.ravel() for x in arrays.pop("weights")]
    return Tree(
        **{name: np.array(rows) for name, rows in arrays.items()},
        anchor_start=np.cumsum([0, *map(len, anchors)]),
        anchors=np.vstack(anchors),
        weight_start=np.cumsum([0, *map(len, weights)]),
        weights=np.concatenate(weights),
        products=products,
        precedence=precedence,
        patience=patience,
    )


def entry_of(tree: Tree, i: int) -> Entry:
    own = {name: getattr(tree, name)[i] for name in Entry._fields[:-2]}
    anchors = tree.anchors[tree.anchor_start[i] : tree.anchor_start[i + 1]]
    weights = tree.weights[tree.weight_start[i] : tree.weight_start[i + 1]]
    size = fourier.size(own["orders"], own["coupling"])
    return Entry(**own, anchors=anchors, weights=weights.reshape(-1, size))


def with_entry(tree: Tree, i: int, entry: Entry, worth: float = 0.0) -> Tree:
    """In place of entry i; or as a new one, which a top level that chooses expects `worth` of."""
    entries = [entry_of(tree, k) for k in range(len(tree.target))]
    if i == len(entries) and not tree.precedence:
        row = np.eye(1, entries[0].weights.shape[1], dtype=np.float32) * np.float32(worth)
        entries[0] = entries[0]._replace(weights=np.vstack([entries[0].weights, row]))
    entries[i : i + 1] = [entry]
    return joined(entries, tree.products, tree.precedence, tree.patience)
