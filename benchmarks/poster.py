"""Baoding's phase II: its expert, the recurrent one, their components, and the poster's study.

Each suite starts from the shipped files, so any can be run alone. What a suite makes is kept in
runs/benchmarks/; copy it into the package to ship it.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import upstream
from measuring import HERE, judge, once
from muscles import ALIGNED, KEPT, NOISE

import etude

P2, RECURRENT = "baoding-p2", "baoding-p2-lstm"
WINNER = 0.55
DISTILLING = {
    "algo": "ppo",
    "net": "lstm",
    "memory": 256,
    "hidden": (256, 256),
    "activation": "relu",
    "imitation": 1.0,
    "steps": 1_200_000,
    "sd": 0.05,
    "epochs": 6,
    "minibatch": 256,
    "rollout": 32,
    "archive": 0.0,
    "cut_episodes": 200,
    "training_parameters": {},
    "evaluations": 1,
    "eval_episodes": 8,
    "finalists": 1,
    "test_episodes": 8,
}
COMPONENTS = {
    "features-40": ("hidden2", "pca", 40),
    "features-10": ("hidden2", "pca", 10),
    "lstm-40": ("lstm", "pca", 40),
    "actions-16": ("action", "pca", 16),
    "actions-24": ("action", "pca", 24),
    "task-16": ("action", "task", 16),
}
keep = partial(once, "poster")


def in_myosuite(policy, episodes=300):
    """Ten environments at a time, since each takes 100 MB."""
    tens = [judge(policy, P2, 10, first=first) for first in range(0, episodes, 10)]
    return {"score": np.mean(tens), "standard_error": np.std(tens, ddof=1) / len(tens) ** 0.5}


def phase_two(run=None):
    def measure():
        done = etude.Run(run) if run else etude.train(P2, seed=100, out=KEPT / P2, resume=True)
        log = done.metrics
        curve = np.column_stack([log[x] for x in ("steps", "seconds", "eval_score")])
        curve = curve[~np.isnan(curve).any(1)].tolist()
        row = {x: done.result[x] for x in ("steps", "seconds", "best_at")} | in_myosuite(done)
        for (_, seconds, score), (step, file) in zip(
            curve, list(done.snapshots.items())[1:], strict=True
        ):
            if score > WINNER and (score := in_myosuite(file)["score"]) > WINNER:
                row["passed"] = {"steps": step, "seconds": seconds, "score": score}
                break
        return row | {"breakdown": etude.eval(done, episodes=300)["breakdown"], "curve": curve}

    keep("phase II", "etude", P2, 100, measure)


def recurrent():
    def measure():
        run = etude.distill(P2, out=KEPT / RECURRENT, resume=True, report=False, **DISTILLING)
        return {x: run.result[x] for x in ("steps", "seconds")} | in_myosuite(run)

    keep("phase II", "etude, recurrent", P2, 0, measure)


def components():
    """The files keep only as much of their sample as the study needs."""

    def measure(name, signal, method, count):
        source = RECURRENT if method == "task" else recording()
        played = {"episodes": 48} if method == "task" else {}
        found = etude.synergies(source, signal=signal, method=method, count=count, **played)
        rows = found.sample[found.opening :][:: 4 if signal == "action" else 100]
        replace(found, sample=rows, opening=0, findings={}).save(
            KEPT / f"{name}.safetensors", rows=True
        )
        return {"r2": found.r2} | {"survival": found.findings.get("survival")}

    for name, recipe in COMPONENTS.items():
        keep("components", name, P2, 0, partial(measure, name, *recipe))


def recording():
    if not (file := KEPT / "recording.safetensors").exists():
        etude.record(RECURRENT, episodes=96, out=file)
    return etude.Recording.load(file)


def turns(policy):
    """How far the balls go round in MyoSuite's one episode, and for how many steps."""
    env, policy, angles = upstream.make(ALIGNED), etude.load(policy), []
    (seen, _), memory, over = env.reset(seed=0), policy.reset(), False
    while not over:
        angles.append(np.arctan2(*(seen[23:25] - seen[29:31])))
        action, memory = policy(seen, memory)
        seen, _, dropped, cut, _ = env.step(action)
        over = dropped or cut
    turned = np.unwrap(angles)[-1 - 10 * dropped] - angles[0]  # not while a ball falls
    return {"turns": float(turned) / (2 * np.pi), "length": len(angles)}


def judged(policy):
    """Under the SDS reward, in MyoSuite."""
    noisy = judge(policy, ALIGNED, 10, NOISE, sds=True)
    return {"return": judge(policy, ALIGNED, 1, sds=True), "noisy": noisy} | turns(policy)


def poster():
    def measure(run):
        log = run.metrics
        late = {x: np.nanmean(log[x][log["steps"] > 950_000]) for x in ("shaped_return", "length")}
        return {f"training_{name}": x for name, x in late.items()} | judged(run)

    etude.study("poster", out=KEPT / "poster")
    for config in sorted((KEPT / "poster").glob("runs/*/*/seed0/config.toml")):
        keep(
            "poster",
            config.parent.parent.name[:-9],
            ALIGNED,
            0,
            partial(measure, etude.Run(config.parent)),
        )
    for name in (P2, RECURRENT):
        keep("poster", name, ALIGNED, 0, partial(judged, name))


def picture():
    import matplotlib.pyplot as plt

    from etude.reports.drawing import colour

    played = recording()
    plt.rcParams |= {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "etude"}
    figure, (variance, *maps) = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    for i, (signal, count) in enumerate((("action", 16), ("hidden2", 40))):
        shares = np.cumsum(np.linalg.eigvalsh(np.cov(played[signal].T))[::-1])
        variance.plot(
            np.arange(60)[: len(shares)] + 1,
            shares[:60] / shares[-1],
            color=colour(i),
            label=signal,
        )
        variance.plot(count, shares[count - 1] / shares[-1], "o", color=colour(i))
    variance.set(title="Explained variance", xlabel="components")
    variance.legend(frameon=False)
    found = etude.synergies(played, signal="action", method="pca", count=16)
    actions = max(played.episodes("action")[:8], key=lambda x: len(x) * x.std(0).mean())
    shown = {
        "Actions in one episode": actions,
        "From 16 components": found.decode(found.encode(actions)),
    }
    for panel, (title, values) in zip(maps, shown.items(), strict=True):
        image = panel.imshow(
            values.T, aspect="auto", cmap="RdBu_r", clim=(-1, 1), interpolation="none"
        )
        panel.set(title=title, xlabel="step", ylabel="muscle")
    figure.colorbar(image)
    figure.savefig(HERE.parent / "docs/pictures/poster.svg", metadata={"Date": None})


SUITES = (phase_two, recurrent, components, poster)

if __name__ == "__main__":
    picture()
