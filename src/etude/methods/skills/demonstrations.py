"""From demonstrations, as CST has cut and merged them, to options that run at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from etude.core.columns import is_clock, keeps_books
from etude.core.errors import UsageError
from etude.core.task import Task
from etude.methods.skills.abstractions import library_of
from etude.methods.skills.discovery import RADIUS, SHORTEST, Birth, Discovery
from etude.methods.skills.entries import entry_of, with_entry
from etude.methods.skills.segmenting import Cuts, Cutting, cut
from etude.methods.skills.settings import ChainSettings
from etude.methods.skills.survey import Survey
from etude.methods.skills.takes import Take, require_actions
from etude.numerics.arrays import Array
from etude.numerics.options import Tree, owners
from etude.numerics.temporal_difference import ACTION, GOAL, REWARD, STATE, Rules

MARGIN = 30
"""An action that was not shown starts worse than one that was, by so many steps' cost."""
_RIDGE = 0.1
_MOST_ROWS = 20_000


def _for_task(takes: Sequence[Take], task: Task) -> list[Take]:
    """With the task's observations for columns: by name or, if none is so named, in order."""
    first, wanted, acts = takes[0], task.observations.names, task.actions
    own = [name.casefold() for name in first.names]
    columns = [own.index(x.casefold()) for x in wanted if x.casefold() in own]
    columns = columns or [i for i, x in enumerate(own) if not (keeps_books(x) or is_clock(x))]
    if len(columns) != len(wanted):
        missing = next(x for x in wanted if x.casefold() not in own)
        raise UsageError(
            f"There is no column {missing!r} in {first.file}. Name the columns as {task.name} "
            f"names its observations: {', '.join(wanted)}."
        )
    require_actions(takes, "To run, skills need")
    for take in takes:
        shown = take.actions
        if shown.shape[1] != len(acts.names) or (
            acts.discrete and (shown != shown.round().clip(acts.low, acts.high)).any()
        ):
            raise UsageError(f"The actions in {take.file} do not fit {task.name}: it takes {acts}.")
    return [replace(x, names=wanted, values=x.values[:, columns]) for x in takes]


def _winners(takes: Sequence[Take], goal_reward: float | None) -> list[Take]:
    """Those that end at a goal, as far as their files tell."""
    won = [x for x in takes if x.terminated is not False]
    if won and all(x.rewards is not None for x in takes):
        ordinary = np.concatenate(
            [x.rewards[:-2] if len(x.rewards) > 2 else x.rewards[:1] for x in takes]
        )
        survey = Survey.blank(1)._replace(rewards=np.quantile(ordinary, [0, 0.5, 1]))
        # The last row may be only the state that was reached, with no reward of its own.
        lasts = [
            x.rewards[-1] or (x.rewards[-2:][0] if x.rewards[-2:][0] not in ordinary else 0)
            for x in won
        ]
        won = [x for x, last in zip(won, lasts, strict=True) if survey.is_goal(last, goal_reward)]
    if not won:
        raise UsageError(
            f"No episode in {takes[0].file} terminates at the goal. Record some that do; or, if "
            "their last rewards were taken for failure, set goal_reward in `etude chain`."
        )
    return won


def shown_for(
    takes: Sequence[Take], task: Task, settings: ChainSettings, cutting: Cutting | None = None
) -> "Shown":
    """Unless told how, cut by the return where an abstraction must be chosen, or as published."""
    library = {name: x.columns for name, x in library_of(task, settings.abstractions).items()}
    cutting = cutting or Cutting(granularity=settings.granularity, seed=settings.seed)
    if library or settings.published:
        cutting = replace(cutting, target=cutting.target or "return")
    won = _winners(_for_task(takes, task), settings.goal_reward)
    lost = f"Left out {len(takes) - len(won)} of {len(takes)} episodes, which missed the goal."
    return Shown(won, cut(won, library, cutting), [lost] * (len(won) < len(takes)))


class Shown(NamedTuple):
    takes: Sequence[Take]
    cuts: Cuts
    notes: list[str]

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
