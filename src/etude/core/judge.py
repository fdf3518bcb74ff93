"""Judge: scores a run's policies on a task of its own, which training never touches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from etude.core.episodes import Outcomes, distinct, play
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds
from etude.core.task import Task


class Verdict(NamedTuple):
    rank: list[float]
    """Greater is better. Without one, the run keeps its latest skill."""
    metrics: dict[str, float]
    steps: int


class Examiner(Protocol):
    """What the driver needs to measure a skill."""

    @property
    def metrics(self) -> tuple[str, ...]: ...

    def evaluate(self, skill: Any, /) -> Verdict:
        """During the run."""

    def test(self, skill: Any, /) -> dict[str, Any]:
        """The figures for result.json."""


class Unexamined:
    """For a skill that cannot be tried without spending real interaction."""

    metrics = ()

    def evaluate(self, skill: Any) -> Verdict:
        return Verdict([], {}, 0)

    def test(self, skill: Any) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Judge:
    """Each purpose has its own episodes, so that no choice is scored on those that made it."""

    task: Task
    seed: int
    eval_episodes: int
    test_episodes: int
    noise: float = 0.0
    chooses: bool = True
    """Whether evaluations may pick the policy. If interaction is what is counted, they may not."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("eval_return", *["eval_score"] * self.task.scored)

    def evaluate(self, policy: Policy, final: bool = False) -> Verdict:
        """If `final`, in the play-off. Policies that break the simulation rank last."""
        purpose, times = ("play-off", 4) if final else ("evaluation", 1)
        outcomes = self._play(policy, purpose, times * self.eval_episodes, self.noise)
        earned = float(outcomes.returns.mean())
        score = 0.0 if outcomes.scores is None else float(outcomes.scores.mean())
        rank = [-float(outcomes.diverged.sum()), score, earned]
        metrics = dict(zip(self.metrics, (earned, score), strict=False))
        return Verdict(rank * self.chooses, metrics, int(outcomes.lengths.sum()))

    def test(self, policy: Policy) -> dict[str, Any]:
        episodes, noise = self.test_episodes, self.noise
        result = self._play(policy, "test", episodes, 0.0).details()
        if noise:
            result["with_noise"] = self._play(policy, "test", episodes, noise).summary()
        return result

    def _play(self, policy: Policy, purpose: str, episodes: int, noise: float) -> Outcomes:
        seeds = episode_seeds(self.seed, purpose, distinct(self.task, episodes, noise > 0))
        return play(self.task, policy, seeds, noise=noise)


@dataclass(frozen=True)
class GoalJudge(Judge):
    """On a task without a score of its own, an episode scores by terminating at the goal.

    Its return alone might be better served by dawdling, or by failing at once.
    """

    is_goal: Callable[[float], bool] = bool
    """Of an episode's last reward."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("eval_return", "eval_score")

    def _play(self, policy: Policy, purpose: str, episodes: int, noise: float) -> Outcomes:
        found = super()._play(policy, purpose, episodes, noise)
        won = found.terminated & np.array([self.is_goal(x) for x in found.last_rewards])
        return (
            found._replace(scores=1.0 * won, binary_score=True) if found.scores is None else found
        )
