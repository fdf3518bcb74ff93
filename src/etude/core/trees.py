"""State trees: nested dicts, lists and (named) tuples, taken apart for saving and put together."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Loose(dict[str, Any]):
    """Arrays, in dicts to any depth, whose names and shapes change as a learner goes on."""


def map_leaves(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """The same tree, with function(path, leaf) in place of each leaf other than None."""

    def below(key: object, branch: Any) -> Any:
        return map_leaves(function, branch, f"{path}.{key}" if path else str(key))

    if tree is None:
        return None
    if isinstance(tree, dict) and not isinstance(tree, Loose):
        return {key: below(key, branch) for key, branch in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(below, tree._fields, tree))
    if isinstance(tree, list | tuple):
        return type(tree)(below(*item) for item in enumerate(tree))
    return function(path, tree)


def leaves(tree: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    map_leaves(found.__setitem__, tree)
    return found


def to_numpy(tree: Any) -> Any:
    """A tree of arrays, brought back from JAX."""
    return map_leaves(lambda _, leaf: np.asarray(leaf), tree)
