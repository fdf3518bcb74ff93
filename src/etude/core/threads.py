"""One thread budget for MuJoCo, XLA, BLAS and Numba."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from threadpoolctl import threadpool_limits

XLA_THREADS = "PJRT_NPROC"
"""The environment variable that JAX reads when it makes its CPU client."""


def available_cores() -> int:
    """The cores that this process may really use: its affinity, within its cgroup's quota."""
    quota = cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return max(1, int(min(affinity(), quota)))


def affinity() -> int:
    """The cores that this process may be scheduled on, which is what XLA uses by default."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cgroup_quota(membership: Path, root: Path) -> float:
    """The tightest CPU quota, in cores, on this process's control groups and their parents."""
    quota = math.inf
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such controller, or "max": no limit
                files = (root / controllers / folder / name for name in names)
                allowed, period = map(int, " ".join(file.read_text() for file in files).split())
                quota = min(quota, allowed / period if allowed > 0 else math.inf)
    return quota


class _Scope:
    """The changes to the process that all open budgets share.

    They are undone together when the last budget closes, since budgets on different threads need
    not close in the order that they opened.
    """

    lock = threading.RLock()
    undo = ExitStack()
    counts: ClassVar[list[int]] = []
    entered: ClassVar[set[object]] = set()


@contextmanager
def thread_budget(threads: int | None) -> Iterator[int]:
    """Hold the libraries to `threads` cores; yields the number, to be passed to tasks.

    MuJoCo, XLA and Numba work in turn, so each may have the whole budget. BLAS gets one thread:
    it only multiplies small matrices between physics steps, and its idle threads would spin on
    the cores that the physics needs. Only libraries that are loaded can be held, so enter this
    again after making a user's environment. XLA is held by `methods.compute.configure_jax`.
    """
    cores = available_cores()
    count = min(threads or cores, cores)
    try:
        with _Scope.lock:
            _Scope.counts.append(count)
            _Scope.undo.enter_context(threadpool_limits(1))
            if numba := _running_numba():
                _Scope.undo.callback(numba.set_num_threads, numba.get_num_threads())
                numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
        yield count
    finally:
        with _Scope.lock:
            _Scope.counts.remove(count)
            if not _Scope.counts:
                _Scope.entered.clear()
                _Scope.undo.close()


def _running_numba() -> Any:
    """Numba, if its threads have started. Starting them would fix how the process may fork."""
    with suppress(KeyError, ValueError):
        sys.modules["numba"].threading_layer()
        return sys.modules["numba"]
    return None


def hold_during_budget(context: Callable[[int], AbstractContextManager[object]]) -> None:
    """Enter `context(threads)` once, and stay in it until the open thread budget closes."""
    with _Scope.lock:
        if _Scope.counts and (key := (context, _Scope.counts[-1])) not in _Scope.entered:
            _Scope.entered.add(key)
            _Scope.undo.enter_context(context(_Scope.counts[-1]))
