"""`import`, which Python spells `import_`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from etude.bodies.catalogue import TaskSource, make_player
from etude.core.destinations import save_result
from etude.core.errors import UsageError
from etude.core.files import PathLike, check_destination
from etude.core.policy import Policy
from etude.interop.sb3 import Checkpoint


def import_(
    checkpoint: PathLike,
    *,
    out: PathLike | None = None,
    normalizer: PathLike | None = None,
    task: TaskSource | None = None,
) -> Policy:
    """Read a Stable-Baselines3 or sb3-contrib checkpoint as a Policy. None of its code is run.

    Args:
        checkpoint: The zip file that `model.save` wrote.
        out: Where to save the policy.
        normalizer: The file that `VecNormalize.save` wrote; or "none", to do without it.
        task: Where the policy is played by default. A checkpoint does not say.
    """
    if out is not None:
        check_destination(Path(out), "policy")
    saved = Checkpoint(Path(checkpoint))
    if normalizer is None:
        _require_no_normaliser(saved)
    unused = normalizer is None or str(normalizer).lower() == "none"
    policy = saved.policy(None if unused else Path(str(normalizer)))
    if task is not None:
        with make_player(task, 1, {}) as body:
            policy.require_fit(body)
            named = {"observations": body.observations, "actions": body.actions}
            policy = replace(policy, task=body.name, definition=body.definition, **named)  # type: ignore[arg-type]
    if out is not None:
        save_result(Path(out), lambda path: policy.save(path, with_task=True))
    return policy


def _require_no_normaliser(saved: Checkpoint) -> None:
    """Without its normaliser a policy still acts, only badly, so the slip would pass unseen."""
    folders = (saved.path.parent, saved.path.with_suffix(""))
    near = [x for folder in folders for x in sorted(folder.glob("*")) if _is_normaliser(x)]
    if saved.was_normalised or (saved.soft and near):
        cause = "was" if saved.was_normalised else "may have been"
        raise UsageError(
            f"{saved.path} {cause} trained under VecNormalize, whose statistics are in a file of "
            f"their own. Give it with --normalizer{f' (perhaps {near[0]})' if near else ''}, or "
            "give --normalizer none if observations were not normalised."
        )


def _is_normaliser(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(128)
            return start.startswith(b"\x80") and b"VecNormalize" in start
    return False
