"""Which segments are the same skill, and the tree that their chains merge into."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.numerics.evidence import Prior, Statistics, log_evidence

ROWS = 50
"""Sums are compared as if they came from this many rows at most. Repetitions of a movement differ
a little, and enough rows would tell any two apart."""
SLACK = 1.0
"""For each target, the log evidence that may be lost by joining two."""
DRIFT = 0.4
"""How far two repetitions' mean targets may differ, against their size. One linear model can
explain two quite different reaches, if they are made in different places."""
_CANDIDATES, _REMEMBERED = 4, 200


class Skills:
    """Segments join a skill if one model explains both better than two do."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.count = prior, 0
        self.known: dict[int, dict[int, tuple[Statistics, np.ndarray]]] = {}
        """By abstraction and label, the latest used last: the sums, and their mean moments."""

    def label(self, sums: Statistics, abstraction: int) -> int:
        known = self.known.setdefault(abstraction, {})
        labels, own = list(known), _tempered(sums)
        apart = (
            np.linalg.norm(np.array([x for _, x in known.values()]) - _outline(sums), axis=1)
            if known
            else []
        )
        gains = {
            labels[i]: self._gain(own, _tempered(known[labels[i]][0]))
            for i in np.argsort(apart)[:_CANDIDATES]
        }
        gains = {k: x for k, x in gains.items() if _drift(sums, known[k][0]) < DRIFT}
        if gains and max(gains.values()) > -SLACK * len(sums.square):
            label = max(gains, key=gains.__getitem__)
            sums = sums.plus(known.pop(label)[0])
        else:
            label, self.count = self.count, self.count + 1
        known[label] = sums, _outline(sums)
        if len(known) > _REMEMBERED:
            del known[labels[0]]
        return label

    def _gain(self, a: Statistics, b: Statistics) -> float:
        return (
            log_evidence(a.plus(b), self.prior)
            - log_evidence(a, self.prior)
            - log_evidence(b, self.prior)
        )


def _tempered(sums: Statistics) -> Statistics:
    return Statistics(*(x * min(ROWS / sums.rows, 1) for x in sums))


def _drift(a: Statistics, b: Statistics) -> float:
    gap = a.moment[:, 0] / a.rows - b.moment[:, 0] / b.rows
    size = (a.square.sum() / a.rows + b.square.sum() / b.rows) / 2
    return float(np.linalg.norm(gap) / np.sqrt(size + 0.1 * len(gap)))


def _outline(sums: Statistics) -> np.ndarray:
    """The means and sizes of features and targets: cheap to compare."""
    means, squares = (sums.gram[0], sums.moment[:, 0]), (sums.gram.diagonal(), sums.square)
    return np.concatenate(
        [np.concatenate(means) / sums.rows, np.sqrt(np.concatenate(squares) / sums.rows)]
    )


class Node(NamedTuple):
    skill: int
    parent: int | None
    """The node that comes next; None at the end of a take."""
    segments: list[int]
    """Counted through all the takes."""


def tree_of(chains: Sequence[Sequence[int]]) -> list[Node]:
    """Chains of skills, lined up at their ends, are one until they first differ."""
    nodes: list[Node] = []
    places: dict[tuple[int | None, int], int] = {}
    first = 0
    for chain in chains:
        parent = None
        for i in reversed(range(len(chain))):
            if (parent, chain[i]) not in places:
                places[parent, chain[i]] = len(nodes)
                nodes.append(Node(chain[i], parent, []))
            parent = places[parent, chain[i]]
            nodes[parent].segments.append(first + i)
        first += len(chain)
    return nodes
