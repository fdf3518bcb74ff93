"""Settings of learning that suit a user's body and goal."""

from typing import Any

from etude.bodies.own.design import Design


def recommended_for(design: Design) -> dict[str, Any]:
    return {
        "eval_episodes": 100,
        "test_episodes": 500,
        "gamma": 0.95,
        "ppo": {"steps": 1_000_000, "envs": 64},
    }
