import base64
import csv
import html
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import SHARED, needs_shared, planted
from scipy.optimize import nnls

import etude
from etude import Synergies, UsageError
from etude.analysis.comparison import matched
from etude.numerics.factorisation import linear_fit_count, nonnegative_activations

EMG = SHARED / "emg"


def saved(values, names, file="table.csv"):
    with Path(file).open("w", newline="") as out:
        csv.writer(out).writerows([names, *values])
    return file


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 6), st.sampled_from([0, 1e6]))
def test_pca_is_the_singular_value_decomposition(seed, count, offset):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(9000, 6)) @ rng.normal(size=(6, 6)) + offset
    _, sizes, axes = np.linalg.svd(values - values.mean(0), full_matrices=False)
    found = etude.synergies(values, method="pca", count=count)
    assert found.r2 == pytest.approx((sizes[:count] ** 2).sum() / (sizes**2).sum())
    np.testing.assert_allclose(np.abs((found.weights * axes[:count]).sum(1)), 1, atol=1e-6)
    left = values - found.decode(found.activations)
    assert left.var(0).sum() / values.var(0).sum() == pytest.approx(1 - found.r2, abs=1e-8)


@pytest.mark.parametrize("method", ["nmf", "ica"])
@pytest.mark.parametrize(("rows", "unit"), [(400, 1), (20_000, 1e-6)])
def test_planted_synergies_are_found_and_counted(method, rows, unit):
    weights, values = planted(rows)
    found = etude.synergies(values * unit, method=method, rule="linear-fit")
    assert found.count == 3 and found.r2 > 0.98
    assert matched(found.weights, weights)[2].min() > 0.98
    np.testing.assert_allclose(found.decode(found.activations) / unit, values, atol=0.06)


def test_nmf_is_as_good_as_scikit_learns():
    from sklearn.decomposition import NMF

    values = np.random.default_rng(0).random((5000, 10)) ** 3
    error = NMF(4, max_iter=2000, random_state=0).fit(values).reconstruction_err_ ** 2
    theirs = 1 - error / ((values - values.mean()) ** 2).sum()
    assert etude.synergies(values, count=4).r2 > theirs - 0.01


@given(st.integers(0, 999))
def test_activations_solve_nonnegative_least_squares(seed):
    rng = np.random.default_rng(seed)
    weights, values = rng.random((3, 8)) ** 2, rng.random((4, 8)) - 0.2
    expected = [nnls(weights.T, row)[0] for row in values]
    np.testing.assert_allclose(nonnegative_activations(values, weights), expected, atol=2e-3)


def test_the_rules_choose_as_they_say():
    assert linear_fit_count(np.array([0.2, 0.5, 0.8, 0.82, 0.84, 0.86, 0.88])) == 3
    values = np.vstack([np.diag([6.0, 5, 3, 1]), -np.diag([6.0, 5, 3, 1])])  # 36, 61, 70 of 71
    assert [etude.synergies(values, keep=x).count for x in (0.5, 0.85, None, 1)] == [1, 2, 3, 4]


