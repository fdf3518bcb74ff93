"""Explaining the ways in which an environment can depart from Gymnasium's interface."""

import re
import traceback
from typing import Any

import numpy as np

from etude.core.errors import UsageError

INTERFACE = (
    "The environment does not follow Gymnasium's interface: reset must return (observation, info) "
    "and take the keywords seed and options, and step must return (observation, reward, "
    "terminated, truncated, info). Change those methods, or wrap an old gym environment with the "
    "shimmy package."
)
_MISFIT = re.compile(r"argument .(seed|options).|reset\(\) missing|values to unpack|cannot unpack")


def tuple_of(length: int, returned: Any) -> Any:
    """Return what `reset` or `step` returned, if it has as many parts as it should."""
    if not isinstance(returned, tuple) or len(returned) != length:
        raise UsageError(INTERFACE)
    return returned


def refuse_old_interface(error: Exception) -> None:
    """Raise a UsageError if `error` came of calling old gym's `reset` or `step` in the new way.

    An error inside the user's own code is left alone, as its traceback is what they need.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    if package in ("gymnasium", "etude") and _MISFIT.search(str(error)):
        raise UsageError(INTERFACE) from error


def one_each(name: str, value: Any, copies: int) -> np.ndarray:
    """Return a step's reward, terminated or truncated as one number for each copy."""
    try:
        return np.asarray(value, float).reshape(copies)
    except (TypeError, ValueError) as error:
        remedy = " Weigh its parts into a sum, as gymnasium.wrappers.TransformReward can."
        raise UsageError(
            f"The environment's step gave {value!r:.80} as its {name}, which must be one number"
            f"{' for each copy' * (copies > 1)}.{remedy * (name == 'reward')}"
        ) from error
