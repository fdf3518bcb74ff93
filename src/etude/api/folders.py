"""A folder of results that are not a run: a JSON file, and whatever goes with it."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from etude.core import files
from etude.core.destinations import overwrite_error
from etude.core.errors import UsageError

_COMPANIONS = ("report.html", "segments.csv", "policy.safetensors")


class Folder:
    """The destination of one result. Make it before the work: it refuses any other folder."""

    def __init__(self, path: Path, kind: str, inputs: Sequence[object]) -> None:
        self.page = path / "report.html"
        self.path, self.kind, self.index = path, kind, path / f"{kind}.json"
        if path.is_file() or (
            path.suffix.lower() in (*files.TABLE_SUFFIXES, ".json", ".html") and not path.is_dir()
        ):
            raise UsageError(f"--out names a folder, which is given several files; not {path}.")
        self.earlier: list[str] = []
        self.stored: dict[str, Any] | None = None
        if self.index.exists():
            with files.reading(self.index, kind):
                stored = json.loads(self.index.read_bytes())
                files.check_version(self.index, kind, stored["format"])
                self.earlier = [name for name in _COMPANIONS if name in stored["written"]]
                self.stored = {k: x for k, x in stored.items() if k not in ("format", "written")}
        read = {Path(x).resolve() for x in inputs if isinstance(x, str | os.PathLike)}
        for file in (path / name for name in _COMPANIONS):
            if file.resolve() in read or (file.exists() and file.name not in self.earlier):
                raise UsageError(f"That --out would overwrite {file}. Choose another folder.")

    def write(self, found: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, str]:
        """Write the result and return its files' paths. Refuse if the folder has another result.

        Each of the `others` is a file's text, or a function that writes it. If the folder has this
        same result, only missing files are added, since the user may have edited the rest.
        """
        if self.stored not in (None, json.loads(json.dumps(found))):
            raise overwrite_error(self.path)
        written = list(dict.fromkeys([*others, *self.earlier]))
        files.write_json(
            self.index, {"format": files.VERSIONS[self.kind], "written": written, **found}
        )
        for name, content in others.items():
            if (file := self.path / name).exists():
                continue
            if isinstance(content, str):
                files.write_bytes(file, content.encode())
            else:
                content(file)
        return {Path(x).suffix[1:]: str(self.path / x) for x in (self.index.name, *others)}
