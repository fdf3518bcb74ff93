"""A run's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from etude.core.recording import Recording
from etude.numerics.arrays import Array
from etude.reports.drawing import colour, grid_of
from etude.reports.numbers import span, stage_starts

Metrics = Mapping[str, Array]

_MOST_LINES = 8


def _curve(panel: Any, metrics: Metrics, x: str, y: str, **style: Any) -> None:
    if y in metrics:
        known = ~np.isnan(metrics[y])
        style.setdefault("marker", "." if known.sum() < 3 else "")
        panel.plot(metrics[x][known], metrics[y][known], **style)
    panel.set_xlabel(x)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def _learning(panel: Any, metrics: Metrics, x: str, y: str, title: str, shade: str) -> None:
    _curve(panel, metrics, x, y, color=shade, alpha=0.35, label=f"{title}, training")
    dots = {"marker": "o", "markersize": 4, "label": f"{title}, evaluation"}
    _curve(panel, metrics, x, f"eval_{y}", color=shade, **dots)


def _spent(metrics: Metrics) -> str:
    """The column that runs of any learner can be compared along."""
    return "steps" if "steps" in metrics else next(iter(metrics), "steps")


def learning_curves(runs: Mapping[str, Metrics]) -> Figure:
    """Return and score against the budget and against time, in training and in evaluation."""
    headlines = [name for name in ("score", "return") if any(name in run for run in runs.values())]
    with grid_of(2 * len(headlines), 2, 2.9) as panels:
        for k, panel in enumerate(panels):
            name = headlines[k // 2]
            panel.set_title(name)
            for i, (title, run) in enumerate(runs.items()):
                _learning(panel, run, "seconds" if k % 2 else _spent(run), name, title, colour(i))
    return panels[0].figure


def goal_curves(runs: Mapping[str, Metrics]) -> Figure:
    """A prize at the goal hides the differences between good returns, and lengths show them."""
    with grid_of(2, 2, 2.9) as (returns, lengths):
        returns.set_title("return")
        lengths.set(title="steps in a training episode", yscale="log")
        for i, (title, run) in enumerate(runs.items()):
            _learning(returns, run, "steps", "return", title, colour(i))
            _curve(lengths, run, "steps", "length", color=colour(i), alpha=0.7, gid=title)
        lengths.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        lengths.yaxis.set_major_formatter(EngFormatter(sep=""))
        lengths.minorticks_off()
    return returns.figure


def curriculum(metrics: Metrics) -> Figure:
    """The stage, and how training episodes fared in it. Grey lines mark where stages ended."""
    names = ["stage", "score" if "score" in metrics else "return", "length"]
    x = next(iter(metrics))
    with grid_of(3, 3, 2.4) as panels:
        for panel, name in zip(panels, names, strict=True):
            panel.set_title(name)
            for end in stage_starts(metrics)[1:]:
                panel.axvline(end, color="#dddddd", linewidth=0.8)
            style = "steps-pre" if name == "stage" else "default"
            _curve(panel, metrics, x, name, color=colour(0), drawstyle=style)
        panels[0].yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return panels[0].figure


def breakdown(
    found: Mapping[str, Sequence[Mapping[str, Any]]], measure: str, overall: float
) -> Figure:
    """Each group's mean and interval. The dashed line is the mean of all."""
    with grid_of(len(found), 3, 2.3, wspace=0.2) as panels:
        for i, (panel, (name, groups)) in enumerate(zip(panels, found.items(), strict=True)):
            panel.sharey(panels[0])
            for place, group in enumerate(groups):
                ends = group["mean_interval"] or [group["mean"]] * 2
                panel.plot([place] * 2, ends, color=colour(0), gid=f"{span(group)}, interval")
                panel.plot(place, group["mean"], "o", color=colour(0), gid=f"{span(group)}, mean")
            panel.axhline(overall, color="#888888", linestyle="--", linewidth=0.8)
            labels = [span(x).replace(" to ", " to\n") for x in groups]
            panel.set_xticks(range(len(groups)), labels, size=8)
            panel.set(
                title=name[:40], xlim=(-0.5, len(groups) - 0.5), ylabel="" if i % 3 else measure
            )
    return panels[0].figure


def health(runs: Mapping[str, Metrics], names: Sequence[str]) -> Figure:
    with grid_of(len(names), 4, 2.2) as panels:
        for panel, name in zip(panels, names, strict=True):
            panel.set_title(name)
            for i, (title, run) in enumerate(runs.items()):
                _curve(panel, run, _spent(run), name, color=colour(i), label=title)
    return panels[0].figure


def motion_columns(recording: Recording) -> tuple[str, list[int]]:
    """The signal that best shows the motion, and the columns of it to draw."""
    signal = "position" if "position" in recording.signals else "observation"
    count = len(recording.names[signal])
    # A free body's place on the floor comes first, and would dwarf its joints.
    swing = np.ptp(recording[signal], axis=0)
    joints = [i for i in range(count) if signal != "position" or swing[i] < 20 or count == 1]
    if count > 3 * _MOST_LINES:  # of many joints, those that do the most
        joints = [i for i in joints if ".q" not in recording.names[signal][i]]  # not quaternions
        joints = sorted(sorted(joints, key=lambda i: recording[signal][:, i].std())[-_MOST_LINES:])
    return signal, (joints or list(range(count)))[-_MOST_LINES:]


def motion(recordings: Mapping[str, Recording], signal: str, columns: Sequence[int]) -> Figure:
    """One episode of each policy, a column each: the body above, what drives it below."""
    n = len(recordings)
    with grid_of(2 * n, n, 2.5) as panels:
        for (title, recording), above, below in zip(
            recordings.items(), panels, panels[n:], strict=False
        ):
            drive = "activation" if "activation" in recording.signals else "action"
            rows, dt = min(recording.lengths[0], 150), recording.dt or 1
            above.set_title(f"{title}: {signal}")
            for i, column in enumerate(columns):
                style = {"color": colour(i), "label": recording.names[signal][column]}
                above.plot(np.arange(rows) * dt, recording[signal][:rows, column], **style)
            above.sharey(panels[0])
            values = np.concatenate([x[drive] for x in recordings.values()])
            names, end = recording.names[drive], max(rows, 1) * dt
            below.set_title(
                f"{title}: {drive}, from {values.min():.2g} (light) to {values.max():.2g}"
            )
            below.imshow(
                recording[drive][:rows].T,
                aspect="auto",
                cmap="Blues",
                interpolation="nearest",
                extent=(0, end, len(names) + 0.5, 0.5),
                vmin=values.min(),
                vmax=values.max(),
            )
            below.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            for panel in (above, below):
                panel.set(xlabel="seconds" if recording.dt else "steps", xlim=(0, end))
    return panels[0].figure
