"""Draw docs/pictures/ from the results and the shipped expert: `python benchmarks/pictures.py`."""

import subprocess
import tempfile

import matplotlib.pyplot as plt
import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from measuring import HERE, results
from muscles import ALIGNED, STOCK

import etude
from etude.reports.figures import colour

GREY = "#bbbbbb"


def curve(panel, row, by_time=False, **style):
    steps, seconds, score = np.transpose(row["curve"])
    panel.plot(seconds / 60 if by_time else steps / 1e6, score, linewidth=1.3, **style)


def animation():
    with tempfile.TemporaryDirectory() as folder:
        film = etude.video(ALIGNED, out=f"{folder}/film.mp4", episodes=1)
        smaller = (
            "crop=440:400:70:30,scale=330:-1,split[a][b];[a]palettegen=48[p];[b][p]paletteuse=none"
        )
        command = [get_ffmpeg_exe(), "-v", "error", "-y", "-i", film, "-vf", smaller]
        subprocess.run([*command, HERE.parent / "docs/pictures/baoding.gif"], check=True)


def curves():
    rows = {
        suite: [x for x in results() if x["suite"] == suite]
        for suite in ("baoding", "ablation", "sds")
    }
    plt.rcParams |= {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "etude"}
    figure, ((aligned, stock), (parts, sds)) = plt.subplots(
        2, 2, figsize=(10, 6.4), layout="constrained"
    )

    for row in sorted(rows["baoding"], key=lambda row: row["seed"]):
        panel = {ALIGNED: aligned, STOCK: stock}[row["task"]]
        curve(panel, row, color=colour(row["seed"]), label=f"seed {row['seed']}")
        if panel is aligned and row["cores"] == 1:
            curve(parts, row, by_time=True, color=GREY)
    parts.plot([], color=GREY, label="the default's seeds")
    for i, row in enumerate(rows["ablation"]):
        curve(parts, row, by_time=True, color=colour(i), label=row["name"].removeprefix("etude, "))
    aligned.set(title=ALIGNED, xlabel="million steps")
    stock.set(title=STOCK, xlabel="million steps")
    parts.set(title="One part taken away", xlabel="minutes on one core", xlim=(0, 5))

    for row in rows["sds"]:
        log = dict(zip(row["columns"], np.transpose(row["log"]), strict=True))
        sds.plot(log["steps"] / 1e6, log["score"], color=colour(0), label="score")
        sds.plot(log["steps"] / 1e6, log["length"] / 200, color=colour(1), label="length / 200")
    sds.set(title="The SDS preset's training episodes", xlabel="million steps")

    for panel in figure.axes:
        panel.set(ylim=(0, 1.02), ylabel="" if panel is sds else "score in MyoSuite")
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False, loc="upper left" if panel in (parts, sds) else "lower right")
    figure.savefig(HERE.parent / "docs/pictures/baoding.svg", metadata={"Date": None})


if __name__ == "__main__":
    curves()
    animation()
