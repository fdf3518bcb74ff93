"""A child process for a study's jobs, so that a crash or an import in one touches nothing else."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

SECONDS_TO_SAVE = 20


@contextmanager
def at_home(home: Path) -> Iterator[None]:
    """Find paths and modules from a study file's folder.

    Its modules shadow no installed ones, but do come before any in the working folder.
    """
    before = list(sys.path)
    here = [x for x in before if Path(x).resolve() == Path.cwd()]
    sys.path[:] = [*(x for x in before if x not in here), str(home), *map(os.path.abspath, here)]
    try:
        with chdir(home):
            yield
    finally:
        added = [x for x in sys.path if x not in (*before, str(home), str(Path.cwd()))]
        sys.path[:] = before + added  # a user's module may have extended the path


class JobProcess:
    """Makes one call at a time. The process is replaced after a crash, and for another `group`."""

    def __init__(self) -> None:
        self.executor: Any = None
        self.group: Hashable = None
        self.future = Future[Any]()
        self.future.set_result(None)

    def submit(self, group: Hashable, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        from loky import ProcessPoolExecutor

        if group != self.group or self.future.exception():
            self.close()
        self.executor = self.executor or ProcessPoolExecutor(
            1, initializer=_end_with, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        self.group, self.future = group, self.executor.submit(function, *arguments)
        return self.future

    def interrupt(self) -> None:
        """Have a run that is in progress save itself and stop."""
        for pid in [] if self.future.done() else list(self.executor._processes or ()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def close(self) -> None:
        """End the process, at once if it is busy."""
        if self.executor:
            self.executor.shutdown(kill_workers=not self.future.done())
        self.executor = None


def _end_with(parent: int) -> None:
    """Save and exit if the parent is killed, which would otherwise leave this process for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SECONDS_TO_SAVE)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
