import math
import os
import sys
from pathlib import Path
from unittest.mock import Mock

import probes
import pytest
from threadpoolctl import threadpool_info

from etude.core.threads import available_cores, cgroup_quota, thread_budget

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    ("member", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("3:cpu:/x", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_quotas_of_control_groups(member, files, cores):
    for name, text in {"member": member, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert cgroup_quota(Path("member"), Path()) == cores


@linux
def test_the_default_follows_affinity():
    core = min(os.sched_getaffinity(0))
    code = "from etude.core.threads import available_cores; print(available_cores())"
    assert probes.python(f"import os; os.sched_setaffinity(0, [{core}]); {code}") == "1\n"


def test_blas_and_numba_are_held_and_released(monkeypatch):
    numba = Mock(get_num_threads=lambda: 8, config=Mock(NUMBA_NUM_THREADS=8))
    monkeypatch.setitem(sys.modules, "numba", numba)
    with thread_budget(1):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
    assert [call.args for call in numba.set_num_threads.call_args_list] == [(1,), (8,)]


@linux
@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
def test_xla_follows_the_budget_even_after_it_has_started():
    printed = probes.python(
        """
import os, pathlib, subprocess, jax
from etude.core.threads import thread_budget
from etude.methods.compute import configure_jax
tasks = pathlib.Path("/proc/self/task").resolve()
os.environ["PJRT_NPROC"] = "3"
(usual,) = (jax.numpy.ones(3) + 1).block_until_ready().devices()
for threads in (1, 2):
    before = set(tasks.iterdir())
    with thread_budget(threads):
        configure_jax()
        assert usual not in (jax.numpy.ones(3) + 1).block_until_ready().devices()
        new = set(tasks.iterdir()) - before
        names = subprocess.run(["cat", *(task / "comm" for task in new)], capture_output=True)
        print(names.stdout.count(b"XLAEigen"))  # cat passes over threads that have ended"""
    )
    assert printed.split() == ["1", "2"]


def test_threads_change_neither_the_copies_nor_the_experience():
    one, two = (probes.train("Reacher-v5", steps=64, threads=n) for n in (1, 2))
    assert one.config["envs"] == two.config["envs"]
    assert one.metrics["explained_variance"] == pytest.approx(
        two.metrics["explained_variance"], 1e-3
    )
