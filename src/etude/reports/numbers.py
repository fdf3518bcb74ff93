"""Figures read from a run's result and log."""

from collections.abc import Mapping
from typing import Any


def estimate(result: Mapping[str, Any], name: str) -> str:
    """A mean and its interval, such as `0.95 (0.93 to 0.97)`; nothing if it was not measured."""
    if result.get(name) is None:
        return ""
    digits = ",.0f" if abs(result[name]) >= 100 else ".3g"
    interval = " to ".join(format(x, digits) for x in result[f"{name}_interval"] or ())
    return format(result[name], digits) + (f" ({interval})" if interval else "")


def span(group: Mapping[str, Any]) -> str:
    """Of a group in a breakdown."""
    low, high = (f"{group[x] + 0:.3g}" for x in ("from", "to"))
    return low if low == high else f"{low} to {high}"


def rounded(value: float) -> str:
    return format(value, ",.0f" if abs(value) >= 100 else ".3g")


def share(value: float | None) -> str:
    return "unresolved" if value is None else f"{value:.1%}"


def stage_starts(log: Mapping[str, Any]) -> list[float]:
    """When each stage began. Unlike the result, the log also serves a run that has not finished."""
    spent, stage = next(iter(log.values())), log["stage"]
    return [0, *spent[:-1][stage[1:] > stage[:-1]]]


def cosine(found: Mapping[str, Any]) -> str:
    low, high = found["interval"]
    if found["cosine"] is None:
        return f"unresolved (under {high:.2g})"
    return f"{found['cosine']:.3f} ({low:.3f} to {high:.3f})"
