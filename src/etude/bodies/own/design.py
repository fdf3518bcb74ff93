"""Design: all that a task file and its model come to. It is worked out once for all copies."""

import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from etude.bodies.engine import caught_warnings
from etude.bodies.own import goals, packing
from etude.bodies.own.body import Body
from etude.bodies.own.keys import Keys, TopKeys, read_keys, within
from etude.bodies.own.models import load_model, matching, model_files, names_of
from etude.bodies.own.postures import find_postures
from etude.bodies.own.tracking import Track
from etude.bodies.own.variation import Variation
from etude.bodies.views import view_of
from etude.core.errors import UsageError, prefixed
from etude.core.files import VERSIONS, check_version, read_toml, reading, require_file
from etude.core.settings import checked, spelled
from etude.core.task import View
from etude.numerics.arrays import Array

MAX_HORIZON, _TIMING = 100_000, "timing.json"
_known: deque["Design"] = deque(maxlen=4)


class Design:
    def __init__(
        self, keys: Keys, model: Any, motion: Path | None, files: packing.Files, timing: Any = None
    ) -> None:
        """`timing` is that of a stored task, which must stay as its policy knew it."""
        self.keys, self.model, self.files, top = keys, model, files, keys.top
        self.model_name = Path(top.model.replace("\\", "/")).name
        self.body = body = Body(self.model, top.actions, top.start)
        if not body.root and (top.fall_height is not None or top.fall_tilt != TopKeys().fall_tilt):
            raise UsageError(
                "the body is fixed, so it cannot fall. Remove fall_tilt and fall_height."
            )
        with within("goal"):
            self.goal = _goal(body, keys, motion)
        self.variations = []
        for name, table in keys.vary.items():
            with within(f"vary.{name}"):
                self.variations.append(Variation(self.model, name, table))
        self.declared = dict(self.goal.declared if self.goal else {})
        for variation in self.variations:
            if variation.declared.keys() & self.declared.keys():
                raise UsageError(f"the goal has a {variation.name}. Call that [vary] another name.")
            self.declared |= variation.declared
        self.sensors = matching(names_of(self.model, "sensor"), top.sensors, "sensor")
        resolved: tuple[int, int] = timing or self._timing()
        self.substeps, self.horizon = resolved
        self.dt = self.substeps * self.model.opt.timestep
        self.starts = self._starts()

    def _timing(self) -> tuple[int, int]:
        top, timestep = self.keys.top, self.model.opt.timestep
        step, seconds = self.goal.timing if self.goal else goals.Velocity.timing
        substeps = max(1, round((1 / top.rate if top.rate else step) / timestep))
        if top.rate and abs(substeps * timestep * top.rate - 1) > 0.01:
            near = sorted(
                {1 / (k * timestep) for k in (max(1, substeps - 1), substeps, substeps + 1)}
            )
            raise UsageError(
                f"a rate of {top.rate:g} is no whole number of physics steps of {timestep:g} s. "
                f"Choose {' or '.join(f'{x:.4g}' for x in near)}, or change the model's timestep."
            )
        horizon = round((top.seconds or seconds) / (substeps * timestep))
        if not 2 <= horizon <= MAX_HORIZON:
            raise UsageError(
                f"an episode would have {horizon:,} steps, and may have 2 to {MAX_HORIZON:,}. "
                "Change seconds or rate."
            )
        return substeps, horizon

    def _starts(self) -> Array | None:
        """The postures that episodes begin in, if they are random."""
        start, goal, body = self.keys.top.start, self.goal, self.body
        usual = goal is not None and goal.random_start and not body.root
        if not (usual if start is None else start.lower() == "random"):
            return None
        if goal and goal.space:
            return goal.space.postures.starts
        return find_postures(body, body.own).starts

    def describe_start(self) -> str:
        if self.starts is not None:
            return "at rest, in a random posture"
        if self.keys.kind == "track" and self.keys.top.start is None:
            return "on the motion"
        if (key := self.body.keyframe) is not None:
            return f"near the keyframe {names_of(self.model, 'key')[key]}"
        return "near the model's own posture"

    @cached_property
    def view(self) -> View:
        """Of the mechanism, and all that it can reach."""
        body, model, space = self.body, self.model, self.goal.space if self.goal else None
        postures = space.postures.qpos[:100] if space and not body.root else [body.rest]
        parts = np.isin(model.body_treeid, model.dof_treeid[body.moved])
        return view_of(model, postures, parts, body.root)

    @cached_property
    def archive(self) -> bytes:
        timing = json.dumps([self.substeps, self.horizon]).encode()
        return packing.zipped(self.files | {_TIMING: timing})

    def has_files_of(self, archive: bytes, origin: str) -> bool:
        stored = packing.unzipped(archive, origin)
        return self.files == {name: x for name, x in stored.items() if name != _TIMING}


def _goal(body: Body, keys: Keys, motion: Path | None) -> goals.Goal | None:
    if motion:
        return Track(body, keys.goal, motion)
    kinds: dict[Any, Any] = {"reach": goals.reach, "pose": goals.pose, "velocity": goals.Velocity}
    return kinds[keys.kind](body, keys.goal) if keys.kind else None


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
    parts = model_files(original := _named(path, keys.top.model))
    for above in range(4):  # a path may lead out of the model's folder, and back in
        files = packing.packed(parts, above)
        table |= {"format": VERSIONS["task"], "model": next(iter(files))}
        files = {"task.toml": tomli_w.dumps(table).encode()} | files | more
        if known := _remembered(files):
            return known
        model = None
        with suppress(UsageError), packing.laid_out(files) as folder:
            model = _compiled(folder, table["model"], keys)
        if model:
            return _remember(Design(keys, model, motion, files))
        if not above:
            load_model(original, bool(keys.vary))  # it explains any fault of the model's own
    raise UsageError(
        f"{original} names files in a way that etude cannot copy into a run. Name them by paths "
        "from the model's own folder."
    )


def _compiled(folder: Path, model: str, keys: Keys) -> Any:
    if not all(x.is_relative_to(folder) for x in model_files(folder / model)):
        raise UsageError("the stored model names files that are not stored with it.")
    return load_model(folder / model, bool(keys.vary))


def _named(path: Path, name: str) -> Path:
    return path.parent / Path(name.replace("\\", "/")).expanduser()


def _remembered(files: packing.Files) -> Design | None:
    return next((x for x in _known if x.files == files), None)


def _remember(design: Design) -> Design:
    _known.append(design)
    return design


def design_in(archive: bytes, origin: str) -> Design:
    """From `Design.archive`."""
    files = packing.unzipped(archive, origin)
    with reading(Path(origin), "task"):
        substeps, horizon = (
            checked("timing", x, int, 1, 10**6) for x in json.loads(files.pop(_TIMING))
        )
    if (known := _remembered(files)) and (known.substeps, known.horizon) == (substeps, horizon):
        return known
    with packing.laid_out(files) as folder, caught_warnings():
        table = read_toml(folder / "task.toml", "task")
        check_version(Path(origin), "task", table.get("format"))
        keys = read_keys(table)
        motion = folder / "motion" / Path(keys.goal.file).name if keys.kind == "track" else None
        model = _compiled(folder, keys.top.model, keys)
        return _remember(Design(keys, model, motion, files, (substeps, horizon)))
