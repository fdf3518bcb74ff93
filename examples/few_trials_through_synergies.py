"""PILCO and goal babbling on the 14-muscle arm: through an expert's synergies, and without."""

from importlib.resources import files
from pathlib import Path

from reporting import compare, workspace

import etude

POSE = {"shoulder_swing": 0.4, "shoulder_lift": 0.5, "elbow": -0.4}
# PILCO models at most 20 columns. These leave it three angles and their speeds, beside 14 muscles.
HIDE = ["act.*", "error.*", "heading.*", "*.wrist"]


def main(seeds=3, steps=400_000, trials=5, movements=(100, 300, 1000), count=6, **pilco):
    with workspace("few-trials") as quiet:
        pose = ", ".join(f"{joint} = {angle}" for joint, angle in POSE.items())
        model = files("etude.bodies") / "assets/arm.xml"
        Path("pose.toml").write_text(
            f'model = "{model}"\nstart = "default"\nrate = 20\nseconds = 1.5\n'
            f'[goal]\nkind = "pose"\npose = {{ {pose} }}\n'
        )
        expert = etude.train("arm-reach", steps=steps, out="expert", **quiet)
        synergies = etude.synergies(expert, signal="excitation", method="pca", count=count)
        ways = {"14 muscles": {}, f"{count} synergies": {"actions": synergies}}

        def control(way, seed):
            goal = {f"qpos.{joint}": angle for joint, angle in POSE.items()}
            settings = ways[way] | quiet | pilco | {"trials": trials, "seed": seed}
            result = etude.pilco("pose.toml", hide=HIDE, goal=goal, **settings).result
            return {name: result[name] for name in ("return", "score", "seconds")}

        def babble(way, seed):
            settings = ways[way] | quiet | {"site": "fingertip", "seed": seed}
            runs = {n: etude.explore("arm-reach", movements=n, **settings).run for n in movements}
            return {f"cm after {n}": 100 * run.result["error"] for n, run in runs.items()}

        return {
            "pilco": compare(f"PILCO holds a pose, after {trials} trials", control, ways, seeds),
            "babbling": compare("Goal babbling's error at the fingertip", babble, ways, seeds),
        }


if __name__ == "__main__":
    main()
