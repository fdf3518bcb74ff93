"""A call leaves its caller's process as it found it."""

import os
from pathlib import Path

import jax
import numpy as np
import probes
import pytest

import etude
from etude.core import files
from etude.core.threads import thread_budget
from etude.methods.compute import configure_jax

STATE = """
import os, random, signal, sys, threading, warnings
import jax, matplotlib, mujoco, numpy as np, scipy.special, threadpoolctl
import etude
random.seed(0)
etude.train, etude.eval
assert random.random() == random.Random(0).random()
import probes
import etude.methods.rl.ppo, etude.methods.rl.sac

def state():
    return (
        dict(os.environ), dict(jax.config.values), list(warnings.filters), warnings.showwarning,
        [signal.getsignal(x) for x in signal.valid_signals()], list(sys.path), os.getcwd(),
        [x["num_threads"] for x in threadpoolctl.threadpool_info()], threading.active_count(),
        dict(dict.items(matplotlib.rcParams)), random.getstate(), np.random.get_state()[1].tolist(),
        np.geterr(), mujoco.get_mju_user_warning(),
    )

jax.config.update("jax_numpy_rank_promotion", "raise")
mine, traced = jax.device_put(np.ones(3), jax.devices()[0]), []
double = jax.jit(lambda x: traced.append(x) or 2 * x)
double(mine)
before = state()
etude.eval(probes.train("Pendulum-v1", steps=64), episodes=2, threads=1)
assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
assert (double(mine) + jax.device_put(np.ones(3), jax.devices()[0])).sum() == 9 and len(traced) == 1
entries = sorted(os.listdir("cache/etude/jax"))
assert entries and jax.jit(lambda x: 7 * x.sum())(mine) == 21
assert sorted(os.listdir("cache/etude/jax")) == entries
"""


def test_training_changes_nothing_in_the_process(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    monkeypatch.delenv("PJRT_NPROC", raising=False)
    probes.python(STATE)


def test_the_cache_is_bounded_and_heals(monkeypatch, recwarn):
    def compile_something():
        with thread_budget(None):
            configure_jax()
            jax.jit(lambda x: 3 * x)(np.ones(2))

    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    compile_something()
    entry = max(Path("cache/etude/jax").iterdir(), key=lambda x: x.stat().st_size)
    os.truncate(entry, 100)
    (old := entry.with_name("old-cache")).touch()
    os.truncate(old, 300_000_000)
    os.utime(old, (0, 0))
    compile_something()
    assert entry.stat().st_size > 100 and not old.exists()
    assert not [x for x in recwarn if "cache" in str(x.message)]


def test_a_discrete_distillation_continues_its_own_run():
    expert = probes.train("CartPole-v1", steps=64)
    options = probes.QUICK | {"out": "novice", "resume": True, "quiet": True, "report": False}
    for steps in (64, 128):
        run = etude.distill(expert, steps=steps, **options)
    assert (run.result["resumed_from"], run.result["steps"]) == (64, 128)


def test_pilco_resumes_with_the_episodes_that_it_began_with():
    options = {"trials": 1, "plans": 0, "updates": 1, "threads": 1, "quiet": True, "report": False}
    etude.pilco("pendulum-swingup", out="run", eval_episodes=2, test_episodes=3, **options)
    assert (
        etude.pilco("pendulum-swingup", out="run", resume=True, **options).result["episodes"] == 3
    )


def test_an_earlier_format_is_migrated_and_a_later_one_refused(monkeypatch, policy):
    policy.save("old.safetensors")
    written = files.VERSIONS["policy"]
    monkeypatch.setitem(files.VERSIONS, "policy", written + 2)
    monkeypatch.setitem(
        files.MIGRATIONS, ("policy", written + 1), lambda x, _: x.update(task="new")
    )
    assert etude.load("old.safetensors").task == "new"
    policy.save("new.safetensors")
    monkeypatch.setitem(files.VERSIONS, "policy", written)
    with pytest.raises(etude.UsageError, match="Upgrade etude"):
        etude.load("new.safetensors")
