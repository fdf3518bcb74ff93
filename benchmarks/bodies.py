"""Other people's models, each learned from the shortest task file with no settings.

ARM26 may name a copy of MuJoCo's model/tendon_arm/arm26.xml, with length ranges added. GO1 may name
MuJoCo Playground's Go1 scene, in which only the feet collide.
"""

import importlib.util
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measuring import HERE, once, timed

import etude


def installed(package, file):
    return Path(importlib.util.find_spec(package).origin).parent / file


def in_radians(model):
    """A copy with the line that `etude check` asks for."""
    copy = HERE.parent / "runs/benchmarks" / model.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(
        model.read_text().replace("<default>", '<compiler angle="radian"/><default>', 1)
    )
    return copy


def reach(site, more=""):
    return f'kind = "reach"\nsite = "{site}"\n{more}'


def tasks():
    gym, dmc, myo = (partial(installed, x) for x in ("gymnasium", "dm_control", "myo_sim"))
    jaco = dmc("mjcf/test_assets/robot_arm.xml")
    found = {
        "Gymnasium reacher": (gym("envs/mujoco/assets/reacher.xml"), reach("fingertip")),
        "Gymnasium pusher": (gym("envs/mujoco/assets/pusher_v5.xml"), reach("tips_arm")),
        "dm_control reacher": (dmc("suite/reacher.xml"), reach("finger")),
        "dm_control Jaco": (jaco, reach("gripsite")),
        "dm_control Jaco, in radians": (in_radians(jaco), reach("gripsite")),
        "dm_control manipulator": (dmc("suite/manipulator.xml"), reach("grasp")),
        "MyoSuite elbow": (myo("models/legacy/elbow/myoelbow_2dof6muscles.xml"), reach("wrist")),
        "MyoSuite finger": (myo("models/legacy/finger/myofinger_v0.xml"), reach("IFtip")),
        "six servos": (HERE.parent / "examples/arm.xml", reach("fingertip")),
        "MyoSuite elbow, pose": (
            myo("models/legacy/elbow/myoelbow_1dof6muscles.xml"),
            'kind = "pose"',
        ),
        "Gymnasium ant, velocity": (
            gym("envs/mujoco/assets/ant.xml"),
            'kind = "velocity"\nspeed = 1.0',
        ),
        "Gymnasium cheetah, velocity": (
            gym("envs/mujoco/assets/half_cheetah.xml"),
            'kind = "velocity"\nspeed = 2.0',
        ),
    }
    if "GO1" in os.environ:
        found["Go1, velocity"] = os.environ["GO1"], 'kind = "velocity"\nspeed = 1.0'
    if "ARM26" in os.environ:
        found["MuJoCo arm26"] = os.environ["ARM26"], reach("forearm", "offset = [0, 0, -0.25]")
    return found


def learn(model, goal, seed):
    with tempfile.TemporaryDirectory() as folder:
        file, run = Path(folder, "task.toml"), etude.Run(Path(folder, "run"))
        file.write_text(f'model = "{model}"\n[goal]\n{goal}\n')
        command = [sys.executable, "-m", "etude", "train", file, "--seed", str(seed), "--quiet"]
        row = timed([*command, "--out", run])[1]
        log, result = run.metrics, run.result
        passed = log["seconds"][np.nan_to_num(log["eval_score"]) >= 0.9]
        left_out = etude.check(file, picture=False).get("region", {}).get("left_out", {})
        return row | {
            **{name: result[name] for name in ("steps", "score", "score_interval", "episodes")},
            "first_passed": float(passed[0]) if len(passed) else None,
            "left_out": left_out,
        }


def bodies(seeds=range(3)):
    for name, (model, goal) in tasks().items():
        rows = [
            once("bodies", "bodies", "etude", name, seed, partial(learn, model, goal, seed))
            for seed in seeds
        ]
        cells = (
            f"{x['score']:.3f} in {x['seconds']:.0f} s (0.9 at {x['first_passed']})" for x in rows
        )
        print(f"{name:<30}", "; ".join(cells))


SUITES = (bodies,)
