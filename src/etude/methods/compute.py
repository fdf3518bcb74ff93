"""Getting the most from XLA on a few cores."""

import functools
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import jax

from etude.core.files import cache_folder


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


def cache_compiled_code() -> None:
    """Keep compiled code between runs, unless the user has arranged that or it cannot be kept."""
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    folder = cache_folder("jax")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
