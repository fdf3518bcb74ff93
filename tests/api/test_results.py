"""No command replaces a result with another, and repeating a command does no harm."""

from pathlib import Path

import numpy as np
import pytest

import etude
from etude import UsageError

QUIET = {"quiet": True, "report": False, "threads": 1}
STORED = Path(__file__).parent.parent / "stored/1"


def files():
    return {x: x.read_bytes() for x in Path().rglob("*") if x.is_file()}


def signals(seed):
    rng = np.random.default_rng(seed)
    slopes = np.repeat(rng.random((3, 4)), 30, 0)
    return slopes.cumsum(0) + 0.01 * rng.random((90, 4))


def record(out):
    return lambda x: etude.record(STORED / "sac", episodes=1, seed=x, out=out, threads=1)


@pytest.mark.parametrize(
    "command",
    [
        record("played.safetensors"),
        record("played.csv"),
        lambda x: etude.export(
            STORED / ("sac", "lstm")[x] / "recording.safetensors", out="table.csv"
        ),
        lambda x: etude.import_(
            STORED.parent.parent / "interop/checkpoints" / ("ppo-sde", "silu")[x] / "model.zip",
            out="imported.safetensors",
        ),
        lambda x: etude.synergies(signals(x), count=2, out="found.safetensors", report=False),
        lambda x: etude.segment(signals(x), out="cuts", report=False),
    ],
    ids=["record", "record a table", "export", "import", "synergies", "segment"],
)
def test_only_the_same_result_may_be_written_again(command):
    command(0)
    before = files()
    command(0)
    with pytest.raises(UsageError, match="never overwritten"):
        command(1)
    assert files() == before


def test_a_page_replaces_only_an_unedited_page_of_the_same_runs():
    for name in "ab":
        Path(name).mkdir()
        Path(name, "config.toml").write_bytes((STORED / "repertoire/config.toml").read_bytes())
    assert etude.report("a", out="page.html") == etude.report("a", out="page.html")
    Path("comparison.html").write_text("My notes.")
    before = files()
    for taken in ("page.html", "comparison.html"):
        with pytest.raises(UsageError, match="never overwritten"):
            etude.report("b", out=taken)
    assert files() == before
    assert etude.report("a", "b") == etude.report("a", "b") == Path("comparison-2.html")
