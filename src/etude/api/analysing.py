"""`synergies`."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from etude.analysis import comparison
from etude.analysis.families import compared, with_groups, with_snapshots
from etude.analysis.recipe import Recipe
from etude.analysis.survival import Trial, can_project
from etude.api.exports import Destination
from etude.api.sources import SignalSource, TableOptions, Wanted, is_table, opened, start_trial
from etude.core.contents import is_tabular
from etude.core.errors import UsageError
from etude.core.files import PathLike
from etude.core.policy import Policy
from etude.core.run import Run
from etude.core.settings import RunSettings
from etude.core.synergies import Synergies
from etude.core.threads import thread_budget
from etude.reports import plates

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource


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
    figures: str | None = None,
    compare: SignalSource | None = None,
    electrodes: PathLike | None = None,
    snapshots: bool = False,
    by: str | None = None,
    sheet: str | None = None,
    raw: bool = False,
    filter: bool = True,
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
            signals that are hardly ever negative, and otherwise pca.
        count: How many synergies.
        rule: Or how to choose that: variance, linear-fit or score.
        keep: The share of the variance or of the score that the rule keeps; 0.9 by default.
        signal: Of a policy or a recording: action, excitation, activation, position, a layer...
        columns: Only these; * matches any text.
        out: The synergy file. Its tables and page go beside it.
        report: Write that page.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
        compare: Another source, to measure likeness with.
        electrodes: For that, a table that maps each electrode to the model's muscles.
        snapshots: Follow the synergies through a run's snapshots.
        by: A table's column, each of whose groups also gets synergies of its own.
        sheet: Of a workbook.
        raw: Filter the table as raw EMG, even if it does not look like that.
        filter: Turn a table that looks like raw EMG into envelopes first.
        rate: The table's rows a second, if neither a time column nor its header says.
        cycles: A table of the times at which each cycle's phases begin, to resample over.
        task: Where to play a policy; by default where it was trained.
        episodes: For recording a policy, and for each measurement of its score.
        parameters: Values for the task's declared parameters.
        seed: Chooses episodes and random starts.
        threads: Cores to use.
        quiet: Show no progress.
    """
    recipe = Recipe(method=method, count=count, rule=rule, keep=keep, seed=seed)  # type: ignore[arg-type]
    table = TableOptions(by=by, raw=raw, filter=filter, rate=rate, cycles=cycles)
    columns = [columns] if isinstance(columns, str) else list(columns or ())
    inputs = (source, compare, electrodes, cycles)
    drawn = plates.checked_kind(figures, out and report)
    destination = Destination(Path(out), report, inputs) if out is not None else None
    held = opened(source, sheet, by is not None)
    other = None if compare is None else opened(compare, None if is_tabular(source) else sheet)
    stored = held if isinstance(held, Synergies) else None
    of_play = {"task": task, "episodes": episodes, "parameters": parameters}
    for applies, what, options in (
        (is_table(held), "a source that is a table", {"by": by}),
        (is_table(held) or is_table(other), "a table", dict.fromkeys(table.given(), True)),
        (is_tabular(source) or is_tabular(compare), "a workbook", {"sheet": sheet}),
        (isinstance(held, Policy) or isinstance(other, Policy), "a policy", of_play),
        (not stored, "the first extraction", {"signal": signal, "columns": columns or None}),
        (other is not None, "a comparison", {"electrodes": electrodes}),
    ):
        if not applies and (idle := [name for name, x in options.items() if x is not None]):
            raise UsageError(f"{idle[0]} applies to {what}, and this is not one. Remove it.")
    mapping = comparison.read_electrodes(Path(electrodes)) if electrodes is not None else None
    history = _snapshots_of(source) if snapshots else {}

    with ExitStack() as stack:
        threads = stack.enter_context(thread_budget(RunSettings(threads=threads).threads))

        def play(policy: Policy) -> Trial:
            trial = start_trial(stack, policy, task, episodes, seed, parameters, threads)
            if not quiet:
                trial.say = partial(print, file=sys.stderr)
            return trial

        ours = _wanted(signal, recipe, other, table, columns, is_table(held))
        series, trial = ours.read(held, play)
        if other is not None:
            signal = None if series.signal == "table" or is_table(other) else series.signal
            theirs = Wanted(signal, True, TableOptions() if is_table(held) else table)
            their_side = theirs.read(other, play)

        playable = trial and not columns and can_project(trial.policy, series.signal)
        if stored and recipe == Recipe(seed=seed):
            found, recipe = stored, Recipe(method=stored.method, seed=seed)  # type: ignore[arg-type]
        else:
            if stored and not recipe.method:
                recipe = replace(recipe, method=stored.method)  # type: ignore[arg-type]
            recipe = recipe.settled(series, trial if playable else None)
            found = recipe.extract(series, trial if playable else None, bool(out and report))
            if stored:  # its rows are not in order of time
                found = replace(found, sample=found.spread, opening=0)
        if by:
            found = with_groups(found, series, recipe.without_play())
        if history and trial:
            found = with_snapshots(found, history, trial, recipe.without_play(), columns)
        if other is not None:
            fitted = other if isinstance(other, Synergies) else None
            likeness = compared(found, series, fitted, *their_side, mapping, recipe)
            found = replace(found, findings=found.findings | {"comparison": likeness})
    if destination:
        with plates.saved_beside(destination.beside["report"], drawn):
            destination.write(found, None if stored else series)
    return found


def _wanted(
    signal: str | None,
    recipe: Recipe,
    other: object,
    table: TableOptions,
    columns: Sequence[str],
    tabular: bool,
) -> Wanted:
    """Unless the signal is named, it is the one that suits the method and any comparison."""
    theirs = other.signal if isinstance(other, Synergies) else "table" if is_table(other) else None
    if not (signal or tabular or theirs == "table"):
        signal = theirs
    muscles = recipe.method == "nmf" or theirs == "table"
    return Wanted(signal, muscles, table, columns)


def _snapshots_of(source: Any) -> dict[int, Path]:
    found = Run(source).snapshots if isinstance(source, str | Path | Run) else {}
    if not found:
        raise UsageError("Only a run folder has snapshots to follow. Give one, with its snapshots.")
    return found
