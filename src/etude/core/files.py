"""Files that are written whole or not at all, and that hold only data.

Policies, recordings and checkpoints share one container: a safetensors file whose metadata key
`etude` holds a JSON header with the file's `kind` and the `version` of that kind's format.
"""

import difflib
import json
import math
import os
import re
import tomllib
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy

from etude.core.errors import EtudeError, StorageError, UsageError, few

PathLike: TypeAlias = str | os.PathLike[str]

VERSIONS = {
    "policy": 2,
    "recording": 1,
    "synergies": 2,
    "checkpoint": 2,
    "chunk": 1,
    "config": 1,
    "result": 1,
    "analysis": 1,
    "study": 1,
    "rig": 1,
    "task": 1,
    "timing": 2,
    "onnx": 1,
    "repertoire": 2,
    "asset": 1,
    "segments": 1,
    "rooms": 1,
    "reads": 1,
    "sources": 1,
}
"""The format in which each kind of file is written. Every earlier one is still read."""
Migration: TypeAlias = Callable[[dict[str, Any], dict[str, np.ndarray]], None]
MIGRATIONS: dict[tuple[str, int], Migration] = {}
"""For a kind and a format, the function that edits a file's header and arrays into the next format.
A format needs no entry if its files are also valid in the next one."""
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_OF_RUNS = tuple(f"{x}.safetensors" for x in ("policy", "trials", "movements"))
PARTIAL = ".partial"
MAX_TEXT_BYTES = 2**20
MAX_BYTES = {"policy": 2e9, "synergies": 2e9, "repertoire": 4e9, "recording": 16e9}
_TOML_SLIPS = (
    (r"[\u2018-\u201f]", 'That line has curly quotation marks. Type straight ones: "text".'),
    (r"\xa0", "That line has a non-breaking space. Type it again."),
    (r"^```", "Remove that line, which belongs to the page that this was copied from."),
    (r"\\", "Write paths with forward slashes, as in models/arm.xml."),
    (r"= *-?\d+,\d", "Write decimals with a point, as in 0.99."),
    (r"\b(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"", 'Write lines like algo = "sac" and gamma = 0.99, with text in quotation marks.'),
)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`."""
    try:
        yield
    except EtudeError:
        raise
    except OSError as error:
        raise StorageError(
            f"Could not write {path}: {error.strerror or error}. Nothing saved earlier was "
            "changed. Free some space or choose another place, then try again."
        ) from error


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path` in one step, once all of `data` is on the disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def write_arrays(
    path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"kind": kind, "version": VERSIONS[kind], **header})
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_bytes(path, safetensors.numpy.save(tensors, {"etude": text}))


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a file of this kind."""
    require_file(path, f"{kind} file")
    if (size := path.stat().st_size) > (most := MAX_BYTES.get(kind, math.inf)):
        raise UsageError(
            f"{path} is {size / 1e9:.1f} GB, and a {kind} file may be {most / 1e9:g} at most. "
            "Check that it is the right file."
        )
    with reading(path, kind), safetensors.safe_open(path, "np") as file:
        if "etude" not in (file.metadata() or {}):
            raise UsageError(f"{path} is a safetensors file, but not a {kind} that etude wrote.")
        header = json.loads(file.metadata()["etude"])
        if header["kind"] != kind:
            raise UsageError(f"{path} is a {header['kind']} file; a {kind} file is needed here.")
        check_version(path, kind, header["version"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        migrate(path, kind, header["version"], header, arrays)
        return header, arrays


def kind_of(path: Path) -> str | None:
    """The kind of file that etude wrote there, if it did."""
    with (
        suppress(OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError),
        safetensors.safe_open(path, "np") as file,
    ):
        return str(json.loads(file.metadata()["etude"])["kind"])
    return None


def check_destination(path: Path, kind: str) -> None:
    """A file may replace only one of its own kind."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        raise UsageError(f"A {kind} file is not a {path.suffix} table. Name it *.safetensors.")
    if path.suffix.lower() == ".onnx":
        raise UsageError(
            f"A {kind} file is not ONNX; `etude export` writes that. Name it otherwise."
        )
    owner = path.resolve().parent
    inside = owner.name in ("inputs", "snapshots")
    if (inside or path.name in _OF_RUNS) and (
        (owner.parent if inside else owner) / "provenance.jsonl"
    ).exists():
        raise UsageError(f"{path} belongs to a run. Choose another name.")
    if path.exists() and kind_of(path) != kind:
        raise UsageError(f"{path} exists and is not a {kind} file. Choose another name.")


@contextmanager
def reading(path: Path, kind: str, maker: str = "an etude") -> Iterator[None]:
    """Explain a failure to make sense of `path`."""
    try:
        yield
    except EtudeError:
        raise
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror or error}.") from error
    except (
        safetensors.SafetensorError,
        AttributeError,
        EOFError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise UsageError(
            f"{path} is truncated, damaged or not {maker} {kind} file ({error}). "
            "Copy it again from where it was made."
        ) from error


def check_version(path: Path, kind: str, version: object) -> int:
    """Return the format number of a file, and refuse one that a newer etude wrote."""
    if type(version) is not int or version < 1:
        raise UsageError(
            f"{path} gives its format as {version!r}. That must be a whole number from 1 to "
            f"{VERSIONS[kind]}, without quotation marks."
        )
    if version > VERSIONS[kind]:
        raise UsageError(
            f"{path} has {kind} format {version}; this etude reads up to format {VERSIONS[kind]}. "
            "Upgrade etude."
        )
    return version


def migrate(
    path: Path,
    kind: str,
    version: object,
    header: dict[str, Any],
    arrays: dict[str, np.ndarray] | None = None,
) -> None:
    """Edit what was read from `path` into the current format. The file itself is left alone.

    For a JSON or TOML file, `header` is its whole table.
    """
    for older in range(check_version(path, kind, version), VERSIONS[kind]):
        if step := MIGRATIONS.get((kind, older)):
            step(header, {} if arrays is None else arrays)


def has_suffix(source: object, *suffixes: str) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in suffixes


def require_suffix(path: Path, *suffixes: str) -> None:
    if not has_suffix(path, *suffixes):
        raise UsageError(f"{path} must end in {' or '.join(suffixes)}.")


def require_file(path: Path, what: str) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and a {what} is a file. Name one in it.")
    if not path.exists():
        raise UsageError(f"There is no {what} at {path}. {nearby(path)}")


def nearby(path: Path) -> str:
    """For a message about a name that does not exist: those of its kind that do."""
    with suppress(OSError, ValueError):
        folder = next(x for x in (*path.parents, Path()) if x.is_dir())
        wanted, shown = path.relative_to(folder).parts[0], folder.glob("[!.]*")
        names = sorted(x.name for x in shown if x.suffix.lower() == Path(wanted).suffix.lower())
        close = difflib.get_close_matches(wanted, names, 1)
        guess = f"Did you mean {close[0]!r}? " if close else ""
        return f"{guess}Of that kind, the folder {folder.resolve()} has: {few(names, 30)}."
    return ""


def read_text(path: Path, what: str) -> str:
    """A short file that a person wrote."""
    try:
        require_file(path, what)
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UsageError(f"{path} is over 1 MB, too large for a {what}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: Path, what: str = "settings") -> dict[str, Any]:
    text = read_text(path, f"{what} file")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        remedy = next(x for sign, x in _TOML_SLIPS if re.search(sign, line))
        raise UsageError(f"{path} is not valid TOML: {error}. {remedy}") from error


def cache_folder(name: str) -> Path:
    """Where to keep what only saves time. It may be missing or unwritable."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(base, "etude", name)
