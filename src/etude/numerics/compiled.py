"""Numba, as every branching inner loop uses it."""

import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_REORDERING = {"reassoc", "contract", "nsz"}
"""Enough to vectorise sums. Infinities and NaN keep their meaning."""


@functools.cache
def _cache() -> str:
    """Numba notices a change only in a function's own file, and ours call across files."""
    here = Path(__file__).parent
    digest = hashlib.sha256(b"".join(x.read_bytes() for x in sorted(here.glob("*.py"))))
    return str(Path(numba.config.CACHE_DIR or here / "__pycache__", digest.hexdigest()[:16]))


def _healing(dispatcher: Any) -> Any:
    """Make a damaged cache entry count as a missing one, so that it is compiled and rewritten."""
    if (cache := getattr(dispatcher, "_cache", None)) is None:  # Numba is switched off
        return dispatcher
    load = cache.load_overload

    def load_or_forget(*arguments: Any) -> Any:
        try:
            return load(*arguments)
        except (EOFError, pickle.UnpicklingError):
            cache.flush()
            return None

    cache.load_overload = load_or_forget
    return dispatcher


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Kept between runs, unless there is nowhere to keep it."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache()
    try:
        return _healing(numba.njit(function, cache=True, error_model="numpy", **options))
    except RuntimeError:
        return numba.njit(function, error_model="numpy", **options)
    finally:
        numba.config.CACHE_DIR = usual


def exact(function: Callable[..., Any]) -> Any:
    """In the order written, whoever calls it. It makes no arrays, and so counts no references."""
    return _compiled(function, fastmath=False, _nrt=False)


def vectorised(function: Callable[..., Any]) -> Any:
    """The same, but sums may be reordered."""
    return _compiled(function, fastmath=_REORDERING, _nrt=False)
