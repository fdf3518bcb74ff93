"""Keeps the cache of compiled code and postures within its size."""

import os
from contextlib import suppress

from etude.core.files import cache_folder

MAX_CACHE_BYTES = 256e6
_LARGE = ("jax", "postures")


def trim_cache() -> None:
    """Delete the least recently used entries, until the rest fit in `MAX_CACHE_BYTES`."""
    entries = []
    for name in _LARGE:
        with suppress(OSError):  # another process may be trimming too
            for entry in os.scandir(cache_folder(name)):
                status = entry.stat()
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > MAX_CACHE_BYTES:
            with suppress(OSError):
                os.unlink(path)  # noqa: PTH108
