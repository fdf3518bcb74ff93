"""The page of a set of synergies. A run that learned inside them shows the same sections."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etude.core.synergies import Synergies
from etude.reports import synergy_figures as figures
from etude.reports.markup import figure, key, note, page, table

_METHODS = {
    "pca": "PCA",
    "ica": "ICA on the principal components",
    "nmf": "non-negative matrix factorisation",
    "task": "weighing each direction by what it does for the task",
}
_RULES = {
    None: "The count was given.",
    "variance": "The count is the lowest to explain the share of variance asked for.",
    "linear-fit": "The count is the first from which a straight line fits the rest of the curve.",
    "score": "The count is the lowest found to keep the share of the skill asked for.",
}
_LIKENESS = {
    "cosine": "mean cosine of matched pairs",
    "overlap": "overlap of the subspaces",
    "theirs_on_ours": "R² of this signal, from the other's synergies",
    "ours_on_theirs": "R² of the other signal, from these synergies",
}


def synergy_page(synergies: Synergies) -> str:
    return page(f"Synergies of {synergies.task or 'a table'}", *sections(synergies))


def sections(synergies: Synergies) -> Iterator[str]:
    findings = synergies.findings
    yield note(" ".join(_account(synergies)))
    if "r2_curve" in findings:
        yield figure(figures.against_count(synergies), "R2 and surviving score against count")
    timed = " and activations" * bool(synergies.opening)
    yield f"<h3>Weights{timed}</h3>"
    if synergies.count > figures.MOST_SYNERGIES:
        yield note(f"The first {figures.MOST_SYNERGIES}. The tables have all.")
    yield figure(figures.weights_and_activations(synergies), f"weights{timed}")
    if timed:
        yield "<h3>Original and reconstruction</h3>" + key(["original", "reconstruction"])
        yield figure(figures.reconstruction(synergies), "the signal and its reconstruction")
    if findings.get("groups"):
        yield "<h3>Each group by itself</h3>" + _listed(findings["groups"])
        yield note("Cosine and overlap are with the synergies of all groups together.")
    if findings.get("snapshots"):
        yield "<h3>From novice to expert</h3>"
        yield figure(figures.over_training(findings["snapshots"]), "synergies over training")
        by = " All of these are by PCA." * (synergies.method == "task")
        yield note(f"Cosine and overlap are with the kept policy's, at its count.{by}")
    if "comparison" in findings:
        yield from _comparison(findings["comparison"])


def _account(synergies: Synergies) -> Iterator[str]:
    findings, signal = synergies.findings, synergies.signal
    about = "the grand mean" if synergies.method == "nmf" else "each column's mean"
    yield (
        f"{synergies.count} synergies for the {len(synergies.names)} columns of the {signal}, by "
        f"{_METHODS.get(synergies.method)}. R² is {synergies.r2:.3f}, about {about}."
    )
    yield _RULES.get(findings.get("rule"), "")
    if x := findings.get("survival"):
        noise = f", under action noise of sd {x['noise']:g}" * bool(x["noise"])
        yield (
            f"Through them the policy's {x['measure']} is {x['projected']:.3g}, against "
            f"{x['unprojected']:.3g} without, over {x['episodes']} fresh episodes{noise}."
        )
    yield from findings.get("notes", ())


def _listed(rows: Sequence[Mapping[str, Any]]) -> str:
    cells = ([f"{x:.3f}" if isinstance(x, float) else x for x in row.values()] for row in rows)
    return table(rows[0], cells)


def _comparison(found: Mapping[str, Any]) -> Iterator[str]:
    yield "<h3>Beside the other set</h3>"
    if found["refitted"]:
        yield note(
            f"Both were fitted again on their {len(found['columns'])} shared muscles, each scaled "
            "to a peak of 1."
        )
    header = ["", "found", "shuffled: mean", "shuffled: 95th percentile", "p"]
    rows = (
        [label, *(f"{x:.3f}" for x in (found[name], *found["chance"][name].values()))]
        for name, label in _LIKENESS.items()
    )
    yield table(header, rows)
    yield note(
        "Shuffling deals each synergy's weights to other muscles. Cosines of the pairs: "
        + ", ".join(f"{x:.2f}" for x in found["cosines"])
        + ". Principal angles, in degrees: "
        + ", ".join(f"{x:.0f}" for x in found["angles"])
        + "."
    )
    yield key(["these", "the other"]) + figure(figures.pairs(found), "matched synergies")
