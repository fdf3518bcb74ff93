"""One thread budget for MuJoCo, XLA, BLAS and Numba."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

_XLA_THREADS = "PJRT_NPROC"  # read once, when JAX makes its CPU client


def available_cores() -> int:
    """The cores that this process may really use: its affinity, within its cgroup's quota."""
    quota = cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return max(1, int(min(_affinity(), quota)))


def _affinity() -> int:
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


@contextmanager
def thread_budget(threads: int | None) -> Iterator[int]:
    """Hold the libraries to `threads` cores; yields the number, to be passed to tasks.

    MuJoCo, XLA and Numba work in turn, so each may have the whole budget. BLAS gets one thread:
    it only multiplies small matrices between physics steps, and its idle threads would spin on
    the cores that the physics needs. Only libraries that are loaded can be held, so enter this
    again after making a user's environment.
    """
    cores = available_cores()
    count = min(threads or cores, cores)
    _resize_xla(count)
    with ExitStack() as undo:
        undo.enter_context(threadpool_limits(1))
        if numba := sys.modules.get("numba"):
            undo.callback(numba.set_num_threads, numba.get_num_threads())
            numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
        yield count


def _resize_xla(count: int) -> None:
    if os.environ.get(_XLA_THREADS, str(_affinity())) != str(count):
        os.environ[_XLA_THREADS] = str(count)
        if "jax" in sys.modules:
            from jax.extend.backend import clear_backends

            clear_backends()
