"""PILCO: how much interaction and time it takes, beside PPO and SAC."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import judge, once, timed

import etude
from etude.bodies.catalogue import make_task

QUIET = {"quiet": True, "report": False}


def learn(name, task, seed, **settings):
    """Each policy's score on 20 fresh episodes, beside the interaction that it was learned from."""

    def measure():
        with tempfile.TemporaryDirectory() as folder:
            run = etude.pilco(task, seed=seed, out=Path(folder, "run"), **QUIET, **settings)
            row = curve(run)
            return row | ({"return": judge(run, task, 100)} if task == "Pendulum-v1" else {})

    return once("pilco", "pilco", name, task, seed, measure)


def curve(run):
    log = run.metrics
    row = {"seconds": run.result["seconds"], "steps_by_trial": log["steps"].tolist()}
    return row | {
        f"{x}s": log[f"eval_{x}"].tolist() for x in ("score", "return") if f"eval_{x}" in log
    }


def pilco():
    for task, trials in (("cartpole-mc", 4), ("cartpole-swingup", 3)):
        for seed in range(20):
            learn("etude", task, seed, trials=trials)


def pilco_pendulum():
    for seed in range(20):
        learn("etude", "Pendulum-v1", seed)


def pilco_others():
    for seed in range(3):
        for task in ("pendulum-swingup", "double-pendulum"):
            learn("etude", task, seed)
    learn("etude, moments", "cartpole-swingup", 0, method="moments", trials=6)


def pilco_double():
    """Trial by trial, until one more would pass 45 s of interaction."""
    for seed in range(3):

        def measure(seed=seed):
            with tempfile.TemporaryDirectory() as folder:
                out, task = Path(folder, "run"), "cart-double-pendulum"
                run = etude.pilco(task, seed=seed, trials=9, out=out, **QUIET)
                while run.result["interaction_seconds"] < 45:
                    run = etude.resume(run, trials=run.result["trials"] + 1, **QUIET)
                return curve(run)

        once("pilco", "pilco", "etude", "cart-double-pendulum", seed, measure)


def pilco_time():
    """The whole command, report included, with nothing compiled beforehand."""
    for seed in range(3):

        def measure(seed=seed):
            with tempfile.TemporaryDirectory() as folder:
                options = ["--quiet", "--seed", str(seed), "--out", Path(folder, "run")]
                return timed([sys.executable, "-m", "etude", "pilco", "cartpole-mc", *options])[1]

        once("pilco", "pilco time", "etude", "cartpole-mc", seed, measure)
    once("pilco", "pilco time", "etude, one gradient", "cartpole-swingup", 0, one_gradient)


def one_gradient():
    """Moment matching over 40 steps, with 200 points, all of them centres, and a policy of 10."""
    import jax

    from etude.bodies.plants import CartpoleSwingup
    from etude.methods.pilco import learner, matching, particles, search, settings, system

    given = settings.PilcoSettings(angles=["angle"], method="moments", centres=10)
    pilco = learner.Pilco(system.System(CartpoleSwingup(1), given, {}), None, 1)
    blanks = (learner.State(dict.fromkeys(range(i)), {}, {}) for i in range(5))
    with jax.enable_x64():
        lesson = search.Lesson(pilco.system, [pilco.run_trial(x)[0] for x in blanks])
        start, policy = (
            (lesson.starts.mean, lesson.starts.covariance),
            lesson.novice(np.random.default_rng(0)),
        )
        prediction = jax.device_put(matching.Prediction.of(lesson.model, lesson.objective, *start))
        arguments, times = ("rbf", particles.learned_of(policy), policy, prediction, 40), []
        for _ in range(21):
            began = time.perf_counter()
            jax.block_until_ready(matching.cost_and_gradient(*arguments))
            times.append(time.perf_counter() - began)
    return {"seconds": float(np.median(times[1:])), "points": lesson.model.size}


def pilco_memory():
    """A rig's run on 5,000 logged transitions of the cart-pole."""

    def measure():
        rig = (
            'rate = 20\nseconds = 3\nobservations = ["x", "angle", "v", "w"]\nangles = ["angle"]\n'
            'actions = { u = [-10, 10] }\ngoal = { x = 0, angle = 3.14 }\nlogs = ["log.csv"]'
        )
        with tempfile.TemporaryDirectory() as folder, make_task("cartpole-mc", 1) as task:
            rng, seen, rows = np.random.default_rng(0), task.reset([0]), []
            for k in range(85 * 60):
                rows.append([k % 60 / 20, *seen[0], force := rng.uniform(-10, 10)])
                seen = task.step(np.array([[force]])).observation
            np.savetxt(Path(folder, "log.csv"), rows, delimiter=",", header="t,x,angle,v,w,u")
            Path(folder, "rig.toml").write_text(rig)
            command = ["pilco", Path(folder, "rig.toml"), "--quiet", "--out", Path(folder, "run")]
            return timed([sys.executable, "-m", "etude", *command])[1]

    once("pilco", "pilco time", "etude, 5,000 transitions", "cartpole-mc", 0, measure)


def pilco_model_free():
    """The interaction after which an evaluation first scores 0.8."""
    for seed in range(3):
        for algo in ("sac", "ppo"):

            def measure(seed=seed, algo=algo):
                with tempfile.TemporaryDirectory() as folder:
                    options = {"algo": algo, "seed": seed, "evaluations": 40, **QUIET}
                    run = etude.train("cartpole-swingup", out=Path(folder, "run"), **options)
                    passed = run.metrics["steps"][run.metrics["eval_score"] >= 0.8]
                    steps = int(passed[0]) if len(passed) else None
                    return {
                        "seconds": run.result["seconds"],
                        "steps": steps,
                        "score": run.result["score"],
                    }

            once("pilco", "pilco", f"etude, {algo}", "cartpole-swingup", seed, measure)


SUITES = (
    pilco,
    pilco_pendulum,
    pilco_others,
    pilco_double,
    pilco_time,
    pilco_memory,
    pilco_model_free,
)
