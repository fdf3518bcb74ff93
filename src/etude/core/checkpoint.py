"""A state tree on disk: one file, and write-once chunks for any `Ring` in it."""

from pathlib import Path
from typing import Any

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import read_arrays, reading, write_arrays
from etude.core.ring import Ring
from etude.core.trees import Loose, leaves, map_leaves


def save_checkpoint(path: Path, tree: Any, ledger: dict[str, Any]) -> None:
    """Chunks go first and are removed last, so the file on disk always has all that it names."""
    values: dict[str, Any] = {}
    arrays, needed = dict[str, Any](), set()
    for name, leaf in leaves(tree).items():
        if isinstance(leaf, Ring):
            _save_new_rows(path, name, leaf)
            values[name] = leaf.chunks
            needed |= {_chunk(path, name, *chunk) for chunk in leaf.chunks}
        elif isinstance(leaf, Loose):
            arrays |= leaves({name: dict(leaf)})
        elif isinstance(leaf, np.random.Generator):
            values[name] = leaf.bit_generator.state
        elif type(leaf) in (bool, int, float):
            values[name] = leaf
        else:
            arrays[name] = leaf
    write_arrays(path, "checkpoint", {"ledger": ledger, "values": values}, arrays)
    for chunk in set(path.with_name("chunks").glob("*.safetensors")) - needed:
        chunk.unlink()


def load_checkpoint(path: Path, template: Any) -> tuple[Any, dict[str, Any]]:
    """The saved tree, shaped like `template`, and the ledger saved with it."""
    header, arrays = read_arrays(path, "checkpoint")

    def restore(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Ring):
            for start, end in header["values"][name]:
                leaf.appended = start
                leaf.append(read_arrays(_chunk(path, name, start, end), "chunk")[1]["rows"])
                leaf.chunks.append((start, end))
            return leaf
        if isinstance(leaf, Loose):
            return _gathered(arrays, f"{name}.")
        if isinstance(leaf, np.random.Generator):
            rng = np.random.default_rng()
            rng.bit_generator.state = header["values"][name]
            return rng
        if name in header["values"]:
            return header["values"][name]
        if name not in arrays or arrays[name].shape != np.shape(leaf):
            raise UsageError(
                f"{path} does not fit the run's task and settings (at {name}). Undo any change to "
                "config.toml or to the environment, or train into a new folder."
            )
        return arrays[name]

    with reading(path, "checkpoint"):
        return map_leaves(restore, template), header["ledger"]


def _gathered(arrays: dict[str, Any], prefix: str) -> Loose:
    found = Loose()
    for name in sorted(x for x in arrays if x.startswith(prefix)):
        *way, last = name.removeprefix(prefix).split(".")
        branch: dict[str, Any] = found
        for key in way:
            branch = branch.setdefault(key, {})
        branch[last] = arrays[name]
    return found


def _save_new_rows(path: Path, name: str, ring: Ring) -> None:
    oldest = ring.appended - len(ring)
    ring.chunks = [(start, end) for start, end in ring.chunks if end > oldest]
    if ring.chunks and ring.appended > ring.chunks[-1][1] < ring.chunks[-1][0] + ring.least_chunk:
        ring.chunks.pop()
    start = ring.chunks[-1][1] if ring.chunks else oldest
    if start < ring.appended:
        rows = ring.between(start, ring.appended)
        write_arrays(_chunk(path, name, start, ring.appended), "chunk", {}, {"rows": rows})
        ring.chunks.append((start, ring.appended))


def _chunk(path: Path, name: str, start: int, end: int) -> Path:
    return path.with_name("chunks") / f"{name}-{start:d}-{end:d}.safetensors"
