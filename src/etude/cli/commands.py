"""Each command's arguments. A command's fields are the keywords of the function of that name."""

import dataclasses
import keyword
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from etude.methods.catalogue import METHODS
from etude.methods.rl.settings import ALGORITHMS


@dataclass(kw_only=True)
class Command:
    json: bool = False
    """Print the result as one JSON object."""


@dataclass(kw_only=True)
class Learning(Command):
    report: bool = True
    """Write report.html at the end."""
    quiet: bool = False
    """Show no progress."""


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
    """A built-in name (see `etude tasks`) or a Gymnasium id, also as module:Id."""


@dataclass(kw_only=True)
class DistillOptions(Practice):
    expert: Positional[Annotated[str, arg(metavar="EXPERT")]]
    """A run folder, a policy file, or the name of a shipped expert."""
    task: str | None = None
    """Where the novice learns; where the expert did, if unset."""


@dataclass(kw_only=True)
class PilcoOptions(NewRun):
    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A built-in name, a Gymnasium id, or a rig's TOML file."""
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
class Segment(Command):
    """Cut recordings into skills, and merge them into a tree."""

    sources: Positional[Annotated[tuple[str, ...], arg(metavar="FILE [FILE ...]")]]
    """Tables (.csv, .xlsx, .npy) or recordings."""
    columns: tuple[str, ...] | None = None
    """The signals; * matches any text. If unset, all that do not keep time or count."""
    actions: tuple[str, ...] | None = None
    """A table's columns of actions; those called action, action_1 and so on, if unset."""
    abstractions: tuple[str, ...] | None = None
    """Groups of signals, as hand=hand_*, of which each segment is given one."""
    target: Literal["change", "action", "return"] | None = None
    """What a segment's model explains. If unset: the action if there is one, or else the change."""
    granularity: float = 1.0
    """Higher gives more segments."""
    task: str | None = None
    """Make the skills into options for this task, and try them."""
    out: str | None = None
    """A folder for the segments, their page and any policy."""
    report: bool = True
    """Write that page."""
    seed: int = 0
    """For the particle filter, and for trying the options."""


@dataclass(kw_only=True)
class Rooms(Command):
    """Watch a simulated robot acquire skills in one room, and reuse them in another."""

    seed: int = 0
    """Chooses where things are mounted, and the order of the robot's experiments."""
    out: str | None = None
    """A folder for the result and its page."""
    report: bool = True
    """Write that page."""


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


@dataclass(kw_only=True)
class Playing(Command):
    policy: Positional[Annotated[str, arg(metavar="POLICY")]]
    """A run folder, a policy file, or the name of a shipped expert."""
    task: str | None = None
    """Where to play it; where it was trained, if unset."""
    seed: int = 0
    """Chooses the episodes."""
    stochastic: bool = False
    """Keep the policy's exploration noise."""
    parameters: dict[str, float] | None = None
    """The task's declared parameters: NAME VALUE ..."""
    threads: int | None = None
    """Cores to use."""


@dataclass(kw_only=True)
class Eval(Playing):
    """Score a policy on fresh episodes."""

    episodes: int = 100
    noise: float = 0.0
    """Disturb each action by this sd; 1 is half the action range."""


@dataclass(kw_only=True)
class Record(Playing):
    """Save observations, hidden layers, actions and muscle signals."""

    out: str
    """The recording's file."""
    episodes: int = 10


@dataclass(kw_only=True)
class Video(Playing):
    """Film a policy."""

    out: str | None = None
    """An .mp4 or .gif; beside the policy, if unset."""
    episodes: int = 3
    seconds: float = 20.0
    """The most footage to make."""


@dataclass(kw_only=True)
class Report(Command):
    """Write a run's HTML page, or one that compares runs."""

    runs: Positional[Annotated[tuple[str, ...], arg(metavar="RUN [RUN ...]")]]
    out: str | None = None
    """The page; the run's report.html or comparison.html, if unset."""
    task: str | None = None
    """The run's module:Id again, to allow importing that module."""


@dataclass(kw_only=True)
class Tasks(Command):
    """List the built-in tasks."""


@dataclass(kw_only=True)
class Import(Command):
    """Turn a Stable-Baselines3 or sb3-contrib checkpoint into a policy."""

    checkpoint: Positional[Annotated[str, arg(metavar="SB3_ZIP")]]
    out: str
    """The policy file."""
    normalizer: str | None = None
    """The file that VecNormalize saved; or `none`."""
    task: str | None = None
    """Where the policy is played by default."""


