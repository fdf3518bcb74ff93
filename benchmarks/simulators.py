"""Steps a second of Baoding phase I on its official physics: `python simulators.py NAME`.

Every simulator gets two cores and the same kind of actions, and starts again when a ball drops.
"""

import json
import multiprocessing
import sys
import time

import numpy as np
from upstream import BAODING, make

COPIES, STEPS, THREADS = 48, 200, 2
ACTIONS = np.random.default_rng(0).normal(0, 0.3, (STEPS, COPIES, 39)).astype(np.float32)


def rate(step, actions=ACTIONS):
    start = time.perf_counter()
    for action in actions:
        step(action)
    return len(actions) * len(actions[0]) / (time.perf_counter() - start)


def etude():
    from etude.bodies.catalogue import make_task

    task = make_task("baoding-p1", COPIES, THREADS)
    task.reset(range(COPIES))
    return rate(task.step)


def bare():
    """Nothing but MuJoCo's batch: no observations, targets, rewards or scores."""
    from mujoco.batch import Batch

    env = make("baoding-p1")
    env.reset()
    batch = Batch(env.unwrapped.model, COPIES, THREADS)
    batch.qpos = env.unwrapped.data.qpos
    first, qpos, ctrl = batch.state[0].copy(), batch.qpos, batch.ctrl

    def step(action):
        ctrl[:] = 1 / (1 + np.exp(-5 * (action - 0.5)))
        batch.step(None, 10)
        batch.state[qpos[:, [25, 32]].min(1) < 1.25] = first

    return rate(step)


def one_process(actions):
    env = make("baoding-p1")
    env.reset()

    def step(action):
        if any(env.step(action[0])[2:4]):
            env.reset()

    return rate(step, actions.swapaxes(0, 1).reshape(-1, 1, 39))


def myosuite():
    """Two processes that never wait for each other, which no vector environment can beat."""
    with multiprocessing.get_context("spawn").Pool(THREADS) as pool:
        return sum(pool.map(one_process, np.split(ACTIONS, THREADS, 1)))


def envpool():
    import envpool

    pool = envpool.make_gymnasium(BAODING["baoding-p1"], num_envs=COPIES, num_threads=THREADS)
    pool.reset()
    return rate(pool.step)


if __name__ == "__main__":
    simulator = {x.__name__: x for x in (etude, bare, myosuite, envpool)}[sys.argv[1]]
    print(json.dumps({"rate": float(np.median([simulator() for _ in range(3)])), "seconds": 0}))
