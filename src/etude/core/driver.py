"""The one loop over a learner: budget, log, evaluation, checkpoints and stopping."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from etude.core.board import Board
from etude.core.checkpoint import load_checkpoint, save_checkpoint
from etude.core.curriculum import Standing
from etude.core.errors import UsageError
from etude.core.interrupts import deferred_signals, stop_requested
from etude.core.judge import Examiner
from etude.core.learner import Learner, Samples
from etude.core.policy import Policy
from etude.core.run import Run
from etude.core.settings import LearnerSettings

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

    `started` is the `time.monotonic()` from which this sitting's seconds count.
    """

    def __init__(
        self,
        run: Run,
        settings: LearnerSettings,
        learner: Learner,
        judge: Examiner,
        started: float,
    ) -> None:
        self.run, self.settings, self.learner, self.judge = run, settings, learner, judge
        self.skill_file = run.path / f"{settings.skill}.safetensors"
        self.columns = [settings.unit, "seconds", *learner.metrics, *judge.metrics]
        self.state, self.ledger = learner.init(), Ledger()
        self.board = Board(run.path / "tensorboard") if settings.tensorboard else None
        if run.checkpoint_file.exists():
            self._restore()
        elif self.skill_file.exists() or max(run.snapshots, default=0) > 0:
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
        budget, minutes = self.settings.budget, self.settings.minutes
        by_time = self.ledger.seconds / (60 * minutes) if minutes else 0.0
        return min(1.0, max(self.spent / budget if budget else 0.0, by_time))

    def train(self, show: Callable[[Status], None], until: float = math.inf) -> None:
        """Spend the budget, or as much as time allows. `until` is by `time.monotonic()`.

        On Ctrl-C or a stop signal, save and then let the signal take effect.
        """
        going = True
        while going:  # again, if the program's own handler of a signal lets it go on
            with deferred_signals():
                self.prepare_folder()
                while (going := going and self.progress() < 1) and not stop_requested():
                    self.advance(self.learner.step, show)
                    going = time.monotonic() <= until
                self.save()

    def result(self) -> dict[str, Any]:
        """Score the skill that is kept, on trials that had no part in choosing it."""
        return {
            self.settings.unit: self.spent,
            "seconds": round(self.ledger.seconds, 3),
            **self.judge.test(self.run.policy if self.ledger.best_rank else self.skill()),
            "best_at": self.ledger.best,
            "evaluation_steps": self.ledger.evaluation_steps,
        }

    def advance(
        self,
        step: Callable[[Any, float], tuple[Any, Samples]],
        show: Callable[[Status], None],
        evaluating: bool = False,
    ) -> None:
        """Take the learner's own step; or one in which it is told what the user has done."""
        before, spent = self.progress(), self.spent
        self.state, samples = step(self.state, before)
        self.accumulate(samples)
        notes, passed = self._coach(spent, samples)
        self.ledger.seconds = time.monotonic() - self.origin
        now = self.progress()

        def crossed(marks: int) -> bool:
            return int(now * marks + 1e-9) > int(before * marks + 1e-9)

        evaluating |= crossed(self.settings.evaluations)
        if evaluating or passed or crossed(LOG_ROWS):
            row = self._log(notes | (self._evaluate() if evaluating else {}))
            show(Status(now, self.spent, self.settings.unit, row, passed))
        if now == 1:
            self._conclude()
        if evaluating:
            self.save()
        elif time.monotonic() - self.saved_at >= self.settings.checkpoint_seconds:
            self._save_in_passing()

    def _save_in_passing(self) -> None:
        """Not the skill, which may take a whole fit to make."""
        self.checkpoint()

    def _coach(self, before: int, samples: Samples) -> tuple[dict[str, float], bool]:
        """After a step: more for the log, and whether a new stage has begun."""
        return {}, False

    def _conclude(self) -> None:
        """After the last step."""

    def accumulate(self, samples: Samples) -> None:
        """Add measurements to the next row of the log."""
        for name, values in samples.items():
            total, count = self.ledger.sums.get(name, (0.0, 0))
            self.ledger.sums[name] = [total + float(np.sum(values)), count + np.size(values)]

    def _log(self, extra: dict[str, float]) -> dict[str, float]:
        means = {name: total / count for name, (total, count) in self.ledger.sums.items() if count}
        row = {"seconds": self.ledger.seconds} | means | extra
        cells = [f"{row[name]:.6g}" if name in row else "" for name in self.columns[1:]]
        self.ledger.metrics_bytes = self.run.append_metrics([self.spent, *cells])
        self.ledger.sums = {}
        if self.board:
            self.board.add(self.spent, {x: row[x] for x in self.columns[1:] if x in row})
        return row

    def skill(self) -> Any:
        return self.learner.policy(self.state)

    def _snapshot(self) -> Any:
        (skill := self.skill()).save(self.run.snapshot_file(self.spent))
        return skill

    def _evaluate(self) -> dict[str, float]:
        rank, metrics, steps = self.judge.evaluate(self._snapshot())
        self._rank(rank)
        self.ledger.evaluation_steps += steps
        return metrics

    def _rank(self, rank: list[float]) -> None:
        if rank >= self.ledger.best_rank:
            self.ledger.best, self.ledger.best_rank = self.spent, rank

    def prepare_folder(self) -> None:
        self.run.rewind(self.spent, self.ledger.metrics_bytes)
        if self.run.metrics_file.exists() and self.run.metrics_file.stat().st_size:
            self.columns = self.run.columns
        else:
            self.ledger.metrics_bytes = self.run.append_metrics(self.columns)
        if self.board:
            self.board.begin(self.run.metrics)
        if not self.run.checkpoint_file.exists():
            self._snapshot()
            self.save()
        if self.progress() < 1:
            self.run.result_file.unlink(missing_ok=True)

    def _tree(self) -> dict[str, Any]:
        return {"learner": self.state}

    def checkpoint(self) -> None:
        save_checkpoint(self.run.checkpoint_file, self._tree(), asdict(self.ledger))
        self.saved_at = time.monotonic()

    def save(self) -> None:
        """The checkpoint, and the skill that is kept."""
        self.checkpoint()
        best = self.run.snapshot_file(self.ledger.best)
        if not self.ledger.best_rank:
            self.skill().save(self.skill_file)
        elif best.exists():  # snapshots may have been deleted to save space
            Policy.load(best).save(self.skill_file)

    def _restore(self) -> dict[str, Any]:
        tree, ledger = load_checkpoint(self.run.checkpoint_file, self._tree())
        standing = Standing(**ledger.pop("standing", {}))
        self.state, self.ledger = tree["learner"], Ledger(**ledger, standing=standing)
        return tree
