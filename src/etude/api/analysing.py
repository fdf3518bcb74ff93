"""`synergies`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from etude.analysis import comparison
from etude.analysis.recipe import Recipe
from etude.analysis.signals import Series, from_recording
from etude.analysis.survival import Trial, can_project
from etude.api.exports import Destination
from etude.api.sources import (
    SignalSource,
    TableOptions,
    opened,
    recorded,
    start_trial,
    stored_series,
)
from etude.core.errors import UsageError
from etude.core.files import PathLike
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.settings import RunSettings
from etude.core.synergies import Synergies
from etude.core.threads import thread_budget

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource

MAX_GROUPS = 1000


def synergies(
    source: SignalSource,
    *,
    method: str | None = None,
    count: int | None = None,
    rule: str | None = None,
    keep: float | None = None,
    signal: str | None = None,
    columns: Sequence[str] | None = None,
    out: PathLike | None = None,
    report: bool = True,
    compare: SignalSource | None = None,
    electrodes: PathLike | None = None,
    snapshots: bool = False,
    by: str | None = None,
    sheet: str | None = None,
    raw: bool = False,
    rate: float | None = None,
    cycles: PathLike | None = None,
    task: "TaskSource | None" = None,
    episodes: int | None = None,
    parameters: Mapping[str, float] | None = None,
    seed: int = 0,
    threads: int | None = None,
    quiet: bool = False,
) -> Synergies:
    """Find the few patterns whose mix accounts for a signal, or keeps a policy's skill.

    Args:
        source: A policy (as in `eval`), a recording, a table, an array or a synergy file.
        method: task, pca, nmf or ica. By default task for a policy's action, nmf for muscle
            signals that are never negative, and otherwise pca.
        count: How many synergies.
        rule: Or how to choose that: variance, linear-fit or score.
        keep: The share of the variance or of the score that the rule keeps; 0.9 by default.
        signal: Of a policy or a recording: action, excitation, activation, position, a layer...
        columns: Only these; * matches any text.
        out: The synergy file. Its tables and page go beside it.
        report: Write that page.
        compare: Another source, to measure likeness with.
        electrodes: For that, a table that maps each electrode to the model's muscles.
        snapshots: Follow the synergies through a run's snapshots.
        by: A table's column, each of whose groups also gets synergies of its own.
        sheet: Of a workbook.
        raw: The table is raw EMG, to be filtered.
        rate: Its rows a second, if no time column says.
        cycles: A table of the times at which each cycle's phases begin, to resample over.
        task: Where to play a policy; by default where it was trained.
        episodes: For recording a policy, and for each measurement of its score.
        parameters: Values for the task's declared parameters.
        seed: Chooses episodes and random starts.
        threads: Cores to use.
        quiet: Show no progress.
    """
    recipe = Recipe(method=method, count=count, rule=rule, keep=keep, seed=seed)  # type: ignore[arg-type]
    table = TableOptions(by=by, sheet=sheet, raw=raw, rate=rate, cycles=cycles)
    columns = [columns] if isinstance(columns, str) else list(columns or ())
    destination = Destination(Path(out), report) if out is not None else None
    held, other = opened(source), None if compare is None else opened(compare)
    playing = {"task": task, "episodes": episodes, "parameters": parameters}
    _refuse_idle([held, other], table.given(), [name for name, x in playing.items() if x])
    if electrodes is not None and other is None:
        raise UsageError("A map of electrodes serves a comparison. Give --compare too.")
    mapping = comparison.read_electrodes(Path(electrodes)) if electrodes is not None else None
    history = _snapshots_of(source) if snapshots else {}

    with ExitStack() as stack:
        threads = stack.enter_context(thread_budget(RunSettings(threads=threads).threads))
        wanted = _Wanted(signal, recipe.method == "nmf" or _is_table(other), table, columns)

        def play(policy: Policy) -> Trial:
            trial = start_trial(stack, policy, task, episodes, seed, parameters, threads)
            trial.say = (
                (lambda text: None) if quiet else (lambda text: print(text, file=sys.stderr))
            )
            return trial

        series, trial = wanted.read(held, play)
        theirs = None if other is None else wanted.beside(held, series).read(other, play)
        whole = trial is not None and not columns and can_project(trial.policy, series.signal)
        if isinstance(held, Synergies) and recipe == Recipe(seed=seed):
            found, recipe = held, replace(recipe, method=held.method)  # type: ignore[arg-type]
        else:
            recipe = recipe.settled(series, trial if whole else None)
            found = recipe.extract(series, trial if whole else None, bool(out and report))
        if by and _is_table(held):
            found = _with_groups(found, series, recipe.without_play())
        if history and trial:
            found = _with_snapshots(found, history, trial, recipe.without_play(), columns)
        if theirs:
            stored = other if isinstance(other, Synergies) else None
            likeness = _compared(found, series, stored, *theirs, mapping, recipe)
            found = replace(found, findings=found.findings | {"comparison": likeness})
    if destination:
        destination.write(found, series)
    return found


def _is_table(held: object) -> bool:
    return isinstance(held, Path | np.ndarray)


def _refuse_idle(held: Sequence[object], of_tables: Sequence[str], of_play: Sequence[str]) -> None:
    if of_tables and not any(map(_is_table, held)):
        raise UsageError(f"{of_tables[0]} applies to a table, and none was given. Remove it.")
    if of_play and not any(isinstance(x, Policy) for x in held):
        raise UsageError(f"{of_play[0]} applies to a policy, and none was given. Remove it.")


class _Wanted:
    """Which signal to take from a source. `muscles` prefers the muscles' own to the action."""

    def __init__(
        self, signal: str | None, muscles: bool, table: TableOptions, columns: Sequence[str]
    ) -> None:
        self.signal, self.muscles, self.table, self.columns = signal, muscles, table, columns

    def beside(self, held: object, series: Series) -> "_Wanted":
        """For the other side of a comparison."""
        signal = None if series.signal == "table" else series.signal
        return _Wanted(signal, signal is None, self.table, ())

    def read(self, held: Any, play: Callable[[Policy], Trial]) -> tuple[Series, Trial | None]:
        if isinstance(held, Synergies):
            return stored_series(held), None
        if _is_table(held):
            return self.table.read(held, self.signal or "table", self.columns), None
        trial = play(held) if isinstance(held, Policy) else None
        recording: Recording = recorded(trial, held) if trial else held
        liked = ("activation", "excitation") if self.muscles else ()
        usual = next((x for x in (*liked, "action") if x in recording.signals), "action")
        return from_recording(recording, self.signal or usual, self.columns), trial


