"""Layout: how observations become the state that is modelled. See `numerics.feedback`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.numerics import feedback
from etude.numerics.arrays import Array, Namespace, Weights


class Trial(NamedTuple):
    """One episode. NaN marks what is not known, so no transition is made across it."""

    observations: Array
    """One row more than the others."""
    actions: Array
    """With their bounds at -1 and 1."""
    rewards: Array
    terminated: Array
    """Whether the last observation ended it."""


class Transitions(NamedTuple):
    """A row for each decision. Angles in `reached` have gone on from `states` without a wrap."""

    states: Array
    actions: Array
    reached: Array
    rewards: Array
    terminal: Array

    def rows(self, chosen: Array) -> "Transitions":
        return Transitions(*(x[chosen] for x in self))

    @property
    def whole(self) -> "Transitions":
        return self.rows(np.isfinite(np.hstack(self[:3])).all(1))

    @property
    def inputs(self) -> Array:
        return np.hstack([self.states, self.actions])


class Known(NamedTuple):
    """What is declared about a system, by column of its observations."""

    periods: Array
    """A whole turn for an angle, and otherwise 0."""
    differenced: Sequence[int]
    hold: int
    """Steps for which each action is kept."""
    delay: float
    """Of the actions, in decisions."""
    idle: Array
    """The action that is taken to have come before a trial."""

    @property
    def lag(self) -> int:
        """The past actions in a state. A change over a step lags the speed by one action more."""
        return int(np.ceil(self.delay - 1e-6)) + bool(self.differenced)


class Shown(NamedTuple):
    """From a state back to the observation."""

    embedding: Weights
    matrix: Array
    lowest: Array
    periods: Array
    """Of the columns that wrap round to `lowest`."""

    def unwrapped(self, xp: Namespace, state: Array) -> Array:
        return feedback.embed(xp, self.embedding, state) @ self.matrix

    def __call__(self, xp: Namespace, state: Array) -> Array:
        x = self.unwrapped(xp, state)
        return x - self.periods * xp.floor((x - self.lowest) / xp.maximum(self.periods, 1))


class Layout:
    def __init__(self, known: Known, trials: Sequence[Trial]) -> None:
        """Angles that were not declared are found: as cosine and sine, or by how they wrap."""
        self.known = known
        rows = np.concatenate([x.observations for x in trials])
        rows = rows[np.isfinite(rows).all(1)]
        self.precision = 1e-6 if np.array_equal(rows, rows.astype(np.float32)) else 1e-12
        """A change under this share of an observation's size is only rounding."""
        steps = np.concatenate([np.diff(x.observations, axis=0, append=np.nan) for x in trials])
        wraps = wrapping(rows, steps, known.periods)
        periods = np.where(known.periods > 0, known.periods, wraps)
        cosines, sines = feedback.circles(rows * (periods == 0)).T
        plain = np.setdiff1d(np.arange(rows.shape[1]), [*cosines, *sines])
        self.columns = [[x] for x in plain] + [[*x] for x in zip(cosines, sines, strict=True)]
        """The observations behind each entry that is seen."""
        self.periods = np.concatenate([periods[plain], np.full(len(sines), 2 * np.pi)])
        differenced = [i for i, x in enumerate(self.columns) if set(x) & set(known.differenced)]
        self.sight = {"plain": plain, "cosines": cosines, "sines": sines, "periods": self.periods}
        self.sight |= {"differenced": np.array(differenced, int), "idle": known.idle}
        self.lag = known.lag
        self.width, self.modelled = len(known.idle), len(self.columns) + len(differenced)
        self.size = self.modelled + self.lag * self.width
        self.angles = np.flatnonzero(self.periods)
        self.turns = np.eye(self.size)[:, self.angles] * 2 * np.pi / self.periods[self.angles]
        self.shown = self._shown(np.where(rows.min(0) < -1e-6, -wraps / 2, 0), wraps)

    def _shown(self, lowest: Array, wraps: Array) -> Shown:
        matrix = np.zeros((self.size + 2 * len(self.angles), len(wraps)))
        for i, columns in enumerate(self.columns):
            sine = self.size + np.searchsorted(self.angles, i)
            matrix[[sine + len(self.angles), sine] if len(columns) > 1 else i, columns] = 1
        whole = {"scaling": np.eye(self.size), "offset": np.zeros(self.size), "turns": self.turns}
        return Shown(whole, matrix, lowest, wraps)

    def at_rest(self, observations: Array) -> Array:
        """The states of trials that begin with these observations."""
        seen = feedback.see(np, self.sight, observations)
        rest = [np.zeros(self.modelled - seen.shape[1]), np.tile(self.known.idle, self.lag)]
        return np.hstack([seen, np.tile(np.concatenate(rest), (len(seen), 1))])

    def transitions(self, trial: Trial) -> Transitions:
        """The last decision of a trial may be cut short. Only an ending is learned from that."""
        hold, steps = self.known.hold, len(trial.actions)
        marks = np.append(np.arange(0, steps, hold), steps)
        actions, rewards = (
            np.add.reduceat(x, marks[:-1]) / np.diff(marks)[:, None] if steps else x
            for x in (trial.actions, trial.rewards[:, None])
        )
        seen = feedback.see(np, self.sight, trial.observations[marks])
        changes = feedback.rates(np, self.sight, seen, np.vstack([seen[:1], seen[:-1]]))
        history = np.vstack([np.tile(self.known.idle, (self.lag, 1)), actions])
        past = [history[self.lag - k :][: len(seen)] for k in range(1, self.lag + 1)]
        states = np.hstack([seen, changes, *past])
        periods = np.pad(self.periods, (0, self.size - len(self.periods)))
        reached = states[:-1] + feedback.shortest(np, np.diff(states, axis=0), periods)
        if steps % hold:
            actions[-1] = np.nan
        terminal = (marks[1:] == steps) & bool(trial.terminated)
        return Transitions(states[:-1], actions, reached, rewards[:, 0], terminal)

    def joined(self, trials: Sequence[Trial]) -> Transitions:
        return Transitions(*map(np.concatenate, zip(*map(self.transitions, trials), strict=True)))

    def embedding(self, rows: Array, keep: Array | None = None) -> Weights:
        """For these rows of states, or of states and actions: angles as sine and cosine, and the
        other columns (or those in `keep`) at unit scale."""
        width, sd = rows.shape[1], np.maximum(rows.std(0), np.ptp(rows, axis=0) / 6)
        largest = np.abs(rows).max(0)
        sd = np.where(sd > self.precision * largest, sd, np.maximum(largest, 1))
        sd[self.modelled :] = np.maximum(sd[self.modelled :], 0.3)  # actions have a known range
        plain = np.setdiff1d(np.arange(width) if keep is None else keep, self.angles)
        scaling = (np.eye(width) / sd)[:, plain]
        turns = np.pad(self.turns, [(0, width - self.size), (0, 0)])
        return {"scaling": scaling, "offset": rows.mean(0) @ scaling, "turns": turns}


