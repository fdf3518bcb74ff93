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
from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, has_suffix, kind_of, nearby, reading
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.settings import checked
from etude.core.synergies import Synergies

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource

SignalSource: TypeAlias = PolicySource | Recording | Synergies | np.ndarray
_FEWEST_EPISODES = 12
_TABLE_SIGNALS = ("action", "excitation", "activation", "position", "velocity")


def opened(
    source: SignalSource, as_table: bool = False
) -> Policy | Recording | Synergies | np.ndarray | Path:
    """What the source holds. A path that is left is a table's."""
    source = source if as_table and has_suffix(source, ".csv") else recording_in(source)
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
    if kind_of(path) or path.suffix.lower() == ".safetensors":
        return Recording.load(path)
    if path.suffix.lower() == ".zip":
        raise UsageError(f"{path} is an archive. If it is a checkpoint, use `etude import` first.")
    if path.suffix.lower() == ".npy":
        with reading(path, "array", "a NumPy"):
            return np.load(path, allow_pickle=False)
    return path


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    by: str | None = None
    sheet: str | None = None
    raw: bool = False
    rate: float | None = None
    cycles: PathLike | None = None

    def given(self) -> list[str]:
        return [
            name for name, value in vars(self).items() if value is not None and value is not False
        ]

    def read(
        self, held: Path | np.ndarray, signal: str, columns: Sequence[str], anyway: bool
    ) -> Series:
        if self.by and self.cycles:
            raise UsageError("Cycles belong to one trial. Give by or cycles, not both.")
        if isinstance(held, Path):
            from etude.core.tables import Table

            series = signals.from_table(Table(held, self.sheet), signal, columns, self.by)
        elif self.by or self.sheet or columns:
            raise UsageError("An array has no named columns. Leave by, sheet and columns unset.")
        else:
            series = signals.from_array(held, signal)
        if self.rate is not None:
            series = replace(series, dt=1 / checked("rate", self.rate, float, 0, 1e6, strict=True))
        if not (self.raw or anyway):
            emg.refuse_raw(series, cycled=self.cycles is not None)
        series = emg.envelopes(series) if self.raw else series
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
    any_table: bool = False
    """Take a table even if it looks like raw EMG."""

    def read(self, held: Any, play: Callable[[Policy], Trial]) -> tuple[Series, Trial | None]:
        if isinstance(held, Synergies):
            return stored_series(held), None
        if is_table(held):
            if self.signal not in (None, *_TABLE_SIGNALS):
                raise unknown("signal for a table to stand for", self.signal, _TABLE_SIGNALS)
            return self.table.read(held, self.signal or "table", self.columns, self.any_table), None
        trial = play(held) if isinstance(held, Policy) else None
        recording: Recording = trial.record(held) if trial else held
        liked = ("activation", "excitation") if self.muscles else ()
        usual = next((x for x in liked if x in recording.signals), "action")
        return from_recording(recording, self.signal or usual, self.columns), trial


def is_table(held: object) -> bool:
    return isinstance(held, Path | np.ndarray)


def stored_series(synergies: Synergies) -> Series:
    """The sample that a set of synergies keeps of its signal."""
    about: tuple[Any, ...] = (synergies.names, synergies.signal, "the synergies", synergies.task)
    return Series(synergies.spread, *about)
