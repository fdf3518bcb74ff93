"""What a study's runs show together, ready for JSON."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from etude.core.run import Run
from etude.numerics import aggregates
from etude.numerics.arrays import Array
from etude.numerics.intervals import FRACTION, UNBOUNDED, Scale
from etude.numerics.statistics import rising
from etude.studies.design import Job
from etude.studies.labour import analysis_of, is_done, novice_of

FAILURE = "failure.txt"
LEVELS = (0.5, 0.9)
"""Runs are compared where they have come this far from the floor to the best of the weakest method
that learned: one that came a quarter as far as the strongest."""
_MOST_PAIRED, _CURVE_POINTS = 12, 40


class Outcome(NamedTuple):
    job: Job
    status: str
    """done, failed or unfinished. A run whose analysis failed is done, and has a `reason`."""
    reason: str = ""
    measure: str = ""
    value: float = np.nan
    steps: Array = ()
    curve: Array = ()
    seconds: float = np.nan
    analyses: Mapping[str, Any] = {}


def outcome_of(job: Job, out: Path) -> Outcome:
    run = Run(out / job.folder)
    failure, novice, reason = run.path / FAILURE, novice_of(run), ""
    if failure.exists() and not is_done(run, job.analyses):
        reason = failure.read_text().strip().splitlines()[-1]
    if not run.finished or novice is None:
        return Outcome(job, "failed" if reason else "unfinished", reason)
    result, log = run.result, run.metrics
    measure = "score" if "score" in result else "return"
    known = ~np.isnan(log[f"eval_{measure}"])
    spent = log["movements" if "movements" in log else "steps"]
    curve = np.append(0, spent[known]), np.append(novice, log[f"eval_{measure}"][known])
    analyses = {str(x.kind): found for x in job.analyses if (found := analysis_of(run, x))}
    return Outcome(
        job, "done", reason, measure, result[measure], *curve, result["seconds"], analyses
    )


def _grouped(outcomes: Iterable[Outcome], field: str) -> dict[Any, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[getattr(outcome.job.trial, field)].append(outcome)
    return groups


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """A task's floor is its runs' median before learning. A failed run counts as its worst."""
    tasks, scaled = {}, defaultdict[str, dict[str, Array]](dict)
    for task, own in _grouped(outcomes, "task").items():
        if not (done := [x for x in own if x.status == "done"]):
            continue
        floor, best = float(np.median([x.curve[0] for x in done])), max(x.value for x in done)
        worst = min(floor, *(x.value for x in done))
        floor = floor if best > floor else worst
        span = best - floor or 1.0
        own = [x._replace(value=worst) if x.status == "failed" else x for x in own]
        cells = {
            method: _Cell(runs, _scale_of(done)) for method, runs in _grouped(own, "method").items()
        }
        tasks[task] = {"measure": done[0].measure, "floor": floor} | _task(cells, floor)
        for method, cell in cells.items():
            if cell.runs:
                scaled[method][task] = (cell.values - floor) / span
    whole = {m: list(x.values()) for m, x in scaled.items() if len(x) == len(tasks)}
    scale = Scale(min([0.0, *(x.min() for own in whole.values() for x in own)]), 1.0)
    factors = {x.job.trial.method: x.job.trial.factors for x in outcomes}
    statuses = [x.status for x in outcomes]
    return {
        "jobs": len(outcomes),
        **{name: statuses.count(name) for name in ("done", "failed", "unfinished")},
        "failures": [{"run": x.job.folder, "reason": x.reason} for x in outcomes if x.reason],
        "methods": {m: _estimate(*_bootstrapped(x, scale)) for m, x in whole.items()},
        "improvement": _improvements(whole),
        "factors": _factors(factors, whole, scale),
        "tasks": tasks,
        "left_out": [x for x in _grouped(outcomes, "task") if x not in tasks],
    }


def _scale_of(done: Sequence[Outcome]) -> Scale:
    """The values that these runs' measure can take. Goal babbling's return is minus a distance."""
    if done[0].measure == "score":
        return FRACTION
    babbled = all(x.job.trial.settings.get("algo") == "explore" for x in done)
    return Scale(high=0.0) if babbled else UNBOUNDED


def _bootstrapped(
    scores: Sequence[Array],
    scale: Scale,
    statistic: Callable[[Array], Array] = aggregates.interquartile_mean,
) -> tuple[float, list[float] | None]:
    return aggregates.stratified(scores, np.random.default_rng(0), statistic, scale)


def _estimate(value: float, interval: list[float] | None) -> dict[str, Any]:
    return {"value": value, "value_interval": interval}


class _Cell:
    """One method on one task. In a search, each seed stands for the draw that the others chose."""

    def __init__(self, outcomes: Sequence[Outcome], scale: Scale) -> None:
        self.scale = scale
        self.all, draws = outcomes, list(_grouped(outcomes, "draw").values())
        table = np.array([[x.value for x in runs] for runs in draws])
        seeds = np.flatnonzero(~np.isnan(table).any(0))  # so that every draw has the same budget
        self.table, self.draws = table[:, seeds], draws
        picks = aggregates.chosen_by_others(self.table)
        self.runs = [draws[draw][seed] for draw, seed in zip(picks, seeds, strict=True)]
        self.values = np.array([x.value for x in self.runs])

    def summary(self, levels: Sequence[float]) -> dict[str, Any]:
        statuses = [x.status for x in self.all]
        found = {name: statuses.count(name) for name in ("failed", "unfinished")}
        if not self.runs:
            return found | {"values": []}
        return found | {
            "values": self.values.tolist(),
            **_estimate(*_bootstrapped([self.values], self.scale)),
            "curve": self._curve(),
            "steps_to": [self._steps_to(level) for level in levels],
            **self._search(),
            **self._analyses(levels),
        }

    def _curve(self) -> dict[str, Any] | None:
        if not (done := [x for x in self.runs if x.status == "done"]):
            return None
        start, end = max(x.steps[0] for x in done), min(x.steps[-1] for x in done)
        steps = np.linspace(min(start, end), end, min(_CURVE_POINTS, len(done[0].steps)))
        curves = [np.interp(steps, x.steps, x.curve) for x in done]
        curves += [np.full(len(steps), x.value) for x in self.runs if x.status == "failed"]
        points = [_bootstrapped([x], self.scale) for x in np.transpose(curves)]
        low, high = np.transpose([interval or (x, x) for x, interval in points]).tolist()
        return {"steps": steps.tolist(), "value": [x for x, _ in points], "low": low, "high": high}

    def best(self) -> float:
        return float(
            np.median([rising(x.curve)[-1] if len(x.curve) else x.value for x in self.runs])
        )

    def _steps_to(self, level: float) -> dict[str, Any]:
        """The median over all runs, on curves fitted never to fall; None if it is never."""
        steps = []
        for run in self.runs:
            curve = rising(run.curve)
            k = int(np.searchsorted(curve, level))
            near = slice(max(k - 1, 0), k + 1)
            steps.append(
                np.interp(level, curve[near], run.steps[near]) if k < len(curve) else np.inf
            )
        median = float(np.median(steps))
        return {"steps": median if median < np.inf else None, "never": int(np.isinf(steps).sum())}

    def _search(self) -> dict[str, Any]:
        if len(self.draws) == 1:
            return {}
        means = self.table.mean(1)
        best = self.draws[int(means.argmax())][0].job.trial.layers[-1].values
        return {"search": {"best": best, "expected_best": aggregates.expected_best(means).tolist()}}

    def _analyses(self, levels: Sequence[float]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if maps := [x.analyses["landscape"] for x in self.runs if "landscape" in x.analyses]:
            last = [x["snapshots"][-1]["surfaces"] for x in maps]
            rugged = {k: [x[k]["ruggedness"] for x in last] for k in last[0]}
            shown = {k: last[0]["return"][k] for k in ("values", "mean_error")}
            found["landscape"] = {
                "ruggedness": rugged,
                "radius": maps[0]["request"]["radius"],
                **shown,
            }
        if runs := [x for x in self.runs if "gradients" in x.analyses]:
            rows = [_accuracy(x) for x in runs]
            found["gradients"] = {"runs": rows, "at": [_at_level(rows, level) for level in levels]}
        return found


def _accuracy(run: Outcome) -> list[dict[str, Any]]:
    return [
        {"steps": x["steps"], "value": float(np.interp(x["steps"], run.steps, rising(run.curve)))}
        | {"policy": x["policy"]["cosine"], "critic": x["value"]["cosine"]}
        for x in run.analyses["gradients"]["snapshots"]
    ]


def _at_level(runs: Sequence[Sequence[Mapping[str, Any]]], level: float) -> float | None:
    """The policy's mean cosine, over the runs in which it was resolved on both sides of a level."""
    found = []
    for rows in runs:
        known = np.array([(x["value"], x["policy"]) for x in rows if x["policy"] is not None])
        if len(known) and known[0, 0] <= level <= known[-1, 0]:
            found.append(np.interp(level, *known.T))
    return float(np.mean(found)) if found else None


