"""The kind of interval follows from what is measured, and not from the values that occurred."""

import probes
import pytest
from scipy.stats import binomtest

import etude


def test_returns_and_continuous_scores_of_zero_are_not_failures():
    options = {"task": probes.Corridor, "episodes": 8, "parameters": {"wage": 0}, "threads": 1}
    found = etude.eval(probes.train(probes.Corridor, steps=64), **options)
    assert found["return_interval"] == found["score_interval"] == [0, 0]


def test_successes_get_wilsons_interval_in_every_group(policy):
    found = etude.eval(policy, episodes=20, threads=1)
    groups = [group for own in found["breakdown"].values() for group in own]
    whole = {"mean": found["score"], "episodes": 20, "mean_interval": found["score_interval"]}
    for x in (whole, *groups):
        test = binomtest(round(x["mean"] * x["episodes"]), x["episodes"])
        assert x["mean_interval"] == pytest.approx(list(test.proportion_ci(method="wilson")))
