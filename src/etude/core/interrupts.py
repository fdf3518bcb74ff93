"""Signals that ask a run to stop, held back until there is a whole state to save."""

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
"""Sent by `kill`, by a terminal that closes, and by Slurm before a job's time is up."""
_Handler = Callable[[int, FrameType | None], None]
_pending: list[int] = []


def stop_requested() -> bool:
    """Return whether a signal is being held back, so that nothing new should be started."""
    return bool(_pending) and threading.current_thread() is threading.main_thread()


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Hold back Ctrl-C and the stop signals until the block ends. A second Ctrl-C is not held.

    Ctrl-C then raises KeyboardInterrupt, and the others SystemExit(128 + signal). If the program
    has its own handler for SIGHUP or SIGUSR1, that is called instead, and decides whether to exit.
    """

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and signal.SIGINT in _pending:
            raise KeyboardInterrupt
        _pending.append(number)

    caught: list[int] = []
    try:
        with _handled((signal.SIGINT, *STOP_SIGNALS), note) as earlier:
            yield
    finally:
        if stop_requested():
            caught, _pending[:] = list(_pending), []
    for number in caught:
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if number == signal.SIGTERM or not callable(earlier[number]):
            raise SystemExit(128 + number)
        earlier[number](number, None)


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Make each stop signal that would kill the process raise SystemExit(128 + signal) instead."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    fatal = tuple(x for x in STOP_SIGNALS if signal.getsignal(x) == signal.SIG_DFL)
    with _handled(fatal, leave):
        yield


@contextmanager
def _handled(numbers: tuple[int, ...], handler: _Handler) -> Iterator[dict[int, Any]]:
    """Install `handler` for the block, and yield the handlers that it replaces."""

    def handle(number: int, frame: FrameType | None) -> None:
        _discard_dead_output()
        handler(number, frame)

    on_main = threading.current_thread() is threading.main_thread()
    earlier = {x: signal.signal(x, handle) for x in numbers if on_main and _is_available(x)}
    try:
        yield earlier
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def _is_available(number: int) -> bool:
    """nohup ignores SIGHUP, and that must hold. A handler set outside Python cannot be put back."""
    current = signal.getsignal(number)
    ignored = current == signal.SIG_IGN and number in (signal.SIGHUP, signal.SIGUSR1)
    return current is not None and not ignored


def _discard_dead_output() -> None:
    """After a terminal has closed, printing to it raises, which would spoil the last trial."""
    with suppress(OSError):
        poller = select.poll()
        for descriptor in (1, 2):
            poller.register(descriptor, select.POLLOUT)
        for descriptor, events in poller.poll(0):
            if events & (select.POLLHUP | select.POLLERR):
                with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), descriptor)
