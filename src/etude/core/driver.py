"""The one loop over a learner: budget, log, evaluation, checkpoints and stopping."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from etude.core.checkpoint import load_checkpoint, save_checkpoint
from etude.core.curriculum import Curriculum, Standing
from etude.core.errors import UsageError
from etude.core.interrupts import deferred_signals
from etude.core.judge import Judge
from etude.core.learner import Learner, Samples
from etude.core.policy import Policy
from etude.core.run import Run
from etude.core.settings import RunSettings
from etude.core.task import Task

LOG_ROWS = 200
"""metrics.csv gets about this many rows at most, however long the run."""


@dataclass
class Ledger:
    """The driver's own share of a checkpoint."""

    seconds: float = 0.0
    metrics_bytes: int = 0
    sums: dict[str, list[float]] = field(default_factory=dict)
    """Total and count of each metric since the last row."""
    evaluation_steps: int = 0
    best: int = 0
    """The step of the best snapshot."""
    best_rank: list[float] = field(default_factory=list)
    finalists: list[Any] = field(default_factory=list)
    """The rank and step of each of the best snapshots, best first."""
    standing: Standing = field(default_factory=Standing)


class Status(NamedTuple):
    """What a progress display is told with each row of the log."""

    progress: float
    spent: int
    unit: str
    row: dict[str, float]
    new_stage: bool


