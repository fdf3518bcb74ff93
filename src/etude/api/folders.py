"""A folder of results that are not a run: a JSON file, and whatever goes with it."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from etude.core import files
from etude.core.errors import UsageError

_COMPANIONS = ("report.html", "segments.csv", "policy.safetensors")


class Folder:
    """Making one refuses, before any work, to overwrite all but an earlier result of its kind."""

    def __init__(self, path: Path, kind: str, inputs: Sequence[object]) -> None:
        self.page = path / "report.html"
        self.path, self.kind, self.index = path, kind, path / f"{kind}.json"
        if path.is_file() or (
            path.suffix.lower() in (*files.TABLE_SUFFIXES, ".json", ".html") and not path.is_dir()
        ):
            raise UsageError(f"--out names a folder, which is given several files; not {path}.")
        self.earlier: list[str] = []
        if self.index.exists():
            with files.reading(self.index, kind):
                stored = json.loads(self.index.read_bytes())
                files.check_version(self.index, kind, stored["format"])
                self.earlier = [name for name in _COMPANIONS if name in stored["written"]]
        read = {Path(x).resolve() for x in inputs if isinstance(x, str | os.PathLike)}
        for file in (path / name for name in _COMPANIONS):
            if file.resolve() in read or (file.exists() and file.name not in self.earlier):
                raise UsageError(f"That --out would overwrite {file}. Choose another folder.")

    def write(self, found: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, str]:
        """Each of the `others` is a file's text, or a function to write it. Gives their paths."""
        with files.writing(self.path):
            for name in self.earlier:
                (self.path / name).unlink(missing_ok=True)
        files.write_json(
            self.index, {"format": files.VERSIONS[self.kind], "written": list(others), **found}
        )
        for name, content in others.items():
            if isinstance(content, str):
                files.write_bytes(self.path / name, content.encode())
            else:
                content(self.path / name)
        return {Path(x).suffix[1:]: str(self.path / x) for x in (self.index.name, *others)}
