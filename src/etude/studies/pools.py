"""Where jobs go: to local processes, or to a Dask scheduler. Both are executors."""

import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from typing import Any, TypeVar

from etude.core.errors import EtudeError, UsageError, extra

Item = TypeVar("Item")
MOST_LOSSES = 3
"""A job that is there each time a worker dies is taken to be the cause."""


class Pool(Executor):
    losses: tuple[type[BaseException], ...]
    """What a job's future raises if its worker was lost."""

    def capacity(self) -> int:
        """How many jobs are worth handing over at once."""
        raise NotImplementedError


class LocalPool(Pool):
    """Each process has an executor to itself, so a crash in one touches no other job."""

    losses = (BrokenExecutor,)

    def __init__(self, processes: int) -> None:
        # Between jobs, loky replaces a process that has grown. That is no news for the user.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        self.slots: list[tuple[Any, Future[Any]] | None] = [None] * processes

    def capacity(self) -> int:
        return len(self.slots)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        from loky import ProcessPoolExecutor

        place = next(i for i, slot in enumerate(self.slots) if slot is None or slot[1].done())
        slot = self.slots[place]
        if slot is None or slot[1].exception():
            executor = ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1"})
        else:
            executor = slot[0]
        future: Future[Any] = executor.submit(function, *arguments)
        self.slots[place] = executor, future
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for executor, future in filter(None, self.slots):
            executor.shutdown(wait, kill_workers=not future.done())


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
        self.losses = (distributed.KilledWorker, CancelledError)

    def capacity(self) -> int:
        try:
            return max(4, 2 * len(self.client.nthreads()))
        except Exception as error:
            raise EtudeError(
                f"The scheduler at {self.address} is gone ({error}). Run the study again to go on."
            ) from error

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        future: Future[Any] = self.executor.submit(function, *arguments)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.executor.shutdown(wait=False)
        self.client.close()


def dispatch(
    pool: Pool,
    items: Iterable[Item],
    call: Callable[[Item], tuple[Any, ...]],
    settle: Callable[[Item, Any], bool],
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
            running[pool.submit(*call(entry[1]))] = entry
        for future in wait(running, 10, FIRST_COMPLETED).done:
            number, item = entry = running.pop(future)
            error = CancelledError() if future.cancelled() else future.exception()
            lost[number] += error is not None
            if error is None and settle(item, future.result()):
                yield item, None
            elif error is None or (isinstance(error, pool.losses) and lost[number] < MOST_LOSSES):
                waiting.appendleft(entry)
            else:
                yield item, error
