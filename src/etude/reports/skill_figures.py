"""Figures of skills: where they act, how they lead to each other, and where they begin."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from etude.bodies.layout import Layout
from etude.numerics.arrays import Array
from etude.reports.drawing import COLOURS, grid_of

_HUES = (*COLOURS[:6], *(to_hex(colormaps["tab20b"](i * 7 % 20)) for i in range(20)))
NO_SKILL = "#555555"
_MOST_NODES, _DEEPEST, _MOST_SIGNALS, _MOST_POINTS = 150, 30, 12, 1500


def hue(skill: int) -> str:
    return _HUES[skill % len(_HUES)]


def option_hue(option: int) -> str:
    return hue(option - 1) if option else NO_SKILL


def sets_and_paths(
    names: Sequence[str],
    points: Array,
    held: Array,
    episodes: Sequence[tuple[Array, Array]],
    layout: Layout | None,
) -> Figure:
    """In two columns: `points`, with the option holding each; and states, with the one acting."""
    with grid_of(2, 2, 5.0, left=0.08, wspace=0.25) as (sets, paths):
        sets.set_title("initiation sets")
        paths.set_title("episodes, by the skill in control")
        for option in np.unique(held[held > 0]).tolist():
            own = points[held == option]
            sets.scatter(
                *own.T, s=14, c=option_hue(option), marker="s", linewidths=0, rasterized=True
            )
            sets.text(
                *np.median(own, 0), str(option), ha="center", va="center", weight="bold", zorder=5
            )
        for states, skills in episodes:
            lines = np.stack([states[:-1], states[1:]], 1)[:_MOST_POINTS]
            paths.add_collection(
                LineCollection(
                    list(lines), colors=[option_hue(x) for x in skills[: len(lines)]], linewidths=2
                )
            )
            paths.plot(*states[0], "o", color="black", markersize=4)
        paths.autoscale()
        for panel in (sets, paths):
            panel.set(xlabel=names[0], ylabel=names[1])
            if layout:
                panel.add_collection(
                    PolyCollection(layout.polygons, color="#b8bcc2", linewidths=0, zorder=3)
                )
                panel.add_patch(Circle(layout.target[:2], layout.target[2], fill=False, zorder=4))
                panel.set(xlim=(0, 1), ylim=(1, 0), aspect=1)
    return sets.figure


def tree(
    parents: Mapping[int, int | None],
    label: Callable[[int], str],
    paint: Callable[[int], str],
    root: str,
) -> Figure:
    """Each node leads to its parent, on its right; None is the root. Parents come first."""
    depth: dict[int | None, int] = {None: 0}
    children: dict[int | None, list[int]] = {None: []}
    for node, parent in parents.items():
        if depth.get(parent, _DEEPEST) < _DEEPEST and len(depth) <= _MOST_NODES:
            depth[node], children[node] = depth[parent] + 1, []
            children[parent].append(node)
    level: dict[int | None, float] = {}
    waiting, leaves = [*children[None]], 0
    while waiting:
        node = waiting.pop()
        waiting += children[node]
        level[node], leaves = leaves, leaves + (not children[node])
    level[None] = 0
    with grid_of(1, 1, 1.0 + 0.32 * leaves, left=0.01) as (panel,):
        panel.set(xlim=(-max(depth.values()) - 0.5, 0.6), ylim=(leaves - 0.4, -0.6))
        panel.axis("off")
        for each, x in depth.items():
            if each is not None:
                onward = level[parents[each]]
                panel.plot(
                    [-x, 0.6 - x, 1 - x], [level[each], level[each], onward], color="#999999"
                )
            box = {"boxstyle": "round", "color": "#333333" if each is None else paint(each)}
            text = root if each is None else label(each)
            panel.text(
                -x, level[each], text, color="white", ha="center", va="center", bbox=box, size=8
            )
    return panel.figure


def segments(
    takes: Sequence[tuple[str, Array, Sequence[Mapping[str, Any]]]], names: Sequence[str]
) -> Figure:
    """A panel for each title, values and segments. Every signal is scaled to its own band."""
    count = min(len(names), _MOST_SIGNALS)
    with grid_of(len(takes), 1, 1.2 + 0.16 * count, left=0.14) as panels:
        for panel, (title, values, found) in zip(panels, takes, strict=True):
            rows = np.arange(0, len(values), 1 + len(values) // _MOST_POINTS)
            shown = values[rows, :count] - values[:, :count].min(0)
            shown = 0.9 * shown / np.where(shown.max(0), shown.max(0), 1) - np.arange(count)
            for name, line in zip(names, shown.T, strict=False):
                panel.plot(found[0]["start"] + rows, line, "#222222", linewidth=0.7, gid=name)
            for x in found:
                shade = {"facecolor": hue(x["skill"]), "edgecolor": "white", "alpha": 0.4}
                panel.axvspan(x["start"], x["end"], gid=f"skill {x['skill']}", **shade)
                if x["end"] - x["start"] > len(values) / 60:
                    panel.text(
                        (x["start"] + x["end"]) / 2, 1.05, str(x["skill"]), ha="center", size=8
                    )
            panel.set_yticks(0.45 - np.arange(count), [x[-20:] for x in names[:count]], size=7)
            panel.set(
                title=title,
                xlabel="row",
                xlim=(found[0]["start"], found[-1]["end"]),
                ylim=(0.9 - count, 1.8),
            )
    return panels[0].figure
