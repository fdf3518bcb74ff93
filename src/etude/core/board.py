"""A run's log, for TensorBoard."""

import itertools
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etude.core.errors import extra
from etude.core.files import write_bytes, writing
from etude.numerics.arrays import Array

_FILE = "events.out.tfevents.etude"


def require_tensorboard() -> None:
    with extra("tensorboard", "Logging to TensorBoard"):
        import tensorboard.summary.writer.record_writer  # noqa: F401


class Board:
    """A folder of events that is written afresh from metrics.csv, so that the two agree."""

    def __init__(self, folder: Path) -> None:
        require_tensorboard()
        self.folder = folder

    def begin(self, log: Mapping[str, Array]) -> None:
        """Start a new event file with the whole log, and empty the earlier ones.

        A TensorBoard that is open keeps its place in a file by name, and moves on only to a later
        name. So an earlier file is neither replaced nor deleted.
        """
        earlier = list(self.folder.glob(f"{_FILE}*"))
        names = (self.folder / f"{_FILE}.{i:06d}" for i in itertools.count(len(earlier)))
        self.path = next(x for x in names if all(x > old for old in earlier))
        self.began = time.time() - log.get("seconds", [0])[-1]
        write_bytes(self.path, b"")
        self._write(wall_time=self.began, file_version="brain.Event:2")
        # A start at step 0 makes a reader forget the earlier files. It skips the first it meets.
        for _ in range(2):
            self._write(wall_time=self.began, step=0, session_log={"status": "START"})
        for spent, *cells in zip(*log.values(), strict=True):
            self.add(int(spent), dict(zip(list(log)[1:], cells, strict=True)))
        for path in earlier:
            with writing(path):
                path.write_bytes(b"")

    def add(self, spent: int, row: Mapping[str, float]) -> None:
        values = [{"tag": _tag(k), "simple_value": x} for k, x in row.items() if math.isfinite(x)]
        self._write(step=spent, wall_time=self.began + row["seconds"], summary={"value": values})

    def holds_other_than(self, log: Mapping[str, Array]) -> bool:
        """Whether the folder has events that do not begin as this log does."""
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

        for path in self.folder.glob("*tfevents*"):
            if not path.name.startswith(_FILE):
                return True
            events = LegacyEventFileLoader(str(path)).Load()
            first = next((x.summary.value for x in events if x.summary.value), ())
            own = {_tag(name): column[0] for name, column in log.items() if len(column)}
            for value in first:
                if not math.isclose(own.get(value.tag, math.nan), value.simple_value, rel_tol=1e-4):
                    return True
        return False

    def _write(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        with writing(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(Event(**fields).SerializeToString())


def _tag(metric: str) -> str:
    group = "evaluation" if metric.startswith("eval_") else "training"
    return f"{group}/{metric.removeprefix('eval_')}"
