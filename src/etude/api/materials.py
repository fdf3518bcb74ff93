"""From the synergies and expert that a user names to what a run learns with."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from etude.actions.controller import build_controller
from etude.api.playing import load
from etude.api.recordings import recording_in
from etude.core.errors import UsageError, unknown
from etude.core.files import kind_of
from etude.core.materials import KINDS, Materials, files_named, stored_name
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.settings import PYTHON, REPRESENTATIONS
from etude.core.synergies import Synergies
from etude.core.task import Task
from etude.methods.rl.settings import AgentSettings

_FUNCTIONS = ("cost", "starts", "first", "teacher")
_EXTRAS = ("logs", "primitive", "told", "stored")
"""What a public function passes to its sitting beside the settings."""


class Gathered(NamedTuple):
    given: dict[str, Any]
    """The settings, now naming the run's own copies."""
    materials: Materials
    files: list[Path]
    """Those that were read."""
    objects: dict[str, Any]
    """What was given that no file can hold, such as functions. The settings only name them."""


def gather(given: Mapping[str, Any]) -> Gathered:
    named = {name: given[name] for name in files_named(given)}
    loaded, files, notes = dict[str, Any](), [], list[str]()
    for name, source in named.items():
        if name == "demonstrations":
            from etude.methods.skills.sources import listed, read_takes
            from etude.methods.skills.takes import as_recording

            takes, notes = read_takes(tuple(map(recording_in, listed(source))), books=True)
            loaded[name] = as_recording(takes)
            files += [
                Path(x)
                for x in listed(source)
                if isinstance(x, str | os.PathLike) and Path(x).is_file()
            ]
            continue
        if isinstance(source, KINDS[name]):
            loaded[name] = source
            continue
        if not isinstance(source, str | os.PathLike):
            raise UsageError(f"{name} must be a file or a {KINDS[name].__name__}, not {source!r}.")
        path = Path(source)
        if name == "actions" and not path.exists():
            raise unknown("kind of actions", source, REPRESENTATIONS, "Or give a synergy file.")
        if name != "expert" and path.exists() and not kind_of(path):
            raise UsageError(
                f"{path} is not a synergy file. Make one with `etude synergies {path} --out FILE`."
            )
        loaded[name] = load(source) if name == "expert" else Synergies.load(path)
        files += [x for x in (path, Run(path).policy_file) if x.is_file()]
    copies = {name: stored_name(name) for name in named}
    objects = {name: x for name, x in given.items() if name in _FUNCTIONS and callable(x)}
    copies |= {k: PYTHON + getattr(x, "__name__", type(x).__name__) for k, x in objects.items()}
    paths = (name for name in _FUNCTIONS if isinstance(given.get(name), os.PathLike))
    copies |= {name: os.fspath(given[name]) for name in paths}
    objects |= {name: given[name] for name in _EXTRAS if name in given} | {"notes": notes}
    settings = {name: x for name, x in given.items() if name not in _EXTRAS} | copies
    return Gathered(settings, Materials(**loaded), files, objects)


def with_controller(
    materials: Materials, idle: Task, settings: AgentSettings
) -> tuple[Materials, AgentSettings]:
    """With any controller that the settings call for, and with its gains. `idle` is moved about."""
    if settings.actions not in REPRESENTATIONS or not (
        controller := build_controller(idle, settings)
    ):
        return materials, settings
    gains: dict[str, Any] = controller.gains
    return materials._replace(controller=controller), replace(settings, **gains)


def digest_of(material: Policy | Synergies | Recording) -> str:
    """Of the file that a run would keep it in."""
    with tempfile.TemporaryDirectory() as folder:
        material.save(copy := Path(folder, "copy"))
        return hashlib.sha256(copy.read_bytes()).hexdigest()


def require_same(run: Run, materials: Materials) -> None:
    for name in KINDS:
        new, old = getattr(materials, name), run.path / stored_name(name)
        if new and old.exists() and digest_of(new) != digest_of(KINDS[name].load(old)):
            raise UsageError(
                f"{run.path} was started with another file as {name}. Use `etude resume`, "
                "which takes the run's own copy, or choose another --out."
            )