def observed_periods(sight: Weights) -> Array:
    """A whole turn for each observation that is an angle by itself, and 0 for the others."""
    plain = sight["plain"]
    periods = np.zeros(len(plain) + 2 * len(sight["sines"]))
    periods[plain] = sight["periods"][: len(plain)]
    return periods


def wrapping(rows: Array, steps: Array, declared: Array) -> Array:
    """A whole turn for each column that stays within one, and jumps from end to end of it.

    Unless it is declared to be an angle, it must also go on as it was going, which a speed that is
    reversed by a bounce does not. `steps` are consecutive, with NaN in gaps.
    """
    found = np.zeros(rows.shape[1])
    for column, own in enumerate(declared):
        for turn in [own] if own else [2 * np.pi, 360.0]:
            values, step = rows[:, column], steps[:, column]
            jumps, short = np.abs(step) > turn / 2, feedback.shortest(np, step, turn)
            if jumps.any() and max(np.ptp(values), np.abs(values).max()) < 1.02 * turn:
                bends = np.abs(np.diff(short))
                usual = 3 * np.fmax.reduce(bends[~(jumps[1:] | jumps[:-1])], initial=0) + turn / 100
                smooth = not (bends > usual).any() and not (np.abs(short) > 0.3 * turn).any()
                found[column] = turn if own or smooth else found[column]
    return found
