"""A table of the latest rows, such as a replay buffer, that checkpoints save in chunks."""

import numpy as np

from etude.numerics.arrays import Array


class Ring:
    """Keeps the last `capacity` rows appended. Rows never change, so each is saved only once."""

    def __init__(
        self, capacity: int, width: int, kind: type = np.float32, least_chunk: int = 0
    ) -> None:
        """A chunk on disk with fewer rows than `least_chunk` is rewritten with the next ones."""
        self.rows: Array = np.zeros((capacity, width), kind)
        self.least_chunk = least_chunk
        self.appended = 0
        self.chunks: list[tuple[int, int]] = []
        """The ranges of rows that are on disk, counted from the first row ever appended."""

    def __len__(self) -> int:
        return min(self.appended, len(self.rows))

    def append(self, rows: Array) -> None:
        self.appended += len(rows)
        kept = rows[-len(self.rows) :]
        self.rows[self._places(self.appended - len(kept), self.appended)] = kept

    def between(self, start: int, end: int) -> Array:
        return self.rows[self._places(start, end)]

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.rows.take(rng.integers(len(self), size=shape), 0)

    def _places(self, start: int, end: int) -> Array:
        return np.arange(start, end) % len(self.rows)