def _task(cells: Mapping[str, _Cell], floor: float) -> dict[str, Any]:
    bests = [x.best() for x in cells.values() if x.runs]
    top = max(bests, default=floor) - floor
    weakest = min((x - floor for x in bests if x - floor >= top / 4), default=0.0)
    levels = [floor + share * weakest for share in LEVELS]
    levels += [floor + LEVELS[-1] * top] * (LEVELS[-1] * top > weakest)
    return {"levels": levels, "methods": {k: x.summary(levels) for k, x in cells.items()}}


def _improvements(scores: Mapping[str, Sequence[Array]]) -> list[dict[str, Any]]:
    """Among the best methods, each over each that ranks below it."""
    ranked = sorted(scores, key=lambda x: -aggregates.interquartile_mean(np.concatenate(scores[x])))
    return [
        {"method": a, "over": b} | _estimate(*aggregates.improvement(scores[a], scores[b]))
        for i, a in enumerate(ranked[:_MOST_PAIRED])
        for b in ranked[i + 1 : _MOST_PAIRED]
    ]


def _factors(
    factors: Mapping[str, Mapping[str, str]], scores: Mapping[str, Sequence[Array]], scale: Scale
) -> dict[str, Any]:
    """Main effects, where several things are varied: the mean at each level of each."""
    pooled = defaultdict[str, dict[str, list[Array]]](lambda: defaultdict(list))
    for method, own in scores.items():
        for name, level in factors[method].items():
            pooled[name][level] += own
    return {
        name: {
            k: _estimate(*_bootstrapped(x, scale, lambda y: y.mean(-1))) for k, x in levels.items()
        }
        for name, levels in pooled.items()
        if len(pooled) > 1
    }
