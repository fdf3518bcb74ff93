"""The page of a PILCO run: what the model predicted, against what happened."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from etude.core.recording import Recording
from etude.core.run import Run
from etude.numerics.arrays import Array
from etude.reports.drawing import colour, grid_of
from etude.reports.markup import figure, note, page, settings, table
from etude.reports.numbers import estimate, rounded

_MOST_TRIALS, _MOST_COLUMNS = 8, 5


def pilco_page(run: Run, video: Callable[[], str]) -> str:
    """`video` gives that part of the page. It is called last, as it may wait."""
    config, title = run.config, f"{run.config['task']}: PILCO"
    if not run.finished:
        return page(title, note("This run has not finished."), video(), settings(config))
    result = run.result
    trials, film = _trials(run, result) if result["history"] else (), video()
    return page(
        title,
        _headline(result),
        note(_method(config, result)),
        *(f'<p class="missing">The model does not fit. {escape(x)}</p>' for x in result["misfits"]),
        *map(note, result.get("notes", ())),
        f"<h2>From novice to expert</h2>{film}" * bool(film),
        *trials,
        settings(config),
    )


def _headline(result: Mapping[str, Any]) -> str:
    seconds, risk = result["interaction_seconds"], result["next"]["risk"]
    cells = {
        "trials": result["trials"],
        "interaction": f"{seconds:,.1f} s" if seconds else f"{result['steps']:,} steps",
        "computing": f"{result['seconds']:,.1f} s",
    }
    if "length" in result:
        cells |= {
            f"{x} (95% interval)": estimate(result, x) for x in ("score", "return") if x in result
        }
    if risk is not None:
        cells["chance that the next trial leaves the safe ranges"] = f"{risk:.0%}"
    return table(cells, [cells.values()])


def _method(config: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    if not result["history"]:
        return "There are no trials yet. The policy plays gentle random actions, whatever it sees."
    how = "moment matching" if config["method"] == "moments" else "particles"
    words = [f"The policy was learned from all the trials, by {how}."]
    if result["timed"]:
        words.append("It follows a plan with feedback, so reset its memory when a trial starts.")
    if "length" in result:
        words.append(
            f"It was then scored on {result['episodes']} other episodes. Neither those nor the "
            "evaluations had any part in learning or choosing it."
        )
    if not result["misfits"]:
        words.append("Its model's held-out errors show no sign of contacts or delays.")
    return " ".join(words)


def _row(trial: Mapping[str, Any], dt: float | None) -> dict[str, str]:
    row = {
        "seconds" if dt else "steps": rounded(trial["steps"] * (dt or 1)),
        "return": rounded(trial["return"]),
        "model's error": _share(trial["model_error"]),
        "surprises": _share(trial["surprises"]),
    }
    if (left := trial["left_safe_ranges"]) is not None:
        row |= {"risk": _share(trial["risk"]), "left the safe ranges": "yes" if left else "no"}
    return row


def _trials(run: Run, result: Mapping[str, Any]) -> list[str]:
    recording, log = Recording.load(run.trials_file), run.metrics
    after = dict(zip(log["trials"], log.get("eval_return", ()), strict=False))
    logged = any("log" in trial for trial in result["history"])
    rows = [
        {"trial": str(number), **({"log": trial.get("log", "")} if logged else {})}
        | _row(trial, recording.dt)
        | ({"next policy's return": _known(after.get(number))} if after else {})
        for number, trial in enumerate(result["history"], 1)
    ]
    count = len(rows)
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_TRIALS)).round().astype(int))
    return [
        "<h2>Trial by trial</h2>",
        table(rows[0], (row.values() for row in rows)),
        note(
            "Errors are of single steps, by the model from before the trial, as a share of "
            "the usual change. A surprise is a step that was over four predicted sds off."
        ),
        "<h2>Predicted, and what happened</h2>",
        note(
            "Black: the trial. Blue: the median and the middle 90% of what the model predicted "
            "beforehand from the same start, if the trial followed a learned policy."
        ),
        figure(forecasts(recording, shown, run.config.get("safe", {})), "predictions and trials"),
    ]


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def _known(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else rounded(value)


def forecasts(recording: Recording, trials: Array, safe: Mapping[str, Any]) -> Figure:
    """A row for each of these trials: some observations, the guarded ones first, and the cost."""
    names, safe = recording.names["observation"], {k.casefold(): x for k, x in safe.items()}
    columns = sorted(range(len(names)), key=lambda i: names[i].casefold() not in safe)[
        :_MOST_COLUMNS
    ]
    drawn = [("followed", "predicted", i, names[i]) for i in sorted(columns)]
    drawn.append(("cost", "cost", 0, "cost"))
    with grid_of(len(trials) * len(drawn), len(drawn), 1.7, wspace=0.35) as panels:
        for k, panel in enumerate(panels):
            trial, (actual, forecast, column, name) = trials[k // len(drawn)], drawn[k % len(drawn)]
            signals = (actual, f"{forecast}_low", f"{forecast}_median", f"{forecast}_high")
            real, *bands = (recording.episodes(x)[trial][:, column] for x in signals)
            time, told = np.arange(len(real)) * (recording.dt or 1), np.isfinite(bands[1])
            faint = {"color": colour(0), "alpha": 0.2, "lw": 0, "label": "predicted, middle 90%"}
            panel.fill_between(time[told], bands[0][told], bands[2][told], **faint)
            panel.plot(time[told], bands[1][told], color=colour(0), label="predicted, median")
            kept = np.isfinite(real) | np.isnan(recording.episodes("followed")[trial][:, 0])
            panel.plot(time[kept], real[kept], color="#222222", label="the trial")
            for edge in safe.get(name.casefold(), ()) if actual == "followed" else ():
                panel.axhline(
                    edge, color=colour(1), linewidth=0.8, linestyle="--", label="safe range"
                )
            panel.set_title(name if k % len(drawn) else f"trial {trial + 1}: {name}")
            panel.locator_params(nbins=3)
            if k >= len(panels) - len(drawn):
                panel.set_xlabel("seconds" if recording.dt else "steps")
    return panels[0].figure
