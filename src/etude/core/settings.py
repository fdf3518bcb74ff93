"""Settings: frozen dataclasses that are the one source for flags, keywords, files and docs.

This module imports nothing heavy, so that `etude --help` is quick.
"""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from etude.core.errors import UsageError, unknown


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
        return {name: value for name, value in vars(self).items() if value is not None}


def checked(name: str, value: Any, kind: Any, low: float, high: float, strict: bool = False) -> Any:
    """`value` as the annotation `kind`, or an error that names the setting."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else checked(name, value, options[0], low, high, strict)
    if origin is Literal:
        if value not in options:
            raise unknown(name, value, options)
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(checked(name, item, options[0], low, high, strict) for item in items)
    if origin is dict:
        if not isinstance(value, Mapping):
            raise UsageError(f"{name} must be a table of names and values, not {value!r}.")
        return {key: checked(key, item, options[1], low, high) for key, item in value.items()}
    if kind is str:
        if not isinstance(value, str):
            raise UsageError(f"{name} must be text, not {value!r}.")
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
class RunSettings(Settings):
    """What every learner's run needs."""

    steps: int | None = setting(
        None, "Budget in simulator steps, rounded up to a whole rollout.", 1
    )
    minutes: float | None = setting(None, "Budget in minutes of learning.", 0, strict=True)
    seed: int = setting(0, "Every random stream is derived from this.", 0, 2**63 - 1)
    threads: int | None = setting(
        None, "Cores to use; all that the process may, if unset.", 1, 1024
    )
    envs: int = setting(32, "Copies of the task, stepped together.", 1, 16_384)
    workers: int | None = setting(
        None, "Processes that help step a Gymnasium environment; measured, if unset.", 0, 1024
    )
    parameters: dict[str, float] = setting({}, "Declared by the task: NAME VALUE ...")  # noqa: RUF009
    practice: float = setting(0.0, "Share of the budget spent first on cheaper physics.", 0, 1)
    cut_episodes: int | None = setting(
        None, "End training episodes after this many steps. Evaluation plays them whole.", 1
    )
    evaluations: int = setting(10, "Evaluations during the run; each keeps a snapshot.", 1, 1000)
    eval_episodes: int = setting(10, "Episodes in each evaluation.", 1, 100_000)
    test_episodes: int = setting(20, "Fresh episodes that score the best snapshot.", 1, 100_000)
    checkpoint_seconds: float = setting(60.0, "Longest wait between checkpoints.", 0)
