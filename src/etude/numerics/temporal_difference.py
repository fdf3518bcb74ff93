"""Learning a Tree's values: online, by true online Sarsa(lambda) or Watkins's Q(lambda) (van Seijen
et al., 2016), and from stored steps. The top level's update is semi-Markov."""

from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.bouncing import Board, roll
from etude.numerics.compiled import vectorised
from etude.numerics.fourier import dot
from etude.numerics.options import (
    CLOCK,
    NONE,
    OPTION,
    RUNNING,
    TOP,
    Desk,
    Tree,
    appraise,
    arrived,
    decide,
    desk_for,
    owner,
)

ONGOING, GOAL, FAILURE, CUT = 0, -1, -2, -3
"""How an episode stands. The last three take the place of the action in its last row."""
ACTION, REWARD, CHOOSER, BEGUN, STATE = range(5)
"""A stored row: the action, its reward, who chose it, whether that option began here; the state."""
_OWED, _DISCOUNT, _EXPECTED = range(3)
_ENTRY, _ROW, _SIZE = range(3)


class Rules(NamedTuple):
    rates: Array
    """For each entry, the relative step size of each feature."""
    step_size: float
    sharing: float
    """The share of a step that goes to the weights that all actions share."""
    gamma: float
    decay: float
    """Lambda."""
    greedy: tuple[bool, bool]
    """For each level: Q-learning, not Sarsa."""
    shift: float
    ceiling: float
    """A reward is lowered by `shift`, and neither it nor a value may exceed this."""
    failure: float
    """Unless 0, this replaces the reward for ending anywhere but at the goal."""
    bonus: float
    """What an option is paid on arrival, unless options take precedence. They are then paid the
    value of the state in which they hand over."""


class Mind(NamedTuple):
    """Each level's last choice, which waits to be learned from. It lasts for an episode."""

    desk: Desk
    memory: Array
    features: Array
    choice: Array
    account: Array
    """The discounted reward since, the discount so far, and the value that was expected."""
    traces: Array


def mind_for(tree: Tree) -> Mind:
    desk = desk_for(tree)
    choice, traces = np.full((2, 3), NONE), np.zeros_like(tree.weights)
    return Mind(
        desk, np.zeros(2, np.int64), desk.features[:, 0].copy(), choice, np.zeros((2, 3)), traces
    )


@vectorised
def _add(to: Array, scale: float, rates: Array, features: Array, count: int) -> None:
    factor = np.float32(scale)
    for i in range(count):
        to[i] += factor * rates[i] * features[i]


@vectorised
def _settle(tree: Tree, rules: Rules, mind: Mind, level: int, ahead: float, goes_on: bool) -> None:
    """Learn from the level's last choice, given the value that follows it."""
    entry, row, count = (
        mind.choice[level, _ENTRY],
        mind.choice[level, _ROW],
        mind.choice[level, _SIZE],
    )
    account, seen, rates = mind.account[level], mind.features[level], rules.rates[entry]
    span = slice(tree.weight_start[entry], tree.weight_start[entry + 1])
    weights, traces = tree.weights[span], mind.traces[span]
    own, shared = row * count, tree.allowed.shape[1] * count
    drift = dot(weights[own:], seen, count) - account[_EXPECTED]
    overlap = dot(traces[own:], seen, count)
    if rules.sharing:
        drift += dot(weights[shared:], seen, count)
        overlap += dot(traces[shared:], seen, count)
    for start, share in ((own, 1 - rules.sharing), (shared, rules.sharing)):
        if share:
            _add(traces[start:], rules.step_size * share * (1 - overlap), rates, seen, count)
            _add(weights[start:], -rules.step_size * share * drift, rates, seen, count)
    error = np.float32(account[_OWED] + account[_DISCOUNT] * ahead - account[_EXPECTED])
    kept = np.float32(goes_on * account[_DISCOUNT] * rules.decay)
    for start in range(0, len(weights), count):
        row_weights, row_traces = weights[start:], traces[start:]
        if row_traces[0]:  # the constant feature's trace stands for its row
            fading = kept if abs(row_traces[0]) > 1e-9 * rules.step_size else np.float32(0)
            for i in range(count):
                row_weights[i] += error * row_traces[i]
                row_traces[i] *= fading
    mind.choice[level, _ENTRY] = NONE


@vectorised
def _ahead(rules: Rules, desk: Desk, level: int) -> tuple[float, bool]:
    """The value of the level's new choice, and whether traces may pass through it."""
    value = best = desk.values[level, desk.pick[level]]
    if rules.greedy[level]:
        for other in desk.values[level]:
            best = max(best, other)
    return min(best, rules.ceiling), value == best


@vectorised
def _paid(rules: Rules, reward: float, standing: int) -> float:
    if rules.failure and standing == FAILURE:
        return rules.failure
    return min(reward - rules.shift, rules.ceiling)


