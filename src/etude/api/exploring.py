"""`explore`; and Explorer, for a robot whose movements the user makes."""

import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from etude.api.training import opened, train
from etude.core.errors import UsageError
from etude.core.files import PathLike
from etude.core.robot import Bezier, Box
from etude.core.run import Run
from etude.methods.babbling.memory import Why
from etude.methods.babbling.repertoire import Repertoire
from etude.numerics.arrays import Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_AS_ASKED = 0.1
"""A movement this near the one asked for, in half ranges, is that one, as the robot rounded it."""


def explore(
    task: Any,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    report: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Repertoire:
    """Learn to reach any outcome that a robot can, in few movements.

    Args:
        task: A built-in robot; a MuJoCo task, with a `site`; or function(parameters) -> outcome,
            which is called once for each movement. The other arguments are as in `train`.
        **settings: `movements`, `seed`, `method` and the others. A function needs `parameters` and
            `outcomes`, each (low, high); `parameters` may also be a Bezier. `teacher` may be a
            function of a goal that has not been reached; see `Explorer.show` for what it returns.
    """
    options: dict[str, Any] = {"out": out, "config": config, "resume": resume, "report": report}
    run = train(task, quiet=quiet, **options, **_as_settings(settings))
    return Repertoire.load(run.repertoire_file, run)


def _as_settings(settings: dict[str, Any]) -> dict[str, Any]:
    if isinstance(primitive := settings.get("parameters"), Bezier):
        settings = settings | {"parameters": primitive.box, "primitive": primitive}
    boxes = (name for name in ("parameters", "outcomes") if settings.get(name) is not None)
    return (
        settings
        | {x: np.array(Box.of(x, settings[x])).tolist() for x in boxes}
        | {"algo": "explore"}
    )


def robot(parameters: Array) -> None:
    """Stands for the robot of an Explorer."""
    raise UsageError("Only etude.Explorer can continue this run.")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done once."""
    return ThreadpoolController()


def _on_one_thread(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Hold BLAS to one thread during the method, as `explore` does, so that both give one run."""

    @functools.wraps(method)
    def held(*arguments: _P.args, **options: _P.kwargs) -> _R:
        with _thread_pools().limit(limits=1):
            return method(*arguments, **options)

    return held


class Explorer:
    """Goal babbling in your own loop. Every outcome that it is told is on disk when `tell` returns.

    >>> with etude.Explorer("runs/robot", parameters=(low, high), outcomes=(low, high)) as explorer:
    ...     parameters = explorer.ask()
    ...     explorer.tell(parameters, robot.move(parameters))

    Args:
        out: The run's folder. If the run exists it is continued, and needs no settings.
        **settings: As in `explore`, but with no budget.
    """

    def __init__(self, out: PathLike, *, report: bool = True, **settings: Any) -> None:
        if settings.keys() & {"movements", "minutes"}:
            raise UsageError("An Explorer has no budget: it goes on for as long as you ask it.")
        stored = Run(out).config_file.exists()
        if stored:
            settings = {name: x for name, x in Run(out).config.items() if name != "task"} | settings
        given, self._report = _as_settings(settings) | {"told": True, "stored": stored}, report
        with ExitStack() as stack:  # what this changes in the process must not outlast the call
            self._sitting, self.run = opened(stack, robot, given, out, True, time.monotonic())
        with ExitStack() as stack:
            stack.enter_context(self.run.locked())
            self._driver = self._sitting.begin(self.run, [])
            self._driver.prepare_folder()
            self._stack: ExitStack | None = stack.pop_all()
        self._learner, self._state = self._sitting.learner, self._driver.state

    @property
    def movements(self) -> int:
        return self._driver.spent

    @_on_one_thread
    def ask(self) -> Array:
        """The parameters to try next. They stay the same until their outcome is told."""
        self._require_open()
        return self._sitting.robot.parameters.within(
            self._learner.ask(self._state, 1).parameters[0]
        )

    @_on_one_thread
    def tell(self, parameters: Any, outcome: Any) -> None:
        """Record any movement, asked for or not. If it failed, its outcome is None."""
        self._require_open()
        learner, box = self._learner, self._sitting.robot.parameters
        rows, outcomes = (
            box.scaled(box.rows("parameters", parameters)),
            learner.checked_outcome(outcome)[None],
        )
        if len(rows) != 1 or np.abs(rows).max() > 1 + 1e-6:
            raise UsageError("Tell one movement at a time, with parameters within their bounds.")
        moves = learner.strategy(self._state).moves(rows, Why.TOLD)
        if (asked := learner.queued) and np.abs(asked.parameters - rows).max() < _AS_ASKED:
            moves = asked._replace(parameters=moves.parameters)
        # A snapshot is kept each time that the movements have doubled.
        due = self.movements + 1 >= 2 * max(self._driver.ledger.best, 25)
        self._driver.advance(
            lambda x, _: (x, learner.tell(x, moves, outcomes)), lambda _: None, due
        )
        self._driver.checkpoint()

    def wants_help(self) -> Array | None:
        """A goal that it cannot reach, if its progress has stalled and it wants to be shown."""
        taught = self._learner.settings.method not in ("sagg-riac", "random")
        due = taught and self._learner.is_due(self._state)
        return self._learner.unreached_goal(self._state) if due else None

    def show(self, parameters: Any = None, outcome: Any = None) -> None:
        """Demonstrate a movement, with its outcome if known; or only point at an outcome to reach.

        A teaching function returns the same: parameters, a dict of these two names, or None.
        """
        self._require_open()
        self._learner.show(self._state, parameters, outcome)
        self._driver.checkpoint()

    @property
    @_on_one_thread
    def repertoire(self) -> Repertoire:
        """From all the movements so far."""
        return self._driver.skill()

    @_on_one_thread
    def close(self) -> None:
        """Write the repertoire, the result and the report, and let go of the run."""
        if stack := self._stack:
            with stack:
                self._stack = None
                self._driver.save()
                self._sitting.conclude(self._driver, self._report)

    def _require_open(self) -> None:
        if not self._stack:
            raise UsageError(f"This Explorer is closed. Open another on {self.run.path} to go on.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
