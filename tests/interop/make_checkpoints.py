"""Write checkpoints/ with the real libraries. Run it with `.peers/bin/python`.

Each is a tiny model with scrambled weights, beside the library's own actions in an episode. Name
cases as arguments to write only those.
"""

import io
import sys
import zipfile
from copy import deepcopy
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

FOLDER = Path(__file__).parent / "checkpoints"
VECTOR = spaces.Box(-np.inf, np.inf, (4,), np.float64)
NESTED = spaces.Dict([("z", VECTOR), ("a", spaces.Discrete(3)), ("m", spaces.Box(-30, 30, (2,)))])
LOPSIDED = spaces.Box(np.array([0, -3], "f"), np.array([1, 5], "f"))
NET = {"net_arch": [6, 5]}
CASES = {
    "ppo": (PPO, {"policy_kwargs": NET | {"activation_fn": torch.nn.ELU}}, {"clip_obs": 1.5}),
    "ppo-sde": (PPO, {"use_sde": True, "policy_kwargs": NET | {"squash_output": True}}, None),
    "ppo-dict": (PPO, {"policy_kwargs": NET}, {"norm_obs_keys": ["z"]}),
    "lstm": (
        RecurrentPPO,
        {"policy_kwargs": NET | {"lstm_hidden_size": 4, "n_lstm_layers": 2}},
        {},
    ),
    "sac": (SAC, {"policy_kwargs": NET | {"activation_fn": torch.nn.LeakyReLU}}, {}),
    "sac-sde": (SAC, {"use_sde": True, "policy_kwargs": NET | {"clip_mean": 0.3}}, None),
    "silu": (SAC, {"policy_kwargs": NET | {"activation_fn": torch.nn.SiLU}}, None),
    "td3": (TD3, {"policy_kwargs": NET}, None),
    "ddpg": (DDPG, {"policy_kwargs": NET}, {}),
    "dqn": (DQN, {"policy_kwargs": NET}, None),
    "qrdqn": (QRDQN, {"policy_kwargs": NET | {"n_quantiles": 3}}, None),
    "gears": (PPO, {"policy_kwargs": NET}, None),
    "valves": (PPO, {"policy_kwargs": NET}, None),
    "start": (PPO, {"policy_kwargs": NET}, None),
    "squash": (PPO, {"policy_kwargs": NET}, None),
    "timed": (PPO, {"policy_kwargs": NET}, {}),
    "gelu": (PPO, {"policy_kwargs": NET | {"activation_fn": torch.nn.GELU}}, None),
}
ACTIONS = dict.fromkeys(("ppo-dict", "dqn", "qrdqn"), spaces.Discrete(4)) | {
    "gears": spaces.MultiDiscrete([3, 2, 4]),
    "valves": spaces.MultiBinary(3),
    "start": spaces.Discrete(4, start=-1),
}


class Noise(gymnasium.Env):
    def __init__(self, name):
        self.observation_space = NESTED if name.endswith("dict") else VECTOR
        self.action_space = ACTIONS.get(name, LOPSIDED)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def make(name, algorithm, options, normalising):
    nested = name.endswith("dict")
    timed = name == "timed" and TimeFeatureWrapper(gymnasium.make("Pendulum-v1"))
    env = DummyVecEnv([lambda: timed or Noise(name)])
    env = env if normalising is None else VecNormalize(env, **normalising)
    kind = "MultiInput" if nested else "MlpLstm" if algorithm is RecurrentPPO else "Mlp"
    short = {"n_steps": 32, "batch_size": 32} if algorithm in (PPO, RecurrentPPO) else {}
    model = algorithm(f"{kind}Policy", env, seed=0, **deepcopy(options), **short).learn(32)
    for weights in model.policy.parameters():
        weights.data.normal_(0, 0.6 if weights.ndim > 1 else 0.1)

    if name == "squash":  # as versions before 2.2 allowed, without gSDE
        model.policy._squash_output = model.policy_kwargs["squash_output"] = True

    seen, actions, state = [env.observation_space.sample() for _ in range(50)], [], None
    if timed:
        seen = [timed.reset(seed=0)[0], *(timed.step(np.ones(1))[0] for _ in range(49))]
    for observation in seen:
        shown = observation if normalising is None else env.normalize_obs(observation)
        action, state = model.predict(shown, state, deterministic=True)
        actions.append(action)
    columns = {key: [x[key] for x in seen] for key in seen[0]} if nested else {"vector": seen}
    (folder := FOLDER / name).mkdir(parents=True, exist_ok=True)
    np.savez(folder / "episode.npz", actions=actions, **columns)
    if normalising is not None:
        env.save(folder / "vecnormalize.pkl")
    # Schedules are pickled with the paths of this machine, and no optimiser is needed.
    model.save(whole := io.BytesIO(), exclude=["lr_schedule", "clip_range"])
    with (
        zipfile.ZipFile(whole) as full,
        zipfile.ZipFile(folder / "model.zip", "w", zipfile.ZIP_DEFLATED) as kept,
    ):
        for member in ("data", "policy.pth", "_stable_baselines3_version"):
            kept.writestr(member, full.read(member))


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        make(name, *CASES[name])
