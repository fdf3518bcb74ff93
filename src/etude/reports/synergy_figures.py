"""Figures of synergies."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from etude.core.synergies import Synergies
from etude.numerics.arrays import Array
from etude.reports.drawing import colour, grid_of

MOST_SYNERGIES, MOST_TRACES, _MOST_LABELS = 12, 16, 48


def against_count(synergies: Synergies) -> Figure:
    """R2, and any score that survives. A ring marks the count that was kept."""
    survival = synergies.findings.get("survival")
    with grid_of(1 + bool(survival), 2, 2.8) as panels:
        for panel in panels:
            panel.set_xlabel("synergies")
            panel.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        _dots(panels[0], synergies.findings["r2_curve"], (synergies.count, synergies.r2))
        panels[0].set_title("R²")
        if survival:
            _dots(panels[1], survival["curve"], (synergies.count, survival["projected"]))
            panels[1].axhline(survival["unprojected"], color="#888888", linestyle="--")
            panels[1].set_title(f"{survival['measure']} through them (dashed: without)")
            panels[1].sharex(panels[0])
    return panels[0].figure


def _dots(panel: Any, curve: Sequence[Sequence[float]], kept: tuple[int, float]) -> None:
    panel.plot(*np.reshape(curve, (-1, 2)).T, color=colour(0), marker="o", markersize=3)
    panel.plot(*kept, marker="o", markersize=10, fillstyle="none", color=colour(1))


def _rows(count: int, columns: int, names: Sequence[str], **layout: Any) -> Any:
    """A row of low panels for each synergy, with room below for the muscles' names."""
    below = 0.35 + 0.065 * min(max(map(len, names)), 24)
    total = 0.8 * count + below + 0.3
    layout |= {"bottom": below / total, "top": 1 - 0.3 / total, "hspace": 0.25, "left": 0.08}
    return grid_of(columns * count, columns, total / count, **layout)


def _bars(panel: Any, places: Array, heights: Array, names: Sequence[str], **style: Any) -> None:
    for bar, name in zip(panel.bar(places, heights, **style), names, strict=True):
        bar.set_gid(name)


def _name_bars(panel: Any, names: Sequence[str], last: bool) -> None:
    panel.axhline(0, color="#888888", linewidth=0.6)
    panel.yaxis.set_major_locator(MaxNLocator(2))
    panel.set_xlim(-0.7, len(names) - 0.3)
    if not last:
        panel.set_xticks([])
    elif len(names) <= _MOST_LABELS:
        panel.set_xticks(range(len(names)), [x[:24] for x in names], rotation=90, fontsize=8)


def _timed(synergies: Synergies) -> tuple[Array, Array, str]:
    rows = synergies.sample[: synergies.opening]
    return rows, np.arange(len(rows)) * (synergies.dt or 1), "seconds" if synergies.dt else "rows"


def weights_and_activations(synergies: Synergies) -> Figure:
    """The activations are drawn only where the synergies have the signal's opening rows."""
    count, names = min(synergies.count, MOST_SYNERGIES), synergies.names
    ratios = (3, 2) if synergies.opening else (1,)
    with _rows(count, len(ratios), names, width_ratios=ratios, wspace=0.12) as panels:
        for i, bars in enumerate(panels[:: len(ratios)]):
            _bars(bars, np.arange(len(names)), synergies.weights[i], names, color=colour(i))
            bars.set_ylabel(str(i + 1), rotation=0, fontweight="bold", va="center", labelpad=10)
            _name_bars(bars, names, i == count - 1)
        panels[0].set_title("weights")
        if synergies.opening:
            _activations(panels[1::2], synergies)
    return panels[0].figure


def _activations(panels: Sequence[Any], synergies: Synergies) -> None:
    rows, time, unit = _timed(synergies)
    activations = synergies.encode(rows)
    for i, panel in enumerate(panels):
        panel.plot(time, activations[:, i], color=colour(i), gid=synergies.labels[i])
        panel.yaxis.set_major_locator(MaxNLocator(2))
        panel.tick_params(labelbottom=i == len(panels) - 1)
    panels[0].set_title("activations")
    panels[-1].set_xlabel(unit)


def reconstruction(synergies: Synergies) -> Figure:
    """The columns that vary most. A policy's reconstruction is cut at the signal's extremes."""
    rows, time, unit = _timed(synergies)
    restored = synergies.decode(synergies.encode(rows))
    if synergies.method == "task":
        restored = np.clip(restored, synergies.sample.min(), synergies.sample.max())
    columns = np.sort(np.argsort(-synergies.spread.std(0), kind="stable")[:MOST_TRACES])
    lowest = 4 * (math.ceil(len(columns) / 4) - 1)
    with grid_of(len(columns), 4, 1.5, hspace=0.6, wspace=0.25) as panels:
        for i, (panel, column) in enumerate(zip(panels, columns, strict=True)):
            panel.plot(time, rows[:, column], color=colour(0), label="original")
            panel.plot(
                time, restored[:, column], color=colour(1), linewidth=1, label="reconstruction"
            )
            panel.set_title(synergies.names[column][:30])
            panel.yaxis.set_major_locator(MaxNLocator(3))
            panel.set_xlabel(unit if i >= lowest else "")
    return panels[0].figure


def pairs(comparison: Mapping[str, Any]) -> Figure:
    names, count = comparison["columns"], min(len(comparison["pairs"]), MOST_SYNERGIES)
    with _rows(count, 1, names) as panels:
        for i, panel in enumerate(panels):
            for k, side in enumerate(("ours", "theirs")):
                places = np.arange(len(names)) + 0.4 * k - 0.2
                named, style = [f"{side}: {x}" for x in names], {"color": colour(k), "label": side}
                _bars(panel, places, comparison[side][i], named, width=0.4, **style)
            panel.set_ylabel("{} and {}".format(*comparison["pairs"][i]))
            _name_bars(panel, names, i == count - 1)
    return panels[0].figure


def over_training(rows: Sequence[Mapping[str, float]]) -> Figure:
    measure = "score" if "score" in rows[0] else "return"
    titles = {
        measure: measure,
        "count": "synergies needed",
        "cosine": "cosine",
        "overlap": "overlap",
    }
    with grid_of(4, 4, 2.3) as panels:
        for panel, (name, title) in zip(panels, titles.items(), strict=True):
            panel.plot(
                [x["steps"] for x in rows], [x[name] for x in rows], "o-", color=colour(0), ms=3
            )
            panel.set(xlabel="steps")
            panel.set_title(title)
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panels[1].yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return panels[0].figure
