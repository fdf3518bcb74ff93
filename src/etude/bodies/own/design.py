"""Design: all that a task file and its model come to. It is worked out once for all copies."""

import io
import os
import tempfile
import zipfile
import zlib
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from etude.bodies.engine import caught_warnings
from etude.bodies.own import goals
from etude.bodies.own.body import Body
from etude.bodies.own.keys import Keys, read_keys, within
from etude.bodies.own.models import load_model, matching, model_files, names_of
from etude.bodies.own.postures import find_postures
from etude.bodies.own.tracking import Track
from etude.bodies.own.variation import Variation
from etude.bodies.views import view_of
from etude.core.errors import UsageError
from etude.core.files import VERSIONS, check_version, read_toml, reading, require_file
from etude.core.settings import spelled
from etude.core.task import View
from etude.numerics.arrays import Array

MAX_BYTES, MAX_HORIZON = 500_000_000, 100_000
"""Of all the files of a task; and the steps of an episode."""
_known: deque["Design"] = deque(maxlen=4)


class Design:
    def __init__(
        self, keys: Keys, model: Path, motion: Path | None, files: dict[str, bytes]
    ) -> None:
        self.keys, self.files, self.model_name, top = keys, files, model.name, keys.top
        self.model = load_model(model)
        self.body = body = Body(self.model, top.actions, top.start)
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
        self.substeps, self.horizon = self._timing()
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
        """The files as a zip, which is the same for the same files."""
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in self.files.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return packed.getvalue()


def _goal(body: Body, keys: Keys, motion: Path | None) -> goals.Goal | None:
    if motion:
        return Track(body, keys.goal, motion)
    kinds: dict[Any, Any] = {"reach": goals.reach, "pose": goals.pose, "velocity": goals.Velocity}
    return kinds[keys.kind](body, keys.goal) if keys.kind else None


def design_of(path: Path) -> Design:
    """From a task file; or from a model alone, which has no goal."""
    alone = path.suffix.lower() != ".toml"
    table = {"model": path.name} if alone else read_toml(path, "task")
    try:
        with caught_warnings():
            return _design(table, path)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _design(table: Mapping[str, Any], path: Path) -> Design:
    table = spelled(table)
    check_version(path, "task", table.get("format", 1))
    keys = read_keys(table)
    model, motion = _named(path, keys.top.model), None
    parts = [Path(os.path.normpath(x.absolute())) for x in model_files(model)]
    root = os.path.commonpath([x.parent for x in parts])
    named = {f"model/{x.relative_to(root).as_posix()}": x for x in parts}
    table = table | {"format": VERSIONS["task"], "model": next(iter(named))}
    if keys.kind == "track":
        if not keys.goal.file:
            raise UsageError('in [goal], there must be a line such as file = "motion.csv".')
        require_file(motion := _named(path, keys.goal.file), "motion")
        named[f"motion/{motion.name}"] = motion
        table["goal"] = spelled(table["goal"]) | {"file": f"motion/{motion.name}"}
    if (size := sum(x.stat().st_size for x in named.values())) > MAX_BYTES:
        raise UsageError(
            f"the model, its meshes and any motion are {size / 1e6:,.0f} MB, and the limit is "
            f"{MAX_BYTES / 1e6:,.0f}. Use coarser meshes, or fewer rows."
        )
    with reading(model, "model", "a MuJoCo"):
        files = {"task.toml": tomli_w.dumps(table).encode()}
        files |= {name: file.read_bytes() for name, file in named.items()}
    return _remembered(files) or _remember(Design(keys, model, motion, files))


def _named(path: Path, name: str) -> Path:
    return path.parent / Path(name.replace("\\", "/")).expanduser()


def _remembered(files: Mapping[str, bytes]) -> Design | None:
    return next((x for x in _known if x.files == files), None)


def _remember(design: Design) -> Design:
    _known.append(design)
    return design


def unpacked(archive: bytes, origin: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as packed:
            if sum(x.file_size for x in packed.infolist()) > 2 * MAX_BYTES:
                raise zipfile.BadZipFile("it is too large")
            return {name: packed.read(name) for name in packed.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise UsageError(
            f"The stored files of {origin} are damaged ({error}). Name its task file with --task."
        ) from error


def design_in(archive: bytes, origin: str) -> Design:
    """From `Design.archive`."""
    if known := _remembered(unpacked(archive, origin)):
        return known
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(archive)) as packed:
        packed.extractall(folder)
        return design_of(Path(folder, "task.toml"))
