"""Judge: scores a run's policies on a task of its own, which training never touches."""

from typing import Any, NamedTuple

from etude.core.episodes import Outcomes, distinct, play
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds
from etude.core.settings import RunSettings
from etude.core.task import Task


class Verdict(NamedTuple):
    rank: list[float]
    """Greater is better. A policy that breaks the simulation never outranks one that does not."""
    metrics: dict[str, float]
    steps: int


class Judge:
    """Each purpose has its own episodes, so that no choice is scored on those that made it."""

    def __init__(self, task: Task, settings: RunSettings) -> None:
        self.task, self.settings = task, settings
        self.metrics = ("eval_return", *["eval_score"] * task.scored)

    def evaluate(self, policy: Policy, final: bool = False) -> Verdict:
        """During the run; or, if `final`, in the play-off at its end."""
        purpose, times = ("play-off", 4) if final else ("evaluation", 1)
        episodes, noise = times * self.settings.eval_episodes, self.settings.eval_noise
        outcomes = self._play(policy, purpose, episodes, noise)
        earned = float(outcomes.returns.mean())
        score = 0.0 if outcomes.scores is None else float(outcomes.scores.mean())
        rank = [-float(outcomes.diverged.sum()), score, earned]
        metrics = dict(zip(self.metrics, (earned, score), strict=False))
        return Verdict(rank, metrics, int(outcomes.lengths.sum()))

    def test(self, policy: Policy) -> dict[str, Any]:
        """The figures for result.json."""
        episodes, noise = self.settings.test_episodes, self.settings.eval_noise
        result = self._play(policy, "test", episodes, 0.0).summary()
        if noise:
            result["with_noise"] = self._play(policy, "test", episodes, noise).summary()
        return result

    def _play(self, policy: Policy, purpose: str, episodes: int, noise: float) -> Outcomes:
        seeds = episode_seeds(self.settings.seed, purpose, distinct(self.task, episodes, noise > 0))
        return play(self.task, policy, seeds, noise=noise)
