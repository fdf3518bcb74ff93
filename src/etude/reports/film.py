"""Video: shoot episodes as poses, then draw them in a process of its own.

OpenGL picks its backend once for each process, and a broken driver can end that process. So
drawing happens in a child, which can be tried with one backend after another.
"""

import itertools
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe

from etude.core.episodes import play
from etude.core.errors import RenderError
from etude.core.policy import Policy
from etude.core.task import Scene, Signal, Task
from etude.numerics.arrays import Array
from etude.reports.camera import Camera, pose_of

FRAME_RATE = 20
FORMATS = {
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -pix_fmt yuv420p",
    ".gif": "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse",
    ".png": "-frames:v 1 -update 1",
}
"""FFmpeg's options for each kind of file."""
_NO_OPENGL = (
    "No OpenGL backend works here (tried {tried}). On Debian or Ubuntu, `apt install libosmesa6` "
    "gives one that needs no screen; on Fedora, `dnf install mesa-libOSMesa`. The variable "
    "MUJOCO_GL chooses the backend. The last error was: {error}"
)


class Shot(NamedTuple):
    """Episodes, each a list of frames: poses if there is a scene, otherwise pixels."""

    scene: Scene | None
    episodes: list[list[Any]]
    fps: float


def episodes_in(seconds: float, task: Task) -> int:
    """How many whole episodes make about this much footage."""
    length = (task.horizon or math.inf) * (task.dt or 1 / FRAME_RATE)
    return int(np.clip(round(seconds / length), 1, 5))


def shoot(
    task: Task,
    policy: Policy,
    seeds: Sequence[int],
    seconds: float,
    rng: np.random.Generator | None = None,
) -> Shot:
    """Play episodes, one at a time, until `seconds` of footage are filled."""
    dt, scene = task.dt or 1 / FRAME_RATE, task.scene()
    stride = max(1, round(1 / (FRAME_RATE * dt)))
    left, episodes = math.ceil(seconds / dt), []
    frames: list[Any] = []
    clock = itertools.count()

    def look(action: Array) -> dict[str, Signal]:
        if next(clock) % stride == 0:
            frames.append(pose_of(task, action) if scene else task.picture())
        return {}

    for seed in seeds:
        frames, clock = [], itertools.count()
        left -= int(play(task, policy, [seed], rng, look=look, most_steps=left).lengths[0])
        episodes.append(frames)
        if left <= 0:
            break
    return Shot(scene, episodes, 1 / (dt * stride))


def develop(shots: Sequence[Shot], suffix: str, size: tuple[int, int], threads: int) -> bytes:
    """A video file with the shots side by side."""
    default = ["cgl", "glfw"] if sys.platform == "darwin" else ["osmesa", "egl", "glfw"]
    backends = [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else default
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"video{suffix}")
        if shots[0].scene is None:
            _encode(_side_by_side(shots, lambda pixels: pixels), path, shots[0].fps)
            return path.read_bytes()
        for backend in backends:
            child = subprocess.run(
                [sys.executable, "-P", "-c", f"import {__name__} as film; film.draw()"],
                input=pickle.dumps((shots, path, size)),
                capture_output=True,
                cwd=folder,
                env=os.environ | {"MUJOCO_GL": backend, "LP_NUM_THREADS": str(threads - 1)},
                check=False,
            )
            if child.returncode == 0:
                return path.read_bytes()
    said = child.stderr.decode(errors="replace").strip().splitlines() or ["a crash"]
    raise RenderError(_NO_OPENGL.format(tried=", ".join(backends), error=said[-1]))


def draw() -> None:
    """The child's side of `develop`."""
    shots, path, size = pickle.load(sys.stdin.buffer)
    camera = Camera(shots[0].scene, *size)
    _encode(_side_by_side(shots, camera.picture), path, shots[0].fps)
    camera.close()


def _side_by_side(shots: Sequence[Shot], picture: Callable[[Any], Array]) -> Iterator[Array]:
    """Episodes start together. One that ends early stays on its last frame."""
    for episodes in zip(*(shot.episodes for shot in shots), strict=False):
        shown: list[Array] = [None] * len(episodes)
        for frames in itertools.zip_longest(*episodes):
            shown = [
                old if new is None else picture(new) for old, new in zip(shown, frames, strict=True)
            ]
            yield np.concatenate(shown, 1)


def _encode(frames: Iterator[Array], path: Path, fps: float) -> None:
    first = next(frames)
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {fps} -i -"
    options = f"-v error -y {source} -threads 1 -filter_threads 1 {FORMATS[path.suffix]}".split()
    with subprocess.Popen([get_ffmpeg_exe(), *options, path], stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        ffmpeg.stdin.writelines(frame.tobytes() for frame in itertools.chain([first], frames))
    if ffmpeg.returncode:
        raise RenderError(f"FFmpeg could not write the video (status {ffmpeg.returncode}).")
