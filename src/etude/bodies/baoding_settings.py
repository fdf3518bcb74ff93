"""The Baoding tasks' parameters and reward terms, and the settings that learn them fastest."""

import math
from collections.abc import Mapping
from typing import Any

from etude.core.task import Parameter

ALIGNED = 0.75 * math.pi
"""The angle at which the first ball starts."""

_RANGES = {
    "period": (0.5, 1000, "seconds for a turn of the targets"),
    "x_radius": (0.005, 0.05, "half width of the orbit, m"),
    "y_radius": (0.005, 0.05, "half length of the orbit, m"),
    "size": (0.005, 0.025, "radius of a ball, m"),
    "mass": (0.001, 1, "mass of a ball, kg"),
}
_PARAMETERS = {
    "direction": (-1, 1, "1 is counter-clockwise, -1 clockwise, and 0 holds still."),
    "any_direction": (0, 1, "Share of episodes that draw one of those three instead."),
    "angle": (-2 * math.pi, 2 * math.pi, "Where the targets start, rad. The balls are at 3 pi/4."),
    "any_angle": (0, 1, "Share of episodes whose targets start anywhere instead."),
    "placed": (0, 1, "Share of episodes in which the balls start on targets placed anywhere."),
    "offset": (0, math.pi, "The targets then turn by up to this much either way, rad."),
    **{
        f"{name}_{end}": (low, high, f"{word} {meaning}.")
        for name, (low, high, meaning) in _RANGES.items()
        for end, word in (("min", "Least"), ("max", "Greatest"))
    },
    "friction": (0, 4, "Spread of each ball's friction, as a multiple of phase II's."),
    "finger_noise": (0, 1, "At 1, fingers start flexed by up to 30 degrees, the thumb by 10."),
    "drop_height": (1, 1.4, "A ball below this ends the episode, m."),
    "stray": (0.015, 10, "A ball this far from its target ends the episode, m."),
}


def _ranges(**bounds: tuple[float, float]) -> dict[str, float]:
    ends = ("min", "max")
    return {f"{name}_{ends[k]}": pair[k] for name, pair in bounds.items() for k in (0, 1)}


PHASE_1 = {"direction": 1.0, "angle": math.pi / 4, "drop_height": 1.25, "stray": 10.0} | _ranges(
    period=(5.0, 5.0),
    x_radius=(0.025, 0.025),
    y_radius=(0.028, 0.028),
    size=(0.022, 0.022),
    mass=(0.043, 0.043),
)
PHASE_2 = {"any_direction": 1.0, "any_angle": 1.0, "friction": 1.0} | _ranges(
    period=(4.0, 6.0),
    x_radius=(0.02, 0.03),
    y_radius=(0.022, 0.032),
    size=(0.018, 0.024),
    mass=(0.03, 0.3),
)


def with_defaults(values: Mapping[str, float]) -> dict[str, Parameter]:
    return {name: Parameter(values.get(name, 0.0), *rest) for name, rest in _PARAMETERS.items()}


TERMS = {
    "distance": "Sum of the balls' distances from their targets, m.",
    "solved": "1 if both are within 15 mm.",
    "margin": "A smooth `solved`: a half when the further ball is 13 mm away, 0.9 at 8.6 mm.",
    "near": "Mean over the balls of exp(-(distance / 20 mm)^2).",
    "orbit": "As `near`, for the nearest two opposite points of the orbit.",
    "approach": "How fast the balls turn towards distant targets: 1 for a turn in 5 s, up to 2.",
    "pronation": "How far beyond 0.3 rad the forearm has turned from palm up.",
    "curl": "Mean flexion of the fingers' two outer joints, rad.",
}

RECOMMENDED: dict[str, Any] = {
    "algo": "sac",
    "envs": 96,
    "gamma": 0.96,
    "practice": 0.7,
    "archive": 0.75,
    "cut_episodes": 80,
    # Training always starts with the targets on the balls. From the stock start, a novice learns
    # to wind the balls back, and then has no fingers free to turn them forward.
    "training_parameters": {"angle": ALIGNED, "stray": 0.035, "placed": 0.3},
    # The hand can hardly undo pronation or curled fingers. Both cost nothing at first and spoil
    # the next half turn, beyond the critic's horizon, so they are charged for at once.
    "shaping": {"near": 1.0, "margin": 0.8, "alive": 0.4, "pronation": -2.0, "curl": -1.0},
    "evaluations": 20,
    "eval_episodes": 8,
    "eval_noise": 0.03,
    "finalists": 5,
    "hidden": (128, 128),
    "ppo": {"steps": 4_000_000, "critic_hidden": (128, 128)},
    "sac": {
        "steps": 1_600_000,
        "critics": 1,
        "critic_hidden": (192, 192),
        "updates": 1 / 24,
        "n_step": 2,
        "persistence": 0.6,
        "sd": 0.4,
        "target_sd": 0.15,
        "temperature": 0.01,
        "learning_rate": 1.5e-3,
        "final_rate": 0.1,
        "buffer": 200_000,
        "averaging": 20_000,
    },
}

FOR_PHASE_2 = RECOMMENDED | {
    "practice": 0.78,
    "training_parameters": {"offset": math.pi, "placed": 0.3, "stray": 0.032},
    # Far from the targets `near` says nothing, so turning towards them is paid for itself.
    "shaping": RECOMMENDED["shaping"] | {"alive": 0.2, "orbit": 0.5, "approach": 0.5},
    "curriculum": [
        {"name": name, "steps": steps, "parameters": parameters}
        for name, steps, parameters in (
            ("light balls", 600_000, _ranges(mass=(0.03, 0.07), size=(0.02, 0.022))),
            ("heavier", 500_000, _ranges(mass=(0.03, 0.16), size=(0.019, 0.023))),
        )
    ],
    "evaluations": 17,
    "eval_episodes": 64,
    "eval_noise": 0.0,
    "finalists": 3,
    "test_episodes": 300,
    "hidden": (192, 192),
    "sac": RECOMMENDED["sac"]
    | {
        "steps": 17_000_000,
        "critic_hidden": (256, 256),
        "learning_rate": 1.2e-3,
        "buffer": 400_000,
        "averaging": 50_000,
    },
}