class Driver:
    """Takes a learner from the run's checkpoint, or from nothing, to the end of its budget.

    The curriculum's task is the one that the learner steps. `judge` is another, for evaluation.
    `started` is the `time.monotonic()` from which this sitting's seconds count.
    """

    def __init__(
        self,
        run: Run,
        settings: RunSettings,
        learner: Learner,
        curriculum: Curriculum,
        judge: Task,
        started: float,
    ) -> None:
        self.run, self.settings, self.learner = run, settings, learner
        self.curriculum, self.task = curriculum, curriculum.task
        self.judge = Judge(judge, settings)
        self.columns = [learner.unit, "seconds", *learner.metrics, *self.judge.metrics]
        self.columns += ["stage"] * bool(settings.curriculum)
        self.state, self.ledger = learner.init(), Ledger()
        if run.checkpoint_file.exists():
            self._restore()
        elif run.policy_file.exists() or max(run.snapshots, default=0) > 0:
            raise UsageError(
                f"{run.checkpoint_file} is missing, and starting again would overwrite what the "
                "run learned. Restore the file, or train into a new folder."
            )
        self.origin = started - self.ledger.seconds
        self.saved_at = time.monotonic()

    @property
    def spent(self) -> int:
        return self.learner.spent(self.state)

    def progress(self) -> float:
        """The share used of whichever budget is nearer its end."""
        steps, minutes = self.settings.steps, self.settings.minutes
        by_time = self.ledger.seconds / (60 * minutes) if minutes else 0.0
        return min(1.0, max(self.spent / steps if steps else 0.0, by_time))

    def train(self, show: Callable[[Status], None], until: float = math.inf) -> None:
        """Spend the budget, or as much as time allows. `until` is by `time.monotonic()`.

        On Ctrl-C or SIGTERM, save and then let the signal take effect.
        """
        with deferred_signals() as signals:
            self._prepare_folder()
            while self.progress() < 1 and not signals:
                self._advance(show)
                if time.monotonic() > until:
                    break
            self._save()

    def result(self) -> dict[str, Any]:
        """Score the best snapshot on episodes that had no part in choosing it."""
        stages = {"stages_began": self.ledger.standing.began} if self.settings.curriculum else {}
        return {
            self.learner.unit: self.spent,
            "seconds": round(self.ledger.seconds, 3),
            **self.judge.test(self.run.policy),
            "best_at": self.ledger.best,
            "evaluation_steps": self.ledger.evaluation_steps,
            **stages,
        }

    def _advance(self, show: Callable[[Status], None]) -> None:
        before, spent = self.progress(), self.spent
        self.task.practise(before < self.settings.practice)
        self.state, samples = self.learner.step(self.state, before)
        self._accumulate(samples)
        stage = len(self.ledger.standing.began)
        passed = self.curriculum.advance(self.ledger.standing, spent, self.spent, samples)
        self.ledger.seconds = time.monotonic() - self.origin
        now = self.progress()

        def crossed(marks: int) -> bool:
            return int(now * marks) > int(before * marks)

        evaluating = crossed(self.settings.evaluations)
        if evaluating or passed or crossed(LOG_ROWS):
            row = self._log({"stage": stage} | (self._evaluate() if evaluating else {}))
            show(Status(now, self.spent, self.learner.unit, row, passed))
        if now == 1 and self.settings.finalists > 1:
            self._play_off()
        if evaluating or time.monotonic() - self.saved_at >= self.settings.checkpoint_seconds:
            self._save()

    def _accumulate(self, samples: Samples) -> None:
        for name, values in samples.items():
            total, count = self.ledger.sums.get(name, (0.0, 0))
            self.ledger.sums[name] = [total + float(np.sum(values)), count + np.size(values)]

    def _log(self, extra: dict[str, float]) -> dict[str, float]:
        means = {name: total / count for name, (total, count) in self.ledger.sums.items() if count}
        row = {"seconds": self.ledger.seconds} | means | extra
        cells = [f"{row[name]:.6g}" if name in row else "" for name in self.columns[1:]]
        self.ledger.metrics_bytes = self.run.append_metrics([self.spent, *cells])
        self.ledger.sums = {}
        return row

    def _policy(self) -> Policy:
        """The learner's, for the task as it was given, whatever training has made of it."""
        defaults = {name: parameter.default for name, parameter in self.task.declared.items()}
        parameters = defaults | self.settings.parameters
        return replace(self.learner.policy(self.state), parameters=parameters)

    def _snapshot(self) -> Policy:
        policy = self._policy()
        policy.save(self.run.snapshot_file(self.spent), self.learner.critic(self.state))
        return policy

    def _evaluate(self) -> dict[str, float]:
        ledger, (rank, metrics, steps) = self.ledger, self.judge.evaluate(self._snapshot())
        if "eval_score" not in self.columns:  # a run goes on ranking by what it has logged
            rank[1] = 0.0
        if rank >= ledger.best_rank:
            ledger.best, ledger.best_rank = self.spent, rank
        entrants = sorted([*ledger.finalists, [rank, self.spent]], reverse=True)
        ledger.finalists = entrants[: self.settings.finalists]
        ledger.evaluation_steps += steps
        return metrics

    def _play_off(self) -> None:
        """The best of many short evaluations is often only the luckiest, so try the best again."""
        ledger, snapshots, results = self.ledger, self.run.snapshots, []
        for rank, step in ledger.finalists:
            if step in snapshots:
                again = self.judge.evaluate(Policy.load(snapshots[step]), final=True)
                results.append((rank[0] + again.rank[0], again.rank[1:], step, rank))
                ledger.evaluation_steps += again.steps
        if results:
            ledger.best, ledger.best_rank = max(results)[2:]
        ledger.seconds = time.monotonic() - self.origin

    def _prepare_folder(self) -> None:
        self.run.rewind(self.spent, self.ledger.metrics_bytes)
        if self.run.metrics_file.exists() and self.run.metrics_file.stat().st_size:
            self.columns = self.run.columns
        else:
            self.ledger.metrics_bytes = self.run.append_metrics(self.columns)
        if not self.run.checkpoint_file.exists():
            self._snapshot()
            self._save()
        if self.progress() < 1:
            self.run.result_file.unlink(missing_ok=True)

    def _tree(self) -> dict[str, Any]:
        return {"learner": self.state, "task": self.task.save()}

    def _save(self) -> None:
        save_checkpoint(self.run.checkpoint_file, self._tree(), asdict(self.ledger))
        best = self.run.snapshot_file(self.ledger.best)
        if not self.ledger.best_rank:  # nothing has been evaluated yet
            self._policy().save(self.run.policy_file)
        elif best.exists():  # snapshots may have been deleted to save space
            Policy.load(best).save(self.run.policy_file)
        self.saved_at = time.monotonic()

    def _restore(self) -> None:
        tree, ledger = load_checkpoint(self.run.checkpoint_file, self._tree())
        standing = Standing(**ledger.pop("standing", {}))
        self.state, self.ledger = tree["learner"], Ledger(**ledger, standing=standing)
        if len(standing.began) > len(self.curriculum.values):
            raise UsageError(f"{self.run.config_file} has lost stages that the run has passed.")
        self.curriculum.enter(len(standing.began) - 1)
        if tree["task"] is None:
            self.state = self.learner.restart_episodes(self.state)
        else:
            self.task.restore(tree["task"])
