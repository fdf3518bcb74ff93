"""Recording: episodes as named, time-aligned columns."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from etude.core.contents import content_of, is_tabular, read_array
from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, has_suffix, read_arrays, reading, write_arrays
from etude.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Recording:
    """Signals with one row for each step, episode after episode.

    Row t holds the body's state at time t, what the policy made of it, and the reward that
    followed. `recording["activation"]` is (rows, muscles), and `recording.names["activation"]`
    names those columns.
    """

    signals: dict[str, Array] = field(repr=False)
    names: dict[str, tuple[str, ...]] = field(repr=False)
    lengths: tuple[int, ...]
    """Rows in each episode."""
    task: str | None = None
    dt: float | None = None
    """Seconds between rows."""
    file: str = field(default="", repr=False)
    """Where it was loaded from."""
    parameters: dict[str, float] | None = field(default=None, repr=False)
    """Those of the task's parameters that were not at their defaults; None if that is unknown."""

    def __post_init__(self) -> None:
        for signal, values in self.signals.items():
            expected = (sum(self.lengths), len(self.names.get(signal, ())))
            if values.shape != expected:
                raise UsageError(
                    f"Signal {signal!r} has shape {values.shape}, but the episode lengths and its "
                    f"column names call for {expected}."
                )

    def __getitem__(self, signal: str) -> Array:
        if signal not in self.signals:
            raise unknown("signal", signal, self.signals)
        return self.signals[signal]

    def episodes(self, signal: str) -> list[Array]:
        """A signal, split into its episodes."""
        return np.split(self[signal], np.cumsum(self.lengths)[:-1])

    def save(self, path: PathLike) -> None:
        """As a table, if the name ends in .csv."""
        if has_suffix(path, ".csv"):
            from etude.core.recording_table import write_recording

            return write_recording(self, Path(path))
        header = {"task": self.task, "dt": self.dt, "names": self.names, "lengths": self.lengths}
        known = {} if self.parameters is None else {"parameters": self.parameters}
        return write_arrays(Path(path), "recording", {**header, **known}, self.signals)

    @classmethod
    def load(cls, path: PathLike) -> "Recording":
        """From its own kind of file, a table or a NumPy array, whatever the file is called."""
        if is_tabular(path):
            from etude.core.recording_table import read_recording
            from etude.core.tables import Table

            return replace(read_recording(Table(Path(path))), file=os.fspath(path))
        if content_of(path) == "array":
            values = read_array(Path(path))
            own = {"observation": tuple(f"column{i + 1}" for i in range(values.shape[1]))}
            return cls({"observation": values}, own, (len(values),), file=os.fspath(path))
        header, arrays = read_arrays(Path(path), "recording")
        with reading(Path(path), "recording"):
            names = {signal: tuple(columns) for signal, columns in header["names"].items()}
            signals = {signal: arrays[signal] for signal in names}
            about = header["task"], header["dt"], os.fspath(path), header.get("parameters")
            return cls(signals, names, tuple(header["lengths"]), *about)
