"""What a task file may say."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from etude.core.errors import UsageError, prefixed, unknown
from etude.core.settings import CurriculumStage, Settings, checked, setting, spelled

_TOLERANCE = "Success is within this share of the diameter of all that can be reached."
_POSE_TOLERANCE = "Success is within this share of each joint's range, as a root mean square."
_TRACK_TOLERANCE = (
    "As for a pose, or with a site as for reach; 0.03 or less for a small motion, if unset."
)
_FALL_HEIGHT = "It has fallen if its root is below this; if unset, when more than its feet touch."
_OFFSET = "From there to the point that counts, in its own frame."


@dataclass(frozen=True, kw_only=True)
class ReachKeys(Settings):
    site: str = setting("", "The site, or else the body or geom, that must reach the target.")
    offset: tuple[float, ...] = setting((0, 0, 0), _OFFSET)
    tolerance: float = setting(0.03, _TOLERANCE, 0, 1, strict=True)


@dataclass(frozen=True, kw_only=True)
class PoseKeys(Settings):
    joints: tuple[str, ...] = setting((), "Those that count; all that are moved, if unset.")
    pose: dict[str, float] = setting({}, "One pose to hold, by joint; a random one, if unset.")  # noqa: RUF009
    keyframe: str | None = setting(None, "Or a keyframe's pose.")
    degrees: bool = setting(False, "The pose's angles are in degrees.")
    tolerance: float = setting(0.03, _POSE_TOLERANCE, 0, 1, strict=True)


@dataclass(frozen=True, kw_only=True)
class VelocityKeys(Settings):
    speed: tuple[float, ...] = setting((), "In m/s or rad/s; or [LOW, HIGH], to draw it.")
    body: str | None = setting(None, "What moves; the free-standing body's root, if unset.")
    direction: tuple[float, ...] = setting((1, 0, 0), "In which it moves, in the world's frame.")
    any_heading: bool | None = setting(
        None, "Episodes start facing any way; if unset, whenever the body can turn."
    )
    joint: str | None = setting(None, "Or a joint that turns.")
    tolerance: float = setting(0.1, "Success is within this share of the top speed.", 0, 1, True)


@dataclass(frozen=True, kw_only=True)
class TrackKeys(Settings):
    file: str = setting("", "A table with a column for each joint to track, or x, y and z.")
    site: str | None = setting(None, "The site, body or geom that follows x, y and z.")
    offset: tuple[float, ...] = setting((0, 0, 0), _OFFSET)
    rate: float | None = setting(
        None, "Its rows a second, if no column has the time.", 0, 1e6, True
    )
    degrees: bool | None = setting(None, "The table's angles are in degrees; as it says, if unset.")
    tolerance: float | None = setting(None, _TRACK_TOLERANCE, 0, 1, strict=True)


GOALS: dict[str, type[Settings]] = {
    "reach": ReachKeys,
    "pose": PoseKeys,
    "velocity": VelocityKeys,
    "track": TrackKeys,
}


@dataclass(frozen=True, kw_only=True)
class VaryKeys(Settings):
    field: tuple[str, ...] = setting((), "Of MjModel, as body_mass or opt.gravity; or several.")
    of: tuple[str, ...] = setting((), "The bodies, joints and so on, with * for any text; or all.")
    index: tuple[int, ...] = setting((), "Which of each one's numbers, from 0; or all.", 0)
    scale: tuple[float, ...] = setting((), "[LOW, HIGH]: multiply the model's value by a draw.")
    add: tuple[float, ...] = setting((), "Or add one.")
    value: tuple[float, ...] = setting((), "Or replace it by one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.field:
            raise UsageError('it needs a line such as field = "body_mass".')
        if sum(map(bool, (self.scale, self.add, self.value))) != 1:
            raise UsageError("it needs one of scale, add and value, as in scale = [0.8, 1.2].")
        require_range(self.how, getattr(self, self.how))

    @property
    def how(self) -> Literal["scale", "add", "value"]:
        return "scale" if self.scale else "add" if self.add else "value"


@dataclass(frozen=True, kw_only=True)
class TopKeys(Settings):
    model: str = setting("", "The MJCF file, from this file's folder.")
    rate: float | None = setting(
        None, "Actions a second; by the body's speed, if unset.", 0, 1e5, True
    )
    seconds: float | None = setting(None, "Of an episode; likewise, if unset.", 0, 3600, True)
    start: str | None = setting(None, "`random`, `default` or a keyframe; by the goal, if unset.")
    sensors: tuple[str, ...] = setting((), "The model's sensors to observe; * matches any text.")
    fall_tilt: float = setting(
        60.0, "A free-standing body has fallen beyond these degrees.", 0, 180
    )
    fall_height: float | None = setting(None, _FALL_HEIGHT)
    floor: bool = setting(True, "Give a floor to a free-standing body that would fall for ever.")
    actions: dict[str, tuple[float, ...]] = setting({}, "Ranges, in place of the model's.")  # noqa: RUF009
    curriculum: tuple[CurriculumStage, ...] = setting(
        (), "Stages of training, as in a config file."
    )


class Keys(NamedTuple):
    top: TopKeys
    kind: str | None
    goal: Any
    """Of the class that `GOALS` has for the kind."""
    vary: dict[str, VaryKeys]


def require_range(name: str, ends: tuple[float, ...]) -> None:
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise UsageError(f"{name} must be one number, or two with the lower first; not {[*ends]}.")


def within(table: str) -> AbstractContextManager[None]:
    return prefixed(f"in [{table}],")


def _table(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UsageError(f"there must be a table of names and values, not {given!r}.")
    return spelled(given)


def _filled(kind: Any, values: Mapping[str, Any], others: tuple[str, ...] = ()) -> Any:
    for key in sorted(values.keys() - {*kind.names(), *others}):
        hint = f"{key} goes above every [table]." if key in TopKeys.names() else ""
        hint = hint or "Settings of learning go in --config." * (kind is TopKeys)
        raise unknown("key", key, [*others, *kind.names()], hint)
    return kind(**{name: x for name, x in values.items() if name not in others})


def read_keys(table: Mapping[str, Any]) -> Keys:
    table, kind, goal, vary = spelled(table), None, None, {}
    if "goal" in table:
        with within("goal"):
            values = _table(table["goal"])
            if "kind" not in values:
                raise UsageError(f'there must be a line kind = "...", of {", ".join(GOALS)}.')
            kind = checked("kind", values["kind"], Literal[tuple(GOALS)], 0, 0)
            if kind == "pose" and isinstance(values.get("joints"), Mapping):
                values["pose"] = values.pop("joints")
            goal = _filled(GOALS[kind], values, ("kind",))
    top = _filled(TopKeys, table, ("format", "goal", "vary"))
    if not top.model:
        raise UsageError('a task needs a line such as model = "arm.xml", above every [table].')
    with within("vary"):
        tables = _table(table.get("vary", {}))
    for name, values in tables.items():
        with within(f"vary.{name}"):
            vary[name] = _filled(VaryKeys, _table(values))
    return Keys(top, kind, goal, vary)
