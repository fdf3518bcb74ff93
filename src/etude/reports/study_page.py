"""The page of a study."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from etude.reports.analysis_page import draw_surface
from etude.reports.drawing import COLOURS, colour, grid_of
from etude.reports.markup import figure, key, note, page, table
from etude.reports.numbers import estimate, rounded, share

Summary = Mapping[str, Any]
_MOST_PANELS = 24


def study_page(summary: Summary, more: Sequence[str] = ()) -> str:
    parts = [*_state(summary)]
    if summary["tasks"]:
        methods = drawn_methods(summary)
        parts += [*_overall(summary), *_by_task(summary, methods), *_analyses(summary, methods)]
    return page(f"Study: {summary['name']}", *parts, *more)


def drawn_methods(summary: Summary) -> list[str]:
    """In the study's order; only the best, if there are more than colours."""
    every = list(dict.fromkeys(m for task in summary["tasks"].values() for m in task["methods"]))
    ranked = sorted(every, key=lambda x: -summary["methods"].get(x, {"value": -1})["value"])
    return [x for x in every if x in ranked[: len(COLOURS)]]


def _state(summary: Summary) -> Iterator[str]:
    yield note(
        f"{summary['done']} of {summary['jobs']} runs are done. Intervals are 95%, over seeds."
    )
    if summary["unfinished"]:
        yield f'<p class="missing">{summary["unfinished"]} are unfinished, and left out.</p>'
    if summary["left_out"] and summary["tasks"]:
        names = escape(", ".join(summary["left_out"]))
        yield f'<p class="missing">No run is done on {names}, so no figure includes them.</p>'
    if summary["failures"]:
        yield (
            f'<p class="missing">{summary["failed"]} failed. Each counts below as the worst result '
            "on its task, and as no better than the floor. "
            "Running the study again tries them again.</p>"
        )
        yield table(["run", "why"], (x.values() for x in summary["failures"]))


def _overall(summary: Summary) -> Iterator[str]:
    yield "<h2>Over all tasks</h2>" + note(
        "On each task, 0 is the floor: the runs' median before learning. 1 is the best result. "
        "The bootstrap keeps each task's number of runs, and its intervals end where this scale "
        "does."
    )
    ranked = sorted(summary["methods"].items(), key=lambda x: -x[1]["value"])
    yield table(["method", "interquartile mean"], ((m, estimate(x, "value")) for m, x in ranked))
    if summary["improvement"]:
        rows = ((x["method"], x["over"], estimate(x, "value")) for x in summary["improvement"])
        yield "<h3>Probability of improvement</h3>" + table(
            ["a run of", "beats one of", "with probability"], rows
        )
    if summary["factors"]:
        cells = (
            (f, k, estimate(x, "value"))
            for f, own in summary["factors"].items()
            for k, x in own.items()
        )
        yield "<h3>Each factor, over the others</h3>" + table(["factor", "level", "mean"], cells)


def _by_task(summary: Summary, methods: Sequence[str]) -> Iterator[str]:
    yield "<h2>Learning curves</h2>" + note("Interquartile means of evaluations.") + key(methods)
    yield figure(curves(summary, methods), "learning curves")
    yield "<h2>Each task, at the end and at equal skill</h2>" + note(
        "Steps to a level are medians, on curves fitted never to fall. The first two levels are "
        "within the reach of every method that came a quarter as far as the best."
    )
    for name, task in summary["tasks"].items():
        header = [
            "method",
            task["measure"],
            "runs",
            *(f"steps to {rounded(x)}" for x in task["levels"]),
        ]
        yield f"<h3>{escape(name)}</h3>" + table(
            header, (_row(*x) for x in task["methods"].items())
        )
    searched = [
        (t, m, x["search"])
        for t, own in summary["tasks"].items()
        for m, x in own["methods"].items()
        if "search" in x
    ]
    if searched:
        yield "<h2>The search</h2>" + note(
            "Every method had the same number of draws. Above, each seed stands for the draw that "
            "was best on the other seeds, so luck in choosing does not count. Below, it does."
        )
        yield key(methods) + figure(_budgets(summary, methods), "expected best against draws")
        rows = ((t, m, ", ".join(f"{k} {y}" for k, y in x["best"].items())) for t, m, x in searched)
        yield table(["task", "method", "best draw"], rows)


def _row(method: str, cell: Summary) -> list[str]:
    runs = [
        str(len(cell["values"])),
        *(f"{cell[x]} {x}" for x in ("failed", "unfinished") if cell[x]),
    ]
    reached = [
        ("never" if x["steps"] is None else f"{x['steps']:,.0f}")
        + f" ({x['never']} never)" * bool(x["never"])
        for x in cell.get("steps_to", ())
    ]
    return [method, estimate(cell, "value"), ", ".join(runs), *reached]


