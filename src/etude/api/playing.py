"""`eval` and `record`, and finding the policy that they play."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from etude.api.recordings import Format, check_recording_destination, save_recording
from etude.core import episodes as playing
from etude.core.destinations import overwrite_error
from etude.core.errors import UsageError
from etude.core.files import PathLike, has_suffix, nearby
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.seeds import episode_seeds, generator
from etude.core.settings import RunSettings, checked
from etude.core.stages import observation_type
from etude.core.task import Task
from etude.core.threads import thread_budget
from etude.core.time_feature import with_own_clock

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource

PolicySource: TypeAlias = Policy | PathLike
"""A Policy, a run or its folder, a policy file, or the name of a shipped expert."""

EXPERTS = {x.stem: x for x in sorted(Path(__file__).parent.parent.glob("experts/*.safetensors"))}


def load(policy: PolicySource) -> Policy:
    """A run's best policy, the one in a policy file, or a shipped expert."""
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str | os.PathLike):
        raise UsageError(
            f"Give a run, a policy file, an expert's name or a Policy, not {policy!r}."
        )
    if not Path(policy).exists():
        if policy in EXPERTS:
            return Policy.load(EXPERTS[str(policy)])
        raise UsageError(
            f"{Path(policy)} does not exist. Give a run folder, a policy file or the name of a "
            f"shipped expert: {', '.join(EXPERTS)}. {nearby(Path(policy))}"
        )
    return Run(policy).policy if Path(policy).is_dir() else Policy.load(policy)


def eval(
    policy: PolicySource,
    *,
    task: "TaskSource | None" = None,
    episodes: int = 100,
    seed: int = 0,
    stochastic: bool = False,
    noise: float = 0.0,
    parameters: Mapping[str, float] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Mean return and score, with 95% intervals, over episodes that training never saw.

    Args:
        policy: A run, its folder, a policy file, a shipped expert's name or a Policy.
        task: Where to play it; by default where it was trained.
        episodes: How many episodes. If they would all be the same, one is played.
        seed: Chooses the episodes.
        stochastic: Keep the policy's exploration noise.
        noise: Disturb each action by this sd; 1 is half the action range.
        parameters: Values for the task's declared parameters.
        threads: Cores to use.
    """
    noise = checked("noise", noise, float, 0, 1)
    with set_up(policy, task, episodes, seed, stochastic, parameters, threads) as show:
        seeds = show.seeds[: playing.distinct(show.task, len(show.seeds), stochastic or noise > 0)]
        summary = playing.play(*show._replace(seeds=seeds), noise).details()
    return {"task": show.task.name, **summary, "stochastic": stochastic, "noise": noise}


def record(
    policy: PolicySource,
    *,
    out: PathLike | None = None,
    format: Format | None = None,
    task: "TaskSource | None" = None,
    episodes: int = 10,
    seed: int = 0,
    stochastic: bool = False,
    parameters: Mapping[str, float] | None = None,
    threads: int | None = None,
) -> Recording:
    """Every signal of the policy and the body, saved to `out` if given. Otherwise as `eval`.

    `format` is safetensors, csv or minari. By default it is csv only if `out` ends so.
    """
    if format and out is None:
        raise UsageError(f"Give --out, to say where the {format} goes.")
    usual = "csv" if has_suffix(out, ".csv") else "safetensors"
    format = checked("format", format or usual, Format, 0, 0)
    if out is not None:
        check_recording_destination(Path(out), format)
    with set_up(policy, task, episodes, seed, stochastic, parameters, threads) as show:
        if out is not None and Path(out).exists() and not show.task.simulated:
            raise overwrite_error(Path(out))  # a refusal afterwards would lose real episodes
        recording = playing.record(*show)
    for name in ("observation", "next_observation"):
        rows = recording.signals[name]
        recording.signals[name] = rows.astype(
            observation_type(show.policy.stages, rows), copy=False
        )
    offered = show.task.offered
    moved = {k: x for k, x in show.task.parameters.items() if x != offered[k].default}
    recording = replace(recording, parameters=moved)
    if out is not None:
        save_recording(recording, Path(out), format, show.task, task or policy)
    return recording


class Show(NamedTuple):
    """The arguments of `episodes.play`."""

    task: Task
    policy: Policy
    seeds: list[int]
    rng: np.random.Generator | None


@contextmanager
def set_up(
    policy: PolicySource,
    task: "TaskSource | None",
    episodes: int,
    seed: int = 0,
    stochastic: bool = False,
    parameters: Mapping[str, float] | None = None,
    threads: int | None = None,
    pictures: bool = False,
) -> Iterator[Show]:
    """Check the options that every way of playing a policy shares, and set the task up."""
    from etude.bodies.catalogue import make_player, stored_task, task_name
    from etude.bodies.engine import caught_warnings

    episodes = checked("episodes", episodes, int, 1, 1_000_000)
    asked = RunSettings(seed=seed, threads=threads, parameters=dict(parameters or {}))
    loaded = load(policy)
    if stochastic and not any(x.kind in ("explore", "options") for x in loaded.stages):
        raise UsageError(
            "This policy has no exploration noise, so stochastic would have no effect. Leave it "
            "out; `eval --noise` disturbs any policy's actions."
        )
    source = stored_task(loaded.task, task, loaded.definition)
    values = (loaded.parameters if task_name(source) == loaded.task else {}) | asked.parameters
    with (
        thread_budget(asked.threads) as count,
        caught_warnings(),
        make_player(source, episodes, values, count, pictures) as player,
        thread_budget(count),
    ):
        rng = generator(asked.seed, "noise") if stochastic else None
        yield Show(
            player, with_own_clock(loaded, player), episode_seeds(asked.seed, "play", episodes), rng
        )