def _snapshots_of(source: Any) -> dict[int, Path]:
    found = Run(source).snapshots if isinstance(source, str | Path | Run) else {}
    if not found:
        raise UsageError("Only a run folder has snapshots to follow. Give one, with its snapshots.")
    return found


def _likeness(own: Synergies, whole: Synergies) -> dict[str, float]:
    cosines = comparison.matched(own.weights, whole.weights)[2]
    return {
        "cosine": float(cosines.mean()),
        "overlap": comparison.overlap(own.weights, whole.weights),
    }


def _with_groups(found: Synergies, series: Series, recipe: Recipe) -> Synergies:
    parts = series.parts()
    if len(parts) > MAX_GROUPS:
        raise UsageError(
            f"That column makes {len(parts):,} groups, and the limit is {MAX_GROUPS:,}. Give one "
            "that names people or trials."
        )
    groups = {
        label: recipe.extract(replace(series.rows(rows), origin=f"{series.origin}, group {label},"))
        for label, rows in parts.items()
    }
    rows = [
        {"group": k, "count": x.count, "r2": x.r2} | _likeness(x, found) for k, x in groups.items()
    ]
    return replace(found, groups=groups, findings=found.findings | {"groups": rows})


def _with_snapshots(
    found: Synergies,
    files: Mapping[int, Path],
    trial: Trial,
    recipe: Recipe,
    columns: Sequence[str],
) -> Synergies:
    """Each at the same count, beside the kept policy's by the same method."""
    groups, rows, fixed = {}, [], recipe.at(found.count)

    def signal_of(policy: Policy) -> Series:
        return from_recording(recorded(trial, policy), found.signal, columns)

    last = found if found.method == recipe.method else fixed.extract(signal_of(trial.policy))
    for step, file in files.items():
        series = signal_of(policy := Policy.load(file))
        if len(series.values) <= max(found.count, 2) or not np.ptp(series.values, axis=0).any():
            continue  # a novice may do nothing, or fail at once
        own = groups[str(step)] = fixed.extract(series)
        needed = replace(recipe, count=None).extract(series).count
        value = {trial.measure: trial.of(policy, "snapshots")}
        rows.append({"steps": step, **value, "count": needed, "r2": own.r2} | _likeness(own, last))
        trial.say(f"step {step:,}: {needed} synergies")
    return replace(found, groups=groups, findings=found.findings | {"snapshots": rows})


def _compared(
    ours: Synergies,
    our_series: Series,
    theirs: Synergies | None,
    their_series: Series,
    their_trial: Trial | None,
    electrodes: dict[str, dict[str, float]] | None,
    recipe: Recipe,
) -> dict[str, Any]:
    """As they are if both have the same columns; otherwise refitted on those that they share."""
    ours_names, theirs_names = ({x.casefold() for x in y.names} for y in (ours, their_series))
    refitted = electrodes is not None or ours_names != theirs_names
    if refitted:
        mine, other = comparison.on_shared_muscles(our_series, their_series, electrodes)
        theirs = recipe.without_play().extract(other)
        if theirs.count == len(other.names):
            raise UsageError(
                f"With {theirs.count} synergies for {len(other.names)} shared muscles, any two "
                "sets would match. Choose a lower --count."
            )
        ours = recipe.without_play().at(theirs.count).extract(mine)
    elif theirs is None:
        trial = their_trial if recipe.method == "task" else None
        theirs = (
            (recipe if trial else recipe.without_play()).at(ours.count).extract(their_series, trial)
        )
    about = {"refitted": refitted, "methods": [ours.method, theirs.method]}
    return about | comparison.compare(ours, theirs, recipe.seed)
