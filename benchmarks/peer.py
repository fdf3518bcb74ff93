"""Train one peer once and print what was measured as JSON. Runs in the peers' own environment.

The job is one JSON argument; `run.py` writes it. The clock starts when `run.py` starts this
process, and stands still while a policy is being scored.
"""

import json
import sys
import time
from functools import partial

import envpool
import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize
from upstream import is_myosuite, make, outcome


class Pool(VecEnv):
    """EnvPool behind Stable-Baselines3's interface, showing the first `visible` observations."""

    def __init__(self, env_id, envs, seed, visible, cut):
        options = {"num_envs": envs, "seed": seed, "num_threads": 2, "max_episode_steps": cut}
        self.pool = envpool.make_gymnasium(env_id, **options)
        self.visible = visible or self.pool.observation_space.shape[0]
        actions = self.pool.action_space
        super().__init__(
            envs,
            gymnasium.spaces.Box(-np.inf, np.inf, (self.visible,), np.float64),
            gymnasium.spaces.Box(actions.low.astype("f"), actions.high.astype("f")),
        )

    def reset(self):
        return self.pool.reset()[0][:, : self.visible]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observation, reward, terminated, truncated, _ = self.pool.step(self.actions)
        observation, done = observation[:, : self.visible].copy(), terminated | truncated
        infos = [{} for _ in done]
        ended = np.flatnonzero(done)
        for i in ended:
            infos[i]["terminal_observation"] = observation[i].copy()
            infos[i]["TimeLimit.truncated"] = not terminated[i]
        if len(ended):
            observation[ended] = self.pool.reset(ended.astype(np.int32))[0][:, : self.visible]
        return observation, reward, done, infos

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = lambda *_: None


class Stopwatch(BaseCallback):
    """Ends the run at the target return or the time cap."""

    def __init__(self, job):
        super().__init__()
        self.job, self.paused, self.next_look = job, 0.0, 0.0
        self.best, self.reached, self.marks = None, False, []

    def seconds(self):
        return time.time() - self.job["started"] - self.paused

    def _on_rollout_start(self):
        self.marks.append((self.seconds(), self.num_timesteps))

    def _on_step(self):
        now = self.seconds()
        if "target" in self.job and now >= self.next_look:
            self.next_look = now + max(2.0, self.job.get("look", 0.05) * now)
            recent = [episode["r"] for episode in self.model.ep_info_buffer][-16:]
            hopeful = 0.25 * self.job["target"] * self.job["cut"] / 1000
            if recent and (is_myosuite(self.job["task"]) or np.mean(recent) > hopeful):
                self.look()
        return not self.reached and now < self.job["cap"]

    def look(self):
        start, normaliser = time.time(), self.model.get_vec_normalize_env()

        def act(observation):
            seen = normaliser.normalize_obs(observation[:, : self.job.get("visible")])
            return self.model.predict(seen, deterministic=True)[0]

        score = outcome(self.job["task"], act)
        self.best = max(score, self.best or score)
        self.reached = score >= self.job["target"]
        self.paused += time.time() - start


def learner(library, algo):
    """The class to train and its library's tanh."""
    if library == "sbx":
        import flax.linen
        import sbx

        return getattr(sbx, algo), flax.linen.tanh
    import sb3_contrib
    import stable_baselines3

    return getattr(sb3_contrib if library == "contrib" else stable_baselines3, algo), torch.nn.Tanh


def main(job):
    torch.set_num_threads(job["threads"])
    algo, tanh = learner(job["library"], job["algo"])
    settings = job["settings"]
    if job["pool"]:
        env = VecMonitor(
            Pool(job["task"], job["envs"], job["seed"], job.get("visible"), job["cut"])
        )
    else:
        env = make_vec_env(partial(make, job["task"]), job["envs"], job["seed"])
    env = VecNormalize(env, gamma=settings["gamma"], norm_reward=not job.get("raw_rewards"))
    if job["algo"] != "SAC":
        activation = torch.nn.ReLU if job.get("relu") else tanh
        settings.setdefault("policy_kwargs", {})["activation_fn"] = activation
    if "final_rate" in job:
        rate, final = settings["learning_rate"], job["final_rate"]
        settings["learning_rate"] = lambda remaining: rate * (final + (1 - final) * remaining)
    policy = "MlpLstmPolicy" if job["library"] == "contrib" else "MlpPolicy"
    watch = Stopwatch(job)
    model = algo(policy, env, seed=job["seed"], **settings).learn(job["steps"], callback=watch)
    (t0, s0), (t1, s1) = watch.marks[len(watch.marks) // 3], watch.marks[-1]
    measured = {
        "seconds": watch.seconds(),
        "steps": model.num_timesteps,
        "steady_rate": (s1 - s0) / (t1 - t0),
        "return": watch.best,
        "reached": watch.reached,
    }
    print(json.dumps(measured))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
