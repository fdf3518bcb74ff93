"""What the peers are asked to do. Settings are in Stable-Baselines3's words."""

import math

from upstream import make

from etude.api.configuration import new_plan
from etude.bodies.catalogue import recommended

CHEETAH = "HalfCheetah-v5"
TARGETS = {CHEETAH: 5000, "Hopper-v5": 2400, "Walker2d-v5": 3400, "Ant-v5": 3000}
CAP = 600

PLAIN_PPO = {
    "n_steps": 128,
    "batch_size": 512,
    "n_epochs": 10,
    "learning_rate": 1e-3,
    "gamma": 0.98,
    "gae_lambda": 0.92,
    "policy_kwargs": {"log_std_init": -0.9, "net_arch": [64, 64]},
}
RECURRENT_PPO = PLAIN_PPO | {
    "batch_size": 1024,
    "policy_kwargs": PLAIN_PPO["policy_kwargs"] | {"lstm_hidden_size": 128},
}


def job(name, task, library, algo, settings, **rest):
    shared = {"pool": True, "envs": 32, "threads": 1, "seed": 0, "cap": CAP, "cut": 1000}
    named = {"name": name, "task": task, "library": library, "algo": algo, "settings": settings}
    return shared | named | rest


def throughput():
    yield job("sbx envpool", CHEETAH, "sbx", "PPO", PLAIN_PPO, steps=2**20)
    yield job("sbx", CHEETAH, "sbx", "PPO", PLAIN_PPO, steps=2**17, pool=False)
    for n in (1, 2):
        yield job(f"sb3 envpool {n}", CHEETAH, "sb3", "PPO", PLAIN_PPO, steps=2**17, threads=n)
    yield job("sb3 1", CHEETAH, "sb3", "PPO", PLAIN_PPO, steps=2**16, pool=False)


def recurrent():
    for n in (1, 2):
        masked = {"steps": 50 * 4096, "threads": n, "visible": 8}
        yield job(
            f"contrib envpool {n}", CHEETAH, "contrib", "RecurrentPPO", RECURRENT_PPO, **masked
        )


def plain(task, seed):
    """SBX's PPO on 32 environments, with settings that are not fitted to the task."""
    legged = PLAIN_PPO | {"gamma": 0.99, "gae_lambda": 0.95}
    settings, steps = (PLAIN_PPO, 2**20) if task == CHEETAH else (legged, 3 * 2**20)
    race = {"steps": steps, "seed": seed, "target": TARGETS.get(task), "final_rate": 0}
    return job("sbx envpool ppo", task, "sbx", "PPO", settings, **race)


def busy_sac(task, seed):
    """SBX's SAC on raw rewards with three times etude's updates, which suits it better."""
    race = tuned(task, seed, algo="sac")
    race["settings"] |= {
        "train_freq": 2,
        "learning_rate": 1e-3,
        "tau": 0.02,
        "ent_coef": "auto_0.2",
    }
    race["settings"] |= {"target_entropy": "auto", "buffer_size": 100_000}
    return race | {"name": "sbx envpool sac", "raw_rewards": True, "steps": 10**6}


def tuned(task, seed, library="sbx", algo="ppo"):
    """A peer given all that etude has learned about the task, but for the practice physics."""
    s = new_plan(task, recommended(task), {"algo": algo}).settings
    settings = {"batch_size": s.minibatch, "learning_rate": s.learning_rate, "gamma": s.gamma}
    network = {"log_std_init": math.log(s.sd)}
    if algo == "ppo":
        network |= {"net_arch": s.hidden}
        settings |= {"n_steps": s.rollout_length(s.envs), "n_epochs": s.epochs}
        settings |= {"gae_lambda": s.gae_lambda}
    else:
        actions = len(make(task).action_space.low)
        network |= {"net_arch": {"pi": s.hidden, "qf": s.critic_hidden}}
        settings |= {
            "train_freq": s.rollout_length(s.envs),
            "gradient_steps": round(s.updates * s.rollout_length(s.envs) * s.envs),
            "learning_starts": s.first_update,
            "buffer_size": s.buffer,
            "tau": s.tau,
            "n_steps": s.n_step,
            "ent_coef": f"auto_{s.temperature}",
            "target_entropy": actions * math.log(s.target_sd * math.sqrt(math.tau * math.e)),
        }
        if library == "sbx":
            network["layer_norm"], settings["policy_delay"] = True, s.policy_delay
    race = {
        "seed": seed,
        "target": TARGETS.get(task),
        "envs": s.envs,
        "cut": s.cut_episodes or 1000,
    }
    race |= {"steps": 2 * s.steps, "final_rate": s.final_rate, "visible": 27 if s.hide else None}
    name = f"{library} envpool {algo}, tuned"
    return job(name, task, library, algo.upper(), settings | {"policy_kwargs": network}, **race)