@pytest.mark.parametrize("method", ["pca", "nmf", "ica"])
@pytest.mark.parametrize("level", [0, 0.3])
def test_a_constant_muscle_works_and_is_named(method, level):
    values = np.column_stack([planted(200)[1], np.full(200, level)])
    found = etude.synergies(saved(values, [*"ABCDEFGHI", "dead"]), method=method, count=3)
    assert np.isfinite(found.weights).all() and found.r2 > 0.8
    assert found.findings["notes"] == ["Constant throughout: dead."]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x - (np.arange(9) == 1), {"method": "nmf"}, "column 'B'.*goes down"),
        (lambda x: x, {"count": 10}, "10 synergies.*9 columns"),
        (lambda x: x[:4], {"count": 5}, "4 rows"),
        (lambda x: x * (np.arange(9) > 0), {"method": "ica", "count": 9}, "constant: A"),
        (lambda x: 0 * x, {}, "No column"),
        (lambda x: x, {"method": "task"}, "plays a policy"),
        (lambda x: x, {"rule": "score"}, "needs a policy"),
        (lambda x: x, {"count": 2, "keep": 0.5}, "nothing to choose"),
        (lambda x: x, {"episodes": 3}, "applies to a policy"),
        (lambda x: x, {"signal": "emg"}, "Unknown signal"),
        (lambda x: x, {"raw": True}, "--rate"),
        (lambda x: x, {"columns": ["Z"]}, "Unknown column"),
        (lambda x: x, {"out": "table.csv"}, "not a .csv table"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(UsageError, match=message):
        etude.synergies(saved(change(planted(50)[1]), "ABCDEFGHI"), **options)


def test_files_tables_and_page_hold_the_result_and_names_stay_text():
    names = ["<script>x</script>", "=1+1", "$a^$", *"DEFGHI"]
    found = etude.synergies(saved(planted(60)[1], names), count=3, out="out/s.safetensors")
    again = Synergies.load("out/s.safetensors")
    assert again.names == tuple(names) and again.r2 == found.r2
    header, *rows = csv.reader(Path("out/s.weights.csv").read_text().splitlines())
    assert header == ["synergy", names[0], "'=1+1", *names[2:]]
    np.testing.assert_array_equal([list(map(float, row[1:])) for row in rows], found.weights)
    table = np.loadtxt("out/s.activations.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1:], found.activations, atol=1e-6)
    page = Path("out/s.html").read_text()
    assert "<script" not in page and page.count("<img") == 3
    drawn = base64.b64decode(page.split("base64,")[2].split('"')[0]).decode()
    assert html.escape(names[0]) in drawn and "$a^$" in drawn
    Path("mine.html").write_text("mine")
    with pytest.raises(UsageError, match=r"overwrite mine\.html"):
        etude.synergies("table.csv", out="mine.safetensors")
    with pytest.raises(UsageError, match=r"overwrite out/s\.activations"):
        etude.synergies("out/s.activations.csv", out="out/s.safetensors")
    Path("out/s.groups.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"overwrite out/s\.groups"):
        etude.synergies("table.csv", out="out/s.safetensors")
    assert etude.synergies("out/s.safetensors", count=2, out="t", report=False).method == "nmf"
    assert not Path("t.activations.csv").exists()


def test_filtering_keeps_the_envelope_and_drops_drift():
    time, rng = np.arange(8000) / 2000, np.random.default_rng(0)
    bursts = np.column_stack([np.sin(np.pi * time) ** 2, np.cos(np.pi * time) ** 2])
    raw = bursts * np.sin(2 * np.pi * 203 * time)[:, None] + 0.3 * np.sin(5 * time)[:, None]
    file = saved(
        np.column_stack([time, raw + 1e-3 * rng.normal(size=raw.shape)]), ["time", "a", "b"]
    )
    saved([[k + 1, k + 0.5, k + 0.75] for k in range(4)], ["cycle", "on", "off"], "cycles.csv")
    found = etude.synergies(file, cycles="cycles.csv", method="pca", count=2)
    phase = np.r_[np.linspace(0.5, 0.75, 100, False), np.linspace(0.75, 1.5, 100, False)]
    expected = np.tile(np.sin(np.pi * phase) ** 2, 3)
    np.testing.assert_allclose(found.decode(found.activations)[:, 0], expected, atol=0.06)


@needs_shared
def test_walking_agrees_with_the_authors_own_factorisations():
    found = etude.synergies(EMG / "walking_envelopes.csv", by="trial").groups
    counts, weights = (
        list(csv.reader((EMG / f"walking_reference_{x}.csv").read_text().splitlines()))[1:]
        for x in ("counts", "weights")
    )
    assert len(counts) == 8
    for trial, count, r2 in counts:
        theirs = np.array([row[2:] for row in weights if row[0] == trial], float)
        assert found[trial].count == int(count)
        assert found[trial].r2 == pytest.approx(float(r2), abs=0.01)
        assert matched(found[trial].weights, theirs)[2].mean() > 0.95


@needs_shared
def test_raw_walking_filters_to_the_authors_envelopes():
    raw, cycles = (EMG / f"walking_raw_ID0012{x}.csv" for x in ("", "_cycles"))
    found = etude.synergies(raw, raw=True, cycles=cycles, method="pca", count=13)
    theirs = np.loadtxt(EMG / "walking_filtered_ID0012.csv", delimiter=",", skiprows=1)[:, 1:]
    ours = found.decode(found.activations)[200:800]  # the author drops the first cycle
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, theirs.T, strict=True)) > 0.98
    assert np.abs(ours - theirs).mean() < 0.02
