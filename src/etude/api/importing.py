"""`import`, which Python spells `import_`."""

from dataclasses import replace
from pathlib import Path

from etude.bodies.catalogue import TaskSource, make_player
from etude.core.destinations import save_result
from etude.core.files import PathLike, check_destination
from etude.core.policy import Policy
from etude.core.time_feature import with_own_clock
from etude.interop.sb3 import Checkpoint
from etude.interop.sb3_normaliser import find_normaliser, read_normaliser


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
        normalizer: The file that `VecNormalize.save` wrote; or "none", to do without one. By
            default it is looked for near the checkpoint.
        task: Where the policy is played by default. A checkpoint does not say.
    """
    if out is not None:
        check_destination(Path(out), "policy")
    saved = Checkpoint(Path(checkpoint))
    if normalizer is None:
        file = find_normaliser(saved)
    else:
        file = None if str(normalizer).lower() == "none" else Path(normalizer)
    normaliser = read_normaliser(file, saved.observations) if file else None
    if task is None:
        policy = saved.policy(normaliser, None)
    else:
        with make_player(task, 1, {}) as body:
            policy = with_own_clock(saved.policy(normaliser, body.horizon), body)
            policy.require_fit(body)
            named = {"observations": body.observations, "actions": body.actions}
            policy = replace(policy, task=body.name, definition=body.definition, **named)  # type: ignore[arg-type]
    if out is not None:
        save_result(Path(out), lambda path: policy.save(path, with_task=True))
    return policy
