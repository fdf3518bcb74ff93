"""Episodes of a checkpoint in the library that made it: NAME OUT CHECKPOINT [NORMALISER].

This loads pickles, so give it only files that you trust.
"""

import pickle
import sys

import numpy as np
import upstream
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC


class Unneeded:
    """The old gym package's spaces, and their random states."""

    def __init__(self, *_):
        pass

    def __setstate__(self, _):
        pass


class Reader(pickle.Unpickler):
    def find_class(self, module, name):
        old = module.startswith(("gym.", "numpy.random"))
        return Unneeded if old else super().find_class(module, name)


name, out, checkpoint, *normaliser = sys.argv[1:]
env = upstream.make(name.split()[0])
kind = RecurrentPPO if "baoding" in name else SAC if "sac" in name else PPO
stale = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": 0.2, "train_freq": 1}
stale |= {"observation_space": env.observation_space, "action_space": env.action_space}
model = kind.load(checkpoint, custom_objects=stale | {"buffer_size": 1, "action_noise": None})
if normaliser:
    with open(normaliser[0], "rb") as file:  # noqa: PTH123
        statistics = Reader(file).load()
rows = []
for seed in range(3):
    (seen, _), state, over = env.reset(seed=seed), None, False
    while not over:
        seen = seen.astype(env.observation_space.dtype)  # as the library's vector environments do
        shown = statistics.normalize_obs(seen) if normaliser else seen
        first, (action, state) = state is None, model.predict(shown, state, deterministic=True)
        rows.append((seen, action, first))
        seen, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated
np.savez(out, **dict(zip(("seen", "action", "first"), zip(*rows, strict=True), strict=True)))
print("{}")
