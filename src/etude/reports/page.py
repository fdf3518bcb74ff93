"""The page of a run, and the page that compares runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etude.core.recording import Recording
from etude.core.run import Run
from etude.reports import figures
from etude.reports.account import method, stages
from etude.reports.markup import figure, key, note, page, settings, table, video
from etude.reports.numbers import estimate, span
from etude.reports.synergy_page import sections

HEALTH = {
    "shaped_return": "A training episode's sum of the shaped reward, which the learner follows.",
    "length": "Steps in a training episode.",
    "diverged": "Share of episodes in which the simulation blew up. It should stay at 0.",
    "saturated": "Share of the motors' commands that were at their limit.",
    "entropy": "How widely the policy explores, in nats.",
    "kl": "How far an update moves the policy. Well above 0.05, lower learning_rate or epochs.",
    "clipped": "Share of samples at the edge of the trust region; 0.1 to 0.3 is usual.",
    "value_loss": "The critic's squared error, with rewards scaled by the spread of returns.",
    "explained_variance": "1 if the critic predicts returns perfectly, 0 if no better than a mean.",
    "imitation_loss": "Squared distance from the expert's advice. It rises as the advice fades.",
    "temperature": "The weight on entropy, which adapts to hold entropy at its target.",
    "value": "The critics' estimate of the discounted return. It should rise with the return.",
}


def run_page(
    run: Run, motion: Mapping[str, Recording], footage: Callable[[], bytes], controller: str
) -> str:
    """`footage` gives the video, or raises RenderError. It is called last, as it may wait."""
    config, actions = run.config, run.materials.actions
    curves, plots, health = _curves([run]), _motion(motion), _health([run])
    return page(
        f"{config['task']}: {config.get('algo')}",
        results([run]),
        note(method(run)),
        f"<h2>From novice to expert</h2>{video(motion, footage)}{plots}",
        curves,
        failures(run),
        *(["<h2>The synergies that it acts through</h2>", *sections(actions)] if actions else ()),
        controller,
        _curriculum(run),
        health,
        settings(config),
    )


def comparison_page(runs: Sequence[Run]) -> str:
    configs = [run.config for run in runs]
    names = dict.fromkeys(name for config in configs for name in config)
    rows = [[name, *(config.get(name, "") for config in configs)] for name in names]
    differing = [row for row in rows if any(value != row[1] for value in row[2:])]
    return page(
        f"{len(runs)} runs compared",
        results(runs),
        note("Intervals are over episodes. To compare methods, train each with several seeds."),
        _curves(runs),
        _health(runs),
        "<h2>Settings that differ</h2>",
        table(["setting", *(run.path for run in runs)], differing),
    )


def results(runs: Sequence[Run]) -> str:
    found = [run.result if run.finished else {} for run in runs]
    headlines = [
        name for name in ("score", "return") if any(x.get(name) is not None for x in found)
    ]
    rows = []
    for run, result in zip(runs, found, strict=True):
        cost = (
            [f"{result['steps']:,}", f"{result['seconds']:,.1f}"] if result else ["unfinished", ""]
        )
        rows.append([run.path, *(estimate(result, name) for name in headlines), *cost])
        if teacher := result.get("expert"):
            rows.append(["its teacher", *(estimate(teacher, name) for name in headlines), "", ""])
    return table(
        ["run", *(f"{name} (95% interval)" for name in headlines), "steps", "seconds"], rows
    )


def failures(run: Run) -> str:
    result = run.result if run.finished else {}
    if not (found := result.get("breakdown")):
        return ""
    measure = "score" if "score" in result else "return"
    rows = (
        [name, span(x), x["episodes"], estimate(x, "mean"), f"{x['terminated']:.0%}"]
        for name, groups in found.items()
        for x in groups
    )
    listed = table(["by", "values", "episodes", f"{measure} (95% interval)", "terminated"], rows)
    return (
        "<h2>Where it fails</h2>"
        + note("The same episodes, grouped by how they began. What matters most comes first.")
        + figure(figures.breakdown(found, measure, result[measure]), "results by condition")
        + f"<details><summary>The numbers</summary>{listed}</details>"
    )


def _logs(runs: Sequence[Run]) -> dict[str, Any]:
    return {str(run.path): run.metrics for run in runs}


def _curves(runs: Sequence[Run]) -> str:
    if not any(run.metrics for run in runs):
        return note("Nothing has been logged yet.")
    return (
        "<h2>Learning curves</h2>"
        + note("Dots: evaluations, without exploration. Faint lines: training episodes, with it.")
        + (key(run.path for run in runs) if len(runs) > 1 else "")
        + figure(figures.learning_curves(_logs(runs)), "learning curves")
    )


def _curriculum(run: Run) -> str:
    if "stage" not in run.metrics:
        return ""
    drawn = figure(figures.curriculum(run.metrics), "progress through the curriculum")
    listed = table(["stage", "began at step", "sets", "ends on"], stages(run))
    return f"<h2>Curriculum</h2>{drawn}{listed}"


def _health(runs: Sequence[Run]) -> str:
    metrics = _logs(runs)
    names = [name for name in HEALTH if any(name in run for run in metrics.values())]
    if not names:
        return ""
    drawn = figure(figures.health(metrics, names), "learner health")
    guide = table(["metric", "meaning"], ((name, HEALTH[name]) for name in names))
    return f"<h2>Learner health</h2>{drawn}{guide}"


def _motion(recordings: Mapping[str, Recording]) -> str:
    if not recordings or not all(x.lengths[0] for x in recordings.values()):
        return ""
    expert = list(recordings.values())[-1]
    signal, columns = figures.motion_columns(expert)
    rows = ", ".join(expert.names.get("activation", expert.names["action"]))
    return (
        key(expert.names[signal][i] for i in columns)
        + figure(figures.motion(recordings, signal, columns), "motion of novice and expert")
        + note(f"The start of the same episode under each policy. Rows, from the top: {rows}.")
    )
