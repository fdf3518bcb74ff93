"""The page of one or more runs of goal babbling: the three figures of SGIM-D's experiment."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm

from etude.core.recording import Recording
from etude.core.robot import Box
from etude.core.run import Run
from etude.methods.babbling.interest import InterestMap, competence
from etude.methods.babbling.memory import Why
from etude.methods.babbling.repertoire import Repertoire
from etude.numerics.arrays import Array
from etude.reports.drawing import colour, grid_of
from etude.reports.markup import figure, key, note, page, settings, table
from etude.reports.numbers import estimate, rounded

_MOST_GOALS = 3000
"""That the map of interest is drawn from."""


def repertoire_page(runs: Mapping[str, Run], video: Callable[[], str] = str) -> str:
    """`runs` are by their titles."""
    first = next(iter(runs.values()))
    title = (
        f"{first.config['task']}: {first.config['method']}"
        if len(runs) == 1
        else f"{len(runs)} runs compared"
    )
    finished = {name: run for name, run in runs.items() if run.finished}
    if not finished:
        return page(title, note("No run has finished."), settings(first.config))
    parts = [_results(finished), _curves(finished), *maps(finished)]
    film = video()
    return page(
        title,
        *parts,
        f"<h2>Movements</h2>{film}" * bool(film),
        settings(first.config) * (len(runs) == 1),
    )


def _results(runs: Mapping[str, Run]) -> str:
    results = {name: run.result for name, run in runs.items()}
    zones = dict.fromkeys(zone for x in results.values() for zone in x.get("errors", ()))
    header = ["run", "error (95% interval)", *(f"in the {x}" for x in zones), "movements", "failed"]
    rows = [
        [
            name,
            estimate(x, "error")
            or (f"{rounded(-x['return'])}, expected" if x["return"] is not None else ""),
            *(rounded(x["errors"][zone]) if zone in x.get("errors", ()) else "" for zone in zones),
            *(f"{x[count]:,}" for count in ("movements", "failed", "demonstrations")),
            f"{x['seconds']:.1f}",
        ]
        for name, x in results.items()
    ]
    words = (
        "The error is the mean miss, without noise, on test goals that had no part in learning."
        if all("error" in x for x in results.values())
        else "No movement was spent on tests. The error is the model's own estimate."
    )
    faults = (
        f"The first exception was {x['first_exception']}"
        for x in results.values()
        if x["first_exception"]
    )
    return table([*header, "demonstrations", "seconds"], rows) + "".join(
        map(note, [words, *faults])
    )


def _curves(runs: Mapping[str, Run]) -> str:
    logs = [run.metrics for run in runs.values()]
    titles = {"eval_error": "error on test goals", "miss": "miss of its own goals, while exploring"}
    names = [x for x in titles if any(np.nanmax(log.get(x, [0]), initial=0) > 0 for log in logs)]
    if not names:
        return ""
    with grid_of(len(names), 2, 2.9) as panels:
        for panel, name in zip(panels, names, strict=True):
            for i, (run, log) in enumerate(zip(runs, logs, strict=True)):
                if name in log:
                    known = log[name] > 0
                    points = log["movements"][known], log[name][known]
                    panel.plot(*points, ".-", color=colour(i), label=run)
            panel.set(title=titles[name], xlabel="movements", ylim=(0, None))
    return (
        "<h2>Error against movements</h2>"
        + key(runs) * (len(runs) > 1)
        + figure(panels[0].figure, "errors")
    )


def maps(runs: Mapping[str, Run]) -> list[str]:
    """A row for each run: its outcomes, its own goals, and its regions of interest."""
    recordings = {name: Recording.load(run.movements_file) for name, run in runs.items()}
    known = [x["outcome"][~np.isnan(x["outcome"][:, 0])] for x in recordings.values()]
    if not all(map(len, known)):
        return []
    tasks = dict.fromkeys(run.config["task"] for run in runs.values())
    alike = len(tasks) == 1 == len({x.shape[1] for x in known})
    with grid_of(3 * len(runs), 3, 3.2) as panels:
        for i, (name, recording) in enumerate(recordings.items()):
            seen, box = (
                np.vstack(known) if alike else known[i],
                Repertoire.load(runs[name].repertoire_file).outcomes,
            )
            _row(panels[3 * i : 3 * i + 3], name if len(runs) > 1 else "", recording, seen, box)
    return [
        f"<h2>{escape(', '.join(tasks))}: outcomes and goals</h2>",
        note(
            "Left: outcomes, with imitations in orange. Middle: its own goals, darker where there "
            "are more, over the whole task space if they stray far. Right: SAGG-RIAC's regions for "
            "those goals, darker where competence was changing most at the end."
        ),
        figure(panels[0].figure, "outcomes, goals and regions"),
    ]


def _row(panels: list[Any], name: str, recording: Recording, seen: Array, box: Box) -> None:
    outcomes, goals, labels = recording["outcome"], recording["goal"], recording.names["outcome"]
    axes = np.sort(np.argsort(-seen.std(0) / (box.high - box.low), kind="stable")[:2])
    aimed = np.flatnonzero(~np.isnan(goals[:, 0]))
    firsts = aimed[np.append(True, np.diff(goals[aimed], axis=0).any(1))] if len(aimed) else aimed
    margin = 0.08 * np.ptp(seen, axis=0) + 1e-6 * (box.high - box.low)
    near = Box(seen.min(0) - margin, seen.max(0) + margin)
    strays = len(firsts) and (np.abs(near.scaled(goals[firsts])) > 1.3).any(1).mean() > 0.05
    views, imitated = (
        (near, *[box if strays else near] * 2),
        recording["why"][:, 0] == Why.IMITATION,
    )
    for panel, view, title in zip(
        panels, views, (f"{name or 'outcomes'}", "goals", "interest"), strict=True
    ):
        panel.set(title=title, xlabel=labels[axes[0]], xlim=np.array(view)[:, axes[0]])
        if len(axes) > 1:
            panel.set(ylabel=labels[axes[1]], ylim=np.array(view)[:, axes[1]])
            panel.set_aspect("equal" if np.ptp((box.high - box.low)[axes]) == 0 else "auto")
    if len(axes) == 1:
        for panel, values, view in zip(panels, (outcomes, goals[firsts]), views, strict=False):
            panel.hist(values[~np.isnan(values)], 40, np.ravel(view), color=colour(0))
    else:
        dots = {"ms": 2, "mew": 0, "rasterized": True}
        for i, (label, chosen) in enumerate({"its own": ~imitated, "imitated": imitated}.items()):
            panels[0].plot(*outcomes[chosen][:, axes].T, ".", color=colour(i), label=label, **dots)
        limits = np.transpose(views[1])[axes].tolist()
        counts, (across, up) = np.histogramdd(goals[firsts][:, axes], 40, limits)
        shades = {"cmap": "Blues", "norm": LogNorm(0.3, max(counts.max(), 2)), "rasterized": True}
        panels[1].pcolormesh(across, up, np.ma.masked_equal(counts.T, 0), **shades)
    if len(firsts):
        start = outcomes[~np.isnan(outcomes[:, 0])][0]
        tries = competence(*(box.scaled(x) for x in (outcomes[aimed], goals[aimed], start)))
        best = np.maximum.reduceat(tries, np.searchsorted(aimed, firsts))
        rows = np.column_stack([box.scaled(goals[firsts]), best])[:: -(-len(best) // _MOST_GOALS)]
        _regions(panels[2], InterestMap(len(labels), rows), box, axes)
    else:
        for panel in panels[1:]:
            panel.set_visible(False)


def _regions(panel: Any, found: InterestMap, box: Box, axes: Array) -> None:
    corners = box.unscaled(found.corners)[..., axes]
    (left, right), (bottom, top) = (
        corners[..., 0].T,
        corners[..., -1].T if len(axes) > 1 else ([0], [1]),
    )
    points = np.broadcast_arrays(left, bottom, right, bottom, right, top, left, top)
    shapes = PolyCollection(
        [*np.transpose(points).reshape(-1, 4, 2)], cmap="Oranges", edgecolors="#999999", lw=0.3
    )
    shapes.set(
        array=found.interests,
        clim=(0, found.interests.max() or 1),
        alpha=1 if len(box.low) < 3 else 0.3,
    )
    panel.add_collection(shapes)
