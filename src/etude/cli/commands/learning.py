"""The commands that learn."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from etude.cli.commands.common import Command, Learning
from etude.methods.catalogue import METHODS
from etude.methods.rl.settings import ALGORITHMS


@dataclass(kw_only=True)
class NewRun(Learning):
    out: str | None = None
    """The run's folder; a new one under runs/, if unset."""
    config: str | None = None
    """A TOML file of settings. Flags win over it."""
    resume: bool = False
    """Continue the run if it exists, and start it if not."""


@dataclass(kw_only=True)
class Practice(NewRun):
    algo: Literal["ppo", "sac"] | None = None
    """The learner; the task's choice, if unset."""


@dataclass(kw_only=True)
class TrainOptions(Practice):
    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A built-in name (see `etude tasks`), a task file, a Gymnasium id, or module:Id."""


@dataclass(kw_only=True)
class DistillOptions(Practice):
    expert: Positional[Annotated[str, arg(metavar="EXPERT")]]
    """A run folder, a policy file, or the name of a shipped expert."""
    task: str | None = None
    """Where the novice learns; where the expert did, if unset."""


@dataclass(kw_only=True)
class PilcoOptions(NewRun):
    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A built-in name, a Gymnasium id, or the TOML file of a task or a rig."""
    logs: tuple[str, ...] | None = None
    """A rig's CSV logs."""


@dataclass(kw_only=True)
class ExploreOptions(NewRun):
    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """fishing or planar-arm, also with -large; a MuJoCo task, with --site; or module:function."""


@dataclass(kw_only=True)
class ChainOptions(NewRun):
    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A built-in name, a Gymnasium id, or a Pinball layout, FILE.cfg."""
    demonstrations: tuple[str, ...] | None = None
    """Recordings or tables of episodes that reach the goal, which CST turns into options."""


def _with_settings(options: type, doc: str, algos: Iterable[str], *but: str) -> type:
    """A command with a flag for every setting of these learners. One not given stays None."""
    flags, kinds = {}, {name: METHODS[name] for name in algos}
    for field in (field for kind in kinds.values() for field in dataclasses.fields(kind)):
        if field.name not in but:
            owners = [name for name, kind in kinds.items() if field.name in kind.names()]
            only = f"({owners[0]}) " if len(owners) < len(kinds) else ""
            described = arg(help=only + field.metadata["help"], help_behavior_hint="")
            annotation: Any = field.type
            flags[field.name] = (field.name, Annotated[annotation | None, described], None)
    name = options.__name__.removesuffix("Options")
    command = dataclasses.make_dataclass(name, flags.values(), bases=(options,), kw_only=True)
    command.__doc__ = doc
    return command


# A curriculum's tables within tables belong in a file.
Train = _with_settings(
    TrainOptions,
    "Train a policy. The task recommends every setting that you leave out.",
    ALGORITHMS,
    "curriculum",
)
Distill = _with_settings(
    DistillOptions,
    "Teach a novice from an expert, then refine it past the expert.",
    ALGORITHMS,
    "curriculum",
    "expert",
)
Pilco = _with_settings(
    PilcoOptions,
    "Learn control from seconds of trials, on a task or a real rig.",
    ["pilco"],
    "starts",
)
Explore = _with_settings(
    ExploreOptions,
    "Learn to reach any outcome, by curiosity and a few demonstrations.",
    ["explore"],
    "parameters",
    "outcomes",
)
Chain = _with_settings(
    ChainOptions,
    "Learn to reach a goal, by chaining skills backwards from it.",
    ["chain"],
    "demonstrations",
)


@dataclass(kw_only=True)
class Ask(Command):
    """Get the policy for a rig's next trial, and its chance of leaving the safe ranges."""

    run: Positional[Annotated[str, arg(metavar="RUN")]]
    """The run's folder."""


@dataclass(kw_only=True)
class Tell(Learning):
    """Give a rig's run the log of a trial, and learn the next policy."""

    run: Positional[Annotated[str, arg(metavar="RUN")]]
    """The run's folder."""
    logs: Positional[Annotated[tuple[str, ...], arg(metavar="LOG")]]
    """CSV files."""
    threads: int | None = None
    """Cores to use."""


@dataclass(kw_only=True)
class Resume(Learning):
    """Continue a stopped run, or extend a finished one."""

    run: Positional[Annotated[str, arg(metavar="RUN")]]
    """The run's folder."""
    steps: int | None = None
    """A new budget, counted from the run's start."""
    trials: int | None = None
    """The same for PILCO."""
    movements: int | None = None
    """The same for goal babbling."""
    minutes: float | None = None
    """A new budget in time, counted from the run's start."""
    threads: int | None = None
    """Cores to use."""
    task: str | None = None
    """The run's module:Id again, to allow importing that module."""
