"""A model with all the files that it names, so that a run or a policy can rebuild it anywhere."""

import io
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from etude.core.errors import UsageError
from etude.core.files import reading

Files: TypeAlias = dict[str, bytes]
MAX_BYTES = 500_000_000
_ROOT = b"{etude.root}/"
"""Stands in a packed XML file for the folder from which an absolute path began."""


def packed(parts: Sequence[Path], above: int = 0) -> Files:
    """By their paths from the folder that holds them all, or from so many above that."""
    require_room(parts)
    root = Path(
        os.path.normpath(Path(os.path.commonpath([x.parent for x in parts]), *[".."] * above))
    )
    files = {}
    for part in parts:
        with reading(part, "model", "a MuJoCo"):
            content = part.read_bytes()
        if part == parts[0] or part.suffix.lower() in (".xml", ".mjcf"):
            for quote in (b'"', b"'"):
                start = b"=" + quote + os.fsencode(root).rstrip(b"/")
                content = content.replace(start + quote, start + b"/" + quote)
                content = content.replace(start + b"/", b"=" + quote + _ROOT)
        files[f"model/{part.relative_to(root).as_posix()}"] = content
    return files


def require_room(parts: Sequence[Path]) -> None:
    if (size := sum(x.stat().st_size for x in parts)) > MAX_BYTES:
        raise UsageError(
            f"{parts[0]} and its files are {size / 1e6:,.0f} MB, and the limit is "
            f"{MAX_BYTES / 1e6:,.0f}. Use coarser meshes, or fewer rows."
        )


@contextmanager
def laid_out(files: Mapping[str, bytes]) -> Iterator[Path]:
    """In a folder that lasts as long as the block."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.replace(_ROOT, os.fsencode(folder) + b"/model/"))
        yield Path(folder)


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return out.getvalue()


def unzipped(archive: bytes, origin: str) -> Files:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            names = opened.namelist()
            if sum(x.file_size for x in opened.infolist()) > 3 * MAX_BYTES:
                raise zipfile.BadZipFile("they are too large")
            if "task.toml" not in names or any({"", ".", ".."} & {*x.split("/")} for x in names):
                raise zipfile.BadZipFile("their names are wrong")
            return {name: opened.read(name) for name in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise UsageError(
            f"The stored files of {origin} are damaged ({error}). Name its task file with --task."
        ) from error