@vectorised
def respond(
    tree: Tree, rules: Rules, mind: Mind, row: Array, reward: float, standing: int, luck: Array
) -> int:
    """Learn from the step that led to the state in `row`, choose the next, and fill in the row."""
    desk, state, over = mind.desk, row[STATE:], standing in (GOAL, FAILURE)
    action = NONE if over else decide(tree, state, mind.memory, luck, desk)
    running = mind.memory[RUNNING]
    for level in (TOP, OPTION):
        entry, account = mind.choice[level, _ENTRY], mind.account[level]
        if entry == NONE:
            continue
        account[_OWED] += account[_DISCOUNT] * _paid(rules, reward, standing)
        account[_DISCOUNT] *= rules.gamma
        same = desk.pick[TOP] != NONE if level == TOP else running == entry
        if over:
            won = level == OPTION and standing == GOAL and tree.target[entry] == 0
            _settle(tree, rules, mind, level, rules.bonus * won, False)
        elif same or tree.precedence:
            ahead, followed = _ahead(rules, desk, level if same else min(running, OPTION))
            _settle(tree, rules, mind, level, ahead, same and followed)
        elif level == OPTION:  # an execution that failed teaches nothing more
            ahead = (
                rules.bonus if arrived(tree, entry, state) else account[_EXPECTED] - account[_OWED]
            )
            _settle(tree, rules, mind, level, ahead, False)
    for level in (TOP, OPTION):
        if standing == ONGOING and desk.pick[level] != NONE:
            pick, count, choice = desk.pick[level], desk.size[level], mind.choice[level]
            choice[_ENTRY], choice[_SIZE] = running * level, count
            choice[_ROW] = pick + running * (pick == tree.allowed.shape[1])
            account = mind.account[level]
            account[_OWED], account[_DISCOUNT], account[_EXPECTED] = 0, 1, desk.values[level, pick]
            seen, fresh = mind.features[level], desk.features[level, 0]
            for i in range(count):
                seen[i] = fresh[i]
    row[ACTION], row[REWARD] = standing or action, 0
    row[CHOOSER], row[BEGUN] = running, mind.memory[CLOCK] == 1
    return action


@vectorised
def play_pinball(
    tree: Tree, rules: Rules, mind: Mind, board: Board, rows: Array, luck: Array, t: int, pause: int
) -> int:
    """From the state in row t, to row `pause` or the episode's last. Gives that row's number."""
    reward, standing = rows[t - 1, REWARD] if t else 0.0, ONGOING
    while standing != ONGOING or t < pause:
        action = respond(tree, rules, mind, rows[t], reward, standing, luck[t])
        if standing != ONGOING:
            break
        for j in range(STATE, rows.shape[1]):
            rows[t + 1, j] = rows[t, j]
        reward, sunk = roll(board, rows[t + 1, STATE:], action)
        rows[t, REWARD], rows[t + 1, ACTION] = reward, 0
        t += 1
        standing = GOAL if sunk else CUT if t == len(rows) - 1 else ONGOING
    return t


@vectorised
def replay(
    tree: Tree, rules: Rules, desk: Desk, rows: Array, first: int, last: int, only: int
) -> None:
    """Go back through rows `last` to `first` of a ring, moving each value to its lambda-return.

    This is Peng's Q(lambda), but a return that fell short of the state's value counts for half: it
    came from exploring, or from a worse policy. If `only` is an option, nothing else learns.
    Without precedence, just options do, from the steps that led to their targets in time; and from
    their plain returns, because nothing caps values that would otherwise diverge.
    """
    ahead, teaching, actions = np.nan, 0, tree.allowed.shape[1]
    standing, arrival = ONGOING, last
    for t in range(last, first - 1, -1):
        row = rows[t % len(rows)]
        state, action = row[STATE:], int(row[ACTION])
        if action in (GOAL, FAILURE):
            ahead, standing, teaching = 0.0, action, 0
            continue
        entry = owner(tree, state)
        if not tree.precedence:
            if t < last and entry and entry != teaching:
                following = rows[(t + 1) % len(rows), STATE:]
                won = arrived(tree, entry, following) if tree.target[entry] else standing == GOAL
                ahead, arrival = rules.bonus if won else np.nan, t
            teaching = entry
            if not entry:
                standing = ONGOING
                continue
        best = appraise(tree, entry, state, 0, desk, TOP)
        values, count, seen = desk.values[TOP], desk.size[TOP], desk.features[TOP, 0]
        earned = _paid(rules, row[REWARD], standing) + rules.gamma * ahead
        standing, top = ONGOING, values[best]
        if action < 0 or np.isnan(earned) or not tree.allowed[entry, action]:
            ahead = min(top, rules.ceiling) if tree.precedence else np.nan
            continue
        if only == 0 or only == entry:
            weights, step = (
                tree.weights[tree.weight_start[entry] :],
                rules.step_size * (earned - values[action]),
            )
            _add(
                weights[action * count :],
                step * (1 - rules.sharing),
                rules.rates[entry],
                seen,
                count,
            )
            _add(weights[actions * count :], step * rules.sharing, rules.rates[entry], seen, count)
            values[action] += step * (1 - rules.sharing)
            top = -np.inf
            for value in values:
                top = max(top, value + step * rules.sharing)
        top = min(top, rules.ceiling)
        ahead = top + rules.decay * (earned - top) * (1.0 if earned > top else 0.5)
        if not tree.precedence:
            ahead = earned if arrival - t < tree.patience else np.nan
