"""Run: the folder that a learner writes."""

import csv
import fcntl
import hashlib
import importlib.metadata
import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from etude.core import files
from etude.core.errors import BusyError, UsageError
from etude.core.materials import Materials
from etude.core.policy import Policy
from etude.numerics.arrays import Array

_PACKAGES = ("etude", "mujoco", "gymnasium", "jax", "jaxlib", "optax", "numpy", "numba")


class Run:
    """Reads a run folder; and writes it, inside `with run.locked()`."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.toml"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.metrics_file = self.path / "metrics.csv"
        self.policy_file = self.path / "policy.safetensors"
        self.trials_file = self.path / "trials.safetensors"
        self.repertoire_file = self.path / "repertoire.safetensors"
        self.movements_file = self.path / "movements.safetensors"
        self.journal_file = self.path / "movements.csv"
        self.result_file = self.path / "result.json"
        self.report_file = self.path / "report.html"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def config(self) -> dict[str, Any]:
        """The task's name and every setting."""
        config = files.read_toml(self.config_file) if self.config_file.is_file() else {}
        if not {"format", "task"} <= config.keys():
            raise UsageError(
                f"{self.path} is not a run folder: it has no config.toml written by `etude train`."
            )
        files.migrate(self.config_file, "config", config.pop("format"), config)
        return config

    @property
    def finished(self) -> bool:
        return self.result_file.is_file()

    @property
    def result(self) -> dict[str, Any]:
        if not self.finished:
            raise UsageError(f"{self.path} has not finished. Continue it with `etude resume`.")
        with files.reading(self.result_file, "result"):
            result: dict[str, Any] = json.loads(self.result_file.read_bytes())
            files.migrate(self.result_file, "result", result["format"], result)
        return result

    @property
    def policy(self) -> Policy:
        """The best policy so far."""
        if self.repertoire_file.is_file():
            raise UsageError(
                f"{self.path} holds a repertoire, not a policy. Its report shows it; in Python, "
                "etude.load gives it."
            )
        if not self.policy_file.is_file():
            raise UsageError(
                f"{self.path} holds no policy.safetensors. Give a run folder that does."
            )
        return Policy.load(self.policy_file)

    @property
    def materials(self) -> Materials:
        """Its copies of any synergies and expert that it was given."""
        return Materials.load(self.path, self.config)

    @property
    def metrics(self) -> dict[str, Array]:
        """The columns of metrics.csv, with NaN where nothing was measured."""
        with files.reading(self.metrics_file, "metrics"):
            text = self.metrics_file.read_text(encoding="utf-8-sig")
            rows = list(csv.DictReader(text[: text.rfind("\n")].splitlines()))  # whole lines only
            columns = rows[0] if rows else {}
            return {name: np.array([float(row[name] or "nan") for row in rows]) for name in columns}

    @property
    def columns(self) -> list[str]:
        """The header of metrics.csv."""
        with files.reading(self.metrics_file, "metrics"):
            return self.metrics_file.read_text(encoding="utf-8-sig").splitlines()[0].split(",")

    @property
    def snapshots(self) -> dict[int, Path]:
        """Policy files from novice to expert, by the step at which each was taken."""
        found = sorted((self.path / "snapshots").glob("[0-9]" * 12 + ".safetensors"))
        return {int(file.stem): file for file in found}

    def analysis_file(self, kind: str) -> Path:
        return self.path / "analysis" / f"{kind}.json"

    def snapshot_file(self, steps: int) -> Path:
        return self.path / "snapshots" / f"{steps:012d}.safetensors"

    @property
    def used(self) -> bool:
        """Whether the path holds anything but the leavings of a run that never began."""
        if not self.path.is_dir():
            return self.path.exists()
        names = (file.name for file in self.path.iterdir())
        return any(name != ".lock" and not name.endswith(files.PARTIAL) for name in names)

    def claim(self) -> bool:
        """Make the folder, unless it exists. Of several processes that try, one succeeds."""
        with files.writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.path.mkdir()
            except FileExistsError:
                return False
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The lock goes with the process, however that ends."""
        with files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(
                    f"Another process is writing {self.path}. Wait for it, or choose another --out."
                ) from None
            except OSError as error:
                raise UsageError(
                    f"{self.path} cannot be locked ({error.strerror}), so two jobs could ruin it. "
                    "Choose an --out on a file system that supports flock."
                ) from error
            yield

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = tomli_w.dumps({"format": files.VERSIONS["config"], **config})
        files.write_bytes(self.config_file, text.encode())

    def write_result(self, result: Mapping[str, Any]) -> None:
        files.write_json(self.result_file, {"format": files.VERSIONS["result"], **result})

    def note_start(self, threads: int, inputs: Sequence[Path]) -> None:
        """Add this start's package versions and input hashes to provenance.jsonl."""
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        if "myosuite" in sys.modules:
            versions["myosuite"] = getattr(sys.modules["myosuite"], "__version__", "unknown")
        hashes: dict[str, str] = {}
        for file in inputs:  # logs from several folders may share a name
            name = str(file) if file.name in hashes else file.name
            hashes[name] = hashlib.sha256(file.read_bytes()).hexdigest()
        entry = {
            "python": platform.python_version(),
            "platform": platform.platform(),
            "threads": threads,
            "packages": versions,
            "inputs": hashes,
        }
        path = self.path / "provenance.jsonl"
        earlier = path.read_bytes() if path.exists() else b""
        files.write_bytes(path, earlier + json.dumps(entry).encode() + b"\n")

    def append_metrics(self, cells: Sequence[object]) -> int:
        """Add a row, and return the file's new size."""
        with files.writing(self.metrics_file), self.metrics_file.open("ab") as file:
            file.write(",".join(map(str, cells)).encode() + b"\n")
            return file.tell()

    def rewind(self, steps: int, metrics_bytes: int) -> None:
        """Drop whatever was written after the checkpoint that a run continues from."""
        later = [file for taken, file in self.snapshots.items() if taken > steps]
        with files.writing(self.path):
            for file in (*later, *self.path.rglob(f".*{files.PARTIAL}")):
                file.unlink()
            with suppress(FileNotFoundError):
                os.truncate(self.metrics_file, min(metrics_bytes, self.metrics_file.stat().st_size))
