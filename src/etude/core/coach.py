"""Coach: the driver of a learner that practises on a task, which is changed as it improves."""

import time
from typing import Any

from etude.core.curriculum import Curriculum
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.judge import Judge
from etude.core.learner import Practiser, Samples
from etude.core.policy import Policy
from etude.core.run import Run
from etude.core.settings import RunSettings


class Coach(Driver):
    """The curriculum's task is the one that the learner steps. The judge has another."""

    settings: RunSettings
    learner: Practiser
    judge: Judge

    def __init__(
        self,
        run: Run,
        settings: RunSettings,
        learner: Practiser,
        judge: Judge,
        started: float,
        curriculum: Curriculum,
    ) -> None:
        self.curriculum, self.task = curriculum, curriculum.task
        super().__init__(run, settings, learner, judge, started)
        self.columns += ["stage"] * bool(settings.curriculum)

    def result(self) -> dict[str, Any]:
        stages = {"stages_began": self.ledger.standing.began} if self.settings.curriculum else {}
        return super().result() | stages

    def advance(self, *arguments: Any, **options: Any) -> None:
        self.task.practise(self.progress() < self.settings.practice)
        super().advance(*arguments, **options)

    def _save_in_passing(self) -> None:
        self.save()

    def _coach(self, before: int, samples: Samples) -> tuple[dict[str, float], bool]:
        notes: dict[str, float] = {"stage": len(self.ledger.standing.began)}
        return notes, self.curriculum.advance(self.ledger.standing, before, self.spent, samples)

    def _snapshot(self) -> Policy:
        policy = self.skill()
        policy.save(self.run.snapshot_file(self.spent), self.learner.critic(self.state))
        return policy

    def _rank(self, rank: list[float]) -> None:
        if "eval_score" not in self.columns:  # a run goes on ranking by what it has logged
            rank[1] = 0.0
        super()._rank(rank)
        entrants = sorted([*self.ledger.finalists, [rank, self.spent]], reverse=True)
        self.ledger.finalists = entrants[: self.settings.finalists]

    def _conclude(self) -> None:
        """The best of many short evaluations is often only the luckiest, so try the best again."""
        if self.settings.finalists == 1:
            return
        ledger, snapshots, results = self.ledger, self.run.snapshots, []
        for rank, step in ledger.finalists:
            if step in snapshots:
                again = self.judge.evaluate(Policy.load(snapshots[step]), final=True)
                results.append((rank[0] + again.rank[0], again.rank[1:], step, rank))
                ledger.evaluation_steps += again.steps
        if results:
            ledger.best, ledger.best_rank = max(results)[2:]
        ledger.seconds = time.monotonic() - self.origin

    def _tree(self) -> dict[str, Any]:
        return super()._tree() | {"task": self.task.save()}

    def _restore(self) -> dict[str, Any]:
        tree, stages = super()._restore(), len(self.ledger.standing.began)
        if stages > len(self.curriculum.values):
            raise UsageError(f"{self.run.config_file} has lost stages that the run has passed.")
        self.curriculum.enter(stages - 1)
        if tree["task"] is None:
            self.state = self.learner.restart_episodes(self.state)
        else:
            self.task.restore(tree["task"])
        return tree
