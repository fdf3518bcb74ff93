"""What the driver needs from a learner."""

from typing import Any, Protocol, TypeAlias

from etude.core.stages import Stage
from etude.numerics.arrays import Array

Samples: TypeAlias = dict[str, Array]
"""Any number of measurements of each metric. The log shows their mean."""


class Learner(Protocol):
    """Frozen settings, one state tree, and a step from state to state.

    The state is a tree (see `trees`) of arrays, numbers, generators, rings and loose
    dicts. With the task's own
    state it is all that changes, so it is the checkpoint. A step uses up the state it is given.
    """

    metrics: tuple[str, ...]
    """The names in the samples from `step`, headline first."""

    def init(self) -> Any: ...

    def step(self, state: Any, progress: float) -> tuple[Any, Samples]:
        """Learn a little more. `progress` is the share of the budget already spent."""

    def spent(self, state: Any) -> int:
        """Of the budget, in the settings' unit."""

    def policy(self, state: Any) -> Any:
        """The skill as it now is: a Policy, or a Repertoire."""


class Practiser(Learner, Protocol):
    """A learner whose episodes run on from one step to the next."""

    def restart_episodes(self, state: Any) -> Any:
        """Carry on with a task whose own state could not be saved."""

    def critic(self, state: Any) -> tuple[Stage, ...]: ...
