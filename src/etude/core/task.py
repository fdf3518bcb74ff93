"""Task: copies of a body and its goal, stepped together on arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from etude.core.errors import RenderError, TrainingError, UsageError, unknown
from etude.core.settings import checked
from etude.core.spaces import Actions, Observations
from etude.core.stages import Stage, needs_task
from etude.numerics import servo
from etude.numerics.arrays import Array
from etude.numerics.servo import Joints


class Step(NamedTuple):
    """What one action did to each copy. A copy whose episode ended has already begun the next.

    Observations are rows of `observations.dtype`: the task's `observations`, then its `privileged`
    columns.
    """

    observation: Array
    """What to act on next."""
    reached: Array
    """Where the action led. It differs from `observation` only where the episode ended."""
    reward: Array
    terminated: Array
    """Nothing follows `reached`, so its value is zero."""
    ended: Array
    """The episode is over: terminated, cut short by a time limit, or not valid."""
    valid: Array
    """False where no real transition took place. Such a step must not be learned from."""
    diverged: Array
    """The simulation blew up, which is one reason for a step not to be valid."""
    score: Array
    """The episode's score where it ended, if the task is `scored`."""


class Parameter(NamedTuple):
    """A number in the task that users and curricula may move.

    One named `x_min` may never exceed one named `x_max`.
    """

    default: float
    low: float
    high: float
    help: str


class Signal(NamedTuple):
    names: Sequence[str]
    values: Array
    """(copies, len(names))"""


class Features(NamedTuple):
    """A better form of the observations to learn from. It becomes the policy's first stage."""

    names: tuple[str, ...]
    stage: Stage
    """Gives those columns, and passes on any that follow the observations."""


class Abstraction(NamedTuple):
    """A few observations, and discrete actions, that may be all that a skill needs."""

    columns: Sequence[int]
    actions: Sequence[int] | None = None
    """Counted from 0; all of them, if None."""


class View(NamedTuple):
    """Where MuJoCo's free camera stands."""

    lookat: tuple[float, ...]
    distance: float
    azimuth: float
    elevation: float
    follows: int = 0
    """Keep this body's place on the floor in the middle; by its index, with 0 for none."""


class Scene(NamedTuple):
    """A MuJoCo model that shows the task, posed by its `position` and `mocap` signals."""

    model: Any
    camera: str | View | None = None


