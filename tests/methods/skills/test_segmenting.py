import itertools
import json
from pathlib import Path

import numpy as np
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import SHARED, needs_shared

import etude
from etude import UsageError
from etude.cli.main import run as command
from etude.methods.skills.merging import tree_of

CORNERS = np.array([[0, 0, 0], [3, 0, 1], [3, 3, 0], [0, 2, 3], [0, 0, 0], [3, 0, 1], [3, 3, 0.0]])
TRUTH = [100, 200, 300, 400, 500]


def reaches(times=None):
    """Six smooth reaches of 100 rows, of which the last two repeat the first two."""
    leg, t = np.divmod(np.arange(600) if times is None else times, 100)
    leg, t = leg.astype(int), t[:, None] / 100
    return CORNERS[leg] + np.diff(CORNERS, axis=0)[leg] * t**3 * (10 - 15 * t + 6 * t**2)


def saved(columns, name="a.csv", separator=","):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("\n".join(separator.join(map(str, row)) for row in rows))
    return name


def table(values):
    return dict(zip("xyz", values.T, strict=True))


def starts(*sources, **options):
    return [x["start"] for x in etude.segment(*sources, **options)["segments"]][1:]


def test_reaches_are_cut_where_they_end_and_repeats_share_a_skill():
    found = etude.segment(reaches())["segments"]
    np.testing.assert_allclose([x["start"] for x in found][1:], TRUTH, atol=10)
    assert [x["skill"] for x in found] == [0, 1, 2, 3, 0, 1]


def test_a_lasting_leap_is_a_boundary_and_a_glitch_is_not():
    levels = CORNERS[:6].repeat(100, 0)
    assert starts(levels) == TRUTH
    glitched = reaches()
    glitched[250] += 2
    assert not any(230 < x < 270 for x in starts(glitched))


def test_granularity_gives_more_segments():
    counts = [len(starts(reaches(), granularity=x)) for x in (0.01, 1, 50)]
    assert counts[0] < counts[1] < counts[2]


@settings(max_examples=15)
@given(st.integers(2, 300), st.integers(1, 4), st.sampled_from(["change", "return"]))
def test_segments_tile_each_recording(rows, columns, target):
    walk = np.random.default_rng(rows).normal(size=(rows, columns)).cumsum(0)
    found = etude.segment(walk, target=target)["segments"]
    assert [0] + [x["end"] for x in found] == [x["start"] for x in found] + [rows]


def test_units_constants_clocks_and_text_change_nothing():
    values, rows = reaches(), np.arange(600)
    extras = {"Frame": rows + 70, "Time (s)": rows / 100, "note": ["=ok"] * 600, "gain": [2] * 600}
    file = saved(extras | table(values * [1000, 1, 0.001] + [1e6, 0, -5]), separator=";")
    found = etude.segment(file)
    assert found["columns"] == ["x", "y", "z"] and "never change: gain" in found["notes"][-1]
    assert starts(file) == starts(values)


def test_uneven_sampling_and_gaps_are_bridged():
    times = np.sort(np.random.default_rng(0).choice(np.arange(0, 600, 0.25), 900, replace=False))
    columns = {"time": times} | {k: list(x) for k, x in table(reaches(times)).items()}
    columns["y"][140:146] = [""] * 6
    found = etude.segment(saved(columns))
    np.testing.assert_allclose(times[[x["start"] for x in found["segments"]][1:]], TRUTH, atol=10)
    assert "6 gaps in column 'y'" in found["notes"][-1]


