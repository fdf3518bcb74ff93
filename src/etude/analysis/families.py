"""Synergies beside others: each group's, each snapshot's, or another source's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from etude.analysis import comparison
from etude.analysis.recipe import Recipe
from etude.analysis.signals import Series, from_recording
from etude.analysis.survival import Trial
from etude.core.errors import UsageError
from etude.core.policy import Policy
from etude.core.synergies import MUSCLE_SIGNALS, Synergies

MAX_GROUPS = 1000


def _likeness(own: Synergies, whole: Synergies) -> dict[str, float]:
    cosines = comparison.matched(own.weights, whole.weights)[2]
    return {
        "cosine": float(cosines.mean()),
        "overlap": comparison.overlap(own.weights, whole.weights),
    }


def with_groups(found: Synergies, series: Series, recipe: Recipe) -> Synergies:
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


def with_snapshots(
    found: Synergies,
    files: Mapping[int, Path],
    trial: Trial,
    recipe: Recipe,
    columns: Sequence[str],
) -> Synergies:
    """Each at the same count, beside the kept policy's by the same method."""
    groups, rows, fixed = {}, [], recipe.at(found.count)

    def signal_of(policy: Policy) -> Series:
        return from_recording(trial.record(policy), found.signal, columns)

    notes = list(found.findings["notes"])
    last = found if found.method == recipe.method else fixed.extract(signal_of(trial.policy))
    for step, file in files.items():
        series = signal_of(policy := Policy.load(file))
        try:
            own, needed = fixed.extract(series), replace(recipe, count=None).extract(series).count
        except UsageError as error:  # a novice may do nothing, or fail at once
            notes.append(f"Step {step:,} is left out: {error}")
            continue
        groups[str(step)] = own
        value = {trial.measure: float(trial.each(policy, "snapshots").mean())}
        rows.append({"steps": step, **value, "count": needed, "r2": own.r2} | _likeness(own, last))
        trial.say(f"step {step:,}: {needed} synergies")
    return replace(
        found, groups=groups, findings=found.findings | {"snapshots": rows, "notes": notes}
    )


def compared(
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
    if (ours.signal in MUSCLE_SIGNALS) != (theirs.signal in MUSCLE_SIGNALS) and "table" not in (
        ours.signal,
        theirs.signal,
    ):
        raise UsageError(
            f"Synergies of the {ours.signal} and of the {theirs.signal} are not in the same units. "
            "Extract both with the same --signal."
        )
    return about | comparison.compare(ours, theirs, recipe.seed)
