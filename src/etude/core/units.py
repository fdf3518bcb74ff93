"""Units as the headings of tables spell them."""

import math
import re

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
RADIANS = {"rad": 1.0, "deg": math.pi / 180}
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6}

_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|usecs?|micros|microseconds?",
    "ns": "ns|nanoseconds?",
    "min": "mins?|minutes?",
    "deg": "degs?|degrees?|degrés?|grad|grados|[°º˚]",
    "rad": "rads?|radians?",
    "m": "m|meters?|metres?",
    "cm": "cm|centimeters?|centimetres?",
    "mm": "mm|millimeters?|millimetres?",
    "V": "v|volts?",
    "mV": "mv|millivolts?",
    "uV": "uv|microvolts?",
}
_OTHERS = re.compile(r"%.*|a\.?u\.?|-|k?N([ .*·-]?m{1,2})?(/kg)?|m?[gG]|kg|k?Hz|W|k?Pa|uT|counts?")
_BRACKETED = re.compile(r"(.*?)[\s_]*(?:\(([^()]*)\)|\[([^\[\]]*)\])")
_TRAILING = re.compile(r"(.+?)(?:[\s_.,/]+(?:in[\s_])?|(?=°)|(?<=[a-z])(?=[A-Z]))([^\W_]+|°)")
_PER_SECOND = re.compile(r"(.+?)(?:[\s_]per[\s_]|/|_)s(?:ec)?", re.IGNORECASE)


def unit_named(text: str) -> str | None:
    """The usual symbol of the unit that `text` spells, such as "deg" for "[°]"; or None."""
    text = re.sub("[\u00b5\u03bc]", "u", text.strip("()[] "))
    above, slash, below = text.partition("/")
    if slash and (top := unit_named(above)) and (bottom := unit_named(below.rstrip("^2²"))):
        return f"{top}/{bottom}" + "^2" * below.endswith(("2", "²"))
    for unit, spellings in _SPELLINGS.items():
        if re.fullmatch(spellings, text, re.IGNORECASE):
            return unit
    return text if _OTHERS.fullmatch(text) else None


def split_unit(heading: str) -> tuple[str, str | None]:
    """A heading's name and unit: ("knee", "deg") for "knee (deg)", "knee [°]" or "knee_deg".

    Outside brackets a single letter is part of the name, as in "vastus_m".
    """
    bracketed = heading.replace("\uff08", "(").replace("\uff09", ")")  # as typed in East Asia
    if (found := _BRACKETED.fullmatch(bracketed)) and (
        unit := unit_named(found[2] or found[3] or "")
    ):
        return found[1], unit
    rate = _PER_SECOND.fullmatch(heading)
    if found := _TRAILING.fullmatch(rate[1] if rate else heading):
        unit = None if found[2].lower() == "grad" else unit_named(found[2])
        if unit and (rate or len(unit) > 1) and unit in {*RADIANS, *METRES, *VOLTS}:
            return found[1], unit + "/s" * bool(rate)
    return heading, None


def conversion(unit: str | None, wanted: str | None) -> float:
    """The factor from one unit of angle, length or voltage to another; 1 if there is none."""
    for sizes in (RADIANS, METRES, VOLTS):
        if unit and wanted and unit in sizes and wanted in sizes:
            return sizes[unit] / sizes[wanted]
    return 1.0
