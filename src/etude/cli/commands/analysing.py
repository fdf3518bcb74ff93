"""The commands that analyse, compare and report."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from etude.cli.commands.common import Command, Learning


@dataclass(kw_only=True)
class Segment(Command):
    """Cut recordings into skills, and merge them into a tree."""

    sources: Positional[Annotated[tuple[str, ...], arg(metavar="FILE [FILE ...]")]]
    """Tables (.csv, .xlsx), recordings or Minari datasets."""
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
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""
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
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""


@dataclass(kw_only=True)
class Report(Command):
    """Write a run's HTML page, or one that compares runs."""

    runs: Positional[Annotated[tuple[str, ...], arg(metavar="RUN [RUN ...]")]]
    out: str | None = None
    """The page; the run's report.html or comparison.html, if unset."""
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""
    task: str | None = None
    """The run's module:Id again, to allow importing that module."""


@dataclass(kw_only=True)
class Synergies(Command):
    """Extract synergies from a policy, a recording or a table of muscle signals."""

    source: Positional[Annotated[str, arg(metavar="SOURCE")]]
    """A policy, run, recording, synergy file, table (text or workbook) or NumPy array."""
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
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""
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
    """Filter the table as raw EMG, even if it does not look like that."""
    filter: bool = True
    """Turn a table that looks like raw EMG into envelopes first."""
    rate: float | None = None
    """The table's rows a second, if neither a time column nor its header says."""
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
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""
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
    figures: Literal["pdf", "svg"] | None = None
    """Also save each of the page's figures, with its numbers as CSV."""
