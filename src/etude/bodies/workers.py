"""A group of environments in a process of its own.

The worker is a fresh interpreter: forking is unsafe once JAX runs, and multiprocessing's spawn
would run the user's script again. It lives until its pipe closes, however the parent ends.
"""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import gymnasium

from etude.bodies.engine import mujoco
from etude.bodies.gym_group import Group
from etude.core.errors import TrainingError
from etude.core.interrupts import STOP_SIGNALS

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "PJRT_NPROC")


class Worker:
    """`ask` calls a method of the worker's Group, and `answer` waits for what it returned."""

    def __init__(self, factories: Sequence[Any], registered: dict[str, Any], *spaces: Any) -> None:
        """`registered` holds entries of Gymnasium's registry that the factories may need."""
        recipe = cloudpickle.dumps((factories, registered, spaces))
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,  # Ctrl-C is for the parent, which saves first
                env=os.environ
                | dict.fromkeys(_ONE_THREAD, "1")
                | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self.pipe.send_bytes(recipe)

    def ask(self, method: str, argument: Any) -> None:
        with suppress(OSError):  # a dead worker is reported by `answer`
            self.pipe.send((method, argument))

    def answer(self) -> Any:
        try:
            value, failure = self.pipe.recv()
        except (EOFError, OSError):
            value, failure = None, f"It ended with status {self.process.wait()}."
        if failure:
            raise TrainingError(
                f"An environment's worker process failed. With workers = 0 it runs in this "
                f"process instead.\n{failure}"
            )
        return value

    def close(self) -> None:
        self.pipe.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _serve(pipe: Connection) -> None:
    for number in STOP_SIGNALS:  # schedulers send them to every process of a job
        signal.signal(number, signal.SIG_IGN)
    try:
        factories, registered, spaces = cloudpickle.loads(pipe.recv_bytes())
        gymnasium.registry.update(registered)
        mujoco.set_mju_user_warning(lambda message: None)  # the parent has shown them
        group = Group([factory() for factory in factories], *spaces)
        pipe.send((None, None))
        with suppress(EOFError):
            while True:
                method, argument = pipe.recv()
                pipe.send((getattr(group, method)(argument), None))
        group.close()
    except Exception:
        with suppress(OSError):
            pipe.send((None, traceback.format_exc()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
