"""Recordings as Minari datasets (Younis et al. 2024), and such datasets as recordings."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from etude.bodies.gym_spaces import action_space, read_observations
from etude.core.errors import UsageError
from etude.core.files import VERSIONS, check_version, reading, writing
from etude.core.recording import Recording
from etude.core.task import Task
from etude.interop.env_specs import spec_of
from etude.numerics.arrays import Array

_OWN = ("observation", "action", "reward", "terminated", "next_observation")
"""The signals that have a place in a dataset. Any others go in its infos."""


def write_minari(recording: Recording, folder: Path, task: Task | None, origin: object) -> None:
    """Write a dataset. Without the `task` that was played, it has no env_spec or action bounds."""
    if missing := [x for x in _OWN if x not in recording.signals]:
        raise UsageError(
            f"A Minari dataset needs {', '.join(missing)}, which this recording lacks. Make one "
            "with `etude record`, or write it as CSV."
        )
    name, rows = dataset_id(folder), recording["observation"]
    kind: Any = np.promote_types(rows.dtype, "f").type
    seen = gymnasium.spaces.Box(-np.inf, np.inf, rows.shape[1:], kind)
    unbounded = gymnasium.spaces.Box(-np.inf, np.inf, recording["action"].shape[1:])
    space = action_space(task.actions) if task else unbounded
    about = {"format": VERSIONS["recording"], "task": recording.task, "dt": recording.dt}
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent.absolute()) as scratch:
            (partial := Path(scratch, "dataset")).mkdir()
            storage = MinariStorage.new(
                partial / "data", seen, space, task and spec_of(task, origin)
            )
            storage.update_episodes(_buffers(recording, kind, space))
            storage.update_metadata(
                {
                    "dataset_id": name,
                    "minari_version": minari.__version__,
                    "algorithm_name": "etude",
                    "etude": about | {"names": recording.names},
                }
            )
            partial.rename(folder)


def dataset_id(folder: Path) -> str:
    """Return the id by which Minari finds this folder, with its namespace if it lies in one."""
    root = Path(
        os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets"
    ).resolve()
    place = folder.resolve()
    name = place.relative_to(root).as_posix() if root in place.parents else place.name
    if not re.fullmatch(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+", name):
        stem = re.sub(r"[^-\w]", "-", re.sub(r"-v\d+$", "", place.name))
        raise UsageError(
            f"{name!r} is not a Minari id, and among Minari's datasets it would keep them all from "
            f"being listed. Use letters, digits, - and _, and end with a version, as in {stem}-v0."
        )
    return name


def _buffers(recording: Recording, kind: type, space: Any) -> Iterator[EpisodeBuffer]:
    """Observations and infos have a row more than actions. The infos' last is a repeat."""
    signals = {name: recording.episodes(name) for name in recording.signals}
    for i in np.flatnonzero(recording.lengths):
        own = {name: episodes[i] for name, episodes in signals.items()}
        ended, last = (
            own["terminated"][:, 0].astype(bool),
            np.arange(recording.lengths[i])[::-1] == 0,
        )
        yield EpisodeBuffer(
            observations=np.vstack([own["observation"], own["next_observation"][-1:]], dtype=kind),
            actions=own["action"].reshape(-1, *space.shape).astype(space.dtype),
            rewards=own["reward"][:, 0],
            terminations=ended,
            truncations=last & ~ended,
            infos={k: np.vstack([x, x[-1:]]) for k, x in own.items() if k not in _OWN},
        )


def read_minari(data: Path) -> Recording:
    """`data` is the folder with metadata.json."""
    with reading(data, "dataset", "a Minari"):
        about = json.loads((data / "metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= about.keys():
            raise UsageError(
                f"{data} does not state its spaces, so Minari would run the code that it names to "
                "find them. If you trust it, load it with Minari and save it again."
            )
        ours = about.get("etude", {})
        check_version(data, "recording", ours.get("format", VERSIONS["recording"]))
        try:
            storage = MinariStorage.read(data)
            seen = read_observations(storage.observation_space, str(data))
            episodes = [
                _signals(x, seen) for x in storage.get_episodes(range(storage.total_episodes))
            ]
        except (AssertionError, ImportError) as error:
            raise UsageError(f"Minari cannot read {data}: {error or 'it is damaged'}.") from error
        if not episodes:
            raise UsageError(f"{data} has no episodes.")
        shared = [name for name in episodes[0] if all(name in x for x in episodes)]
        signals = {name: np.concatenate([x[name] for x in episodes]) for name in shared}
        names: dict[str, Any] = {k: [str(i) for i in range(x.shape[1])] for k, x in signals.items()}
        names |= dict.fromkeys(("observation", "next_observation"), seen.names)
        names |= {"action": [f"action.{i}" for i in names["action"]], "reward": ["reward"]}
        names |= {"terminated": ["terminated"]} | ours.get("names", {})
        task = ours.get("task") or json.loads(about.get("env_spec") or "{}").get("id")
        lengths = tuple(len(x["reward"]) for x in episodes)
        return Recording(
            signals, {x: tuple(names[x]) for x in signals}, lengths, task, ours.get("dt")
        )


def _signals(episode: Mapping[str, Any], seen: Any) -> dict[str, Array]:
    stored = np.result_type("f", *(x for _, x in _leaves(episode["observations"])))
    observations = seen.flatten(episode["observations"]).astype(stored)
    rows = len(episode["rewards"])
    actions = [np.reshape(x, (rows, -1)) for _, x in _leaves(episode["actions"])]
    infos = {
        name: x[:rows].reshape(rows, -1)
        for name, x in _leaves(episode.get("infos") or {})
        if x.dtype.kind in "fiub" and 0 < x.ndim <= 2 and len(x) in (rows, rows + 1)
    }
    return {
        "observation": observations[:-1],
        "action": np.hstack(actions, dtype=np.float32),
        "reward": np.reshape(episode["rewards"], (rows, 1)),
        "terminated": np.reshape(episode["terminations"], (rows, 1)),
        "next_observation": observations[1:],
    } | {name: x for name, x in infos.items() if name not in _OWN}


def _leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    if not isinstance(tree, Mapping | tuple):
        yield name, np.asarray(tree)
        return
    for key, branch in sorted(tree.items()) if isinstance(tree, Mapping) else enumerate(tree):
        yield from _leaves(branch, f"{name}_{key}" if name else str(key))
