import gc
import os
from importlib.metadata import version
from pathlib import Path

import hypothesis
import pytest

import etude

# Most tests are tiny runs, whose time goes on compiling. These flags do that faster.
if version("jax").startswith("0.10."):  # later ones refuse the flag
    FLAGS = "cpu_use_fusion_emitters=false", "backend_optimization_level=1"
    FLAGS += ("cpu_parallel_codegen_split_count=1",)
    os.environ.setdefault("XLA_FLAGS", " ".join(f"--xla_{x}" for x in FLAGS))
os.environ.setdefault("PJRT_NPROC", "1")  # most tests use one thread, so JAX need not restart
gc.set_threshold(50_000)  # tracing makes many objects, and few of them are garbage

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))  # children import `probes`


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def arm_run(private_cache, tmp_path_factory):
    """A short run on the muscle arm. Do not change it."""
    from probes import train

    return train("arm-reach", out=tmp_path_factory.mktemp("arm") / "run", algo="ppo", steps=1024)


@pytest.fixture
def policy(arm_run):
    return etude.load(arm_run)
