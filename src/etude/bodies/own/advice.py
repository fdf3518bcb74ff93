"""Settings of learning that suit a user's body and goal."""

from typing import Any

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.design import Design

_SECONDS, _LEARNING = 170.0, 22e-6
"""About the longest that a default run takes on two cores; and the learner's time for a step."""


def recommended_for(design: Design) -> dict[str, Any]:
    body, goal, kind = design.body, design.goal, design.keys.kind
    joints = int((goal.dofs if goal else body.own).sum())
    wanted = 300_000 * joints * (2 if "muscle" in body.actuators or kind == "velocity" else 1)
    affordable = _SECONDS / (_LEARNING + design.substeps * _physics_seconds(design.model) / 2)
    steps = int(round(np.clip(min(wanted, affordable), 400_000, 4_000_000), -5))
    ppo = {"steps": steps, "envs": 64, "learning_rate": 2e-3}
    if body.root or kind in ("velocity", None):  # what counts lies a second or two ahead
        gamma = 1 - design.dt / 1.5
        ppo |= {"gae_lambda": 0.9, "sd": 0.5, "epochs": 6}
    else:
        gamma = 1 - (design.dt / 0.25 if kind == "track" else 5 / design.horizon)
        ppo |= {"gae_lambda": 0.7, "sd": 0.4 if "muscle" in body.actuators else 0.25}
    episodes = int(np.clip(5000 // design.horizon, 4, 100))
    return {
        "eval_episodes": episodes,
        "test_episodes": 5 * episodes,
        "gamma": round(float(np.clip(gamma, 0.9, 0.995)), 3),
        "curriculum": design.keys.top.curriculum,
        "ppo": ppo,
    }


def _physics_seconds(model: mujoco.MjModel) -> float:
    """Of one physics step, guessed from the model's size. A timing would differ from run to run,
    and so would the budget and the result."""
    touches = (model.geom_contype | model.geom_conaffinity) > 0
    meshes = touches & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)
    stages = 3 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1
    parts = 2 + 0.5 * model.nv + 0.15 * model.nwrap + 0.1 * touches.sum() + 0.5 * meshes.sum()
    return 1e-6 * stages * float(parts)
