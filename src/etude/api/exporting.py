"""`export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from etude.api.loading import load
from etude.api.playing import PolicySource, set_up
from etude.api.recordings import Format, check_recording_destination, save_recording
from etude.core import episodes as playing
from etude.core.destinations import overwrite_error, save_result
from etude.core.errors import EtudeError, UsageError, extra
from etude.core.files import PathLike, require_suffix, write_bytes
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.seeds import episode_seeds, generator
from etude.core.settings import checked
from etude.core.stages import observation_type
from etude.core.task import Task
from etude.numerics.arrays import Array

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource

TOLERANCE = 1e-3
"""An exported action may differ by this share of half its range, save in one step of a thousand,
where rounding may fall on the other side of a choice."""
_MOST_STEPS = 2000


def export(
    source: PolicySource | Recording,
    *,
    out: PathLike,
    format: Literal["onnx", "tensorboard"] | Format | None = None,
    task: "TaskSource | None" = None,
    episodes: int = 5,
) -> dict[str, Any]:
    """Write a policy as ONNX, a recording as CSV or Minari, or a run's log for TensorBoard.

    Args:
        source: A policy, as in `eval`; a recording, its file or table, or a Minari dataset.
        out: The file; or the folder, for Minari and TensorBoard.
        format: By default it follows from the end of `out`: .onnx, .csv or .safetensors.
        task: Where to check an ONNX model against its policy; by default where it was trained.
            For Minari, the task that was recorded, if the recording does not say.
        episodes: Over how many whole episodes.
    """
    path, kinds = Path(out), Literal["onnx", "tensorboard", "safetensors", "csv", "minari"]
    kind = checked("format", format or path.suffix[1:] or "(none)", kinds, 0, 0)
    if task is not None and kind not in ("onnx", "minari"):
        raise UsageError(f"A task is only for ONNX and Minari. Leave it out for {kind}.")
    if episodes != 5 and kind != "onnx":
        raise UsageError(f"episodes is only for checking an ONNX model. Leave it out for {kind}.")
    if kind == "tensorboard":
        from etude.core.board import Board

        if isinstance(source, Policy | Recording):
            raise UsageError("Only a run has a log. Give its folder.")
        _ = Run(source).config
        if (board := Board(path)).holds_other_than(log := Run(source).metrics):
            raise overwrite_error(path)
        board.begin(log)
        return {"format": kind, "file": str(path)}
    held = source if isinstance(source, Recording) else load(source)
    if kind == "onnx" and isinstance(held, Policy):
        return _to_onnx(held, path, task, checked("episodes", episodes, int, 1, 1000))
    if kind == "onnx" or not isinstance(held, Recording):
        needed = "policy" if kind == "onnx" else "recording, which `etude record` makes"
        raise UsageError(f"That is a {type(held).__name__.lower()}, and {kind} takes a {needed}.")
    if held.file and path.exists() and path.samefile(held.file):
        raise UsageError(f"That --out would overwrite {path}. Choose another name.")
    check_recording_destination(path, kind)
    save_recording(held, path, kind, _recorded_task(held, task) if kind == "minari" else None, task)
    return {"format": kind, "file": str(path), "episodes": len(held.lengths)}


def _recorded_task(recording: Recording, given: "TaskSource | None") -> Task | None:
    """Return the task that a recording was made on, closed, if it is given or surely known."""
    import gymnasium

    from etude.bodies.catalogue import BUILT_IN, make_player

    name = recording.task or ""
    known = recording.parameters is not None and (name in BUILT_IN or name in gymnasium.registry)
    if given is None and not known:
        return None
    with make_player(given or name, 1, recording.parameters or {}) as task:
        widths = len(task.observations.names), len(task.actions.names)
    if widths != tuple(len(recording.names.get(x, ())) for x in ("observation", "action")):
        raise UsageError(
            f"This recording is not of {task.name}, which has {widths[0]} observations and "
            f"{widths[1]} actions. Give the task that was recorded."
        )
    return task


def _to_onnx(
    policy: Policy, path: Path, task: "TaskSource | None", episodes: int
) -> dict[str, Any]:
    require_suffix(path, ".onnx")
    with extra("onnx", "Exporting to ONNX"):
        from etude.interop.onnx import Runner, as_onnx, require_exportable
    require_exportable(policy)
    seen, where = _observations(policy, task, episodes)
    dtype = observation_type(policy.stages, np.concatenate(seen))
    runner, seen = Runner(model := as_onnx(policy, dtype), policy), [x.astype(dtype) for x in seen]
    theirs = np.concatenate([runner.episode(rows) for rows in seen], dtype=float)
    ours = np.concatenate([_actions(policy, rows) for rows in seen])
    gaps = np.nan_to_num(np.abs(theirs - ours) / policy.actions.half_range, nan=np.inf).max(1)
    if np.mean(gaps > TOLERANCE) > 1e-3:
        raise EtudeError(
            f"The ONNX model's actions differ from the policy's by up to {gaps.max():.2g} of half "
            "their range, so it was not written. Please report this."
        )
    save_result(path, lambda file: write_bytes(file, model))
    check = {"on": where, "episodes": len(seen), "steps": len(gaps), "error": float(gaps.max())}
    interface = runner.interface() | {"observation_dtype": np.dtype(dtype).name}
    return {"format": "onnx", "file": str(path), **interface, "check": check}


def _actions(policy: Policy, observations: Array) -> Array:
    memory, actions = policy.reset(), []
    for row in observations:
        outputs, memory = policy.trace(row, memory)
        actions.append(np.ravel(policy.actions.unflatten(outputs["action"])))
    return np.array(actions)


def _observations(
    policy: Policy, task: "TaskSource | None", episodes: int
) -> tuple[list[Array], str]:
    """Those of the policy's own episodes; or random walks, if its task cannot be made here, or
    might be hardware and was not asked for."""
    try:
        with set_up(policy, task, 1) as show:
            if task is not None or show.task.simulated:
                played = playing.record(
                    *show._replace(seeds=episode_seeds(0, "play", episodes)),
                    most_steps=show.task.horizon or _MOST_STEPS,
                )
                return [x for x in played.episodes("observation") if len(x)], show.task.name
    except UsageError:
        if task is not None:
            raise
    rng, width = generator(0, "export"), len(policy.observations.names)
    walks = rng.normal(size=(episodes, 1, width)) + rng.normal(
        0, 0.1, (episodes, 200, width)
    ).cumsum(1)
    if (first := policy.stages[0]).kind == "normalise":
        walks = first.arrays["mean"] + first.arrays["sd"] * walks
    edges = np.cumsum([0, *(x.width for x in policy.observations.parts)])
    for part, start, end in zip(policy.observations.parts, edges, edges[1:], strict=False):
        walks[..., start:end] = part.encoded(np, part.decoded(walks[..., start:end]))
    return list(walks), "random observations"
