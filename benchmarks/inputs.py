"""Seeded inputs for commands.py, at a usual size and at ten times it. None was tuned to."""

from pathlib import Path

import numpy as np

import etude

RIG = """rate = 20
seconds = 3
observations = ["angle", "speed"]
angles = ["angle"]
actions = {{ torque = [-3, 3] }}
goal = {{ angle = 3.1416 }}
logs = ["logs{k}/*.csv"]
"""


def table(name, columns, rows):
    np.savetxt(name, rows, "%.6g", ",", header=",".join(columns), comments="")


def chain_of(joints):
    """An arm of a metre, with a motor on each joint."""
    link, bodies = 1 / joints, '<site name="tip"/>'
    for i in reversed(range(joints)):
        bodies = (
            f'<body><joint name="j{i}" axis="0 {i % 2} {1 - i % 2}"/>'
            f'<geom fromto="0 0 0 {link} 0 0"/><body pos="{link} 0 0">{bodies}</body></body>'
        )
    motors = "".join(f'<motor joint="j{i}" ctrlrange="-10 10"/>' for i in range(joints))
    return (
        f'<mujoco><default><joint range="-{200 / joints**0.7} {200 / joints**0.7}" damping="2" '
        'armature="0.05"/><geom type="capsule" size=".015"/></default><option timestep="0.005"/>'
        f"<worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"
    )


def swing(name, rng):
    angle, speed, rows = 0.0, rng.normal(0, 3), []
    for step, torque in enumerate(rng.uniform(-3, 3, 61)):
        rows.append([step / 20, angle, speed, torque])
        for _ in range(5):
            speed += 0.01 * (2 * torque - 5 * np.sin(angle) - 0.1 * speed)
            angle += 0.01 * speed
    table(name, ["time", "angle", "speed", "torque"], rows)


def board(count, rng):
    lines = ["ball 0.01", "target 0.9 0.1 0.06", "start 0.08 0.92"]
    lines += [f"polygon {a} {b} {c} {b} {c} {d} {a} {d}" for a, b, c, d in WALLS]
    for middle in rng.uniform(0.2, 0.8, (count, 2)):
        corners = middle + 0.1 / np.sqrt(count) * np.array([[1, 0], [-0.5, 0.9], [-0.5, -0.9]])
        lines.append(f"polygon {' '.join(map(str, corners.ravel()))}")
    return "\n".join(lines)


WALLS = [(0, 0, 1, 0.01), (0, 0.99, 1, 1), (0, 0, 0.01, 1), (0.99, 0, 1, 1)]


def make():
    """In the current folder, unless they are there."""
    if Path("made").exists():
        return
    rng, quiet = np.random.default_rng(0), {"quiet": True, "report": False, "resume": True}
    swing("next.csv", rng)
    for k in (1, 10):
        Path(f"arm{k}.xml").write_text(chain_of(3 * k))
        Path(f"reach{k}.toml").write_text(
            f'model = "arm{k}.xml"\n[goal]\nkind = "reach"\nsite = "tip"'
        )
        etude.train(f"reach{k}.toml", steps=50_000, out=f"run{k}", **quiet)
        etude.record("run1", episodes=100 * k, out=f"played{k}")
        Path(f"rig{k}.toml").write_text(RIG.format(k=k))
        Path(f"logs{k}").mkdir(exist_ok=True)
        for i in range(3 * k):
            swing(f"logs{k}/{i}.csv", rng)
        etude.pilco(f"rig{k}.toml", out=f"rig{k}", **quiet)
        Path(f"board{k}.cfg").write_text(board(9 * k, rng))
        muscles = rng.random((20_000 * k, 4)) ** 4 @ rng.random((4, 12)) ** 3
        table(
            f"emg{k}.csv", [f"m{i}" for i in range(12)], muscles + 0.03 * rng.random(muscles.shape)
        )
        speeds = rng.normal(size=(5, 6))[rng.integers(5, size=100 * k)].repeat(100, 0)
        table(f"moves{k}.csv", [*"uvwxyz"], (speeds + rng.normal(0, 0.1, speeds.shape)).cumsum(0))
        Path(f"study{k}.toml").write_text(
            f'tasks = ["reach1.toml"]\nseeds = {2 * k}\n[settings]\nsteps = 8000\nevaluations = 2'
        )
    Path("made").touch()


if __name__ == "__main__":
    make()
