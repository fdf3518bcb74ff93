"""Scores episodes of MyoSuite's environments by MyoSuite's own measures of success."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.bodies import myo
from etude.bodies.engine import mujoco

_SOLVED_STEPS = 5
"""`evaluate_success` counts an episode that is solved on more steps than this."""


class Scorer:
    """Follows one environment's episode, and scores it as `evaluate_success` does."""

    binary = True
    """Whether every score is 0 or 1."""

    def __init__(self) -> None:
        self.solved = list[bool]()

    def reset(self) -> None:
        self.solved.clear()

    def add(self, info: Mapping[str, Any]) -> None:
        """Take in the `info` of one step."""
        self.solved.append(bool(np.all(info.get("solved", False))))

    def score(self) -> float:
        """Return the score, from 0 to 1, of an episode that has just ended."""
        return float(sum(self.solved) > _SOLVED_STEPS)


class _LastStep(Scorer):
    """The metric that MyoSuite's baselines report. It is for bodies that start at their goal or
    fall through it, where a limp body would pass `evaluate_success`."""

    def score(self) -> float:
        return float(self.solved[-1])


class _ShareOfTimeLimit(Scorer):
    """The Baoding challenge's score. Its `get_metrics` cannot see the time limit through
    `gymnasium.make`, and would divide by the length of an episode that a dropped ball cut short."""

    binary = False

    def __init__(self, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon

    def score(self) -> float:
        return sum(self.solved) / self.horizon


class _Challenge(Scorer):
    """The `score` of the environment's own `get_metrics`."""

    def __init__(self, env: Any, families: set[str]) -> None:
        super().__init__()
        self.env, self.infos = env, list[dict[str, Any]]()
        self.binary = not families & {"chasetag", "run_track"}
        # A handover ends the episode, so the five further solved steps of the default never come.
        self.options = {"successful_steps": 0} if "bimanual" in families else {}

    def reset(self) -> None:
        self.infos.clear()

    def add(self, info: Mapping[str, Any]) -> None:
        # The metrics read only times and positions, and an episode may have 60,000 steps.
        small = {name: x for name, x in info["obs_dict"].items() if np.size(x) <= 3}
        self.infos.append({**info, "obs_dict": small})

    def score(self) -> float:
        stacked = {
            part: _Stacked([x[part] for x in self.infos]) for part in ("obs_dict", "rwd_dict")
        }
        found = self.env.get_metrics([{"env_infos": self.infos[-1] | stacked}], **self.options)
        return float(np.clip(found["score"], 0, 1))


class _Stacked:
    """Gives each entry of the steps' dictionaries with shape `(steps,)` or `(steps, k)`."""

    def __init__(self, steps: list[Mapping[str, Any]]) -> None:
        self.steps = steps

    def __getitem__(self, name: str) -> np.ndarray:
        rows = np.array([np.ravel(x[name]) for x in self.steps])
        return rows[:, 0] if rows.shape[1] == 1 else rows


def scorer_for(env: Any, horizon: int | None) -> Scorer | None:
    """Return the scorer of a Gymnasium environment with this time limit, if it is MyoSuite's."""
    if not myo.made(env):
        return None
    env = env.unwrapped
    modules = (x.__module__ for x in type(env).__mro__)
    families = {part for x in modules if x.startswith("myosuite.") for part in x.split(".")}
    if "baoding" in families:
        return _ShareOfTimeLimit(horizon) if horizon else None
    if "challenge" in families and hasattr(env, "get_metrics"):
        return _Challenge(env, families)
    stands = env.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    return _LastStep() if stands or families & {"torso", "mimic"} else Scorer()
