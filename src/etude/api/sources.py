"""From what a user gives `synergies` to a signal: a policy, a recording, a table or an array."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from etude.analysis import emg, signals
from etude.analysis.signals import Series, from_recording
from etude.analysis.survival import Trial
from etude.api.playing import EXPERTS, PolicySource, load, set_up
from etude.api.recordings import recording_in
from etude.core.contents import content_of, is_tabular, read_array
from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, kind_of, nearby
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.settings import checked
from etude.core.synergies import MUSCLE_SIGNALS, Synergies

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource
    from etude.core.tables import Table

SignalSource: TypeAlias = PolicySource | Recording | Synergies | np.ndarray
_FEWEST_EPISODES = 12
_TABLE_SIGNALS = ("action", "excitation", "activation", "position", "velocity")


def opened(
    source: SignalSource, sheet: str | None = None, as_table: bool = False
) -> "Policy | Recording | Synergies | np.ndarray | Table":
    """What the source holds. With `as_table`, a recording in a table is left as that table."""
    if isinstance(source, str | os.PathLike) and is_tabular(source):
        from etude.core.recording_table import holds_recording, read_recording
        from etude.core.tables import Table

        table = Table(Path(source), sheet)
        return read_recording(table) if holds_recording(table) and not as_table else table
    source = recording_in(source)
    if isinstance(source, Policy | Recording | Synergies | np.ndarray):
        return source
    if not isinstance(source, str | os.PathLike):
        try:
            return np.asarray(source, float)
        except (TypeError, ValueError) as error:
            raise UsageError(f"The source is not a table of numbers: {error}") from error
    path = Path(source)
    if path.is_dir() or kind_of(path) == "policy" or (source in EXPERTS and not path.exists()):
        return load(source)
    if not path.exists():
        raise UsageError(
            f"{path} does not exist. Give a table, a recording, a synergy file, a run, a policy "
            f"file or a shipped expert: {', '.join(EXPERTS)}. {nearby(path)}"
        )
    if kind_of(path) == "synergies":
        return Synergies.load(path)
    if content_of(path) == "archive":
        raise UsageError(
            f"{path} is an archive, or a workbook that was cut short. If it is a checkpoint, use "
            "`etude import` first."
        )
    return read_array(path) if content_of(path) == "array" else Recording.load(path)


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    by: str | None = None
    raw: bool = False
    filter: bool = True
    rate: float | None = None
    cycles: PathLike | None = None

    def given(self) -> list[str]:
        return [name for name, x in vars(self).items() if x is not getattr(TableOptions, name)]

    def read(self, held: "Table | np.ndarray", signal: str, columns: Sequence[str]) -> Series:
        if self.by and self.cycles:
            raise UsageError("Cycles belong to one trial. Give by or cycles, not both.")
        if self.raw and not self.filter:
            raise UsageError("raw asks for the filters that no-filter forbids. Give one of them.")
        if not isinstance(held, np.ndarray):
            series = signals.from_table(held, signal, columns, self.by)
        elif self.by or columns:
            raise UsageError("An array has no named columns. Leave by and columns unset.")
        else:
            series = signals.from_array(held, signal)
        if self.rate is not None:
            series = replace(series, dt=1 / checked("rate", self.rate, float, 0, 1e6, strict=True))
        if self.raw or (self.filter and signal in MUSCLE_SIGNALS and series.is_emg is not False):
            series = emg.prepared(series, self.raw, bool(columns))
        return self._over_cycles(series, Path(self.cycles)) if self.cycles else series

    def _over_cycles(self, series: Series, path: Path) -> Series:
        from etude.core.tables import Table

        table = Table(path)
        numbering = np.arange(len(table.values))
        times = [  # not a column that numbers the cycles
            column
            for column, values in zip(table.numeric, table.values.T, strict=True)
            if len(table.numeric) == 1 or not np.isin(values - numbering, (0, 1)).all()
        ]
        return emg.over_cycles(series, table.numbers(times or table.numeric), str(path))


def start_trial(
    stack: ExitStack,
    policy: Policy,
    task: "TaskSource | None",
    episodes: int | None,
    seed: int,
    parameters: Mapping[str, float] | None,
    threads: int | None,
) -> Trial:
    """Episodes are as many, and as disturbed, as the task recommends for evaluations."""
    from etude.bodies.catalogue import recommended, stored_task

    usual = recommended(stored_task(policy.task, task, policy.definition))
    if episodes is None:
        episodes = max(_FEWEST_EPISODES, usual.get("eval_episodes", 0))
    show = stack.enter_context(set_up(policy, task, episodes, seed, False, parameters, threads))
    return Trial(show.task, policy, episodes, usual.get("eval_noise", 0.0), seed)


@dataclass(frozen=True)
class Wanted:
    """Which signal to take from a source. `muscles` prefers the muscles' own to the action."""

    signal: str | None
    muscles: bool
    table: TableOptions
    columns: Sequence[str] = ()

    def read(self, held: Any, play: Callable[[Policy], Trial]) -> tuple[Series, Trial | None]:
        if isinstance(held, Synergies):
            return stored_series(held), None
        if is_table(held):
            if self.signal not in (None, *_TABLE_SIGNALS):
                raise unknown("signal for a table to stand for", self.signal, _TABLE_SIGNALS)
            signal, columns = self.signal or "table", self.columns
            if not columns and not isinstance(held, np.ndarray):
                from etude.core.recording_table import holds_recording

                if holds_recording(held):  # to be grouped by one of its columns
                    signal = self.signal or "action"
                    columns = [f"{signal}.*"]
            return self.table.read(held, signal, columns), None
        trial = play(held) if isinstance(held, Policy) else None
        recording: Recording = trial.record(held) if trial else held
        liked = ("activation", "excitation") if self.muscles else ()
        usual = next((x for x in liked if x in recording.signals), "action")
        return from_recording(recording, self.signal or usual, self.columns), trial


def is_table(held: object) -> bool:
    return not isinstance(held, Policy | Recording | Synergies | None)


def stored_series(synergies: Synergies) -> Series:
    """The rows that stand for the signal of a set of synergies."""
    about: tuple[Any, ...] = (synergies.names, synergies.signal, "the synergies", synergies.task)
    note = "Fitted to synthetic rows with the signal's statistics, as its file holds no rows."
    return replace(Series(synergies.spread, *about), notes=(note,) * bool(synergies.stored))
