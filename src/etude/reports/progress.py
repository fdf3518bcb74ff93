"""Progress on standard error: a bar on a terminal, and a line for each evaluation anywhere."""

import datetime
import sys
from contextlib import suppress
from typing import Any, Self

import rich.progress
from rich.console import Console

from etude.core.driver import Status


class _Stderr:
    """Standard error, dropping what cannot be written. A closed terminal must not end a run."""

    def write(self, text: str) -> None:
        with suppress(OSError):
            self.stream.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self.stream.flush()

    @property
    def stream(self) -> Any:
        """Rich puts a proxy in sys.stderr while a bar is shown."""
        return getattr(sys.stderr, "rich_proxied_file", sys.stderr)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class Progress:
    def __init__(self, title: str, quiet: bool) -> None:
        stream: Any = _Stderr()
        self.console = Console(file=stream, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[news]}"),
            console=self.console,
            disable=quiet or not self.console.is_terminal,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self.job = self.bar.add_task(title, total=1.0, news="starting")
        self.first: Status | None = None
        self.latest = ""

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.live.stop()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def show(self, status: Status) -> None:
        row, first = status.row, self.first or status
        self.first = first
        if "return" in row:
            self.latest = f"return {row['return']:,.1f}  "
        left = ""
        if status.progress > first.progress:
            pace = (row["seconds"] - first.row["seconds"]) / (status.progress - first.progress)
            left = f"{datetime.timedelta(seconds=round(pace * (1 - status.progress)))} left"
        news = f"{status.progress:4.0%}  {self.latest}{left}"
        self.bar.update(self.job, completed=status.progress, news=news)
        where = f"{status.progress:4.0%} {status.spent:>12,} {status.unit}"
        if status.new_stage:
            self.say(f"{where}  stage {row['stage']} of the curriculum is over")
        if "eval_error" in row:
            self.say(f"{where}  error {row['eval_error']:.3g}  {left}")
        elif "eval_return" in row:
            score = f"  score {row['eval_score']:.2f}" if "eval_score" in row else ""
            self.say(f"{where}  evaluation return {row['eval_return']:,.1f}{score}  {left}")
