"""From demonstrations, as CST has cut and merged them, to options that run at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from etude.core.errors import UsageError
from etude.core.task import Task
from etude.methods.skills.abstractions import library_of
from etude.methods.skills.discovery import RADIUS, SHORTEST, Birth, Discovery
from etude.methods.skills.entries import entry_of, with_entry
from etude.methods.skills.segmenting import Cuts, Cutting, cut
from etude.methods.skills.settings import ChainSettings
from etude.methods.skills.takes import Take
from etude.numerics.arrays import Array
from etude.numerics.options import Tree, owners
from etude.numerics.temporal_difference import ACTION, GOAL, REWARD, STATE, Rules

MARGIN = 30
"""An action that was not shown starts worse than one that was, by so many steps' cost."""
_RIDGE = 0.1
_MOST_ROWS = 20_000


def _for_task(takes: Sequence[Take], task: Task) -> list[Take]:
    """Those that end at a goal, with the task's observations for columns."""
    first, wanted, acts = takes[0], task.observations.names, task.actions
    own = [name.casefold() for name in first.names]
    missing = [name for name in wanted if name.casefold() not in own]
    if missing and not len(missing) == len(wanted) == len(own):
        raise UsageError(
            f"{first.file} has no column {missing[0]!r}. Name its columns as {task.name} names its "
            f"observations: {', '.join(wanted)}."
        )
    columns = slice(None) if missing else [own.index(name.casefold()) for name in wanted]
    for take in takes:
        if take.actions is None or take.actions.shape[1] != len(acts.names):
            raise UsageError(
                f"Skills can run only if {take.file} has the task's actions, {acts}. Call their "
                "columns action, or action_1, action_2 and so on."
            )
        slack = 0.05 * np.subtract(acts.high, acts.low)
        beyond = np.abs(take.actions - take.actions.clip(acts.low, acts.high)) > slack
        if acts.discrete and (beyond | (take.actions % 1 > 0)).any():
            raise UsageError(f"{take.file} has actions that {task.name} does not: it takes {acts}.")
    if not (won := [x for x in takes if x.terminated is not False]):
        raise UsageError(
            f"No episode of {first.file} terminates, so none shows the way to the goal. Record "
            "some that reach it."
        )
    return [replace(x, names=wanted, values=x.values[:, columns]) for x in won]


def shown_for(
    takes: Sequence[Take], task: Task, settings: ChainSettings, cutting: Cutting | None = None
) -> "Shown":
    """Unless told how, cut by the return where an abstraction must be chosen, or as published."""
    library = {name: x.columns for name, x in library_of(task, settings.abstractions).items()}
    cutting = cutting or Cutting(granularity=settings.granularity, seed=settings.seed)
    if library or settings.published:
        cutting = replace(cutting, target=cutting.target or "return")
    return Shown(fitting := _for_task(takes, task), cut(fitting, library, cutting))


class Shown(NamedTuple):
    takes: Sequence[Take]
    cuts: Cuts

    @property
    def rewarded(self) -> bool:
        return all(x.rewards is not None and len(x.rewards) > 2 for x in self.takes)

    def episodes(self, moves: Array, tried: Array) -> list[Array]:
        """As they are stored. Without rewards, an action earns what it has when `tried`."""
        tried = tried[:-1][(tried[:-1, ACTION] >= 0) & (tried[1:, ACTION] >= 0)]
        actions, usual = tried[:, ACTION].astype(int), tried[:, REWARD].sum() / max(len(tried), 1)
        totals, counts = (np.bincount(actions, x, len(moves)) for x in (tried[:, REWARD], None))
        earned, unit = np.where(counts, totals / np.maximum(counts, 1), usual), np.ptp(moves, 0)
        found = []
        for take in self.takes:
            gaps = (np.square((take.actions - x) / np.where(unit, unit, 1)).sum(1) for x in moves)
            rows = np.zeros((len(take.values) + 1, STATE + take.values.shape[1]))
            rows[:, STATE:] = np.vstack([take.values, take.values[-1]])
            rows[:, ACTION] = *(chosen := np.argmin(list(gaps), 0)), GOAL
            rows[:-1, REWARD] = earned[chosen] if take.rewards is None else take.rewards
            found.append(rows)
        return found

    def options(self, discovery: Discovery, tree: Tree, episodes: list[Array]) -> Iterator[Birth]:
        """One for each node, from the goal backwards, unless older ones hold most of its states."""
        settings, pieces, nodes = discovery.settings, self.cuts.pieces, self.cuts.tree
        left = [len(episodes[x.take]) - x.end for x in pieces]
        made: dict[int | None, int] = {None: 0}
        room, every = settings.options, np.vstack(episodes)
        for number in np.argsort([min(left[i] for i in x.segments) for x in nodes]).tolist():
            own = [pieces[i] for i in nodes[number].segments]
            rows = np.vstack([episodes[x.take][x.start : x.end] for x in own])
            held, new = owners(tree, rows[:, STATE:]), len(tree.target)
            free = rows[held == 0]
            if not room or len(free) < min(max(SHORTEST, len(rows) / 5), len(rows)):
                made[number] = int(np.bincount(held).argmax())
                continue
            choice = own[0].abstraction if discovery.library else -1
            option = discovery.blank(tree, made[nodes[number].parent], free[:, STATE:], choice)
            if settings.published:
                option = option.around(free[:, STATE:], RADIUS * discovery.survey.pace)
                others = every[~np.isin(every[:, STATE:].sum(1), rows[:, STATE:].sum(1))]
                option = discovery.bounded(option, free, others)
            worth = np.mean([episodes[x.take][x.start :, REWARD].sum() for x in own])
            tree = with_entry(tree, new, option, worth)
            made[number], room = new, room - 1
            yield Birth(tree, choice, float(np.mean([x.margin or 0 for x in own])))


def imitating(tree: Tree, rules: Rules, episodes: Sequence[Array]) -> Tree:
    """With values fitted to these episodes' returns, and a lead for the actions that they show."""
    paid = [np.minimum(x[:-1, REWARD] - rules.shift, rules.ceiling) for x in episodes]
    returns = np.concatenate([lfilter([1], [1, -rules.gamma], x[::-1])[::-1] for x in paid])
    rows, step_cost = np.vstack([x[:-1] for x in episodes]), np.median(np.abs(np.concatenate(paid)))
    other = rows[:, ACTION, None] != np.arange(tree.allowed.shape[1])
    wanted = np.column_stack([-MARGIN * step_cost * other, returns])
    states, held = rows[:, STATE:], owners(tree, rows[:, STATE:])
    for i in np.flatnonzero(tree.allowed.any(1)).tolist():
        mine = np.flatnonzero((held == i) | (i == 0))
        if len(mine := mine[:: 1 + len(mine) // _MOST_ROWS]):
            fitted = entry_of(tree, i).fitted(states[mine], wanted[mine], tree.products, _RIDGE)
            tree = with_entry(tree, i, fitted)
    return tree
