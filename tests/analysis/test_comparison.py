from pathlib import Path

import numpy as np
import pytest
from probes import planted

import etude
from etude import UsageError
from etude.analysis.comparison import matched, principal_angles


def saved(file, values, names):
    np.savetxt(file, values, delimiter=",", header=",".join(names), comments="")
    return file


def test_angles_and_pairs_of_known_planes():
    turned = np.array([[0, np.cos(0.5), np.sin(0.5)], [-1, 0, 0]])
    np.testing.assert_allclose(
        principal_angles(np.eye(3)[:2], turned), [0, np.degrees(0.5)], atol=1e-6
    )
    _, partners, cosines = matched(np.eye(3)[:2], turned)
    assert partners.tolist() == [1, 0] and cosines == pytest.approx([1, np.cos(0.5)])


def test_the_same_synergies_beat_chance_in_any_column_order_and_others_do_not():
    ours = saved("ours.csv", planted(300)[1], "ABCDEFGHI")
    etude.synergies(
        saved("same.csv", planted(200, 1)[1][:, ::-1], "ihgfedcba"), count=3, out="same"
    )
    found = etude.synergies(ours, count=3, compare="same").findings["comparison"]
    assert not found["refitted"] and max(found["angles"]) < 3
    assert min(found["cosine"], found["theirs_on_ours"], found["ours_on_theirs"]) > 0.98
    assert all(x["p"] < 0.01 and x["mean"] < 0.8 for x in found["chance"].values())
    other = saved("other.csv", planted(200, 1)[1], "ADGBEHCFI")
    assert (
        etude.synergies(ours, count=3, compare=other).findings["comparison"]["chance"]["cosine"][
            "p"
        ]
        > 0.2
    )


def test_chance_overlap_is_the_share_of_dimensions():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 100, 20))
    found = etude.synergies(a, count=5, compare=b).findings["comparison"]
    assert found["chance"]["overlap"]["mean"] == pytest.approx(5 / 20, abs=0.02)


@pytest.mark.parametrize("swapped", [False, True])
def test_people_are_compared_through_their_electrodes(swapped):
    model, theirs = saved("model.csv", planted(300)[1], "ABCDEFGHI"), planted(300, 1)[1]
    electrodes = np.column_stack([theirs[:, :2].mean(1), 50 * theirs[:, 2:7], theirs[:, 0]])
    people = saved("people.csv", electrodes, ["front", "e2", "e3", "e4", "e5", "e6", "unused"])
    first, second = (people, model) if swapped else (model, people)
    with pytest.raises(UsageError, match=r"share 0 muscles.*--electrodes"):
        etude.synergies(first, count=3, compare=second)
    rows = [
        "electrode,muscle",
        "front,A",
        "Front,b",
        *(f"e{i},{'ABCDEFG'[i]}" for i in range(2, 7)),
    ]
    Path("map.csv").write_text("\n".join(rows))
    options = {"compare": second, "electrodes": "map.csv", "out": "s"}
    found = etude.synergies(first, count=3, **options).findings["comparison"]
    assert found["refitted"] and len(found["columns"]) == 6 and min(found["cosines"]) > 0.97
    assert "shuffled" in Path("s.html").read_text()
    Path("map.csv").write_text("\n".join([*rows, "e6,Z"]))
    with pytest.raises(UsageError, match=r"model\.csv 'Z'"):
        etude.synergies(first, count=3, **options)
