"""Chooses a study's folder, so that two study files never share one."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from etude.core.errors import UsageError
from etude.core.files import PathLike, write_bytes
from etude.core.run import Run
from etude.studies.design import Job

MARK = ".study"
"""Holds the path from a study's folder to its file."""


def study_folder(file: Path, jobs: Sequence[Job], out: PathLike | None) -> Path:
    """Return `out`; or runs/NAME, NAME-2 and so on: this file's own, or else the first free one."""
    if out is None:
        names = (f"{file.stem}-{i}" if i > 1 else file.stem for i in itertools.count(1))
        later = sorted(Path("runs").glob("*-[0-9]*"))
        folders = (Path("runs", x) for x in names)
        own = (x for x in later if x.name.rpartition("-")[0] == file.stem and _owner(x) == file)
        usable = (x for x in folders if not Run(x).used or _continues(x, file, jobs))
        return next(itertools.chain(own, usable))
    folder = Path(out)
    if Run(folder).used and not (folder / MARK).exists():
        raise UsageError(f"{folder} holds something other than a study. Choose another --out.")
    if (owner := _owner(folder)) not in (None, file) and not holds_copy(folder, file):
        raise UsageError(
            f"{folder} holds the study of {owner}, whose results would be overwritten. Choose "
            "another --out, or add to that file."
        )
    return folder


def _owner(folder: Path) -> Path | None:
    """The study file that last used the folder, if that is known and the file is still there."""
    if not (folder / MARK).is_file():
        return None
    owner = (folder.resolve() / os.fsdecode((folder / MARK).read_bytes())).resolve()
    return owner if owner.is_file() else None


def _continues(folder: Path, file: Path, jobs: Sequence[Job]) -> bool:
    """Without an owner, a study belongs to the file if it has the same text or one of its runs."""
    if owner := _owner(folder):
        return owner == file
    shared = holds_copy(folder, file) or any((folder / x.folder).exists() for x in jobs)
    return (folder / MARK).exists() and shared


def holds_copy(folder: Path, file: Path) -> bool:
    """Whether the study in the folder was last run from a file with this one's text."""
    copy = folder / "study.toml"
    return copy.is_file() and copy.read_bytes() == file.read_bytes()


def mark(folder: Path, file: Path) -> None:
    """Note which study file the folder belongs to, and keep a copy of it."""
    write_bytes(folder / MARK, os.fsencode(os.path.relpath(file, folder.resolve())))
    write_bytes(folder / "study.toml", file.read_bytes())
