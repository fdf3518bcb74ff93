"""Getting the most from XLA on a few cores."""

import functools
import glob
import os
import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jaxlib.xla_client import make_cpu_client

from etude.core.caches import trim_cache
from etude.core.files import cache_folder
from etude.core.threads import XLA_THREADS, affinity, hold_during_budget

_PROMOTION = {"jax_numpy_rank_promotion": "allow", "jax_numpy_dtype_promotion": "standard"}
"""JAX's defaults, which the learners rely on and a caller may have made stricter."""
_CACHE_ERROR = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


def together(threads: int, first: Callable[[], Any], second: Callable[[], Any]) -> tuple[Any, Any]:
    """Finish two independent compiled calls, side by side if the budget allows.

    XLA gains little from splitting one small network over cores, but a core for each network
    gains nearly all. The calls share XLA's thread pool, so they stay within the budget.
    """
    if threads == 1:
        return _finish(first), _finish(second)
    other = _helper().submit(_finish, second)
    return _finish(first), other.result()


def _finish(job: Callable[[], Any]) -> Any:
    return jax.block_until_ready(job())


@functools.cache
def _helper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


def quick_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for code of many small operations, which XLA's older emitters compile three times
    as fast, to code that runs as fast."""
    compiled = functools.cache(lambda: jax.jit(function, compiler_options=_quick(), **options))
    return functools.wraps(function)(lambda *arguments: compiled()(*arguments))


@functools.cache
def _quick() -> dict[str, Any]:
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(abs, compiler_options=options)(0.0)
    except jax.errors.JaxRuntimeError:  # this XLA no longer has them
        return {}
    return options


def configure_jax() -> None:
    """Hold XLA to the open thread budget, and keep compiled code between runs.

    Both are undone when that budget closes, so the caller's own JAX is left as it was.
    """
    hold_during_budget(_configured)


@contextmanager
def _configured(threads: int) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(_stop_helper)
        _set_options(undo, _PROMOTION)
        usual = os.environ.get(XLA_THREADS, str(affinity()))
        if usual != str(threads) and jax.default_backend() == "cpu":
            _set_options(undo, {"jax_default_device": _device(threads)})
        if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            undo.enter_context(_own_cache())
        yield


def _set_options(undo: ExitStack, options: dict[str, Any]) -> None:
    for name, value in options.items():
        undo.callback(jax.config.update, name, getattr(jax.config, name))
        jax.config.update(name, value)


def _stop_helper() -> None:
    _helper().shutdown()
    _helper.cache_clear()


@functools.cache
def _device(threads: int) -> Any:
    """Return the device of a CPU client that has so many threads.

    It is apart from JAX's own client, since restarting that would strand the caller's arrays and
    discard their compiled code.
    """
    earlier, os.environ[XLA_THREADS] = os.environ.get(XLA_THREADS), str(threads)
    try:
        client: Any = make_cpu_client(num_devices=1)
        return client.devices()[0]
    finally:
        del os.environ[XLA_THREADS]
        os.environ.update({XLA_THREADS: earlier} if earlier else {})


@contextmanager
def _own_cache() -> Iterator[None]:
    """Use etude's folder as JAX's persistent cache, if it can be written."""
    folder = cache_folder("jax")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    options = {
        "jax_compilation_cache_dir": str(folder) if os.access(folder, os.W_OK) else None,
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    with ExitStack() as undo:
        undo.callback(trim_cache)
        undo.callback(reset_cache)
        _set_options(undo, options)
        reset_cache()  # JAX decides at its first compilation whether it has a cache
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("always", _CACHE_ERROR.pattern)
        warnings.showwarning = functools.partial(_heal, folder, warnings.showwarning)
        yield


def _heal(folder: Path, show: Callable[..., None], message: Any, *rest: Any, **named: Any) -> None:
    """Delete the entries of a function that JAX could not read back; show any other warning.

    JAX compiles that function next, but writes an entry only where there is none.
    """
    if not (found := _CACHE_ERROR.match(str(message))):
        show(message, *rest, **named)
    elif found[1] == "reading":
        for entry in folder.glob(f"{glob.escape(found[2])}-*"):
            with suppress(OSError):
                entry.unlink()
