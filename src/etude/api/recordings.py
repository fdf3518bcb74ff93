"""Recordings in each of their formats."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from etude.core.destinations import save_result
from etude.core.errors import UsageError, extra
from etude.core.files import check_destination, kind_of, require_suffix
from etude.core.recording import Recording
from etude.core.task import Task

Format: TypeAlias = Literal["safetensors", "csv", "minari"]


def _dataset(path: Path) -> Path | None:
    if (path / "config.toml").exists():  # a run
        return None
    return next((x for x in (path / "data", path) if (x / "metadata.json").is_file()), None)


def recording_in(source: Any) -> Any:
    """The Recording, if `source` is a recording file or a Minari dataset; else `source` itself."""
    if not isinstance(source, str | os.PathLike):
        return source
    if data := _dataset(path := Path(source)):
        with extra("minari", f"Reading {path}"):
            from etude.interop.minari import read_minari

            return replace(read_minari(data), file=os.fspath(source))
    return Recording.load(source) if kind_of(path) == "recording" else source


def check_recording_destination(path: Path, format: Format) -> None:
    """Before any work. Refuses a place that is taken, unless a recording there may be this one."""
    if format == "safetensors":
        return check_destination(path, "recording")
    if format == "csv":
        require_suffix(path, ".csv")
    if format == "minari":
        with extra("minari", "Writing a Minari dataset"):
            import h5py  # noqa: F401
            import minari  # noqa: F401
        from etude.interop.minari import dataset_id

        dataset_id(path)  # refuses a name that Minari could not list
    if path.exists() and (format == "minari" or not _is_ours(path)):
        raise UsageError(f"{path} exists, and is never overwritten. Choose another name.")
    return None


def _is_ours(path: Path) -> bool:
    from etude.core.recording_table import holds_recording
    from etude.core.tables import Table

    with suppress(UsageError):
        return holds_recording(Table(path))
    return False


def save_recording(
    recording: Recording,
    path: Path,
    format: Format,
    task: Task | None = None,
    origin: object = None,
) -> None:
    """Write a recording of `task`, if that is known. `origin` is what the user named it by."""
    if format == "minari":
        from etude.interop.minari import write_minari

        write_minari(recording, path, task, origin)
    else:
        save_result(path, recording.save)
