"""Skill chaining (Konidaris and Barto, 2009): options lead to the goal, then to each other."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from etude.core.task import Abstraction
from etude.methods.skills import abstractions
from etude.methods.skills.entries import Entry, entry_of, with_entry
from etude.methods.skills.settings import ChainSettings
from etude.methods.skills.survey import Survey, basis_for
from etude.numerics.arrays import Array
from etude.numerics.classifier import quadratic_boundary
from etude.numerics.options import Tree, owners
from etude.numerics.temporal_difference import ACTION, BEGUN, CHOOSER, FAILURE, GOAL, REWARD, STATE

RADIUS, SPAN, SHORTEST = 8, 30, 8
"""In steps: how far a set reaches from its examples, how far they may spread, and how few do."""
FEATURES = 500
"""The most in an option's basis, unless its order is given."""
FEW, CLEAR, ENOUGH = 3, 5.0, 5
"""An abstraction is taken after a few arrivals, if its BIC leads clearly; or after enough."""
_EXAMPLES = 600


class Birth(NamedTuple):
    tree: Tree
    abstraction: int
    """Its place in the library, or -1."""
    margin: float
    """By how much its BIC beat the next best."""


class Discovery:
    """Episodes are stored rows, as `temporal_difference` lays them out."""

    def __init__(
        self,
        settings: ChainSettings,
        survey: Survey,
        library: Mapping[str, Abstraction],
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.survey, self.library, self.rng = settings, survey, library, rng

    def approaches(self, tree: Tree, episode: Array, mine: int = 0) -> dict[int, Array]:
        """For each target that was entered from where no option is on offer, the steps before."""
        states, found = episode[:, STATE:], {}
        owner = owners(tree, states)
        free = (owner[:-1] == 0) | (owner[:-1] == mine)
        taken = np.flatnonzero(~free)
        entries = {0: np.flatnonzero(episode[1:, ACTION] == GOAL)}
        for entry in range(1, len(tree.target)):
            inside = owner == entry if tree.allowed[entry].any() else owners(tree, states, entry)
            entries[entry] = np.flatnonzero(np.diff(inside.astype(int)) > 0)
        for target, steps in entries.items():
            for last in steps[free[steps]].tolist():
                first = max(taken[taken < last].max(initial=-1), last - tree.patience) + 1
                if last + 1 - first >= SHORTEST or first == 0:
                    found[target] = episode[first : last + 1]
                    break
        return found

    def _examples(self, approaches: list[Array], abstraction: int) -> list[Array]:
        """Their ends, as far back as one option should reach; of the most that come from one side.

        Those from another side are for another branch.
        """
        if self.settings.published:
            return approaches
        near, scale = [], self._seen(abstraction) / self.survey.pace
        for steps in approaches:
            back = steps[::-1, STATE:] * scale
            spread = (np.maximum.accumulate(back) - np.minimum.accumulate(back)).max(1)
            near.append(steps[-np.count_nonzero(spread <= SPAN) :])
        middles = np.array([x[:, STATE:].mean(0) for x in near]) * scale
        alike = np.abs(middles[:, None] - middles).max(2) <= SPAN / 2
        return list(itertools.compress(near, alike[alike.sum(1).argmax()]))

    def _seen(self, abstraction: int) -> Array:
        columns = np.arange(len(self.survey.pace))
        chosen = list(self.library.values())[abstraction].columns if abstraction >= 0 else columns
        return np.isin(columns, chosen)

    def grow(
        self, tree: Tree, successes: Sequence[Array], episodes: Sequence[Array]
    ) -> Birth | None:
        """A new option, if the latest successes have often come to some target the same way."""
        found = defaultdict(list)
        for episode in successes:
            for target, steps in self.approaches(tree, episode).items():
                found[target].append(steps)
        fewest = max(self.settings.gestation, FEW * bool(self.library))
        choices = {
            k: self.select(x, tree.orders[k] > 0) for k, x in found.items() if len(x) >= fewest
        }
        sure = (k for k in choices if choices[k][1] >= CLEAR or len(found[k]) >= ENOUGH)
        arrivals = {
            k: self._examples(found[k], choices[k][0])
            for k in (sure if len(self.library) > 1 else choices)
        }
        is_option = tree.allowed.any(1)
        children = np.bincount(tree.target[1:][is_option[1:]], minlength=len(tree.target))
        ready = [
            x
            for x in arrivals
            if len(arrivals[x]) >= self.settings.gestation and children[x] < self.settings.branches
        ]
        if not ready:
            return None
        target = min(ready, key=lambda x: (is_option[x], -len(arrivals[x]), x))  # subgoals first
        examples = arrivals[target][-max(self.settings.gestation, FEW) :]
        choice, margin = choices[target]
        option = self.blank(tree, target, np.vstack(examples)[:, STATE:], choice)
        top, new = entry_of(tree, 0), len(tree.target)
        if self.settings.published:
            known = top.rows_at(np.array([x[-1, STATE:] for x in examples]), tree.products)
            return Birth(
                with_entry(tree, new, option, known[:, : len(top.allowed)].max()), choice, margin
            )
        tree = with_entry(tree, new, option)
        visited = np.vstack(episodes)[:, STATE:]
        inside = self._some(visited[owners(tree, visited) == new])
        inside = np.vstack([inside, option.anchors])
        option = option.fitted(inside, top.rows_at(inside, tree.products), tree.products)
        option = self.bounded(option, np.vstack(examples), self._doomed(tree, new, episodes))
        return Birth(with_entry(tree, new, option), choice, margin)

    def select(self, examples: Sequence[Array], usual: Array) -> tuple[int, float]:
        """The best, and its lead. One with the target's own, `usual`, columns starts ahead."""
        if not self.library:
            return -1, 0.0
        trajectories = [
            (x[:, STATE:], x[:, REWARD].clip(max=self.survey.rewards[2]) - self.survey.shift)
            for x in examples
        ]
        pace = None if self.settings.published else self.survey.pace
        scores = abstractions.scores(self.library, trajectories, self.settings.gamma, pace)
        scores += 2 * CLEAR * np.array([(self._seen(i) == usual).all() for i in range(len(scores))])
        return int(scores.argmax()), float(np.ptp(np.sort(scores)[-2:]))

    def blank(self, tree: Tree, target: int, states: Array, abstraction: int) -> Entry:
        """An option that has learned nothing. Unless as published, it keeps near these states."""
        settings, (box, pace, _, _) = self.settings, self.survey
        seen, allowed = self._seen(abstraction), tree.allowed[0]
        if abstraction >= 0 and (actions := list(self.library.values())[abstraction].actions):
            allowed = np.isin(np.arange(len(allowed)), actions)
        radius = RADIUS * pace / np.sqrt(seen.mean())  # a few columns are soon learned
        if not settings.published:
            near = np.array([states.min(0) - radius, states.max(0) + radius])
            within = near.clip(*box)
            box = np.where(within[1] > within[0], within, near)
        widths = seen * (box[1] - box[0]) / pace
        basis = basis_for(
            widths / np.sqrt(seen.mean()), settings.option_order, settings.coupling, FEATURES
        )
        option = Entry.blank(box, *basis, allowed, target)
        return option if settings.published else option.around(states, radius)

    def _doomed(self, tree: Tree, option: int, episodes: Sequence[Array]) -> Array:
        """Steps in its set that an episode took just before it ended badly."""
        ends = [x[-SHORTEST:] for x in episodes if x[-1, ACTION] == FAILURE]
        steps = np.vstack([episodes[0][:0], *ends])
        return steps[owners(tree, steps[:, STATE:]) == option]

    def _some(self, rows: Array) -> Array:
        return rows[self.rng.permutation(len(rows))[:_EXAMPLES]]

    def bounded(self, option: Entry, good: Array, bad: Array) -> Entry:
        inside, outside = (option.scaled(self._some(x)[:, STATE:]) for x in (good, bad))
        form = quadratic_boundary(inside, outside, option.orders > 0, not self.settings.published)
        return option._replace(classifier=form)

    def review(self, tree: Tree, episodes: Sequence[Array]) -> tuple[Tree, bool]:
        """As published, the newest option is on trial until its classifier stops changing.

        It learns from its own steps that led to its target, and from where it began and failed.
        """
        new = len(tree.target) - 1
        option, target = entry_of(tree, new), int(tree.target[new])
        approaches = (self.approaches(tree, x, new).get(target) for x in episodes)
        good = [x[x[:, CHOOSER] == new] for x in approaches if x is not None]
        if not (good := [x for x in good if len(x)]):
            return tree, False
        bad = np.vstack([_failed_starts(x, new, tree.patience) for x in episodes])
        revised = with_entry(tree, new, self.bounded(option, np.vstack(good), bad))
        states = self._some(np.vstack(episodes))[:, STATE:]
        changed = np.mean(owners(tree, states) != owners(revised, states))
        if changed > 0.05:
            return revised, False
        settled = entry_of(revised, new).around(
            np.vstack(good)[:, STATE:], RADIUS * self.survey.pace
        )
        return with_entry(tree, new, settled), True


def _failed_starts(episode: Array, option: int, patience: int) -> Array:
    """An execution fails by running out of patience, or when its episode ends badly."""
    starts = np.flatnonzero((episode[:, CHOOSER] == option) & (episode[:, BEGUN] > 0))
    breaks = np.flatnonzero(
        (episode[:, CHOOSER] != option) | (episode[:, BEGUN] > 0) | (episode[:, ACTION] < 0)
    )
    ends = breaks[np.minimum(np.searchsorted(breaks, starts, "right"), len(breaks) - 1)]
    return episode[starts[(ends - starts >= patience) | (episode[ends, ACTION] == FAILURE)]]
