"""Settings: frozen dataclasses that are the one source for flags, keywords, files and docs.

This module imports nothing heavy, so that `etude --help` is quick.
"""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from etude.core.errors import UsageError, prefixed, unknown

PYTHON = "python "
"""Begins the name under which a file notes a function, which it cannot hold."""
REPRESENTATIONS = ("torque", "position", "velocity")
"""What `actions` may be, other than a synergy file."""


def setting(
    default: Any, help: str, low: float = -math.inf, high: float = math.inf, strict: bool = False
) -> Any:
    """A field within [low, high], or (low, high] if `strict`."""
    metadata = {"help": help, "range": (low, high, strict)}
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks the type and range of every field on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = checked(
                field.name, getattr(self, field.name), field.type, *field.metadata["range"]
            )
            object.__setattr__(self, field.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    def to_dict(self) -> dict[str, Any]:
        """The fields that have a value."""
        return {name: _plain(value) for name, value in vars(self).items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.to_dict() if isinstance(value, Settings) else value


def spelled(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table whose keys may be in any letter case, or hyphenated as flags are."""
    names: dict[str, Any] = {}
    for key, value in table.items():
        name = str(key).lower().replace("-", "_")
        if name in names:
            raise UsageError(f"{name!r} is set twice. Remove one.")
        names[name] = value
    return names


def require_synergies(actions: str | None) -> None:
    if str(actions).lower() in REPRESENTATIONS:
        raise UsageError(f"Only PPO and SAC take {actions} actions. Here, give a synergy file.")


def named_groups(given: Any) -> tuple[str, ...]:
    """Groups of columns, each as NAME=COLUMN,COLUMN, from a table of lists or from such texts."""
    if isinstance(given, Mapping):
        listed = (
            [x] if isinstance(x, str) or not isinstance(x, Sequence) else x for x in given.values()
        )
        return tuple(f"{k}={','.join(map(str, x))}" for k, x in zip(given, listed, strict=True))
    return (given,) if isinstance(given, str) else given


def checked(name: str, value: Any, kind: Any, low: float, high: float, strict: bool = False) -> Any:
    """`value` as the annotation `kind`, or an error that names the setting."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else checked(name, value, options[0], low, high, strict)
    if origin is Literal:
        if str(value).lower() not in options:
            raise unknown(name, value, options)
        return str(value).lower()
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if options[0] is CurriculumStage:
            return tuple(_stage(number, item) for number, item in enumerate(items, 1))
        return tuple(checked(name, item, options[0], low, high, strict) for item in items)
    if origin is dict:
        if not isinstance(value, Mapping):
            raise UsageError(f"{name} must be a table of names and values, not {value!r}.")
        return {key: checked(key, item, options[1], low, high) for key, item in value.items()}
    if kind in (str, bool):
        if not isinstance(value, kind):
            raise UsageError(
                f"{name} must be {'text' if kind is str else 'true or false'}, not {value!r}."
            )
        return value
    return _number(name, value, kind, low, high, strict)


def _number(name: str, value: Any, kind: type, low: float, high: float, strict: bool) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, not {value!r}.")
    number = kind(value)
    if kind is int and number != value:
        raise UsageError(f"{name} must be a whole number, not {value!r}.")
    if not low <= number <= high or (strict and number == low):
        floor = f"{'above' if strict else 'at least'} {low:,}"
        ceiling = f" and at most {high:,}" if high < math.inf else ""
        raise UsageError(f"{name} must be {floor}{ceiling}, not {value!r}.")
    return number


@dataclass(frozen=True, kw_only=True)
class CurriculumStage(Settings):
    """What a stage changes, on top of the stages before; and when it ends, whichever is first."""

    name: str | None = setting(None, "For the report.")
    parameters: dict[str, float] = setting({}, "New values of the task's parameters.")  # noqa: RUF009
    shaping: dict[str, float] = setting({}, "New weights of the shaped reward.")  # noqa: RUF009
    steps: int | None = setting(None, "End after this many steps in the stage.", 1)
    score: float | None = setting(None, "End when training episodes score this much.", 0, 1)
    mean_return: float | None = setting(None, "End when they earn this much of the task's reward.")
    episodes: int = setting(100, "How many of the latest episodes are averaged.", 1, 10_000)

    @property
    def endless(self) -> bool:
        return self.steps is None and self.score is None and self.mean_return is None


def _stage(number: int, given: Any) -> CurriculumStage:
    if isinstance(given, CurriculumStage):
        return given
    with prefixed(f"Stage {number} of the curriculum:"):
        if not isinstance(given, Mapping):
            raise UsageError(f"it must be a table, under [[curriculum]], not {given!r}.")
        values = spelled(given)
        for key in values.keys() - CurriculumStage.names():
            hint = "The task's parameters go in a table: parameters = { NAME = VALUE }."
            raise unknown("key", key, CurriculumStage.names(), hint)
        return CurriculumStage(**values)


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(Settings):
    """What every learner's run needs. A subclass adds a setting named after its `unit`."""

    unit: ClassVar[str]
    """What the budget counts."""
    skill: ClassVar[str] = "policy"
    """What is learned, which names its file."""

    minutes: float | None = setting(None, "Budget in minutes of learning.", 0, strict=True)
    seed: int = setting(0, "Every random stream is derived from this.", 0, 2**63 - 1)
    threads: int | None = setting(
        None, "Cores to use; all that the process may, if unset.", 1, 1024
    )
    evaluations: int = setting(10, "Evaluations during the run; each keeps a snapshot.", 1, 1000)
    checkpoint_seconds: float = setting(60.0, "Longest wait between checkpoints.", 0)
    tensorboard: bool | None = setting(None, "Also log to the run's tensorboard/ folder.")

    @property
    def budget(self) -> int | None:
        return getattr(self, self.unit)

    def idle(self, discrete: bool) -> dict[str, str]:
        """The settings that would have no effect, and why."""
        return {}

    @property
    def label(self) -> str:
        """What sets a run apart, for the name of its folder."""
        return ""


@dataclass(frozen=True, kw_only=True)
class RunSettings(LearnerSettings):
    """For learners that practise on many copies of a task."""

    unit = "steps"
    steps: int | None = setting(
        None, "Budget in simulator steps, rounded up to a whole rollout.", 1
    )
    envs: int = setting(32, "Copies of the task, stepped together.", 1, 16_384)
    workers: int | None = setting(
        None, "Processes that help step a Gymnasium environment; measured, if unset.", 0, 1024
    )
    parameters: dict[str, float] = setting({}, "Declared by the task: NAME VALUE ...")  # noqa: RUF009
    preset: str | None = setting(None, "A published recipe, in place of the task's own settings.")
    training_parameters: dict[str, float] = setting(  # noqa: RUF009
        {}, "Values that hold in training, but not in evaluation: NAME VALUE ..."
    )
    shaping: dict[str, float] = setting(  # noqa: RUF009
        {}, "Learn from these weighted terms, not the task's reward: TERM WEIGHT ..."
    )
    curriculum: tuple[CurriculumStage, ...] = setting((), "Stages of training; in a config file.")
    archive: float = setting(
        0.0, "Share of training episodes that begin in a visited state.", 0, 0.99
    )
    practice: float = setting(0.0, "Share of the budget spent first on cheaper physics.", 0, 1)
    cut_episodes: int | None = setting(
        None, "End training episodes after this many steps. Evaluation plays them whole.", 1
    )
    eval_episodes: int = setting(10, "Episodes in each evaluation.", 1, 100_000)
    eval_noise: float = setting(
        0.0, "Noise added to actions in evaluations; 1 is half the action range.", 0, 1
    )
    finalists: int = setting(
        1, "Best snapshots that play off at the end, on four times as many new episodes.", 1, 1000
    )
    test_episodes: int = setting(20, "Fresh episodes that score the best snapshot.", 1, 100_000)

    @property
    def shaped(self) -> bool:
        return bool(self.shaping) or any(stage.shaping for stage in self.curriculum)
