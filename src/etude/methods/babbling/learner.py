"""Goal babbling's loop, split into `ask` and `tell` so that a real robot can be in it."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from etude.core.errors import TrainingError, UsageError
from etude.core.interrupts import stop_requested
from etude.core.learner import Samples
from etude.core.ring import Ring
from etude.core.robot import Demonstrations, Robot
from etude.core.seeds import generator
from etude.core.trees import Loose
from etude.methods.babbling import teachers
from etude.methods.babbling.curious import Curious
from etude.methods.babbling.journal import Journal
from etude.methods.babbling.memory import Memory, Why
from etude.methods.babbling.modelling import Modelling
from etude.methods.babbling.repertoire import Repertoire
from etude.methods.babbling.settings import MAX_MOVEMENTS, MAX_SIZES, TAUGHT, BabblingSettings
from etude.methods.babbling.strategies import Imitating, Moves, State, Strategy
from etude.numerics.arrays import Array

Teacher = Demonstrations | Callable[[Array], Any] | None

STRATEGIES = {
    "model": Modelling,
    "sgim-d": Curious,
    "sagg-riac": Curious,
    "demonstrations": Imitating,
    "random": Strategy,
}
_STEP_SECONDS = 0.5
_KEPT = 256
"""Of the movements that are queued, so many are saved."""
_BROKEN = 25
"""So many exceptions in a row mean that the robot or its function is broken."""
_REACHED = 0.05
"""A teacher's goal is reached by an outcome within this share of the outcomes' sd."""


class Babbler:
    """The state holds every movement, and the next ones. The episode that planned them is not in
    it, so after a stop, a new episode follows them."""

    metrics: tuple[str, ...] = ("miss", "failed")

    def __init__(self, robot: Robot, settings: BabblingSettings, teacher: Teacher) -> None:
        self.robot, self.settings = robot, settings
        self.teacher = teacher if settings.method in TAUGHT else None
        self.size, self.width = len(robot.parameters.low), len(robot.outcomes.low)
        for name, count in zip(MAX_SIZES, (self.size, self.width), strict=True):
            if count > MAX_SIZES[name]:
                raise UsageError(f"There are {count} {name}, and the limit is {MAX_SIZES[name]}.")
        self.faults: list[str] = []
        """The exceptions of the latest movements, since the last that had none."""
        self.first_fault: str | None = None
        self.journal: Journal | None = None
        self.checkpoint: Callable[[], None] = lambda: None
        """Called after a demonstration or a plan of several movements, which no journal holds."""
        self._strategy: Strategy | None = None
        self._episode: Iterator[Moves] = iter(())
        self._queue: Moves | None = None

    def init(self) -> State:
        widths = self.size + 2 * self.width + 1, self.width + 1, self.size + self.width + 1
        rings = [Ring(MAX_MOVEMENTS, width, float, least_chunk=256) for width in widths]
        notes = Loose(asked=np.array(0), followed=np.array(0))
        if isinstance(self.teacher, Demonstrations):
            scaled = (
                x.scaled(y)
                for x, y in zip(
                    (self.robot.parameters, self.robot.outcomes), self.teacher, strict=True
                )
            )
            notes["stock"] = dict(zip(Demonstrations._fields, scaled, strict=True))
        return State(rings[0], rings[1], rings[2], generator(self.settings.seed, "babbling"), notes)

    def spent(self, state: State) -> int:
        return len(state.movements)

    def strategy(self, state: State) -> Strategy:
        if self._strategy is None or self._strategy.state is not state:
            memory = Memory(state.movements, self.width)
            self._strategy = STRATEGIES[self.settings.method](self.settings, state, memory)
            self._queue = Moves(**state.notes["queue"]) if state.notes.get("queue") else None
        return self._strategy

    def policy(self, state: State) -> Repertoire:
        robot = self.robot
        return Repertoire(
            robot.name, robot.parameters, robot.outcomes, *self.strategy(state).inverse()
        )

    def step(self, state: State, progress: float) -> tuple[State, Samples]:
        """To the next evaluation; or for less, so that a slow robot's movements are soon saved."""
        began, end, found = time.monotonic(), self._mark(state), list[Samples]()
        while (left := end - self.spent(state)) and not (
            found and time.monotonic() - began > _STEP_SECONDS
        ):
            if len(self.faults) >= _BROKEN:
                if found:
                    break
                raise TrainingError(
                    f"The last {_BROKEN} movements all raised {self.faults[-1]}. They "
                    "are recorded as failed. Mend the cause, and resume the run."
                )
            moves = self.ask(state, min(left, self.robot.batch))
            if stop_requested():
                break
            found.append(self.tell(state, moves, self._perform(state, moves.parameters)))
        return state, {x: np.concatenate([[], *(each[x] for each in found)]) for x in self.metrics}

    def recover(self, state: State, journal: Journal) -> list[Samples]:
        """Add the movements that were made after `state` was saved, without making them again."""
        self.strategy(state)
        found, strayed = [], False
        for parameters, moves, outcome in journal.after(self.spent(state)):
            asked = self.queued
            if asked and (self.robot.parameters.within(asked.parameters) == parameters).all():
                moves = asked
            elif moves.why[0] != Why.TOLD:
                self._enqueue(state, None)
                strayed = True
            found.append(self.tell(state, moves, outcome))
        if strayed:  # the saved generator would draw those same movements again
            fresh = generator(self.settings.seed, f"recovered {self.spent(state)}")
            state.rng.bit_generator.state = fresh.bit_generator.state
        return found

    def _mark(self, state: State) -> int:
        """The next count of movements at which a row of the log is due."""
        budget, marks, made = self.settings.movements, self.settings.evaluations, self.spent(state)
        if made == MAX_MOVEMENTS:
            raise UsageError(f"A run holds at most {MAX_MOVEMENTS:,} movements.")
        return -(-(made * marks // budget + 1) * budget // marks) if budget else MAX_MOVEMENTS

    def _perform(self, state: State, parameters: Array) -> Array:
        robot, rng = self.robot, generator(self.settings.seed, f"noise {self.spent(state)}")
        try:
            outcomes = robot.perform(robot.parameters.within(parameters), rng)
        except Exception as error:  # whatever went wrong, it cost a movement
            self.faults.append(f"{type(error).__name__}: {error}")
            self.first_fault = self.first_fault or self.faults[0]
            return np.full((len(parameters), self.width), np.nan)
        self.faults.clear()
        return outcomes if robot.batch > 1 else self.checked_outcome(outcomes)[None]

    def checked_outcome(self, outcome: Any) -> Array:
        """None, or any number that is not finite, means that the movement failed."""
        try:
            row = np.ravel(np.asarray(np.nan if outcome is None else outcome, float))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"An outcome must be {self.width} numbers, not {outcome!r}."
            ) from error
        if len(row) != self.width and (len(row) != 1 or np.isfinite(row[0])):
            raise UsageError(
                f"The outcome has {len(row)} numbers, and its bounds have {self.width}. "
                "Make them agree."
            )
        return row if (np.abs(row) < 1e100).all() else np.full(self.width, np.nan)

    def ask(self, state: State, most: int) -> Moves:
        """The next movements, in scaled units. They stay the next until they are told."""
        self.strategy(state)
        while not self.queued:
            self._enqueue(state, next(self._episode, None))
            if self._queue is None:
                self._episode = self._next_episode(state)
            elif len(self._queue.why) > 1:
                self.checkpoint()
        assert self._queue
        return self._queue.rows(slice(most))

    def _enqueue(self, state: State, moves: Moves | None) -> None:
        self._queue = moves
        state.notes["queue"] = moves.rows(slice(_KEPT))._asdict() if moves else {}

    @property
    def queued(self) -> Moves | None:
        """The movement that has been asked for and not told, if any."""
        return self._queue.rows(slice(1)) if self._queue and len(self._queue.why) else None

    def tell(self, state: State, moves: Moves, outcomes: Array) -> Samples:
        """Outcomes are in the robot's units."""
        space = self.robot.outcomes
        if self.journal:
            self.journal.append(self.spent(state) + 1, moves, outcomes[0])
        self.strategy(state).memory.add(moves.parameters, space.scaled(outcomes), *moves[1:])
        if self._queue and moves.why[0] != Why.TOLD:
            self._enqueue(state, self._queue.rows(slice(len(outcomes), None)))
        misses = np.linalg.norm(outcomes - space.unscaled(moves.goals), axis=1)
        return {"miss": misses[~np.isnan(misses)], "failed": np.isnan(outcomes[:, 0])}

    def _next_episode(self, state: State) -> Iterator[Moves]:
        strategy = self.strategy(state)
        while True:
            while (followed := int(state.notes["followed"])) < len(state.shown):
                state.notes["followed"] = np.array(followed + 1)
                yield from strategy.follow(*np.split(state.shown.rows[followed, :-1], [self.size]))
            if not ((self.teacher or "stock" in state.notes) and self.is_due(state)):
                break
            state.notes["asked"] = state.notes["asked"] + 1
            if shown := self._demonstration(state):
                self._note(state, *shown)
                self.checkpoint()
        room = min(self._mark(state) - self.spent(state), 1000 + self.spent(state))
        if self.settings.method != "model":
            room = min(room, self.settings.period - self.spent(state) % self.settings.period)
        yield from strategy.episode(room)

    def _allowed(self, state: State) -> int:
        first = self.settings.method == "demonstrations"
        return self.spent(state) // self.settings.period + first

    def is_due(self, state: State) -> bool:
        """Whether the learner would like a demonstration now."""
        return state.notes["asked"] < self._allowed(state) and self.strategy(state).wants_help()

    def unreached_goal(self, state: State) -> Array:
        """In the robot's units: of some goals all over the task space, the furthest from reach."""
        drawn = generator(self.settings.seed, f"wish {state.notes['asked']}").uniform(
            -1, 1, (5, self.width)
        )
        return self.robot.outcomes.unscaled(drawn[self._distances(state, drawn).argmax()])

    def _distances(self, state: State, goals: Array) -> Array:
        """From the nearest outcome, in the outcomes' sds. A goal that is not known is far."""
        memory, found = self.strategy(state).memory, np.full(len(goals), np.inf)
        outcomes, known = memory.outcomes[memory.done], ~np.isnan(goals[:, 0])
        if len(outcomes) > 1:
            found[known] = KDTree(outcomes).query(goals[known])[0] / (
                np.sqrt(outcomes.var(0).sum()) or 1
            )
        return found

    def _demonstration(self, state: State) -> tuple[Array, Array] | None:
        robot = self.robot
        if callable(self.teacher):
            shown = teachers.from_answer(robot, self.teacher(self.unreached_goal(state)))
            return shown and (robot.parameters.scaled(shown[0]), robot.outcomes.scaled(shown[1]))
        stock = Demonstrations(**state.notes["stock"])
        distances = self._distances(state, stock.outcomes)
        if not len(fresh := np.flatnonzero(distances > _REACHED)):
            return None
        chosen = fresh[self.strategy(state).choose(distances[fresh])]
        state.notes["stock"] = {k: np.delete(x, chosen, 0) for k, x in stock._asdict().items()}
        return stock.parameters[chosen], stock.outcomes[chosen]

    def _note(self, state: State, parameters: Array, goal: Array) -> None:
        state.shown.append(np.concatenate([parameters, goal, [self.spent(state)]])[None])

    def show(self, state: State, parameters: Any, outcome: Any) -> None:
        """Take a demonstration in the robot's units. All but other imitations give way to it."""
        robot = self.robot
        parameters, outcome = teachers.checked_demonstration(robot, parameters, outcome)
        self.strategy(state)
        state.notes["asked"] = np.maximum(state.notes["asked"], self._allowed(state))
        self._note(state, robot.parameters.scaled(parameters), robot.outcomes.scaled(outcome))
        self._episode = iter(())
        if not (self.queued and self.queued.why[0] == Why.IMITATION):
            self._enqueue(state, None)
