"""PILCO's loop: run a trial, model all trials, find a policy on the model.

A trial is run by `with_trial`, or by the user with `policy`. Then `step` learns from it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from etude.core.errors import TrainingError, UsageError
from etude.core.learner import Samples
from etude.core.narrowed import Narrowed
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds, generator
from etude.core.stages import Stage, bounding_stage
from etude.core.trees import Loose
from etude.methods.pilco.layout import Layout, Trial
from etude.methods.pilco.review import costs_met, review
from etude.methods.pilco.search import Lesson
from etude.methods.pilco.settings import MAX_TRANSITIONS
from etude.methods.pilco.system import System
from etude.numerics import feedback
from etude.numerics.arrays import Array

Controller = Callable[[Array], Array]
"""From one row of observations to one of actions. It may remember earlier rows."""

_GRACE = 3
"""Decisions that an aborted trial goes on for, to show the model where it went."""


class State(NamedTuple):
    trials: Loose
    """By number: each one's `data`, and its `review` by the model that came before it."""
    found: Loose
    """The latest search's outcome, the `sight` that it holds for, and its policy's `outlook`."""
    waiting: Loose
    """Not yet learned from: one trial's `data` and `score`; or by number, a rig's `logs`."""


def waiting_records(state: State) -> list[dict[str, Any]]:
    if logs := state.waiting.get("logs"):
        return [logs[str(i)] for i in range(len(logs))]
    return [state.waiting] if state.waiting else []


def trials_of(state: State) -> list[Trial]:
    return [Trial(**state.trials[str(i)]["data"]) for i in range(len(state.trials))]