@dataclass(kw_only=True)
class Synergies(Command):
    """Extract synergies from a policy, a recording or a table of muscle signals."""

    source: Positional[Annotated[str, arg(metavar="SOURCE")]]
    """A policy, run, recording, synergy file, or table (.csv, .xlsx, .npy)."""
    method: Literal["task", "pca", "nmf", "ica"] | None = None
    """If unset: task for a policy's action, nmf for muscle signals, otherwise pca."""
    count: int | None = None
    """How many synergies."""
    rule: Literal["variance", "linear-fit", "score"] | None = None
    """Or how to choose that. If unset: score for task, linear-fit for nmf, otherwise variance."""
    keep: float | None = None
    """The share of the variance or of the score that the rule keeps; 0.9 if unset."""
    signal: str | None = None
    """action, excitation, activation, position, velocity, or a layer such as hidden2."""
    columns: tuple[str, ...] | None = None
    """Only these; * matches any text."""
    out: str | None = None
    """The synergy file. Its tables and page go beside it."""
    report: bool = True
    """Write that page."""
    compare: str | None = None
    """Another source, to measure likeness with."""
    electrodes: str | None = None
    """For that, a table with the columns electrode and muscle."""
    snapshots: bool = False
    """Follow the synergies through a run's snapshots."""
    by: str | None = None
    """A table's column, each of whose groups also gets synergies of its own."""
    sheet: str | None = None
    """Of a workbook."""
    raw: bool = False
    """The table is raw EMG, to be filtered."""
    rate: float | None = None
    """Its rows a second, if no time column says."""
    cycles: str | None = None
    """A table of the times at which each cycle's phases begin, to resample over."""
    task: str | None = None
    """Where to play a policy; where it was trained, if unset."""
    episodes: int | None = None
    """For recording a policy, and for each measurement of its score."""
    parameters: dict[str, float] | None = None
    """The task's declared parameters: NAME VALUE ..."""
    seed: int = 0
    """Chooses episodes and random starts."""
    threads: int | None = None
    """Cores to use."""
    quiet: bool = False
    """Show no progress."""


@dataclass(kw_only=True)
class Analyze(Command):
    """Map a run's landscape, or measure the accuracy of its gradients."""

    kind: Positional[Literal["landscape", "gradients"]]
    run: Positional[Annotated[str, arg(metavar="RUN")]]
    """The run's folder."""
    at: tuple[int, ...] | None = None
    """The snapshots nearest to these steps. If unset: the kept one, or five for gradients."""
    at_return: tuple[float, ...] | None = None
    """Or the first snapshots to reach these returns."""
    grid: int | None = None
    """(landscape) Points along each side; 31 if unset."""
    radius: float | None = None
    """(landscape) How far it reaches, in lengths of the weights; 1 if unset."""
    episodes: int | None = None
    """(landscape) At each point; if unset, until the standard error is 2% of the range."""
    normalise: Literal["unit", "input"] | None = None
    """(landscape) Directions take the length of each unit's weights, or of each input's."""
    samples: int | None = None
    """About the most steps for each snapshot; 8M, 1M for gradients, 10M for a reference."""
    batch: int | None = None
    """(gradients) The minibatch to judge; the run's own, if unset."""
    reference: bool = False
    """(gradients) Take a large sample's gradient for the true one, as published."""
    out: str | None = None
    """The folder for the page and its numbers; the run's analysis/, if unset."""
    report: bool = True
    """Write that page."""
    task: str | None = None
    """The run's module:Id again, to allow importing that module."""
    seed: int = 0
    """Chooses directions, episodes and noise."""
    threads: int | None = None
    """Cores to use."""
    quiet: bool = False
    """Show no progress."""


@dataclass(kw_only=True)
class Study(Learning):
    """Run a grid or a random search over tasks, settings and seeds, and compare the runs."""

    file: Positional[Annotated[str, arg(metavar="FILE.toml")]]
    """A study file, or the name of a shipped one, such as action-spaces."""
    out: str | None = None
    """The study's folder; runs/ and the file's name, if unset."""
    scheduler: str | None = None
    """A Dask scheduler's address; local processes, if unset."""
    index: int | None = None
    """Do only this job, counted from 0."""
    work: bool = True
    """Without it, check the file and report on what there is."""
    allow: tuple[str, ...] | None = None
    """Modules that the file's tasks may have imported."""
    threads: int | None = None
    """Cores to use on this machine."""


_ALL = (
    Train,
    Distill,
    Pilco,
    Ask,
    Tell,
    Explore,
    Chain,
    Segment,
    Rooms,
    Resume,
    Study,
    Analyze,
    Synergies,
    Import,
    Eval,
    Record,
    Video,
    Report,
    Tasks,
)
COMMANDS: dict[str, Any] = {kind.__name__.lower(): kind for kind in _ALL}


def function_name(command: str) -> str:
    return command + "_" * keyword.iskeyword(command)
