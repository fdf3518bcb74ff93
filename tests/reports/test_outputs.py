"""Figures as files, TensorBoard's log, and the viewer."""

import contextlib
import csv
import shutil
import sys
from pathlib import Path

import mujoco.viewer
import numpy as np
import probes
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import etude


def numbers(pattern, **where):
    (file,) = Path().glob(pattern)
    rows = [x for x in csv.DictReader(file.read_text().splitlines()) if where.items() <= x.items()]
    return np.array([[float(row[k] or "nan") for k in ("x", "y", "value")] for row in rows]).T


def test_each_figure_of_a_page_is_saved_with_the_numbers_that_it_shows(arm_run):
    shutil.copytree(arm_run, "run")
    page = etude.report("run", figures="pdf").read_text()
    files = sorted(Path("run/report-figures").glob("*.pdf"))
    assert len(files) == page.count("<img") > 2
    assert all(x.read_bytes().startswith(b"%PDF") and x.with_suffix(".csv").exists() for x in files)
    log = arm_run.metrics
    drawn = numbers("run/*/*curves.csv", title="return", x_axis="steps", series="run, evaluation")
    np.testing.assert_array_equal(
        drawn[:2], np.array([log["steps"], log["eval_return"]])[:, ~np.isnan(log["eval_return"])]
    )


def test_bars_and_maps_have_their_numbers_too(arm_run):
    found = etude.synergies(probes.planted(300)[1], count=3, out="s.safetensors", figures="svg")
    np.testing.assert_allclose(
        numbers("s-figures/*weights*.csv", panel="1", mark="bar")[1], found.weights[0]
    )
    (row,) = etude.analyze(
        "landscape", arm_run, grid=3, episodes=2, out="a", figures="svg", quiet=True
    )["snapshots"]
    x, y, values = numbers("a/landscape-figures/*.csv", title="return", mark="image")
    np.testing.assert_allclose(
        values[np.lexsort([y, x])], np.ravel(row["surfaces"]["return"]["values"])
    )
    with pytest.raises(etude.UsageError, match="none is written"):
        etude.segment(np.eye(9), figures="pdf")


def logged(folder, tag):
    return np.array([(x.step, x.value) for x in EventAccumulator(folder).Reload().Scalars(tag)]).T


def test_tensorboard_has_the_log_once_after_a_crash(monkeypatch):
    run = probes.broken_and_resumed("arm-reach", 256, monkeypatch, steps=256, tensorboard=True)
    etude.export(run, out="later", format="tensorboard")
    for folder in ("broken/tensorboard", "later"):
        np.testing.assert_allclose(
            logged(folder, "training/kl"), [run.metrics["steps"], run.metrics["kl"]], 1e-5
        )
        assert logged(folder, "evaluation/return")[0].tolist() == [128, 256]


def test_a_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.summary.writer.record_writer", None)
    with pytest.raises(etude.UsageError, match=r"pip install '\.\[tensorboard\]'"):
        probes.train("arm-reach", tensorboard=True)
    assert not Path("runs").exists()


def test_the_viewer_is_shown_each_step_until_it_is_closed(arm_run, monkeypatch):
    shown = []

    class Window(contextlib.nullcontext):
        lock, cam = contextlib.nullcontext, mujoco.MjvCamera()

        def __init__(self, model, data, **_):
            super().__init__()
            self.sync = lambda: shown.append(data.qpos.copy())
            self.is_running = lambda: len(shown) < 70

    monkeypatch.setattr(mujoco.viewer, "launch_passive", Window)
    monkeypatch.setenv("DISPLAY", "pretend")
    played = etude.record(arm_run, episodes=2)
    assert etude.view(arm_run, speed=1000)["watched"] == [
        pytest.approx(played["reward"][:50].sum())
    ]
    np.testing.assert_allclose(shown, played["position"][:70], atol=1e-5)
