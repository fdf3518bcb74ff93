"""From the synergies and expert that a user names to what a run learns with."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from etude.api.playing import load
from etude.core.errors import UsageError
from etude.core.files import kind_of
from etude.core.materials import KINDS, Materials, stored_name
from etude.core.run import Run
from etude.core.synergies import Synergies


class Gathered(NamedTuple):
    given: dict[str, Any]
    """The settings, now naming the run's own copies."""
    materials: Materials
    files: list[Path]
    """Those that were read."""


def gather(given: Mapping[str, Any]) -> Gathered:
    named = {name: given[name] for name in KINDS if given.get(name) is not None}
    loaded, files = {}, []
    for name, source in named.items():
        if isinstance(source, KINDS[name]):
            loaded[name] = source
            continue
        if not isinstance(source, str) and not hasattr(source, "__fspath__"):
            raise UsageError(f"{name} must be a file or a {KINDS[name].__name__}, not {source!r}.")
        path = Path(source)
        if name != "expert" and path.exists() and not kind_of(path):
            raise UsageError(
                f"{path} is not a synergy file. Make one with `etude synergies {path} --out FILE`."
            )
        loaded[name] = load(source) if name == "expert" else Synergies.load(path)
        files += [x for x in (path, Run(path).policy_file) if x.is_file()]
    copies = {name: stored_name(name) for name in named}
    return Gathered(dict(given) | copies, Materials(**loaded), files)


def require_same(run: Run, materials: Materials) -> None:
    with tempfile.TemporaryDirectory() as folder:
        materials.save(Path(folder))
        for name in KINDS:
            new, old = (Path(x, stored_name(name)) for x in (folder, run.path))
            if new.exists() and old.exists() and new.read_bytes() != old.read_bytes():
                raise UsageError(
                    f"{run.path} was started with another file as {name}. Use `etude resume`, "
                    "which takes the run's own copy, or choose another --out."
                )
