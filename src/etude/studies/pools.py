"""Where jobs go: to local processes, or to a Dask scheduler."""

import warnings
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from etude.core.errors import EtudeError, UsageError, extra
from etude.studies.processes import SECONDS_TO_SAVE, JobProcess

Item = TypeVar("Item")
MOST_LOSSES = 3
"""A job that is there each time its process dies is taken to be the cause."""
_LOSSES = (BrokenExecutor, CancelledError)
"""What a job's future raises if its process was lost. When Dask gives up on a job, it has already
tried other workers, so that is final."""


class Pool(AbstractContextManager["Pool"]):
    @abstractmethod
    def capacity(self) -> int:
        """How many jobs are worth handing over at once."""

    @abstractmethod
    def submit(self, group: Hashable, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Start a call. Only calls of the same `group` may follow each other in one process."""


class LocalPool(Pool):
    """Each job has a process to itself, so a crash in one touches no other job."""

    def __init__(self, processes: int) -> None:
        self.processes, self._stack = [JobProcess() for _ in range(processes)], ExitStack()

    def __enter__(self) -> Pool:
        # Between jobs, loky replaces a process that has grown. That is no news for the user.
        self._stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        for process in self.processes:
            self._stack.callback(process.close)
        return self

    def capacity(self) -> int:
        return len(self.processes)

    def submit(self, group: Hashable, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        idle = (x for x in self.processes if x.future.done())
        return min(idle, key=lambda x: x.group != group).submit(group, function, *arguments)

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for process in self.processes:
                process.interrupt()
            wait([x.future for x in self.processes], SECONDS_TO_SAVE)


class ClusterPool(Pool):
    """A client of a scheduler that the user runs. It only connects out, and listens nowhere."""

    def __init__(self, address: str) -> None:
        with extra("cluster", "A scheduler, like its workers,"):
            import distributed
        if not address.strip():  # Dask would start a cluster of its own
            raise UsageError("The scheduler's address is empty. Give one, such as tcp://HOST:8786.")
        try:
            self.client = distributed.Client(address, set_as_default=False, direct_to_workers=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(f"Could not reach a Dask scheduler at {address}: {error}") from error
        self.address, self.executor = address, self.client.get_executor(pure=False)

    def capacity(self) -> int:
        try:
            return max(4, 2 * len(self.client.nthreads()))
        except Exception as error:
            raise EtudeError(
                f"The scheduler at {self.address} is gone ({error}). Run the study again to go on."
            ) from error

    def submit(self, group: Hashable, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = self.executor.submit(function, *arguments)
        return future

    def __exit__(self, *_: object) -> None:
        self.executor.shutdown(wait=False)
        self.client.close()


def dispatch(
    pool: Pool,
    items: Iterable[Item],
    call: Callable[[Item], tuple[Any, ...]],
    settle: Callable[[Item, Any], bool],
    group: Callable[[Item], Hashable] = lambda _: None,
) -> Iterator[tuple[Item, BaseException | None]]:
    """Submit call(item), a function and its arguments, until settle(item, its result) is true.

    Yields each item when that is so, or with the error that stopped it. Only as many are in the
    pool as it can use, so the cost of a job does not grow with their number.
    """
    waiting, running = deque(enumerate(items)), dict[Future[Any], tuple[int, Item]]()
    lost = Counter[int]()
    while waiting or running:
        for _ in range(min(len(waiting), pool.capacity() - len(running))):
            entry = waiting.popleft()
            running[pool.submit(group(entry[1]), *call(entry[1]))] = entry
        for future in wait(running, 10, FIRST_COMPLETED).done:
            number, item = entry = running.pop(future)
            error = CancelledError() if future.cancelled() else future.exception()
            lost[number] += error is not None
            if error is None and settle(item, future.result()):
                yield item, None
            elif error is None or (isinstance(error, _LOSSES) and lost[number] < MOST_LOSSES):
                waiting.appendleft(entry)
            else:
                yield item, error
