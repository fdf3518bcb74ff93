"""The settings of goal babbling. None is in the units of the robot."""

from dataclasses import dataclass
from typing import Literal

from etude.core.settings import LearnerSettings, require_synergies, setting

MAX_MOVEMENTS = 500_000
MAX_SIZES = {"parameters": 500, "outcomes": 20}
TAUGHT = ("model", "sgim-d", "demonstrations")
"""The methods that take demonstrations."""


@dataclass(frozen=True, kw_only=True)
class BabblingSettings(LearnerSettings):
    unit, skill = "movements", "repertoire"

    movements: int | None = setting(None, "Budget in movements.", 1, MAX_MOVEMENTS)
    checkpoint_seconds: float = setting(10.0, "Longest wait between checkpoints.", 0)
    method: Literal["model", "sgim-d", "sagg-riac", "demonstrations", "random"] = setting(
        "model", "Through a learned forward model; or as published, or one of its baselines."
    )
    parameters: tuple[tuple[float, ...], ...] = setting((), "A function's bounds: [low, high].")
    outcomes: tuple[tuple[float, ...], ...] = setting((), "The task space: [low, high].")
    site: str | None = setting(
        None, "On a MuJoCo task, the site or body whose place is the outcome."
    )
    seconds: float = setting(1.0, "The length of its movements.", 0, 1000, True)
    actions: str | None = setting(None, "A synergy file, whose activations they then shape.")
    teacher: str | None = setting(
        None, "A folder of joint trajectories, or `none`; if unset, the robot's scripted one."
    )
    period: int = setting(150, "Movements for each demonstration, at least.", 1)
    imitations: int = setting(5, "Movements that copy each, with small variations.", 1, 1000)
    variation: float = setting(0.05, "Their size, as a share of each range.", 0, 1, True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_synergies(self.actions)

    @property
    def budget(self) -> int | None:
        return self.movements or (MAX_MOVEMENTS if self.minutes else None)

    @property
    def label(self) -> str:
        return f"-{self.method}" * (self.method != "model")

    def idle(self, discrete: bool) -> dict[str, str]:
        rules = (
            (not self.site, ("seconds", "actions"), "there is no site"),
            (self.method not in TAUGHT, ("teacher", "period", "imitations"), "it has no teacher"),
            (self.method == "random", ("variation",), "its movements are random"),
        )
        return {name: reason for holds, names, reason in rules if holds for name in names}
