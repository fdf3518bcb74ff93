import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etude import UsageError
from etude.core.checkpoint import load_checkpoint, save_checkpoint
from etude.core.ring import Ring
from etude.numerics.statistics import Moments


def test_a_tree_comes_back_whole():
    def tree(seed):
        rng = np.random.default_rng(seed)
        return {
            "a": [rng.random((2, 3)).T, None],
            "b": Moments(seed, 0.1 * seed, rng.random(0)),
        }, rng

    saved = tree(1)
    save_checkpoint(Path("file"), saved, {"note": 1})
    loaded, ledger = load_checkpoint(Path("file"), tree(2))
    np.testing.assert_equal(loaded[0], saved[0])
    assert (loaded[1].random(), ledger) == (saved[1].random(), {"note": 1})
    with pytest.raises(UsageError, match=r"does not fit.*0\.a\.0"):
        load_checkpoint(Path("file"), ({"a": [np.zeros(4)]},))


@given(st.lists(st.integers(0, 25), min_size=1, max_size=8))
def test_a_ring_is_saved_in_chunks_that_are_written_once(sizes):
    ring, written = Ring(10, 1), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint")
        for size in sizes:
            ring.append(np.arange(ring.appended, ring.appended + size)[:, None])
            save_checkpoint(path, {"ring": ring}, {})
            loaded = load_checkpoint(path, {"ring": Ring(10, 1)})[0]["ring"]
            assert (loaded.appended, loaded.chunks) == (ring.appended, ring.chunks)
            np.testing.assert_array_equal(loaded.rows, ring.rows)
            for chunk in Path(folder).glob("chunks/*"):
                assert (
                    written.setdefault(chunk, chunk.stat().st_mtime_ns) == chunk.stat().st_mtime_ns
                )
        assert sum(end - start for start, end in ring.chunks) < 20
        assert len(list(Path(folder).glob("chunks/*"))) == len(ring.chunks)
    assert sorted(ring.rows[: len(ring), 0]) == list(range(sum(sizes)))[-10:]
