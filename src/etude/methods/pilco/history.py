"""What a run of PILCO has to show for itself: entries for result.json, and a Recording."""

from typing import Any

import numpy as np

from etude.core.recording import Recording
from etude.methods.pilco.duplicates import Logged
from etude.methods.pilco.layout import Trial, observed_periods
from etude.methods.pilco.learner import Pilco, State, trials_of, waiting_records
from etude.methods.pilco.review import misfits
from etude.numerics.arrays import Array

_BANDS = ("low", "median", "high")


def _number(value: Any) -> float | None:
    return None if value is None or np.isnan(value) else float(value)


def history(learner: Pilco, state: State) -> dict[str, Any]:
    trials, dt, outlook = trials_of(state), learner.task.dt, state.found.get("outlook", {})
    rows = [_row(learner, state.trials[str(i)]) for i in range(len(trials))]
    steps, cost = sum(row["steps"] for row in rows), outlook.get("cost", np.full(4, np.nan))
    return {
        "steps": steps,
        "interaction_seconds": dt and round(steps * dt, 6),
        "rate": dt and round(1 / dt, 6),
        "return": None,
        "timed": not state.found or bool(np.any(state.found["policy"].get("times"))),
        "next": {
            "cost": _number(cost[3]),
            "cost_interval": [*map(_number, cost[[0, 2]])],
            "risk": _number(outlook.get("risk")) if learner.settings.safe else None,
        },
        "misfits": list(misfits(learner.lesson(trials), trials)) if state.found else [],
        "history": rows,
    }


def _row(learner: Pilco, record: dict[str, Any]) -> dict[str, Any]:
    (trial, _, log), review = Logged.stored(record), record.get("review", {})
    cost, guarded = float(np.nansum(review.get("met", 0))), bool(learner.settings.safe)
    return {
        **({"log": log} if log else {}),
        "steps": int(np.isfinite(trial.actions[:, 0]).sum()),
        "return": -cost if np.isnan(trial.rewards).any() else float(trial.rewards.sum()),
        "cost": cost,
        "model_error": _number(review.get("error")),
        "surprises": _number(review.get("surprises")),
        "risk": _number(review.get("risk")) if guarded else None,
        "left_safe_ranges": bool(learner.system.is_unsafe(trial.observations).any())
        if guarded
        else None,
    }


def recording(learner: Pilco, state: State) -> Recording:
    """The trials, with angles unwrapped in `followed`, and the forecasts as `predicted_low` and so
    on. Forecasts and costs stand in the rows of decisions, with NaN between them."""
    task, hold = learner.task, learner.system.known.hold
    trials = [*trials_of(state), *(Trial(**x["data"]) for x in waiting_records(state))]
    seen, sight = task.observations.names, state.found.get("sight")
    periods = observed_periods(sight) if sight else np.zeros(len(seen))
    parts = []
    for i, trial in enumerate(trials):
        review, steps = state.trials.get(str(i), {}).get("review", {}), len(trial.actions)

        def spread(values: Array | None, width: int, steps: int = steps) -> Array:
            rows = np.full((steps, width), np.nan)
            if values is not None:
                rows[::hold][: len(values)] = values.reshape(len(values), width)[
                    : len(rows[::hold])
                ]
            return rows

        part = {
            "observation": trial.observations[:-1],
            "action": task.actions.middle + task.actions.half_range * trial.actions,
            "reward": trial.rewards[:, None],
            "next_observation": trial.observations[1:],
            "followed": _unwrapped(trial.observations[:-1], periods),
            "cost": spread(review.get("met"), 1),
        }
        for k, band in enumerate(_BANDS):
            for name, key, width in (
                ("predicted", "observations", len(seen)),
                ("cost", "costs", 1),
            ):
                part[f"{name}_{band}"] = spread(review[key][:, k] if key in review else None, width)
        parts.append(part)
    signals = {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
    own = {"action": task.actions.names, "reward": ("reward",)}
    names = {x: own.get(x, ("cost",) if x.startswith("cost") else seen) for x in signals}
    return Recording(signals, names, tuple(len(x.actions) for x in trials), task.name, task.dt)


def _unwrapped(rows: Array, periods: Array) -> Array:
    rows, known = rows.copy(), np.isfinite(rows).all(1)
    for column in np.flatnonzero(periods):
        rows[known, column] = np.unwrap(rows[known, column], period=periods[column])
    return rows
