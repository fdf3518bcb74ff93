"""PILCO's settings. Scales are not among them: they come from the data."""

import math
from dataclasses import dataclass
from typing import Literal

from etude.core.errors import UsageError
from etude.core.settings import PYTHON, LearnerSettings, require_synergies, setting

MAX_COLUMNS = 20
"""Of observations and actions together."""
MAX_TRANSITIONS = 100_000

_Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class PilcoSettings(LearnerSettings):
    unit = "trials"

    trials: int | None = setting(
        None, "Budget in episodes, the first random one included.", 1, 1000
    )
    evaluations: int = setting(1000, "The most snapshots to keep and evaluate.", 1, 1000)
    checkpoint_seconds: float = setting(0.0, "Longest wait between checkpoints.", 0)
    eval_episodes: int | None = setting(
        None,
        "Extra episodes after each trial; if unset, 10 on a known simulator and otherwise 0.",
        0,
        100_000,
    )
    test_episodes: int | None = setting(
        None,
        "Episodes that score the last policy; if unset, 20 on a known simulator and otherwise as "
        "many as eval_episodes.",
        0,
        100_000,
    )
    parameters: dict[str, float] = setting({}, "Declared by the task: NAME VALUE ...")  # noqa: RUF009
    hide: tuple[str, ...] = setting((), "Observations to do without; * matches any text.")
    actions: str | None = setting(None, "A synergy file to act through.")

    angles: tuple[str, ...] = setting((), "Observations that are angles. Wrapped ones are found.")
    turn: float = setting(math.tau, "A whole turn in their unit: 360 for degrees.", 0, strict=True)
    speeds_of: tuple[str, ...] = setting((), "Positions whose speeds are not observed.")
    delay: float = setting(
        0.0, "Seconds until an action takes effect; steps, if time is unknown.", 0
    )
    hold: int | None = setting(
        None, "Steps that an action is kept; about 50 ms, if unset.", 1, 1000
    )

    goal: dict[str, float] = setting({}, "A saturating cost around these: NAME VALUE ...")  # noqa: RUF009
    widths: dict[str, float] = setting({}, "That cost's widths; from the data, if unset.", 0)  # noqa: RUF009
    cost: str | None = setting(None, "`rewards` learns it from them, even if the task has one.")
    safe: _Ranges = setting({}, "Ranges to stay within: NAME LOW HIGH ...")  # noqa: RUF009
    start: _Ranges = setting({}, "Ranges in which trials start; otherwise as they have so far.")  # noqa: RUF009
    starts: str | None = setting(None, "In Python, a function that draws them.")
    first: str | None = setting(None, "A policy for the first trial, in place of random actions.")
    vigour: float = setting(1.0, "Share of their range that those random actions span.", 0, 1, True)
    abort: bool = setting(False, "End a trial soon after it leaves its plan or the safe ranges.")

    method: Literal["particles", "moments"] = setting(
        "particles", "Predict with sampled functions, or by moment matching as published."
    )
    policy: Literal["local", "rbf", "linear"] | None = setting(
        None, "Its form; if unset, local for particles and rbf for moments."
    )
    centres: int = setting(48, "Of the policy.", 1, 1000)
    pairing: bool | None = setting(
        None, "Move positions by their velocities; if unset, only with particles."
    )
    basis: int | None = setting(
        None, "The most centres of a Gaussian process; by the system's size, if unset.", 1, 2000
    )
    lookahead: int = setting(64, "The most decisions that policy search looks ahead.", 2, 1000)
    updates: int = setting(150, "Of the policy after each trial.", 0, 100_000)
    step_size: float = setting(0.05, "Of those updates.", 0, 10, True)
    particles: int = setting(16, "In each.", 2, 1024)
    plans: int = setting(6, "Trajectories that are optimised to propose local policies.", 0, 64)
    plan_iterations: int = setting(40, "For each.", 2, 1000)
    caution: float = setting(
        1.0, "Higher, plans are gentler and stay nearer the data.", 0, 100, True
    )

    @property
    def form(self) -> str:
        return self.policy or ("rbf" if self.method == "moments" else "local")

    @property
    def label(self) -> str:
        return "-moments" * (self.method == "moments")

    def idle(self, discrete: bool) -> dict[str, str]:
        rules = (
            (self.method == "moments", ("step_size",), "moment matching uses L-BFGS"),
            (
                self.form != "local",
                ("plans", "plan_iterations", "caution"),
                "the policy is not local",
            ),
            (self.form == "linear", ("centres",), "the policy is linear"),
            (not self.goal, ("widths",), "there is no goal"),
            (not self.angles, ("turn",), "no angles are named"),
            (self.hide or self.actions, ("first",), "it would see or do other things"),
            (self.first, ("vigour",), "the first trial is not random"),
        )
        return {name: reason for holds, names, reason in rules if holds for name in names}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_synergies(self.actions)
        if self.method == "moments" and self.form == "local":
            raise UsageError(
                "Moments cannot be matched through a local policy. Choose rbf or linear."
            )
        if not self.updates and not (self.plans and self.form == "local"):
            raise UsageError("With no updates and no plans, no policy would be learned. Raise one.")
        if self.cost not in (None, "rewards") and not str(self.cost).startswith(PYTHON):
            raise UsageError(
                f'cost must be "rewards" or, in Python, a function; not {self.cost!r}.'
            )
        if self.cost and self.goal:
            raise UsageError("There is both a goal and a cost. Remove one.")
        for name in self.widths:
            if name not in self.goal or not self.widths[name]:
                raise UsageError(f"The width of {name!r} needs a goal for it, and must be above 0.")
        for table, ranges in (("safe", self.safe), ("start", self.start)):
            for name, ends in ranges.items():
                single = table == "start" and len(ends) in (1, 2) and ends[0] == ends[-1]
                if not single and (len(ends) != 2 or ends[0] >= ends[1]):
                    raise UsageError(f"In {table}, {name} needs two numbers, the lower first.")
