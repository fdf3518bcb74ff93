"""What the peers are asked to do. Settings are in Stable-Baselines3's words."""

TARGETS = {"HalfCheetah-v5": 5000, "Hopper-v5": 2400, "Walker2d-v5": 3400, "Ant-v5": 3000}
CAP = 600

CHEETAH_PPO = {
    "n_steps": 128,
    "batch_size": 512,
    "n_epochs": 10,
    "learning_rate": 1e-3,
    "gamma": 0.98,
    "gae_lambda": 0.92,
    "policy_kwargs": {"log_std_init": -0.9, "net_arch": [64, 64]},
}
LEGGED_PPO = CHEETAH_PPO | {"gamma": 0.99, "gae_lambda": 0.95}
RECURRENT_PPO = CHEETAH_PPO | {
    "batch_size": 1024,
    "policy_kwargs": CHEETAH_PPO["policy_kwargs"] | {"lstm_hidden_size": 128},
}
# Many environments to an update, as etude trains; far quicker than one update for each step.
BATCHED_SAC = {
    "train_freq": 1,
    "gradient_steps": 4,
    "learning_starts": 4096,
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "tau": 0.02,
    "n_steps": 3,
    "ent_coef": "auto_0.1",
    "policy_delay": 2,
    "policy_kwargs": {"net_arch": {"pi": [128, 128], "qf": [256, 256]}, "layer_norm": True},
}


def job(name, task, library, algo, settings, **rest):
    shared = {"pool": True, "envs": 32, "threads": 1, "seed": 0, "cap": CAP, "normalise": True}
    named = {"name": name, "task": task, "library": library, "algo": algo, "settings": settings}
    return shared | named | rest


def throughput():
    cheetah = "HalfCheetah-v5"
    yield job("sbx envpool", cheetah, "sbx", "PPO", CHEETAH_PPO, steps=2**20)
    yield job("sbx", cheetah, "sbx", "PPO", CHEETAH_PPO, steps=2**17, pool=False)
    for n in (1, 2):
        yield job(f"sb3 envpool {n}", cheetah, "sb3", "PPO", CHEETAH_PPO, steps=2**17, threads=n)
    yield job("sb3 1", cheetah, "sb3", "PPO", CHEETAH_PPO, steps=2**16, pool=False)


def recurrent():
    for n in (1, 2):
        name, masked = f"contrib envpool {n}", {"steps": 10 * 4096, "threads": n, "visible": 8}
        yield job(name, "HalfCheetah-v5", "contrib", "RecurrentPPO", RECURRENT_PPO, **masked)


def ppo(task, seed):
    settings, steps = (CHEETAH_PPO, 2**20) if task == "HalfCheetah-v5" else (LEGGED_PPO, 3 * 2**20)
    race = {"steps": steps, "seed": seed, "target": TARGETS[task], "anneal": True}
    return job("sbx envpool ppo", task, "sbx", "PPO", settings, **race)


def sac(task, seed):
    race = {"steps": 10**7, "seed": seed, "target": TARGETS[task]}
    return job("sbx envpool sac", task, "sbx", "SAC", BATCHED_SAC, **race)
