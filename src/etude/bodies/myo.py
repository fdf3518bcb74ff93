"""All that etude knows about MyoSuite's package and environments."""

import importlib
from typing import Any

from etude.core.errors import extra

EDITED = (
    *("body_pos", "body_quat", "site_pos", "site_size"),
    *("geom_type", "geom_size", "geom_pos", "geom_quat"),
)
"""Fields of the model through which it shows goals and varies objects."""

RECOMMENDED: dict[str, Any] = {
    "algo": "sac",
    "gamma": 0.95,
    "eval_episodes": 20,
    "test_episodes": 50,
    "ppo": {"steps": 1_000_000, "sd": 0.5},
    "sac": {
        "steps": 150_000,
        "envs": 16,
        "updates": 0.125,
        # The rewards are mostly bonuses, and more entropy drowns the slope that leads to them.
        "temperature": 0.001,
        "target_sd": 0.08,
        "hidden": (128, 128),
        "persistence": 0.6,
        "n_step": 2,
        "averaging": 4000,
    },
}
"""Settings that suit muscles, which answer slowly and need a lasting push to move anything."""


def claims(env_id: str) -> bool:
    """Whether an id looks like one of MyoSuite's."""
    return env_id.startswith(("myo", "motor"))


def registered(env_id: str) -> bool:
    """Whether an id in Gymnasium's registry makes one of MyoSuite's environments."""
    import gymnasium

    return str(gymnasium.spec(env_id).entry_point).startswith("myosuite.")


def step_seconds(env: Any) -> float | None:
    """For the environments that have no `dt`."""
    return getattr(env.unwrapped, "_ctrl_dt", None) if made(env) else None


def register(wanted: str) -> None:
    """Add its environments to Gymnasium's registry."""
    with extra("myo", wanted):
        importlib.import_module("myosuite")


def made(env: Any) -> bool:
    """Whether an environment is one of MyoSuite's, or built on one."""
    return any(kind.__module__.startswith("myosuite.") for kind in type(env.unwrapped).__mro__)
