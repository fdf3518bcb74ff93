"""Loading a user's MJCF, and finding its parts by name."""

import fnmatch
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from etude.bodies.engine import caught_warnings, mujoco
from etude.core.errors import UsageError, unknown
from etude.core.files import require_file
from etude.numerics.arrays import Array

MARKERS = {"etude.point": (0.15, 0.35, 0.9, 1), "etude.target": (0.1, 0.7, 0.3, 0.6)}
"""Sites that are added to every model, to show a goal in pictures, and their colours."""
_COUNTS = {"joint": "njnt", "key": "nkey", "equality": "neq"}


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with caught_warnings(), warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, mujoco.FatalError) as error:
        reason = " ".join(str(error).split())
        remedy = _length_ranges(path) if "engthrange" in reason else "Mend the model."
        raise UsageError(
            f"MuJoCo {mujoco.__version__} rejects {path}: {reason.rstrip('.')}. {remedy}"
        ) from error


def model_files(path: Path) -> list[Path]:
    """The model's own file, and all that it includes or names."""
    require_file(path, "model")
    with _explained(path):
        _spec_of(path)
        named = [
            path.absolute(),
            *sorted(map(Path, mujoco.mju_getXMLDependencies(str(path.absolute())))),
        ]
    # Under `strippath` a file lies above where it is named.
    places = ([x, *(folder / x.name for folder in x.parents)] for x in named)
    found = (next(filter(Path.is_file, x), None) for x in places)
    return list(dict.fromkeys(Path(os.path.normpath(x)) for x in found if x))


def _spec_of(path: Path) -> mujoco.MjSpec:
    """MuJoCo goes by a file's suffix, so any other is offered to it under a name ending in .xml."""
    if path.suffix in (".xml", ".urdf"):
        return mujoco.MjSpec.from_file(str(path.absolute()))
    alias = f"{path.absolute()}.xml"
    return mujoco.MjSpec.from_file(alias, {alias: path.read_bytes()})


def load_model(path: Path, varied: bool) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    """The model with etude's markers and lights, and the spec that it was compiled from."""
    with _explained(path):
        spec = _spec_of(path)
        for body in spec.bodies[1:] if varied else ():  # or its inertia could not be moved
            body.simple = False
        spec.compiler.fusestatic = False
        for name, colour in MARKERS.items():
            spec.worldbody.add_site(name=name, size=[1e-6] * 3, rgba=colour, group=0)
        _light(spec)
        model = spec.compile()
    if not model.nu:
        raise UsageError(f"{path} has no actuators, so nothing can move it. Add an <actuator>.")
    return spec, model


def _light(spec: mujoco.MjSpec) -> None:
    """A bare model would be pictured grey on black."""
    sky = mujoco.mjtTexture.mjTEXTURE_SKYBOX
    if not spec.lights:
        spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [0.4] * 3, [0.6] * 3
    if not any(texture.type == sky for texture in spec.textures):
        shades = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_GRADIENT, "rgb2": [0.8, 0.85, 0.9]}
        spec.add_texture(name="etude.sky", type=sky, rgb1=[1, 1, 1], width=32, height=192, **shades)


def _length_ranges(path: Path) -> str:
    """MuJoCo finds a muscle's by pulling on it, which can fail. The joints' limits also tell."""
    remedy = "Give each muscle a lengthrange."
    try:
        spec = _spec_of(path)
        for actuator in spec.actuators:
            actuator.lengthrange = [0, 1]
        data, lengths = mujoco.MjData(model := spec.compile()), []
    except ValueError:
        return remedy
    if model.nq != model.njnt or not model.jnt_limited.all():
        return remedy
    shares = np.random.default_rng(0).uniform(-0.1, 1.1, (1000, model.nq)).clip(0, 1)
    for data.qpos in model.jnt_range[:, 0] + shares * np.ptp(model.jnt_range, axis=1):
        mujoco.mj_fwdPosition(model, data)
        lengths.append(data.actuator_length.copy())
    spans = zip(names_of(model, "actuator"), np.min(lengths, 0), np.max(lengths, 0), strict=True)
    listed = ", ".join(f'{name} "{low:.4g} {high:.4g}"' for name, low, high in spans)
    return f"{remedy} Within the joints' limits they are: {listed}."


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    """Of each body, joint, site and so on. One without a name is called like joint3."""
    count = getattr(model, _COUNTS.get(kind, f"n{kind}"))
    return [getattr(model, kind)(i).name or f"{kind}{i}" for i in range(count)]


def matching(names: Sequence[str], patterns: Sequence[str], what: str) -> list[int]:
    """Where each of the patterns is among the names; * matches any text."""
    found = []
    for pattern in patterns:
        exact = [i for i, x in enumerate(names) if x == pattern]
        wanted = pattern.casefold()
        loose = [i for i, x in enumerate(names) if fnmatch.fnmatchcase(x.casefold(), wanted)]
        if not (exact or loose):
            raise unknown(what, pattern, (x for x in names if x not in MARKERS))
        found += exact or loose
    return list(dict.fromkeys(found))


def index_of(model: mujoco.MjModel, kind: str, name: str) -> int:
    found = matching(names_of(model, kind), [name], "keyframe" if kind == "key" else kind)
    if len(found) > 1:
        raise UsageError(f"{name!r} fits more than one {kind}. Give the exact name.")
    return found[0]


class Point(NamedTuple):
    """Fixed in a site, a body or a geom."""

    name: str
    kind: str
    number: int
    part: int
    """The body that carries it."""
    offset: Array

    def place(self, data: Any) -> Array:
        """In an MjData, or in each copy of a batch."""
        prefix = "" if self.kind == "body" else f"{self.kind}_"
        place = getattr(data, f"{prefix}xpos")[..., self.number, :]
        if not self.offset.any():
            return place.copy()
        axes = getattr(data, f"{prefix}xmat")[..., self.number, :]
        return place + axes.reshape(*place.shape, 3) @ self.offset


def find_point(model: mujoco.MjModel, name: str, offset: Sequence[float] = (0, 0, 0)) -> Point:
    """A site of that name, or else a body or a geom."""
    named = {
        x: [y for y in names_of(model, x) if y not in MARKERS] for x in ("site", "body", "geom")
    }
    if len(offset) != 3:
        raise UsageError(f"offset must be three numbers, not {[*offset]}.")
    found = [
        k for alike in (str, str.casefold) for k in named if alike(name) in map(alike, named[k])
    ]
    if not found:
        others = f"Or name a body: {', '.join(named['body'][1:])}; or a geom."
        error = unknown("site", name, named["site"], others)
        raise error if name else UsageError(f'there must be a line site = "...". {error}')
    number = index_of(model, kind := found[0], name)
    part = number if kind == "body" else int(getattr(model, f"{kind}_bodyid")[number])
    return Point(f"{kind} {name}", kind, number, part, np.array(offset, float))