@contextmanager
def _panels(summary: Summary, methods: Sequence[str], part: str) -> Iterator[tuple[Figure, Any]]:
    """The figure; and each task's panel and summary, with each method's style and that part."""
    tasks = list(summary["tasks"].items())[:_MOST_PANELS]
    with grid_of(len(tasks), min(3, max(2, len(tasks))), 2.7, left=0.08) as panels:
        for panel, (name, _) in zip(panels, tasks, strict=True):
            panel.set_title(name)
        yield (
            panels[0].figure,
            [
                (panel, task, {"color": colour(i), "label": method}, own)
                for panel, (_, task) in zip(panels, tasks, strict=True)
                for i, method in enumerate(methods)
                if (own := task["methods"].get(method, {}).get(part))
            ],
        )


def curves(summary: Summary, methods: Sequence[str]) -> Figure:
    with _panels(summary, methods, "curve") as (drawn, cells):
        for panel, task, style, x in cells:
            panel.fill_between(x["steps"], x["low"], x["high"], alpha=0.2, linewidth=0, **style)
            panel.plot(x["steps"], x["value"], marker="." * (len(x["steps"]) < 3), **style)
            panel.set(xlabel="steps", ylabel=task["measure"])
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    return drawn


def _budgets(summary: Summary, methods: Sequence[str]) -> Figure:
    with _panels(summary, methods, "search") as (drawn, cells):
        for panel, task, style, x in cells:
            panel.plot(np.arange(len(x["expected_best"])) + 1, x["expected_best"], **style)
            panel.set(xlabel="draws", ylabel=f"expected best {task['measure']}")
            panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return drawn


def accuracy(summary: Summary, methods: Sequence[str]) -> Figure:
    with _panels(summary, methods, "gradients") as (drawn, cells):
        for panel, task, style, x in cells:
            for rows in x["runs"]:
                value, policy, critic = (
                    np.array([y[k] for y in rows], float) for k in ("value", "policy", "critic")
                )
                panel.plot(
                    value, policy, "o-", markersize=4, gid=f"{style['label']}, policy", **style
                )
                panel.plot(
                    value,
                    critic,
                    "x:",
                    markersize=4,
                    color=style["color"],
                    gid=f"{style['label']}, critic",
                )
            panel.set(xlabel=task["measure"], ylabel="cosine", ylim=(0, 1))
    return drawn


def landscapes(cells: Sequence[tuple[str, str, Summary]], columns: int) -> Figure:
    layout = {"wspace": 0.5, "hspace": 0.35, "right": 0.93}
    with grid_of(len(cells), columns, 7.2 / columns, **layout) as panels:
        for panel, (task, method, x) in zip(panels, cells, strict=True):
            draw_surface(panel, x["values"], x["radius"], "viridis")
            panel.set_title(f"{task}, {method}"[:40])
    return panels[0].figure


def _analyses(summary: Summary, methods: Sequence[str]) -> Iterator[str]:
    def having(part: str) -> list[tuple[str, str, Summary]]:
        cells = (
            (t, m, x) for t, own in summary["tasks"].items() for m, x in own["methods"].items()
        )
        return [(t, m, x[part]) for t, m, x in cells if part in x]

    if cells := having("gradients"):
        yield "<h2>Gradient accuracy at equal skill</h2>" + note(
            "Solid: the policy's loss. Dotted: the critic's. Unresolved points are missing. The "
            "table has the policy's at each of the task's levels, if it was measured around it."
        )
        yield key(methods) + figure(accuracy(summary, methods), "gradient accuracy")
        rows = ((t, m, *("" if y is None else f"{y:.3f}" for y in x["at"])) for t, m, x in cells)
        yield table(["task", "method", "first level", "second", "third"], rows)
    if cells := having("landscape"):
        yield "<h2>Landscapes</h2>" + note(
            "The return about each first seed's kept policy, and each seed's ruggedness."
        )
        yield figure(
            landscapes(cells[:_MOST_PANELS], int(np.clip(len(methods), 3, 4))), "landscapes"
        )
        names = ("return", "policy", "value")
        rugged = (
            (t, m, *(", ".join(map(share, x["ruggedness"].get(k, ()))) for k in names))
            for t, m, x in cells
        )
        yield table(["task", "method", "ruggedness: return", "policy loss", "value loss"], rugged)