class Pilco:
    def __init__(
        self, system: System, first: Callable[[], Controller] | None, threads: int
    ) -> None:
        """`first` makes the controller of the first trial, if that is not to be random."""
        self.system, self.task, self.settings = system, system.task, system.settings
        self.first, self.threads = first, threads
        self.metrics = (
            "return",
            *["score"] * self.task.scored,
            "steps",
            "model_error",
            "surprises",
        )
        self._latest: tuple[int, Lesson] | None = None

    def init(self) -> State:
        return State(Loose(), Loose(), Loose())

    def spent(self, state: State) -> int:
        return len(state.trials)

    def with_trial(self, state: State) -> State:
        """Run a trial and leave it waiting, so that it can be saved before it is learned from."""
        trial, score = self.run_trial(state)
        return state._replace(waiting=Loose(data=trial._asdict(), score=np.array(score)))

    def step(self, state: State, progress: float) -> tuple[State, Samples]:
        """Learn from the trials that are waiting."""
        new = waiting_records(state)
        learned, samples = self.tell(state, [Trial(**x["data"]) for x in new])
        for number, record in enumerate(new, len(state.trials)):
            learned.trials[str(number)] |= {x: record[x] for x in record.keys() - {"score"}}
        return learned, samples | {"score": state.waiting.get("score", ())}

    def lesson(self, trials: Sequence[Trial]) -> Lesson:
        """It depends on the trials alone, so it is never saved."""
        if self._latest is None or self._latest[0] != len(trials):
            with jax.enable_x64():
                self._latest = len(trials), Lesson(self.system, trials)
        return self._latest[1]

    def tell(self, state: State, new: Sequence[Trial]) -> tuple[State, Samples]:
        """Learn from more trials. The state that was given is left as it is."""
        earlier, records = trials_of(state), Loose(state.trials)
        trials, rng = [*earlier, *new], generator(self.settings.seed, f"search {len(earlier)}")
        steps = sum(np.isfinite(x.actions[:, 0]).sum() for x in trials)
        self.check_size(trials)
        with jax.enable_x64():
            for trial in new:
                held = (
                    review(self.lesson(earlier), state.found["policy"], trial, rng)
                    if state.found
                    else {}
                )
                if "costs" in held:
                    held["risk"] = state.found["outlook"]["risk"]
                records[str(len(records))] = {"data": trial._asdict(), "review": held}
            if len(Layout(self.system.known, trials).joined(trials).whole.states) < 2:
                return State(records, Loose(), Loose()), {
                    "return": new[-1].rewards.sum(),
                    "steps": steps,
                }
            lesson = self.lesson(trials)
            for number, trial in enumerate(new, len(earlier)):
                if "met" not in (held := records[str(number)]["review"]):
                    held["met"] = costs_met(lesson, trial)
            sight, before = lesson.layout.sight, state.found.get("sight", {})
            alike = all(np.array_equal(x, before.get(name)) for name, x in sight.items())
            found = lesson.search(state.found if alike else {}, rng, self.threads)
            outlook = lesson.forecast(found["policy"], rng)
        last = records[str(len(trials) - 1)]["review"]
        earned = (
            -np.nansum(last["met"]) if np.isnan(new[-1].rewards).all() else new[-1].rewards.sum()
        )
        samples = {"model_error": last.get("error", ()), "surprises": last.get("surprises", ())}
        kept = {"sight": sight, "outlook": {name: outlook[name] for name in ("cost", "risk")}}
        return State(records, Loose(found | kept), Loose()), samples | {
            "return": earned,
            "steps": steps,
        }

    def check_size(self, trials: Sequence[Trial]) -> None:
        if (
            steps := sum(len(x.actions) for x in trials)
        ) > MAX_TRANSITIONS * self.system.known.hold:
            raise UsageError(
                f"The trials come to {steps:,} steps, and PILCO models at most {MAX_TRANSITIONS:,} "
                "decisions. Raise hold, or give fewer."
            )

    def policy(self, state: State) -> Policy:
        own, task = self._own_policy(state), self.task
        if isinstance(task, Narrowed):
            return Policy.on(task.whole, task.widened(own.stages), self.settings.parameters)
        return own

    def _own_policy(self, state: State) -> Policy:
        task, known, actions = self.task, self.system.known, self.task.actions
        if state.found:
            arrays = state.found["policy"] | state.found["sight"]
            how = {"form": self.settings.form, "choices": self.system.choices}
            first = Stage("drive", "pilco", how | {"hold": known.hold, "lag": known.lag}, arrays)
        else:
            first = Stage("drive", "sequence", {}, {"outputs": self._random_actions(state)})
        name = "choice" if actions.whole else "action"
        stages = [first, bounding_stage(name, actions.low, actions.high, squash=False)]
        stages += [Stage("action", "round", {}, {})] * actions.whole
        return Policy.on(task, stages, self.settings.parameters)

    def _random_actions(self, state: State) -> Array:
        system, rng = self.system, generator(self.settings.seed, f"random {len(state.trials)}")
        idle, shape = system.known.idle, (system.decisions, len(system.known.idle))
        drawn = idle + self.settings.vigour * (rng.uniform(-1, 1, shape) - idle)
        if system.choices:
            drawn = rng.choice(np.linspace(-1, 1, system.choices), shape)
        return np.repeat(drawn, system.known.hold, 0).astype("f")

    def run_trial(self, state: State) -> tuple[Trial, Any]:
        """One episode on the task, and its score."""
        task, number, width = self.task, len(state.trials), len(self.system.names)
        control = (
            self.first() if self.first and not number else controller_of(self._own_policy(state))
        )
        row = task.reset(episode_seeds(self.settings.seed, "trials", number + 1)[-1:])
        rows, end = [row[0, :width]], self.system.horizon
        actions, rewards = list[Array](), list[float]()
        while len(actions) < end:
            action = np.clip(control(rows[-1]), task.actions.low, task.actions.high).astype("f")
            if not np.isfinite(action).all():
                raise TrainingError(f"An action of trial {number + 1} is not finite: {action}.")
            step = task.step(action[None])
            if step.valid[0]:
                rows.append(step.reached[0, :width])
                actions.append(task.actions.scaled(action))
                rewards.append(step.reward[0])
            if step.ended[0]:
                break
            trial = _trial(rows, actions, rewards, False) if self.settings.abort else None
            if trial and end == self.system.horizon and self._has_strayed(state, trial):
                end = min(end, len(actions) + _GRACE * self.system.known.hold)
            if trial and self.system.is_unsafe(rows[-1]):
                break
        score = step.score[0] * step.ended[0]
        return _trial(rows, actions, rewards, step.terminated[0], len(action)), score

    def _has_strayed(self, state: State, trial: Trial) -> bool:
        policy = state.found.get("policy", {})
        if not np.any(policy.get("times")) or len(trial.actions) % self.system.known.hold:
            return False
        reached = self.lesson(trials_of(state)).layout.transitions(trial).reached
        features = feedback.embed(np, policy, reached[-1])
        return feedback.familiarity(np, policy, features, len(reached)).sum() < feedback.FAINTEST


def _trial(rows: Any, actions: Any, rewards: Any, terminated: Any, width: int = -1) -> Trial:
    actions = np.array(actions, float).reshape(len(rewards), width)
    return Trial(np.array(rows, float), actions, np.array(rewards, float), np.array(terminated))


def controller_of(policy: Policy) -> Controller:
    memory = policy.reset()

    def control(row: Array) -> Array:
        nonlocal memory
        outputs, memory = policy.trace(row, memory)
        return outputs["action"]

    return control
