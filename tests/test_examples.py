"""The examples at budgets too small to learn much: they must run, and compare like with like."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import etude

PILCO = {"updates": 2, "policy": "linear", "basis": 16, "particles": 4, "threads": 1}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    return lambda name, **sizes: importlib.import_module(name).main(seeds=1, **sizes)


def test_few_trials_through_synergies(example):
    found = example("few_trials_through_synergies", steps=4096, trials=1, movements=[40], **PILCO)
    assert all(
        np.isfinite(list(x[0].values())).all() for ways in found.values() for x in ways.values()
    )
    runs = {x.name: etude.Run(x) for x in Path("runs").glob("*/runs/*")}
    muscles, synergies = (runs[f"arm-reach-explore-seed0{x}"] for x in ("", "-2"))
    assert muscles.result["novice"] == synergies.result["novice"]  # the same test goals
    assert len(etude.load(synergies).reach([0.3, 0, 0])) == 6 * 4
    played = etude.record(run := runs["task-pose-pilco-seed0-2"], episodes=1)
    mixed = run.materials.actions.decode(played["synergy"]).clip(0, 1)
    np.testing.assert_allclose(played["excitation"], mixed, atol=1e-5)


def test_baoding_phases(example):
    (whole,), (phases,), _ = example("baoding_phases", episodes=4).values()
    assert whole["sets"] == 1 == pytest.approx(whole["overlap"])
    assert phases["sets"] > 1 > phases["overlap"]


def test_why_synergies_help(example):
    found = example("why_synergies_help", steps=4096, grid=3, episodes=2, samples=1000)
    assert len({rows[0]["first return"] for rows in found.values()}) == 3


def test_pilco_then_practice(example):
    found = example("pilco_then_practice", trials=1, steps=400, **PILCO)
    assert [rows[0]["steps"] for rows in found.values()] == [40, 576, 576]
