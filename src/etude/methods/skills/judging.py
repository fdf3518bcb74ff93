"""Evaluating options on Pinball in one compiled loop.

A novice's episode lasts 10,000 steps, so playing it from Python would take most of a run.
"""

import numpy as np

from etude.bodies.pinball import Pinball
from etude.core.episodes import distinct
from etude.core.judge import GoalJudge, Verdict
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds
from etude.numerics.options import desk_for, pinball_episode, tree_of


class PinballJudge(GoalJudge):
    """Its verdicts are those of a GoalJudge."""

    task: Pinball

    def evaluate(self, policy: Policy, final: bool = False) -> Verdict:
        task, stage, played = self.task, policy.stages[0], []
        tree = tree_of(stage.arrays, stage.settings, 4)
        for seed in episode_seeds(
            self.seed, "evaluation", distinct(task, self.eval_episodes, False)
        ):
            task.reset([seed] * task.copies)
            scratch = np.zeros(4), np.zeros(2, np.int64), np.ones(2), desk_for(tree)
            played.append(pinball_episode(tree, task.board, task.balls[0], *scratch, task.horizon))
        earned, steps, score = np.transpose(played)
        metrics = {"eval_return": float(earned.mean()), "eval_score": float(score.mean())}
        return Verdict(
            [-0.0, metrics["eval_score"], metrics["eval_return"]], metrics, int(steps.sum())
        )
