import gymnasium
import numpy as np
import pytest
from probes import Probe, train

import etude
from etude.core.breakdown import breakdown


class Loaded(Probe):
    """One step, which pays the load that was drawn. The colour and the wind have no effect."""

    metadata = {"etude.parameters": {"load": (0, 3)}}  # noqa: RUF012
    load = 0

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.load = int(self.np_random.integers(3))
        return np.zeros(1, "f"), {"<i>wind": self.np_random.random(), "colour": "red", "rate": 5}

    def step(self, action):
        return np.zeros(1, "f"), 10.0 * self.load, self.load == 0, True, {}


def test_a_run_is_broken_down_by_what_its_environment_drew():
    run = train(Loaded, steps=64, test_episodes=40, report=True)
    found = run.result["breakdown"]
    assert list(found) == ["load", "<i>wind"]
    assert [(x["from"], x["mean"], x["terminated"]) for x in found["load"]] == [
        (0, 0, 1),
        (1, 10, 0),
        (2, 20, 0),
    ]
    assert [x["episodes"] for x in found["<i>wind"]] == [10] * 4
    assert np.mean([x["mean"] for x in found["<i>wind"]]) == pytest.approx(run.result["return"])
    page = run.report_file.read_text()
    assert "Where it fails" in page and "<i>" not in page
    assert "breakdown" not in etude.eval(run, task=Loaded, episodes=5)


def test_first_observations_stand_in_only_where_they_matter():
    rng = np.random.default_rng(0)
    seen, no = {f"x{i}": rng.normal(size=80) for i in range(100)}, np.zeros(80, bool)
    assert list(breakdown({}, seen, np.abs(seen["x7"]), no)) == ["x7"]
    assert not breakdown({"fixed": np.ones(80)}, seen, rng.normal(size=80), no)
    assert not breakdown({}, seen, np.ones(80), no)
