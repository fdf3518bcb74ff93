"""How much of a skill survives when a policy may act only through some synergies."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from etude.core.episodes import distinct, play
from etude.core.errors import UsageError
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds
from etude.core.stages import Stage, decoding_stage, last_stage
from etude.core.synergies import Synergies
from etude.core.task import Task, excitation_curve
from etude.numerics.arrays import Array


def can_project(policy: Policy, signal: str) -> bool:
    """Whether the signal lies on the way from observation to action, and not in the body."""
    own = {stage.name for stage in policy.stages} - {"sample"}
    return not policy.actions.discrete and (signal in own or signal == "excitation")


def projected(policy: Policy, synergies: Synergies, task: Task) -> Policy:
    """The policy with the signal replaced by its reconstruction, at every step."""
    encoder = {"weights": synergies.weights}
    if synergies.encoder is not None:
        encoder = encoder | {"encoder": synergies.encoder}
    *network, last = stages = policy.stages
    if synergies.signal not in ("action", "excitation"):
        after = [stage.name for stage in stages].index(synergies.signal) + 1
        back = decoding_stage(synergies.weights, synergies.mean)._replace(name="restored")
        inwards = Stage("encoded", "encode", {}, encoder)
        return replace(policy, stages=(*stages[:after], inwards, back, *stages[after:]))
    actions, weights, mean, curve = policy.actions, synergies.weights, synergies.mean, None
    if synergies.signal == "action":
        weights, mean = weights / actions.half_range, actions.scaled(mean)
    else:
        curve = excitation_curve(task)
        encoder["curve"] = actions.middle[0] + actions.half_range[0] * curve
    through = [last._replace(name="wanted"), Stage("encoded", "encode", {}, encoder)]
    through += [decoding_stage(weights, mean, curve)._replace(name="restored")]
    return replace(policy, stages=(*network, *through, last_stage(actions, False)))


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
        self._ends: dict[str, tuple[float, float]] = {}

    def of(self, policy: Policy, purpose: str, **hooks: Any) -> float:
        seeds = episode_seeds(self.seed, purpose, self.episodes)
        outcomes = play(self.task, policy, seeds, noise=self.noise, **hooks)
        return float(np.mean(outcomes.returns if outcomes.scores is None else outcomes.scores))

    def value(self, synergies: Synergies, purpose: str = "projection", **hooks: Any) -> float:
        """Of the policy through these synergies."""
        return self.of(projected(self.policy, synergies, self.task), purpose, **hooks)

    def ends(self, like: Synergies, purpose: str = "projection") -> tuple[float, float]:
        """The values that count as keeping nothing and everything."""
        if purpose not in self._ends:
            still = replace(like, weights=0 * like.weights, mean=like.spread.mean(0))
            floor = 0.0 if self.task.scored else self.value(still, purpose)
            self._ends[purpose] = floor, self.of(self.policy, purpose)
        return self._ends[purpose]

    def try_out(self, synergies: Synergies) -> float:
        if synergies.count not in self.curve:
            value = self.curve[synergies.count] = self.value(synergies)
            self.say(f"{synergies.count:>3} synergies: {self.measure} {value:.3g}")
        return self.curve[synergies.count]

    def fewest(self, fit: Callable[[int], Synergies], most: int, keep: float) -> int:
        """The lowest count that keeps this share on two sets of episodes, found by bisection."""
        floor, full = self.ends(fit(max(1, most // 4)))
        if full <= floor:
            raise UsageError(
                f"This policy's {self.measure} is {full:.3g}, so it has no skill to keep. Train it "
                "further, or choose the count with --count or --rule variance."
            )

        def confirmed(count: int) -> bool:
            low, high = self.ends(fit(count), "confirmation")
            return self.value(fit(count), "confirmation") >= low + keep * (high - low)

        failing, passing = 0, most
        while passing - failing > 1:
            count = max(1, most // 4) if passing - failing == most else (failing + passing) // 2
            enough = self.try_out(fit(count)) >= floor + keep * (full - floor)
            failing, passing = (failing, count) if enough else (count, passing)
        return next((k for k in range(passing, most) if confirmed(k)), most)

    def verdict(self, synergies: Synergies) -> dict[str, Any]:
        """On episodes that had no part in fitting the synergies or in choosing their count."""
        (floor, full), value = self.ends(synergies, "verdict"), self.value(synergies, "verdict")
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
