"""Options over linear action values (Sutton, Precup and Singh, 1999), and how they act.

Entry 0 of a Tree is the top level. Each other entry is an option, or a subgoal: a region with no
policy. Initiation sets never overlap, because a state belongs to the oldest option that takes it.
"""

from typing import Any, NamedTuple

import numpy as np

from etude.numerics import fourier
from etude.numerics.arrays import Array
from etude.numerics.bouncing import Board, roll
from etude.numerics.compiled import exact, vectorised
from etude.numerics.fourier import dot, features

TOP, OPTION = 0, 1
"""The two levels."""
RUNNING, CLOCK = 0, 1
"""In memory: the option in control, and its steps so far. Below 0, those until one may start."""
NONE = -1


class Tree(NamedTuple):
    """Arrays with a row for each entry, but for the two that are cut by `*_start`."""

    box: Array
    """(2, columns): what the basis and the classifier scale to [0, 1]."""
    orders: Array
    """(columns,): 0 for one that its abstraction leaves out."""
    coupling: Array
    allowed: Array
    """(actions,): none for a subgoal."""
    target: Array
    """The entry whose region it aims at; 0 for the task's goal."""
    region: Array
    """(2, columns): its set lies in this box, ..."""
    classifier: Array
    """... where the quadratic form of (z, 1) is not negative, ..."""
    nearness: Array
    """... and within 1 of an anchor, if it has any, once differences are multiplied by this."""
    anchor_start: Array
    anchors: Array
    weight_start: Array
    weights: Array
    """A row of features for each action, then one that all share. In the top level, unless
    options take precedence, then one for each entry."""
    products: bool
    precedence: bool
    """An option runs wherever it may. Otherwise the top level weighs it against the actions."""
    patience: int
    """The most steps that an option runs."""


class Desk(NamedTuple):
    """What each level last worked out."""

    features: Array
    size: Array
    values: Array
    """Those of the actions; then, in the top level, that of the option on offer."""
    pick: Array
    """An index into `values`, or NONE if the level had nothing to decide."""


def sizes(tree: Tree) -> Array:
    return np.array([fourier.size(*x) for x in zip(tree.orders, tree.coupling, strict=True)])


def desk_for(tree: Tree) -> Desk:
    actions = tree.allowed.shape[1]
    width = np.diff(tree.weight_start).max() // (actions + 1)
    counts = np.zeros((2, 2), np.int64)
    return Desk(np.zeros((2, 3, width), "f"), counts[0], np.zeros((2, actions + 1)), counts[1])


@vectorised
def contains(tree: Tree, entry: int, state: Array) -> bool:
    columns, box, form = len(state), tree.box[entry], tree.classifier[entry]
    for j in range(columns):
        if not tree.region[entry, 0, j] <= state[j] <= tree.region[entry, 1, j]:
            return False
    total = form[columns, columns]
    for j in range(columns):
        if tree.orders[entry, j]:
            inner = form[j, columns]
            for k in range(j, columns):
                inner += form[j, k] * (state[k] - box[0, k]) / (box[1, k] - box[0, k])
            total += inner * (state[j] - box[0, j]) / (box[1, j] - box[0, j])
    if total < 0:
        return False
    for anchor in range(tree.anchor_start[entry], tree.anchor_start[entry + 1]):
        square = 0.0
        for j in range(columns):
            square += ((state[j] - tree.anchors[anchor, j]) * tree.nearness[entry, j]) ** 2
        if square < 1:
            return True
    return tree.anchor_start[entry] == tree.anchor_start[entry + 1]


@vectorised
def arrived(tree: Tree, option: int, state: Array) -> bool:
    return tree.target[option] > 0 and contains(tree, tree.target[option], state)


@vectorised
def owner(tree: Tree, state: Array) -> int:
    """The option that may start here, or 0."""
    for entry in range(1, len(tree.target)):
        is_option = tree.weight_start[entry + 1] > tree.weight_start[entry]
        if is_option and contains(tree, entry, state) and not arrived(tree, entry, state):
            return entry
    return 0


@vectorised
def _mark(tree: Tree, entry: int, states: Array, out: Array) -> None:
    for i in range(len(states)):
        out[i] = contains(tree, entry, states[i]) if entry else owner(tree, states[i])


def owners(tree: Tree, states: Array, within: int = 0) -> Array:
    """Each state's; or, if `within` is an entry, 1 for those that it contains."""
    _mark(tree, within, np.ascontiguousarray(states, float), out := np.zeros(len(states), np.int64))
    return out


@vectorised
def appraise(tree: Tree, entry: int, state: Array, offer: int, desk: Desk, level: int) -> int:
    """Work out the entry's values at that level of the desk, and give the best choice."""
    work, values, actions = desk.features[level], desk.values[level], tree.allowed.shape[1]
    count = features(
        state, tree.box[entry], tree.orders[entry], tree.coupling[entry], tree.products, work
    )
    weights, best = tree.weights[tree.weight_start[entry] :], 0
    shared = dot(weights[actions * count :], work[0], count)
    desk.size[level] = count
    for choice in range(actions + 1):
        values[choice] = -np.inf
        if offer > 0 if choice == actions else tree.allowed[entry, choice]:
            row = choice + offer * (choice == actions)
            values[choice] = shared + dot(weights[row * count :], work[0], count)
        best = choice if values[choice] > values[best] else best
    return best


