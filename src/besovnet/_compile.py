"""Numba's settings for every compiled function, and a cache that cannot go stale."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(**_OPTIONS, **_INNER)(function))


def vector_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that its loops use vector instructions."""
    fastmath = {"reassoc", "contract", "nsz"}
    return cast(Function, numba.njit(**_OPTIONS, **_INNER, fastmath=fastmath)(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where possible.

    Numba's cache watches only the function's own file. The cache's name therefore carries a
    digest of all compiled source in the function's folder, where its callees live.
    """
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(**_OPTIONS, cache=True)(function))
    except RuntimeError:  # no folder is writable: compile in every process instead
        return cast(Function, numba.njit(**_OPTIONS)(function))


@cache
def _source_digest(folder: Path) -> str:
    sources = [path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))]]
    compiled = [source for source in sources if b"besovnet._compile" in source]
    return hashlib.sha256(b"".join([sources[0], *compiled])).hexdigest()[:12]


def is_ready(function: Any) -> bool:
    """Whether an entry point's machine code is in memory or on disk already."""
    folder = function.stats.cache_path
    pattern = f"*{function.py_func.__qualname__}*.py{sys.version_info[0]}{sys.version_info[1]}*.nbc"
    return bool(function.signatures) or (folder is not None and any(Path(folder).glob(pattern)))
