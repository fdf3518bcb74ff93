"""A synergy file holds summaries of its signal for later commands, and none of its rows."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from probes import planted

import etude
from etude import Synergies
from etude.analysis.comparison import matched

OLD = Path(__file__).parents[1] / "stored/1/taught/inputs/actions.safetensors"


@pytest.mark.parametrize("method", ["nmf", "pca"])
def test_a_file_holds_no_rows_nor_their_order(method):
    values = planted(300)[1]
    etude.synergies(values, method=method, count=3, out="s", report=False)
    etude.synergies(values[::-1], method=method, count=3, out="reversed", report=False)
    arrays, others = (safetensors.numpy.load_file(x) for x in ("s", "reversed"))
    assert sum(x.size for x in arrays.values()) < values.size / 5
    assert not any(np.isin(x, values).any() for x in arrays.values())
    np.testing.assert_allclose(arrays["levels"], others["levels"])
    assert not len(Synergies.load("s").sample)


def test_summaries_serve_another_count_a_comparison_and_a_learners_range():
    weights, values = planted(1000)
    found = etude.synergies(values, count=1, out="one", report=False)
    np.testing.assert_array_equal(Synergies.load("one").usage, found.usage)
    again = etude.synergies("one", count=3, out="three")
    assert again.r2 == pytest.approx(etude.synergies(values, count=3).r2, abs=0.005)
    assert matched(again.weights, weights)[2].min() > 0.99
    assert Path("three.html").read_text().count("<img") == 2
    other = planted(500, 1)[1][:, [0, 1, 3, 2, 4, 5, 8, 7, 6]]
    stored, whole = (
        etude.synergies(other, count=1, compare=x).findings["comparison"] for x in ("one", found)
    )
    assert stored["ours_on_theirs"] == pytest.approx(whole["ours_on_theirs"], abs=0.005)


def test_a_first_format_file_opens_with_its_rows_and_is_saved_without():
    old = Synergies.load(OLD)
    np.testing.assert_array_equal(old.sample, safetensors.numpy.load_file(OLD)["sample"])
    old.save("shared")
    old.save("whole", rows=True)
    assert "sample" not in safetensors.numpy.load_file("shared")
    np.testing.assert_array_equal(Synergies.load("shared").usage, old.usage)
    np.testing.assert_array_equal(Synergies.load("whole").sample, old.sample)


def test_a_file_names_no_person_and_no_source():
    values = planted(300)[1]
    rows = [["who", *(f"m{i}" for i in range(values.shape[1]))]]
    rows += [*([["Ann Smith", "Bo Jones"][i // 150], *x] for i, x in enumerate(values))]
    rows += [["Total", *values.sum(0)]]
    Path("Smith.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    found = etude.synergies("Smith.csv", by="who", count=3, out="s", report=False)
    assert b"Smith" not in Path("s").read_bytes() and "Ann Smith" in found.groups
    assert [x["group"] for x in Synergies.load("s").findings["groups"]] == ["1", "2"]
