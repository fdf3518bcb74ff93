"""Run in the peers' environment: `sarsa`, or a set of labelled recordings for ruptures."""

import itertools
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import boundaries
import numpy as np


def sarsa(steps=20_000):
    """linear-rl's true online Sarsa on pynball-rl, with the full basis of order 4."""
    from linear_rl.true_online_sarsa import TrueOnlineSarsaLambda
    from pynball_rl import PynBall

    text = (boundaries.DATA / "pinball/pinball_simple_single.cfg").read_text()
    rows = [(x[0], np.array(x[1:], float)) for x in map(str.split, text.splitlines()) if x]
    (radius,), start, (*hole, size) = (dict(rows)[x].tolist() for x in ("ball", "start", "target"))
    lines = [f"[ball]\nstarts = [{start}]\nradius = {radius}"]
    lines += [f"[target]\nlocation = {hole}\nradius = {size}"]
    shapes = (x.reshape(-1, 2).tolist() for word, x in rows if word == "polygon")
    Path("layout.toml").write_text(
        "\n".join([*lines, *(f"[[obstacles]]\npoints = {x}" for x in shapes)])
    )
    env = PynBall(Path("layout.toml"))
    states = SimpleNamespace(shape=(4,), low=np.array([0, 0, -1, -1]), high=np.ones(4))
    agent = TrueOnlineSarsaLambda(
        states,
        SimpleNamespace(n=5, sample=lambda: np.random.default_rng().integers(5)),
        "fourier",
        True,
        0.001,
        0.9,
        1.0,
        0.01,
        4,
        4,
    )
    state, began = np.array(env.reset()), time.perf_counter()
    for _ in range(steps):
        reached, reward, done, _ = env.step(action := int(agent.act(state)))
        agent.learn(state, action, reward, np.array(reached), done)
        state = np.array(env.reset() if done else reached)
    return {"rate": steps / (time.perf_counter() - began)}


def ruptures_f1(name):
    """The best of a grid on the same data: kernel, positions or velocities, stride and penalty."""
    import ruptures

    _, takes, truths = zip(*boundaries.labelled(name), strict=True)
    scores = []
    for kernel, changes, stride in itertools.product(("rbf", "linear"), (0, 1), (1, 3)):
        signals = (np.diff(x[::stride], changes, 0) for x in takes)
        fits = [
            ruptures.KernelCPD(kernel, min_size=4).fit((x - x.mean(0)) / x.std(0)) for x in signals
        ]
        for penalty in np.geomspace(0.5, 500, 19):
            guesses = [np.multiply(x.predict(pen=penalty)[:-1], stride) for x in fits]
            score = boundaries.f1(guesses, truths, boundaries.TOLERANCES[name])
            scores.append((score, kernel, changes, stride, penalty))
    return dict(zip(("f1", "kernel", "velocities", "stride", "penalty"), max(scores), strict=True))


if __name__ == "__main__":
    print(json.dumps(sarsa() if sys.argv[1] == "sarsa" else ruptures_f1(sys.argv[1])))
