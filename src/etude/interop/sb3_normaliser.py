"""Finding and reading the VecNormalize file that belongs to a Stable-Baselines3 checkpoint."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import reading
from etude.core.spaces import Observations
from etude.core.stages import Stage, apply_stage
from etude.interop import pickles
from etude.interop.pickles import numbers, unpickle
from etude.interop.sb3 import Checkpoint, read_rows
from etude.numerics.arrays import Array

_NO_LIMIT = 1e30
_ZOO_NORMALISES = re.compile(
    r"\bnormalize\b[:\s-]+(true|.*norm_obs\W+true|.?\{(?!.*norm_obs))", re.I
)


def find_normaliser(saved: Checkpoint) -> Path | None:
    """Return the checkpoint's normaliser, or None if there is no sign that it had one.

    Without it a policy still acts, only badly. So one that cannot be identified is an error.
    """
    path = saved.path.absolute()
    near = _normalisers_in(path.parent) + _normalisers_in(path.with_suffix(""))
    zoo = _zoo_folders(path)
    step = path.name.removesuffix(".zip")
    paired = path.with_name(re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", step) + ".pkl")
    own = [paired] if paired in near and step.endswith("_steps") else []
    own = own or [x for folder in zoo for x in _normalisers_in(folder)]
    if len(own) == 1:
        return own[0]
    near += [x for x in sorted(path.parent.glob("*/vecnormalize.pkl")) if x not in near]
    if fitting := [x for x in near if _saved_with(x, saved)]:
        return fitting[0]
    surely = saved.was_normalised or any(map(_zoo_normalises, zoo))
    near = near if surely else [x for x in near if _could_serve(x, saved)]
    if surely or saved.seems_normalised or (saved.family != "on-policy" and near):
        raise UsageError(
            f"{saved.path} {'was' if surely else 'may have been'} trained under VecNormalize, "
            "whose statistics are in a file of their own. Give it with --normalizer"
            f"{f' (perhaps {near[0]})' if near else ''}, or give --normalizer none if observations "
            "were not normalised."
        )
    return None


def _zoo_folders(checkpoint: Path) -> list[Path]:
    """Return the RL Zoo's folder of settings, as ENV_1/ENV is for a checkpoint in ENV_1."""
    run = checkpoint.parent
    named_by_zoo = re.fullmatch(r"best_model|rl_model_\d+_steps", checkpoint.stem)

    def belongs(folder: Path) -> bool:
        if folder.name == checkpoint.stem or re.match(rf"{re.escape(folder.name)}_\d", run.name):
            return True
        signs = folder / "args.yml", folder / "config.yml", run / f"{folder.name}.zip"
        return bool(named_by_zoo) and any(map(Path.is_file, signs))

    return [x for x in sorted(run.glob("*")) if x.is_dir() and belongs(x)]


def _zoo_normalises(folder: Path) -> bool:
    with suppress(OSError):
        return bool(_ZOO_NORMALISES.search((folder / "config.yml").read_text(errors="replace")))
    return False


def _normalisers_in(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.glob("*")):
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    start = file.read(128)
                found += [path] * (start.startswith(b"\x80") and b"VecNormalize" in start)
    return found


def _could_serve(path: Path, saved: Checkpoint) -> bool:
    """Whether this file normalises observations that are laid out as the checkpoint's are."""
    with suppress(UsageError):
        return read_normaliser(path, saved.observations) is not None
    return False


def _saved_with(path: Path, saved: Checkpoint) -> bool:
    """Whether this normaliser turns its last observations into those that the checkpoint holds."""
    with suppress(UsageError), reading(path, "VecNormalize"):
        stage = read_normaliser(path, saved.observations)
        raw = read_rows(_state(path)["old_obs"], saved.observations)
        shown = apply_stage(stage, raw) if stage else raw
        if saved.last_shown is not None and shown.any():
            return np.allclose(shown, saved.last_shown, 1e-4, 1e-6)
    return False


def _state(path: Path) -> Any:
    if path.stat().st_size > pickles.MAX_BYTES:
        raise UsageError(f"{path} is over 1 GB, too large for a normaliser.")
    return unpickle(path.read_bytes()).state


def read_normaliser(path: Path, observations: Observations) -> Stage | None:
    """Return the stage that a VecNormalize file describes, or None if it scales only rewards."""
    with reading(path, "VecNormalize", "a Stable-Baselines3"):
        state = _state(path)
        if not state["norm_obs"]:
            return None
        saved = state["obs_rms"]
        moments = saved if isinstance(saved, dict) else {None: saved}
        keys = state.get("norm_obs_keys") or moments
        own: dict[Any, Array] = {}
        for key in keys:
            mean, variance = (numbers(moments[key].state[x]).ravel() for x in ("mean", "var"))
            sd = np.sqrt(variance + numbers(state["epsilon"]))
            limit = np.full(len(mean), min(numbers(state["clip_obs"]), _NO_LIMIT))
            own[key] = np.array([mean, sd, limit], float)
    widths = {(*part.path, None)[0]: part.width for part in observations.parts}
    for key, block in own.items():
        if widths.get(key) != block.shape[1]:
            raise UsageError(
                f"{path} normalises {block.shape[1]} observations{f' under {key!r}' * bool(key)}, "
                f"but the policy takes {widths.get(key, len(observations.names))}. Give the "
                "normaliser that was saved with this checkpoint."
            )
    plain = np.array([[0], [1], [_NO_LIMIT]])
    mean, sd, limit = np.hstack([own.get(key, plain.repeat(n, 1)) for key, n in widths.items()])
    clip = limit.tolist() if np.ptp(limit) else limit[0].item()
    return Stage("normalised", "normalise", {"clip": clip}, {"mean": mean, "sd": sd})