ROWS = np.arange(800)
STAMPS = np.datetime64("2026-01-01T10:00:00") + (10 * ROWS + ROWS // 400 * 60_000).astype("m8[ms]")


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    "marks",
    [
        {"trial": ROWS // 400},
        {"Demo ID": ROWS // 400, "time_to_goal": 400 - ROWS % 400},
        {"reaction_time": np.cos(ROWS), "time": ROWS % 400},
        {"timestamp": STAMPS.astype(str)},
        {"done": ROWS % 400 == 399},
        {"episode_index": ROWS // 400, "t": ROWS // 4 + ROWS % 4 * 1e-4},
    ],
    ids=" ".join,
)
def test_episodes_in_one_table_merge_into_one_chain(marks, as_frame):
    columns = marks | table(np.tile(reaches()[:400], (2, 1)))
    found = etude.segment([polars.DataFrame(columns)] if as_frame else saved(columns))
    assert found["columns"] == ["x", "y", "z"]
    assert [x["segments"] for x in found["tree"]] == [[3, 7], [2, 6], [1, 5], [0, 4]]
    assert (found["segments"][4]["start"], found["segments"][-1]["end"]) == (400, 800)


def test_actions_are_matched_between_files_by_name():
    x = np.random.default_rng(0).normal(size=100)
    one, other = {"action_a": 2 * x}, {"action_b": -x}
    found = etude.segment(saved({"x": x} | one | other), saved({"x": x} | other | one, "b.csv"))
    assert [x["skill"] for x in found["segments"]] == [0, 0]


@pytest.mark.parametrize(
    "source", [np.zeros((0, 2)), np.zeros((5, 0)), np.zeros((2, 2, 2)), None, []]
)
def test_what_is_no_table_is_refused(source):
    with pytest.raises(UsageError, match="table"):
        etude.segment(source)


def test_chains_branch_where_they_first_differ_from_the_end():
    nodes = tree_of([[1, 2, 3], [1, 4, 3]])
    assert [(x.skill, x.parent) for x in nodes] == [(3, None), (2, 0), (1, 1), (4, 0), (1, 3)]


def test_each_segment_gets_the_abstraction_that_its_actions_depend_on():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    file = saved({"left": a, "right": b, "action": np.where(np.arange(200) < 120, 2 * a, -b)})
    found = etude.segment(file, abstractions={"A": ["l*"], "B": "right"})
    assert [(x["end"], x["abstraction"]) for x in found["segments"]] == [(120, "A"), (200, "B")]
    assert found["target"] == "action" and all(x["margin"] > 20 for x in found["segments"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": [""] * 400 + [1] * 200}, {}, "Column 'y' .* gaps in 67%"),
        ({"y": [1] * 599 + ["oops"]}, {}, "Column 'y' .* 'oops'"),
        ({"time": [*range(300), 298, *range(301, 600)]}, {}, "Column 'time' .* backwards"),
        ({"note": ["a"] * 600}, {"columns": "note"}, "Column 'note' .* holds text"),
        ({}, {"columns": "w"}, "Unknown column"),
        ({}, {"target": "action"}, "has none"),
        ({}, {"abstractions": "x"}, "its own name and its columns"),
        ({"x": [1] * 600}, {"columns": "x"}, "No signal ever changes"),
        ({}, {"out": "a.csv"}, "names a folder"),
    ],
)
def test_mistakes_name_their_cause(change, options, message):
    with pytest.raises(UsageError, match=message):
        etude.segment(saved(table(reaches()) | change), **options)


def test_the_command_writes_a_folder_and_overwrites_only_its_own_files(capsys):
    file = saved({"<i>$x$": reaches()[:, 0], "y": reaches()[:, 1]}, "=a.csv")
    for _ in range(2):
        assert command(["segment", file, "--out", "out", "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
    assert printed["segments"] == json.loads(Path("out/segments.json").read_text())["segments"]
    assert Path("out/segments.csv").read_text().splitlines()[1].startswith("'=a.csv,0,")
    assert "<i>" not in Path("out/report.html").read_text()
    Path("report.html").write_text("mine")
    assert command(["segment", file, "--out", "."]) == 2
    assert Path("report.html").read_text() == "mine"


@needs_shared
@pytest.mark.parametrize(
    ("name", "rows", "least"), [("mocap6", 10, 0.85), ("pick_and_place", 12, 0.7)]
)
def test_boundaries_agree_with_the_publishers_labels(name, rows, least):
    hits = count = 0
    for file in sorted((SHARED / "demos" / name).glob("*.csv")):
        labels = [line.rpartition(",")[2] for line in file.read_text().splitlines()[1:]]
        truth = [i for i, (a, b) in enumerate(itertools.pairwise(labels), 1) if a != b]
        near = np.abs(np.subtract.outer(truth, starts(file))) <= rows
        hits, count = hits + min(near.any(0).sum(), near.any(1).sum()), count + sum(near.shape)
    assert 2 * hits / count >= least
