"""What a task's first steps show of its scales, and the choices that follow from them."""

import itertools
from typing import NamedTuple

import numpy as np

from etude.core.errors import UsageError
from etude.core.spaces import Actions
from etude.methods.skills.settings import MAX_CHOICES, MAX_FEATURES
from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.temporal_difference import ACTION, CUT, REWARD, STATE

SURVEY_STEPS = 1000
_WIDEST = 5000
"""A declared range that takes more steps than this to cross says nothing, and is measured."""


class Survey(NamedTuple):
    box: Array
    pace: Array
    """How far each column moves in a step in which it moves."""
    measured: Array
    """The columns whose range was not declared. It widens as they go further."""
    rewards: Array
    """The least, mean and greatest, over steps that did not terminate."""

    @classmethod
    def blank(cls, columns: int) -> "Survey":
        box = np.array([[0.0], [1.0]]).repeat(columns, 1)
        return cls(box, np.ones(columns), np.zeros(columns, bool), np.zeros(3))

    @classmethod
    def of(cls, rows: Array, bounds: Array | None) -> "Survey":
        states, acted = rows[:, STATE:], rows[:-1, ACTION] >= 0
        changes = np.diff(states, axis=0)[acted]
        pace = np.abs(changes).sum(0) / np.maximum(np.count_nonzero(changes, 0), 1)
        low, high = np.array([[-np.inf], [np.inf]]) if bounds is None else bounds
        with np.errstate(over="ignore", invalid="ignore"):
            declared = (high > low) & (high - low <= np.where(pace, _WIDEST * pace, 1e6))
        box = np.where(declared, [low, high], _around(states))
        ordinary = rows[:-1, REWARD][acted & ((rows[1:, ACTION] >= 0) | (rows[1:, ACTION] == CUT))]
        rewards = [f(ordinary) if len(ordinary) else 0.0 for f in (np.min, np.mean, np.max)]
        return cls(box, np.where(pace, pace, (box[1] - box[0]) / 4), ~declared, np.array(rewards))

    def widened(self, states: Array) -> "Survey | None":
        """If these states lie beyond a measured range."""
        beyond = self.measured & ((states < self.box[0]) | (states > self.box[1])).any(0)
        if not beyond.any():
            return None
        return self._replace(
            box=np.where(beyond, _around(np.vstack([states, self.box]), 0.15), self.box)
        )

    @property
    def shift(self) -> float:
        """What to take from each reward, so that every step costs something."""
        _, mean, best = self.rewards
        return (
            0.0
            if best < 0
            else float(best + (best - mean if best - mean > 1e-9 * abs(best) else 1))
        )

    def is_goal(self, reward: float, least: float | None) -> bool:
        """Whether a termination is welcome: it pays more than any step, or ends a run of costs."""
        if least is not None:
            return reward >= least
        worst, _, best = self.rewards
        return bool(reward > best or (best < 0 and reward >= worst - 0.5 * (best - worst)))


def _around(states: Array, margin: float = 0.25) -> Array:
    room = margin * np.where(spread := np.ptp(states, 0), spread, 1)
    return np.array([states.min(0) - room, states.max(0) + room])


def basis_for(
    widths: Array, asked: tuple[int, ...], coupling: int | None, most: int
) -> tuple[Array, int]:
    """Orders and coupling, for columns that take `widths` steps to cross; 0 leaves one out.

    Unless asked for, an order is about the root of the width, within `most` features.
    """
    seen = widths > 0
    count = int(seen.sum())
    coupling = min(coupling or (count if count <= 6 else 2 if count <= 16 else 1), len(widths))
    coupling = len(widths) if coupling >= count else coupling
    if len(asked) not in (0, 1, len(widths)):
        raise UsageError(f"Give one order, or one for each of the {len(widths)} observations.")
    if asked:
        orders = seen * np.array(asked, np.int64)
    else:
        for scale in 0.9 ** np.arange(60):
            orders = seen * np.maximum(np.round(scale * np.sqrt(widths)), 1).clip(0, 30).astype(
                np.int64
            )
            if fourier.size(orders, coupling) <= most:
                break
    if (size := fourier.size(orders, coupling)) > MAX_FEATURES:
        raise UsageError(
            f"That basis has {size:,} features, and the limit is {MAX_FEATURES:,}. Lower order or "
            "coupling."
        )
    return orders, coupling


def moves_of(actions: Actions, levels: int) -> Array:
    """A row for each choice. Continuous actions take a grid or, if many, move one at a time."""
    if actions.discrete:
        each = itertools.product(*(range(min(n, MAX_CHOICES + 1)) for n in actions.choices))
        moves = np.add(actions.low, list(itertools.islice(each, MAX_CHOICES + 1)))
    else:
        marks, count = np.linspace(-1, 1, levels), len(actions.names)
        if levels**count <= max(32, levels):
            unit = np.array(list(itertools.product(marks, repeat=count)))
        else:
            unit = np.vstack([np.zeros(count), *(x * np.eye(count) for x in marks if x)])
        moves = (actions.middle + actions.half_range * unit).clip(actions.low, actions.high)
        moves = np.unique(moves.round(), axis=0) if actions.whole else moves
    if len(moves) > MAX_CHOICES:
        raise UsageError(
            f"Skill chaining chooses among at most {MAX_CHOICES} actions, and {actions} makes "
            "more. Lower levels, or use `etude train`."
        )
    return moves.astype(np.float32)
