import base64
import ctypes.util
import re
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import probes
import pytest
from gymnasium import spaces

import etude
from etude.core.errors import RenderError

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")  # `read_frames` forks to run FFmpeg
opengl = pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")


def frames(path):
    reader = imageio_ffmpeg.read_frames(path)
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(x, np.uint8).reshape(height, width, 3) for x in reader], float)


def embedded(page, media):
    return [base64.b64decode(x) for x in re.findall(f'src="data:{media};base64,(.*?)"', page)]


@opengl
def test_a_report_is_one_page_with_the_novice_beside_the_expert(arm_run):
    page = etude.report(arm_run, out="page.html").read_text()
    assert not re.findall(r'<script|<link|(?:src|href)="(?!data:)', page)
    assert len(embedded(page, r"image/svg\+xml")) == 3
    Path("video.mp4").write_bytes(*embedded(page, "video/mp4"))
    video = frames("video.mp4")
    assert video.shape[1:3] == (240, 640)
    novice, expert = np.split(video, 2, axis=2)
    assert np.abs(novice[0] - expert[0]).mean() < 2 < np.abs(novice[0] - novice[-1]).mean()


def test_without_opengl_the_report_says_what_to_install_and_plots_the_motion(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    run = probes.train("Reacher-v5", steps=64, report=True)
    page = run.report_file.read_text()
    assert "libosmesa6" in page and "MUJOCO_GL" in page and "<video" not in page
    assert b"expert: position" in embedded(page, r"image/svg\+xml")[0]
    with pytest.raises(RenderError, match="libosmesa6"):
        etude.video(run)


@opengl
@pytest.mark.parametrize("task", ["Pendulum-v1", "Ant-v5", "InvertedPendulum-v5"])
def test_bodies_move_in_their_videos(task):
    video = frames(etude.video(probes.train(task, steps=64), out="a.gif", seconds=0.5))
    assert 5 <= len(video) <= 15 and np.abs(video[0] - video[-1]).max() > 50


class Painter(probes.Counting):
    render_mode = "rgb_array"

    def render(self):
        return np.full((33, 33, 3), 80 * self.t, np.uint8)


def test_an_environment_that_draws_itself_is_filmed():
    path = etude.video(probes.train(Painter, steps=64), task=Painter, episodes=1)
    assert frames(path)[:, 9, 9, 0] == pytest.approx([0, 80, 160], abs=4)


def test_runs_are_compared_even_if_unfinished(arm_run):
    other = probes.train("arm-reach", algo="sac", steps=256)
    other.result_file.unlink()
    page = etude.report(arm_run, other).read_text()
    assert "<tr><td>algo</td><td>ppo</td><td>sac</td></tr>" in page
    assert "unfinished" in page and "temperature" in page and "clipped" in page


def test_a_report_survives_an_empty_log_and_a_broken_renderer():
    broken = type("Broken", (Painter,), {"render": lambda self: 1 / 0})
    run = probes.train(broken, steps=64, report=True)
    page = run.report_file.read_text()
    assert "ZeroDivisionError" in page
    with pytest.raises(etude.UsageError, match="Pass it again"):
        etude.report(run)
    assert run.report_file.read_text() == page
    run.metrics_file.write_text("steps,seconds,return\n")
    assert "Nothing has been logged" in etude.report(run, out="young.html").read_text()


def test_users_text_stays_text():
    key = "<script>$\\frac$"

    class Odd(probes.Constant):
        observation_space = spaces.Dict({key: spaces.Box(0, 1)})

        def observe(self):
            return {key: np.zeros(1)}

    Odd.__qualname__ = "<script>[/bold]"
    run = probes.train(Odd, steps=64, out="<script>[/red]", report=True, quiet=False)
    shutil.copytree(run, "<script>2")
    for page in (run.report_file.read_text(), etude.report(run, "<script>2").read_text()):
        assert "<script" not in page and "&lt;script&gt;" in page
