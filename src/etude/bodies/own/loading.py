"""From a task file, or from the copy that a run keeps of one, to its Design."""

import importlib
import json
import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from etude.bodies.engine import caught_warnings, mujoco
from etude.bodies.own import packing
from etude.bodies.own.design import TIMING, Design, Stored
from etude.bodies.own.keys import Keys, read_keys
from etude.bodies.own.models import load_model, model_files
from etude.core.errors import UsageError, prefixed
from etude.core.files import VERSIONS, check_version, read_toml, reading, require_file
from etude.core.settings import checked, spelled

_known: deque[Design] = deque(maxlen=4)


def design_of(path: Path) -> Design:
    """From a task file; or from a model alone, which has no goal."""
    alone = path.suffix.lower() != ".toml"
    table = {"model": path.name} if alone else read_toml(path, "task")
    with prefixed(f"{path}:"), caught_warnings():
        return _design(table, path)


def _design(table: Mapping[str, Any], path: Path) -> Design:
    """The model is compiled from its packed files, so what is stored is what was trained on."""
    table = spelled(table)
    check_version(path, "task", table.get("format", 1))
    keys, motion, more = read_keys(table), None, {}
    if keys.kind == "track":
        if not keys.goal.file:
            raise UsageError('in [goal], there must be a line such as file = "motion.csv".')
        require_file(motion := _named(path, keys.goal.file), "motion")
        packing.require_room([motion])
        more = {f"motion/{motion.name}": motion.read_bytes()}
        table["goal"] = spelled(table["goal"]) | {"file": next(iter(more))}
    original, parts = _with_files(_named(path, keys.top.model))
    for above in range(4):  # a path may lead out of the model's folder, and back in
        files = packing.packed(parts, above)
        table |= {"format": VERSIONS["task"], "model": next(iter(files))}
        files = {"task.toml": tomli_w.dumps(table).encode()} | files | more
        if known := next((x for x in _known if x.files == files and not x.stored), None):
            return known
        with packing.laid_out(files) as folder:
            compiled = None
            with suppress(UsageError):
                compiled = _compiled(folder, table["model"], keys)
            if compiled:
                _known.append(Design(keys, *compiled, motion, files))
                return _known[-1]
        if not above:
            load_model(original, bool(keys.vary))  # it explains any fault of the model's own
    raise UsageError(
        f"{original} names files in a way that etude cannot copy into a run. Name them by paths "
        "from the model's own folder."
    )


def _with_files(model: Path) -> tuple[Path, list[Path]]:
    """The model and its files. MyoSuite's name files in other packages, which it alone can find."""
    try:
        return model, model_files(model)
    except UsageError as error:
        if not re.search(
            r"Error opening file '[^']*(myo|furniture|object|MPL|YCB)_sim/", str(error)
        ):
            raise
        try:
            resolver = importlib.import_module("myosuite.utils.asset_path_resolver")
        except ImportError:
            raise UsageError(
                f"{model} names files of MyoSuite's. Install etude's extra for that: "
                "pip install '.[myo]'."
            ) from error
    resolved = resolver.resolve_model_xml_path(model)
    return resolved, model_files(resolved)


def _compiled(folder: Path, model: str, keys: Keys) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    if not all(x.is_relative_to(folder) for x in model_files(folder / model)):
        raise UsageError("the stored model names files that are not stored with it.")
    return load_model(folder / model, bool(keys.vary))


def _named(path: Path, name: str) -> Path:
    return path.parent / Path(name.replace("\\", "/")).expanduser()


def _opened(archive: bytes, origin: str) -> tuple[packing.Files, Stored]:
    files = packing.unzipped(archive, origin)
    with reading(Path(origin), "task"):
        timing = json.loads(files.pop(TIMING))
        if isinstance(timing, list):
            timing = dict(zip(Stored._fields, (1, *timing), strict=True))
        check_version(Path(origin), "timing", timing["format"])
        return files, Stored(*(checked(x, timing[x], int, 1, 10**6) for x in Stored._fields))


def design_in(archive: bytes, origin: str) -> Design:
    """From `Design.archive`. `origin` names that in errors."""
    files, stored = _opened(archive, origin)
    if known := next((x for x in _known if (x.files, x.resolved) == (files, stored)), None):
        return known
    with packing.laid_out(files) as folder, caught_warnings():
        table = read_toml(folder / "task.toml", "task")
        check_version(Path(origin), "task", table.get("format"))
        keys = read_keys(table)
        motion = folder / "motion" / Path(keys.goal.file).name if keys.kind == "track" else None
        _known.append(Design(keys, *_compiled(folder, keys.top.model, keys), motion, files, stored))
        return _known[-1]