@vectorised
def _explored(values: Array, best: int, luck: float) -> int:
    """Any choice on offer if `luck`, which is uniform, falls below 1."""
    offered = 0
    for value in values:
        offered += value > -np.inf
    skip = int(luck * offered) if luck < 1 else offered
    for choice in range(len(values)):
        if values[choice] > -np.inf:
            if skip == 0:
                return choice
            skip -= 1
    return best


@vectorised
def decide(tree: Tree, state: Array, memory: Array, luck: Array, desk: Desk) -> int:
    """The action. `memory` is moved on; `luck` has a number for each level."""
    running, clock = memory[RUNNING], memory[CLOCK]
    offer = owner(tree, state) if clock >= 0 else 0
    if running and clock >= tree.patience and tree.precedence:
        running, offer, clock = 0, 0, -tree.patience  # it is stuck, so the top level has a turn
    elif running and tree.precedence:
        running *= offer == running
    elif running:
        running *= clock < tree.patience and not arrived(tree, running, state)
    desk.pick[TOP], desk.pick[OPTION] = NONE, NONE
    if not running:
        clock = min(clock, 0)
        if not (offer and tree.precedence):
            best = appraise(tree, 0, state, offer, desk, TOP)
            desk.pick[TOP] = _explored(desk.values[TOP], best, luck[TOP])
        running = offer * (tree.precedence or desk.pick[TOP] == tree.allowed.shape[1])
    if running:
        best = appraise(tree, running, state, 0, desk, OPTION)
        desk.pick[OPTION] = _explored(desk.values[OPTION], best, luck[OPTION])
    memory[RUNNING], memory[CLOCK] = running, clock + (running > 0 or clock < 0)
    return desk.pick[OPTION if running else TOP]


@vectorised
def _decide_all(
    tree: Tree, states: Array, memory: Array, luck: Array, desk: Desk, out: Array
) -> None:
    for i in range(len(states)):
        out[i] = decide(tree, states[i], memory[i], luck[i], desk)


def act(tree: Tree, states: Array, memory: Array, luck: Array) -> Array:
    """`decide` for rows of states."""
    running = memory[:, RUNNING]
    if not (
        memory.shape == (len(states), 2)
        and (running >= 0).all()
        and tree.allowed[running].any(1).all()
    ):
        raise ValueError("This memory is not one that the policy gave. Start from its reset().")
    _decide_all(tree, states, memory, luck, desk_for(tree), out := np.zeros(len(states), np.int64))
    return out


@exact
def pinball_episode(
    tree: Tree,
    board: Board,
    ball: Array,
    seen: Array,
    memory: Array,
    luck: Array,
    desk: Desk,
    most: int,
) -> tuple[float, int, bool]:
    """Played without learning or exploring: its return, its length, and whether it was won."""
    total, steps, sunk = 0.0, 0, False
    while steps < most and not sunk:
        for i in range(4):
            seen[i] = np.float32(ball[i])  # as a task shows it
        reward, sunk = roll(board, ball, decide(tree, seen, memory, luck, desk))
        total, steps = total + reward, steps + 1
    return total, steps, sunk


_known: dict[tuple[int, int], tuple[Any, Tree]] = {}


def tree_of(arrays: dict[str, Any], settings: dict[str, Any], columns: int) -> Tree:
    """A stage's. The last few are kept, with their arrays so that no other takes their id."""
    if (found := _known.get(key := (id(arrays), columns))) is None:
        if len(_known) >= 8:
            _known.clear()
        found = _known[key] = arrays, _checked(arrays, settings, columns)
    return found[1]


def _checked(arrays: dict[str, Any], settings: dict[str, Any], columns: int) -> Tree:
    """Compiled code trusts its indices, so a file's are checked first."""
    count, actions = arrays["allowed"].shape
    shapes: dict[str, Any] = {
        "box": (float, count, 2, columns),
        "orders": (np.int64, count, columns),
        "coupling": (np.int64, count),
        "allowed": (bool, count, actions),
        "target": (np.int64, count),
        "region": (float, count, 2, columns),
        "classifier": (float, count, columns + 1, columns + 1),
        "nearness": (float, count, columns),
        "anchor_start": (np.int64, count + 1),
        "anchors": (float, arrays["anchor_start"][-1], columns),
        "weight_start": (np.int64, count + 1),
        "weights": (np.float32, arrays["weight_start"][-1]),
    }
    own = {k: np.array(arrays[k], kind).reshape(shape) for k, (kind, *shape) in shapes.items()}
    tree = Tree(
        **own,
        products=bool(settings["products"]),
        precedence=bool(settings["precedence"]),
        patience=int(settings["patience"]),
    )
    indices = (tree.orders, tree.coupling, tree.target, np.diff(tree.anchor_start))
    sound = all((x >= 0).all() for x in indices) and tree.target.max() < count
    sound = sound and tree.coupling.max() <= columns and tree.coupling.min() > 0
    if sound and tree.allowed[0].any() and tree.anchor_start[0] == tree.weight_start[0] == 0:
        rows = np.where(tree.allowed.any(1), actions + 1, 0)
        rows[0] += (count - 1) * (not tree.precedence)
        if (rows * sizes(tree) == np.diff(tree.weight_start)).all():
            return tree
    raise ValueError("the options' arrays do not fit each other")
