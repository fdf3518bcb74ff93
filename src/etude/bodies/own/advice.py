"""Settings of learning that suit a user's body and goal."""

from typing import Any

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.actuators import EXTRA_INPUT, MOTOR, MUSCLE, POSITION_SERVO
from etude.bodies.own.design import Design

_SECONDS = 170.0
"""About the longest that a default run takes on two cores."""
_LEARNING = {"ppo": 22e-6, "sac": 170e-6}
"""Each learner's seconds for a step."""
_SAC = {"envs": 16, "updates": 0.125, "hidden": (128, 128), "target_sd": 0.05}


def recommended_for(design: Design) -> dict[str, Any]:
    """PPO is the quicker, but where actuators lag or only pull, SAC ends the more precise."""
    body, goal, kind = design.body, design.goal, design.keys.kind
    joints, muscles = int((goal.dofs if goal else body.own).sum()), MUSCLE in body.actuators.kinds
    wanted = 300_000 * joints * (2 if muscles or kind == "velocity" else 1)
    ppo = {"steps": _budget(design, "ppo", wanted, 400_000), "envs": 64, "learning_rate": 2e-3}
    sac = _SAC | {"steps": _budget(design, "sac", 100_000 * joints, 100_000)}
    direct = all(
        x in (MOTOR, POSITION_SERVO, EXTRA_INPUT) and body.actuators.joint[i] >= 0
        for i, x in enumerate(body.actuators.kinds)
        if goal and body.drives[i, goal.dofs].any()
    )
    if roaming := bool(body.root) or kind in ("velocity", None):  # what counts lies further ahead
        gamma = 1 - design.dt / 1.5
        ppo |= {"gae_lambda": 0.9, "sd": 0.5, "epochs": 6}
        if design.walks:  # with too little noise it would not learn to recover from a stumble
            ppo["entropy_bonus"] = 0.003
    else:
        gamma = 1 - (design.dt / 0.25 if kind == "track" else 5 / design.horizon)
        ppo |= {"gae_lambda": 0.7, "sd": 0.4 if muscles else 0.25}
    episodes = int(np.clip(5000 // design.horizon, 4, 100))
    choosing = episodes
    if design.walks and getattr(goal, "any_heading", False):  # it may fall from only a few headings
        choosing, ppo["minibatch"] = max(episodes, 32), 1024
    return {
        "algo": "ppo" if direct or roaming or kind == "track" else "sac",
        "eval_episodes": choosing,
        "test_episodes": 5 * episodes,
        "gamma": round(float(np.clip(gamma, 0.9, 0.995)), 3),
        "curriculum": design.keys.top.curriculum,
        "ppo": ppo,
        "sac": sac,
    }


def _budget(design: Design, algo: str, wanted: int, least: int) -> int:
    step = _LEARNING[algo] + design.substeps * _physics_seconds(design.model) / 2
    return int(round(np.clip(min(wanted, _SECONDS / step), least, 4_000_000), -4 - (algo == "ppo")))


def _physics_seconds(model: mujoco.MjModel) -> float:
    """Of one physics step, guessed from the model's size. A timing would differ from run to run,
    and so would the budget and the result."""
    touches = (model.geom_contype | model.geom_conaffinity) > 0
    meshes = touches & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)
    stages = 3 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1
    parts = 2 + 0.5 * model.nv + 0.15 * model.nwrap + 0.1 * touches.sum() + 0.5 * meshes.sum()
    return 1e-6 * stages * float(parts)