class Task(ABC):
    """A subclass sets the attributes that have no value here, and writes `reset` and `step`."""

    name: str
    copies: int
    observations: Observations
    actions: Actions
    privileged: tuple[str, ...] = ()
    """Columns that only a critic may see."""
    features: Features | None = None
    drive: Stage | None = None
    """A better way from a network's outputs to the actions than scaling them to their range."""
    horizon: int | None = None
    """The most steps in an episode, if known."""
    dt: float | None = None
    """Seconds in a step, if known."""
    speed_limit: float = np.inf
    """Joint velocities are observed only up to this."""
    scored: bool = False
    binary_score: bool = False
    """Whether every score is 1 (a success) or 0. It decides the kind of confidence interval."""
    simulated: bool = True
    """Whether it is known to move no hardware. A user's own environment might."""
    restarts: bool = True
    """Set this to False to keep `step` from resetting a user's environment as its episode ends."""
    stated_cost: Any = None
    """For PILCO: stated_cost(xp, observations), from 0 to 1, if the task is defined by one."""
    bounds: Array = None
    """Rows of the least and greatest observations, if declared. Some may be infinite."""
    abstractions: Mapping[str, Abstraction] = MappingProxyType({})
    definition: str | bytes = ""
    """The text of the file that it was read from, or a zip of several. Its policies keep this, to
    rebuild it."""
    practice_physics: str | None = None
    """What `practise` switches to, in words, if the task has cheaper physics."""

    declared: ClassVar[Mapping[str, Parameter]] = {}
    declared_terms: ClassVar[Mapping[str, str]] = {}
    """What each of `terms` measures."""
    presets: ClassVar[tuple[str, ...]] = ()
    """Published recipes that suit the task, each a file in `etude/presets`."""
    recommended: ClassVar[Mapping[str, Any]] = {}
    """Settings that suit the task. A table named after an algorithm or net applies only to it."""

    def __init__(self) -> None:
        self.declare(self.declared)
        self.terms: dict[str, Array] = {}
        """Measures of the last step, for each copy, that a shaped reward may weigh."""
        self.shaping: dict[str, float] = {}
        """Their weights; see `core.shaping`."""
        self.applied: Array = None
        """A built-in task's last action; under `feed_back`, a constant one of equal effort."""
        self.commands: Array = None
        """Under `feed_back`, those of each physics step: (steps, copies, motors)."""

    def declare(self, offered: Mapping[str, Parameter]) -> None:
        """Offer these parameters, for a task that learns of them only once it is made."""
        self.offered = offered
        self.parameters = {name: parameter.default for name, parameter in offered.items()}

    def default_parameters(self) -> dict[str, float]:
        """Those that its class declares."""
        return {name: parameter.default for name, parameter in self.declared.items()}

    @property
    def varies(self) -> bool:
        """False if every seed gives the same episode."""
        return True

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> Array:
        """Begin an episode in every copy. Its seed decides that episode and all later ones."""

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply one row of action columns to each copy."""

    def conditions(self) -> dict[str, Array]:
        """Just after `reset`: what each copy's episode drew, to break results down by."""
        return {}

    def set_parameters(self, values: Mapping[str, float]) -> None:
        """Move declared parameters. Each copy takes them up at its next episode."""
        moved = dict(self.parameters)
        for name, value in values.items():
            if name not in self.offered:
                raise unknown(f"parameter of {self.name}", name, self.offered)
            bounds = self.offered[name]
            moved[name] = checked(name, value, float, bounds.low, bounds.high)
        for least in (name for name in moved if name.endswith("_min")):
            most = least.removesuffix("min") + "max"
            if moved[least] > moved.get(most, np.inf):
                raise UsageError(
                    f"{least} ({moved[least]:g}) is above {most} ({moved[most]:g}). Set them both."
                )
        self.parameters = moved

    def reset_parameters(self) -> None:
        self.declare(self.offered)

    def forget_states(self) -> None:  # noqa: B027
        """Empty any archive, because its states arose under other parameters."""

    def use_archive(self, share: float, rng: np.random.Generator) -> None:
        """From now on, begin this share of episodes in states that were visited before."""
        raise UsageError(f"The states of {self.name} cannot be saved, so set archive = 0.")

    def practise(self, on: bool) -> None:
        """Switch between cheaper physics and the true physics."""
        if on:
            raise UsageError(
                f"{self.name} has no cheaper physics to practise on; set practice = 0."
            )

    def feed_back(self, law: Callable[[Joints, Joints], Array] | None) -> None:
        """In the next step only, let law(joints at its start, joints now) command the motors at
        every physics step."""
        raise UsageError(
            f"{self.name} steps its own physics, so no controller can act between its steps. Use a "
            'built-in task, or set feedback to "control".'
        )

    def carry_out(
        self, stages: Sequence[Stage], outputs: Mapping[str, Array], action: Array
    ) -> Step:
        """Step with a chain's action, perhaps disturbed, and any feedback that it asks for."""
        if needs_task(stages):
            last, disturbance = stages[-1], action - outputs["action"]
            law = partial(servo.command, np, last.arrays, last.settings, outputs["target"])
            self.feed_back(lambda start, now: law(start, now) + disturbance)
        return self.step(action)

    def save(self) -> dict[str, Any] | None:
        """A copy of the whole state as a tree, or None if the simulator does not allow it."""
        return None

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a state from `save`."""
        raise NotImplementedError

    def signals(self, action: Array) -> dict[str, Signal]:
        """What is worth recording about the body now, as `action` is about to be applied."""
        return {}

    def excitation(self, action: Array) -> Array:
        """What muscles are sent for rows of actions. Unless known, the range spans 0 to 1."""
        return (self.actions.scaled(action) + 1) / 2

    def scene(self) -> Scene | None:
        return None

    def appearance(self) -> dict[str, Array]:
        """Fields of the scene's model as they are now in the first copy, if they ever change."""
        return {}

    def picture(self) -> Array:
        """The first copy as RGB pixels, for a task that has no scene."""
        raise RenderError(f"{self.name} cannot draw itself.")

    def simulators(self) -> list[object]:
        """Objects from the user's factory that this task steps. Nothing else may step them."""
        return []

    def close(self) -> None:  # noqa: B027
        """Release threads, processes and simulators."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def require_finite(self, observation: Array, reward: Array, step: int) -> None:
        """Stop at a number that would poison learning, and say where it came from."""
        if np.isfinite(observation).all() and np.isfinite(reward).all():
            return
        values = np.column_stack([observation, reward])
        copy, column = np.argwhere(~np.isfinite(values))[0]
        names = (*self.observations.names, *self.privileged)
        quantity = f"observation {names[column]!r}" if column < len(names) else "the reward"
        raise TrainingError(
            f"Copy {copy} of {self.name} gave {values[copy, column]} for {quantity}, {step} steps "
            "after it was seeded. Nothing was learned from it. Make the environment return finite "
            "numbers."
        )
