"""The settings of skill chaining. Lengths are in steps, so that none depends on a task's units."""

from dataclasses import dataclass
from typing import Literal

from etude.core.settings import LearnerSettings, named_groups, setting

MAX_COLUMNS, MAX_CHOICES, MAX_FEATURES = 128, 256, 50_000

PUBLISHED = {
    "basis": "fourier",
    "order": 4,
    "option_order": 3,
    "step_size": 0.05,
    "falloff": 1.0,
    "sharing": 0.0,
    "rewards": "task",
    "replay": 0.0,
    "gestation": 10,
    "branches": 3,
}
"""The defaults that go with that method."""


@dataclass(frozen=True, kw_only=True)
class ChainSettings(LearnerSettings):
    unit = "steps"

    steps: int | None = setting(None, "Budget in simulator steps, rounded up to whole episodes.", 1)
    evaluations: int = setting(20, "Evaluations during the run; each keeps a snapshot.", 1, 1000)
    method: Literal["handover", "published"] = setting(
        "handover", "Pay an option the value of where it ends; or a bonus, with other defaults."
    )
    parameters: dict[str, float] = setting({}, "Declared by the task: NAME VALUE ...")  # noqa: RUF009
    goal_reward: float | None = setting(
        None, "An episode that terminates with this reward or more has reached the goal."
    )
    options: int = setting(40, "The most options; 0 gives a flat learner.", 0, 200)
    gestation: int = setting(1, "Arrivals at a target before an option is made for it.", 1, 100)
    patience: int = setting(250, "The most steps that an option runs.", 2, 100_000)
    branches: int = setting(4, "The most options that aim at one target.", 1, 200)
    subgoals: tuple[str, ...] = setting(
        (), "Regions to aim at, as x=0.2:0.3,y=0.5:0.6; or `visits`, to find one."
    )
    abstractions: tuple[str, ...] = setting(
        (), "Groups of observations, as hand=hand_*; or `none`. If unset, the task's own."
    )
    demonstrations: str | None = setting(
        None, "Recordings or tables, which CST turns into options."
    )
    granularity: float = setting(1.0, "Higher cuts those into more skills.", 0.01, 100)
    basis: Literal["products", "fourier"] = setting(
        "products", "Products of cosines, or cosines of sums."
    )
    order: tuple[int, ...] = setting(
        (), "Of the top level: one, or one for each observation; measured, if unset.", 0, 100
    )
    option_order: tuple[int, ...] = setting((), "The same for options.", 0, 100)
    coupling: int | None = setting(
        None, "The most observations in one feature; by their number, if unset.", 1, MAX_COLUMNS
    )
    levels: int = setting(3, "Values that a continuous action may take.", 2, MAX_CHOICES)
    update: Literal["sarsa", "q"] = setting("sarsa", "How the top level learns as it acts.")
    rewards: Literal["costs", "task"] = setting(
        "costs", "Learn the cost of reaching the goal, or the task's own return."
    )
    step_size: float = setting(0.2, "The share of an error that one update removes.", 0, 1, True)
    falloff: float = setting(1.5, "Step sizes fall as frequency to this power.", 0, 4)
    sharing: float = setting(0.3, "The share of each update that all actions get.", 0, 0.99)
    trace: float = setting(0.9, "Lambda.", 0, 1)
    gamma: float = setting(1.0, "The discount.", 0, 1, True)
    exploration: float = setting(0.01, "The chance of a random choice.", 0, 1, True)
    replay: float = setting(16.0, "Stored steps that are learned again, for each new one.", 0, 1000)
    eval_episodes: int = setting(20, "Episodes in each evaluation.", 1, 100_000)
    test_episodes: int = setting(50, "Fresh episodes that score the best snapshot.", 1, 100_000)

    def __post_init__(self) -> None:
        object.__setattr__(self, "abstractions", named_groups(self.abstractions))
        super().__post_init__()

    @property
    def published(self) -> bool:
        return self.method == "published"

    @property
    def label(self) -> str:
        return "-published" * self.published + "-flat" * (not self.options)

    def idle(self, discrete: bool) -> dict[str, str]:
        of_options = ("gestation", "patience", "branches", "subgoals", "abstractions")
        rules = (
            (not self.options, (*of_options, "option_order"), "options is 0"),
            (not self.demonstrations, ("granularity",), "there are no demonstrations"),
            (discrete, ("levels",), "the actions are discrete"),
        )
        return {name: reason for holds, names, reason in rules if holds for name in names}
