"""Holding a model against what really happened."""

from collections.abc import Iterator, Sequence

import numpy as np

from etude.methods.pilco.layout import Trial
from etude.methods.pilco.objective import costs_of
from etude.methods.pilco.search import Lesson
from etude.numerics.arrays import Array, Weights
from etude.numerics.feedback import act

_SURPRISE = 4.0
"""In the sds that the model expects. A smooth system has about one such error in 15,000."""
_LAGS = 6


def review(lesson: Lesson, policy: Weights, trial: Trial, rng: np.random.Generator) -> Weights:
    """Of a trial that the lesson has not seen: its costs and the model's errors; and the forecast
    from its start, if it followed the policy."""
    steps = lesson.layout.transitions(trial)
    data = steps.whole
    if not len(data.states):
        return {}
    errors, scores = lesson.model.errors(data)
    found = {"error": _rms(errors), "surprises": np.mean(np.abs(scores).max(1) > _SURPRISE)}
    clock = np.arange(len(steps.states))[:, None]
    off = np.abs(act(np, lesson.form.policy, policy, steps.states, clock) - steps.actions)
    follows = lesson.form.choices or np.nanmedian(off) < 0.15
    if follows and np.isfinite(trial.observations[0]).all():
        forecast = lesson.forecast(policy, rng, trial.observations[0])
        found |= {name: forecast[name] for name in ("observations", "costs")}
    return found | {"met": costs_met(lesson, trial)}


def costs_met(lesson: Lesson, trial: Trial) -> Array:
    """The cost of each decision."""
    return costs_of(lesson.objective, lesson.layout.transitions(trial))


def _rms(values: Array) -> Array:
    return np.sqrt(np.mean(np.square(values)))


def misfits(lesson: Lesson, trials: Sequence[Trial]) -> Iterator[str]:
    """In words, what each transition's error, were it held out, shows the model to be missing."""
    layout, model, task = lesson.layout, lesson.model, lesson.system.task
    errors, scores = model.errors()
    if len(errors) < 30:
        return
    names = ["/".join(task.observations.names[i] for i in columns) for columns in layout.columns]
    names += [f"the speed of {names[i]}" for i in layout.sight["differenced"]]
    earlier = _earlier_actions(lesson, trials)
    for name, error, score in zip(
        (names[i] for i in model.drivers), errors.T, scores.T, strict=True
    ):
        fits = [_explained(score.clip(-3, 3), actions) for actions in earlier]
        jolts = (np.abs(error) > 0.3) & (np.abs(score) > _SURPRISE)
        if _rms(error) > 0.1 and max(fits) > 0.1 + 12 / len(error):
            late = (layout.lag + 1 + int(np.argmax(fits))) * layout.known.hold * (task.dt or 1)
            yield (
                f"The model's errors in {name} follow the action of {late:.3g} "
                f"{'s' if task.dt else 'steps'} before. Actions seem to be delayed: set delay."
            )
        elif jolts.sum() >= max(2, 0.005 * len(error)) or _is_spiky(error):
            yield (
                f"The model's errors in {name} are mostly small, but sometimes very large. That is "
                "the mark of contacts or limits, which a Gaussian process fits badly."
            )
        elif _rms(error) > 0.6:
            yield (
                f"The model explains little of how {name} changes. Something that bears on it may "
                "be missing (see speeds_of and delay), or the steps are too short for its noise "
                "(raise hold)."
            )


def _is_spiky(errors: Array) -> bool:
    """Large errors, nearly all in a few steps. A model that has bent to fit them expects them."""
    squares = np.sort(errors**2)
    return bool(_rms(errors) > 0.25 and squares[-len(squares) // 20 :].sum() > 0.8 * squares.sum())


def _explained(values: Array, inputs: Array) -> float:
    inputs = inputs - inputs.mean(0)
    return float(np.var(inputs @ np.linalg.lstsq(inputs, values)[0]) / (np.var(values) + 1e-30))


def _earlier_actions(lesson: Lesson, trials: Sequence[Trial]) -> Array:
    """For each whole transition, the actions from before those that the model sees."""
    layout, found = lesson.layout, []
    for steps in map(layout.transitions, trials):
        rows = np.flatnonzero(np.isfinite(np.hstack(steps[:3])).all(1))
        padded = np.pad(np.nan_to_num(steps.actions), [(layout.lag + _LAGS, 0), (0, 0)])
        found.append([padded[rows + _LAGS - k] for k in range(1, _LAGS + 1)])
    return np.concatenate(found, 1)
