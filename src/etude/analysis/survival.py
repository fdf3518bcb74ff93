"""How much of a skill survives when a policy may act only through some synergies."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from etude.core.decoding import action_stages, layer_stages
from etude.core.episodes import distinct, play, record
from etude.core.errors import UsageError
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.seeds import episode_seeds
from etude.core.stages import last_stage, needs_task
from etude.core.synergies import Synergies
from etude.core.task import Task
from etude.numerics.arrays import Array

ROUNDS = 4
"""The most times over that a trial's episodes are played to settle one question."""


def can_project(policy: Policy, signal: str) -> bool:
    """Whether the signal lies on the way from observation to action, and not in the body."""
    own = {stage.name for stage in policy.stages} - {"sample"}
    plain = not (policy.actions.discrete or needs_task(policy.stages))
    return plain and (signal in own or signal == "excitation")


def projected(policy: Policy, synergies: Synergies, task: Task) -> Policy:
    """The policy with the signal replaced by its reconstruction, at every step."""
    *network, last = stages = policy.stages
    if synergies.signal in ("action", "excitation"):
        encoder, decoder = action_stages(synergies, task)
        before, after = [*network, last._replace(name="wanted")], [last_stage(task.actions, False)]
    else:
        encoder, decoder = layer_stages(synergies)
        place = [stage.name for stage in stages].index(synergies.signal) + 1
        before, after = list(stages[:place]), list(stages[place:])
    return replace(policy, stages=(*before, encoder, decoder._replace(name="restored"), *after))


class Trial:
    """Plays a policy and its projections on the same episodes.

    The measure is the task's score. Where it has none, it is the return, and what is kept of that
    is counted from the return with no synergies at all: the signal held at its mean.
    """

    def __init__(self, task: Task, policy: Policy, episodes: int, noise: float, seed: int) -> None:
        self.task, self.policy, self.noise, self.seed = task, policy, noise, seed
        self.episodes = distinct(task, episodes, noise > 0)
        self.measure = "score" if task.scored else "return"
        self.curve: dict[int, float] = {}
        self.say: Callable[[str], None] = lambda text: None
        """Is told of progress."""
        self._ends: tuple[float, float] | None = None

    def record(self, policy: Policy) -> Recording:
        seeds = episode_seeds(self.seed, "recording", self.episodes)
        return record(self.task, policy, seeds, noise=self.noise)

    def each(self, policy: Policy, purpose: str, **hooks: Any) -> Array:
        """The value of each episode."""
        seeds = episode_seeds(self.seed, purpose, self.episodes)
        outcomes = play(self.task, policy, seeds, noise=self.noise, **hooks)
        return outcomes.returns if outcomes.scores is None else outcomes.scores

    def value(self, synergies: Synergies, purpose: str, **hooks: Any) -> float:
        """Of the policy through these synergies."""
        policy = projected(self.policy, synergies, self.task)
        return float(self.each(policy, purpose, **hooks).mean())

    def _until(self, policy: Policy, clear: Callable[[float, float], bool]) -> float:
        """The mean over as many rounds of episodes as make clear(mean, standard error) true."""
        values = np.empty(0)
        for i in range(ROUNDS):
            values = np.append(values, self.each(policy, f"round {i}"))
            if clear(values.mean(), values.std() / np.sqrt(len(values))):
                break
        return float(values.mean())

    def _floor(self, like: Synergies, purpose: str) -> float:
        if self.task.scored:
            return 0.0
        return self.value(
            replace(like, weights=0 * like.weights, mean=like.spread.mean(0)), purpose
        )

    def bar(self, like: Synergies, keep: float) -> float:
        """The value that keeps this share of the skill."""
        if self._ends is None:
            floor = self._floor(like, "round 0")
            self._ends = (
                floor,
                self._until(self.policy, lambda x, error: error <= (x - floor) / 100),
            )
        return self._ends[0] + keep * (self._ends[1] - self._ends[0])

    def try_out(self, synergies: Synergies, bar: float | None = None) -> float:
        """With a bar, play on until it is clear on which side the value lies."""

        def clear(mean: float, error: float) -> bool:
            return bar is None or abs(mean - bar) >= 2 * error

        if synergies.count not in self.curve:
            value = self._until(projected(self.policy, synergies, self.task), clear)
            self.curve[synergies.count] = value
            self.say(f"{synergies.count:>3} synergies: {self.measure} {value:.3g}")
        return self.curve[synergies.count]

    def fewest(self, fit: Callable[[int], Synergies], most: int, keep: float) -> int:
        """The lowest count found to keep this share: up a ladder, then by bisection.

        More synergies do not always score more, so a search from the top can be led far astray.
        """
        failing, count = 0, max(1, round(most / 8))
        bar = self.bar(fit(count), keep)
        if bar <= self.bar(fit(count), 0):
            raise UsageError(
                f"This policy's {self.measure} is {self.bar(fit(count), 1):.3g}, so it has no "
                "skill to keep. Train it further, or give --count or --method pca."
            )
        while count < most and self.try_out(fit(count), bar) < bar:
            failing, count = count, min(most, math.ceil(1.4 * count))
        while count - failing > 1:
            middle = (failing + count) // 2
            enough = self.try_out(fit(middle), bar) >= bar
            failing, count = (failing, middle) if enough else (middle, count)
        return count

    def verdict(self, synergies: Synergies) -> dict[str, Any]:
        """On episodes that had no part in fitting the synergies or in choosing their count."""
        floor, value = self._floor(synergies, "verdict"), self.value(synergies, "verdict")
        full = float(self.each(self.policy, "verdict").mean())
        return {
            "measure": self.measure,
            "projected": value,
            "unprojected": full,
            "kept": (value - floor) / (full - floor) if full > floor else None,
            "episodes": self.episodes,
            "noise": self.noise,
            "curve": sorted(self.curve.items()),
        }


def rehearse(trial: Trial, synergies: Synergies) -> tuple[float, Array, Array]:
    """The projected policy's value, the states that it reaches, and the actions wanted in them."""
    seen, wanted = [], []

    def keep(signals: Any, episode: Array) -> None:
        seen.append(signals["observation"].values[episode >= 0])
        wanted.append(signals["wanted"].values[episode >= 0])

    value = trial.value(synergies, "rehearsal", watch=keep)
    return value, np.concatenate(seen), np.concatenate(wanted)
