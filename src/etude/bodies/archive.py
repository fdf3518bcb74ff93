"""An archive of visited states, from which training episodes may begin.

A skill is a chain whose later links a novice rarely reaches. Starting from states that it has
reached before, evenly over the stages of the movement, lets it practise every link at once (as in
Go-Explore, Ecoffet et al. 2021).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.core.task import Step
from etude.numerics.arrays import Array

CELLS = 24
"""Equal parts of the task's `progress`. One more cell holds states that came before a failure."""
CAPACITY = 128
"""States in a cell. The oldest makes way."""
PATIENCE = 12
"""Steps that an episode must go on after a state for that state to be kept: it was not doomed."""
FLOOR = 0.1
"""A cell is drawn in proportion to this plus the share of its episodes that were terminated."""


class Archive:
    """Keeps rows of `state`, a task's live arrays, and puts them back into any copy."""

    def __init__(self, state: Mapping[str, Array], share: float, rng: np.random.Generator) -> None:
        self.live, self.share, self.rng = state, share, rng
        copies = len(next(iter(state.values())))
        self.kept = {
            k: np.zeros((CELLS + 1, CAPACITY, *x.shape[1:]), x.dtype) for k, x in state.items()
        }
        self.count = np.zeros(CELLS + 1, np.int64)
        self.failing = np.ones(CELLS + 1)
        self.origin = np.full(copies, -1)
        """The cell that each copy's episode began in, or -1."""
        self.candidate = {name: np.zeros_like(x) for name, x in state.items()}
        self.candidate_cell, self.wait = np.zeros((2, copies), np.int64)
        self.latest = np.full((copies, 2), -1)
        """The cell and row of the last state that each episode added, or -1."""
        self.stale = np.zeros(copies, bool)
        """Episodes that began before the archive was last cleared add nothing to it."""

    def clear(self) -> None:
        self.count[:], self.failing[:], self.wait[:], self.stale[:] = 0, 1, 0, True
        self.origin[:] = self.latest[:] = -1

    def watch(self, step: Step, progress: Array) -> None:
        """Note a step, before any restart. `progress` is as in `BatchedTask.progress`."""
        failed = step.terminated | ~step.valid
        for copy in np.flatnonzero((self.wait == 1) & ~failed):
            self.latest[copy] = self._keep(self.candidate_cell[copy], self.candidate, copy)
        for copy in np.flatnonzero(step.terminated & (self.latest[:, 0] >= 0)):
            self._keep(CELLS, self.kept, tuple(self.latest[copy]))
        self.wait[:] = np.maximum(self.wait - 1, 0) * ~step.ended

        free = (self.wait == 0) & ~step.ended & (self.rng.random(len(failed)) < 0.3)
        chosen = np.flatnonzero(free & ~self.stale & ~np.isnan(progress))
        for name, candidate in self.candidate.items():
            candidate[chosen] = self.live[name][chosen]
        self.candidate_cell[chosen] = np.clip(progress[chosen] * CELLS, 0, CELLS - 1)
        self.wait[chosen] = PATIENCE

        for copy in np.flatnonzero(step.ended & (self.origin >= 0)):
            cell = self.origin[copy]
            self.failing[cell] += 0.05 * (failed[copy] - self.failing[cell])

    def _keep(self, cell: int, source: Mapping[str, Array], place: Any) -> tuple[int, int]:
        row = self.count[cell] % CAPACITY
        for name, kept in self.kept.items():
            kept[cell, row] = source[name][place]
        self.count[cell] += 1
        return cell, row

    def revisit(self, copies: Array) -> Array:
        """Put some of these copies, whose episodes are beginning, in kept states. Say which."""
        self.origin[copies] = self.latest[copies] = -1
        self.stale[copies] = False
        if not self.count.any():
            return copies[:0]
        copies = copies[self.rng.random(len(copies)) < self.share]
        odds = (self.count > 0) * (FLOOR + self.failing)
        cells = self.origin[copies] = self.rng.choice(CELLS + 1, len(copies), p=odds / odds.sum())
        rows = self.rng.integers(np.minimum(self.count[cells], CAPACITY))
        for name, kept in self.kept.items():
            self.live[name][copies] = kept[cells, rows]
        return copies

    def save(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("live", "share")}

    def restore(self, saved: Mapping[str, Any]) -> None:
        vars(self).update(saved)
