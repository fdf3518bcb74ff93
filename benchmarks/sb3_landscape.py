"""Steps a second of the usual landscape loop on Reacher, on one core: ENVIRONMENTS."""

import json
import sys
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

EPISODES, SECONDS = 32, 8

torch.set_num_threads(1)
env = make_vec_env("Reacher-v5", int(sys.argv[1]))
model = PPO("MlpPolicy", env)
centre = parameters_to_vector(model.policy.parameters()).detach()
start, steps = time.time(), 0
while time.time() - start < SECONDS:
    vector_to_parameters(centre + 0.1 * torch.randn_like(centre), model.policy.parameters())
    steps += sum(evaluate_policy(model, env, EPISODES, False, return_episode_rewards=True)[1])
print(json.dumps({"steps": steps, "seconds": time.time() - start}))
