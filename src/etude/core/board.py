"""A run's log, for TensorBoard."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from etude.core.errors import extra
from etude.core.files import write_bytes, writing
from etude.numerics.arrays import Array

_FILE = "events.out.tfevents.etude"


def require_tensorboard() -> None:
    with extra("tensorboard", "Logging to TensorBoard"):
        import tensorboard.summary.writer.record_writer  # noqa: F401


class Board:
    """One event file, begun afresh from metrics.csv, so that it never disagrees with that."""

    def __init__(self, folder: Path) -> None:
        require_tensorboard()
        self.path = folder / _FILE

    def begin(self, log: Mapping[str, Array]) -> None:
        self.began = time.time() - log.get("seconds", [0])[-1]
        write_bytes(self.path, b"")
        for spent, *cells in zip(*log.values(), strict=True):
            self.add(int(spent), dict(zip(list(log)[1:], cells, strict=True)))

    def add(self, spent: int, row: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(step=spent, wall_time=self.began + row["seconds"])
        for name, value in row.items():
            if math.isfinite(value):
                group = "evaluation" if name.startswith("eval_") else "training"
                tag = f"{group}/{name.removeprefix('eval_')}"
                event.summary.value.add(tag=tag, simple_value=value)
        with writing(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
