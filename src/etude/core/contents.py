"""What a file holds, judged by its first bytes and not by its name."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from etude.core.errors import UsageError
from etude.core.files import has_suffix, reading
from etude.numerics.arrays import Array

Content: TypeAlias = Literal["safetensors", "array", "workbook", "archive", "text"]


def content_of(source: object) -> Content | None:
    """The format of the file at `source`, or None if no file can be read there.

    A file with no known signature counts as text, and decoding it settles whether it is.
    """
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return None
    try:
        with Path(source).open("rb") as file:
            head = file.read(9)
    except OSError:
        return None
    if head[4:] == b"\0\0\0\0{":
        return "safetensors"
    if head.startswith(b"\x93NUMPY"):
        return "array"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if head.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(source) as archive:
            if any(x.startswith("xl/") or x == "content.xml" for x in archive.namelist()):
                return "workbook"
        return "archive"
    if has_suffix(source, ".safetensors") or (len(head) < 9 and has_suffix(source, "")):
        from etude.core.grid import has_rows

        # The name only chooses the error for a file that is nothing readable.
        return "text" if any(head) and has_rows(Path(source)) else "safetensors"
    return "text"


def is_tabular(source: object) -> bool:
    """Whether `source` names a file to read as a table."""
    return content_of(source) in ("text", "workbook")


def read_array(path: Path) -> Array:
    """The numbers in a NumPy file. Pickled objects are refused."""
    with reading(path, "array", "a NumPy"):
        values = np.load(path, allow_pickle=False)
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2) or not values.size:
        raise UsageError(
            f"{path} holds {values.dtype} with shape {values.shape}. Save an array of numbers with "
            "a row for each moment and a column for each signal."
        )
    return values.reshape(len(values), -1)
