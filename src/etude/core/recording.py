"""Recording: episodes as named, time-aligned columns."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, read_arrays, reading, write_arrays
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
        header = {"task": self.task, "dt": self.dt, "names": self.names, "lengths": self.lengths}
        write_arrays(Path(path), "recording", header, self.signals)

    @classmethod
    def load(cls, path: PathLike) -> "Recording":
        header, arrays = read_arrays(Path(path), "recording")
        with reading(Path(path), "recording"):
            names = {signal: tuple(columns) for signal, columns in header["names"].items()}
            signals = {signal: arrays[signal] for signal in names}
            return cls(signals, names, tuple(header["lengths"]), header["task"], header["dt"])
