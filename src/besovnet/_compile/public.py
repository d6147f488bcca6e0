"""Compiling that needs only Numba's public API, and running as Python where its JIT is off."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, wraps
from operator import itemgetter
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable
from numpy.random import Generator

from besovnet._compile.sources import remember, version_of

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: Any = {"nogil": True, "error_model": "numpy"}
REORDERING = {"reassoc", "contract", "nsz"}
IS_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

# `_nrt` is private, but going without reference counts halves a fit's time. It is only ever tried:
# a Numba that does not know it, or that needs its runtime for some kernel, refuses to compile.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {"_nrt": False, "cache": True},
    {"_nrt": False},
    {"cache": True},
    {},
)
_DISPATCHERS: dict[Any, list[Any]] = {}


def compiled(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    remember(function)
    return cast(Function, register_jitable(**OPTIONS, fastmath=False)(function))


def vectorised(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that its loops use vector instructions."""
    remember(function)
    return cast(Function, register_jitable(**OPTIONS, fastmath=REORDERING)(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where possible."""
    remember(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return (_interpret if IS_INTERPRETED else _run)(function, arguments)

    call.py_func = function  # type: ignore[attr-defined]
    overload(call, jit_options=OPTIONS, strict=False)(lambda *_: function)  # kernels call it too
    return cast(Function, call)


def is_ready(function: Any) -> bool:
    """Whether an entry point is known to need no compiling."""
    return IS_INTERPRETED or function.py_func in _DISPATCHERS


def call_directly(function: Any, variant: Hashable, *arguments: Any) -> Any:
    """Call an entry point. All calls with one `variant` must pass the same types."""
    return function(*arguments)


def address_of(rng: Generator) -> int:
    """What an entry point takes in place of `rng`. Here that is the generator itself."""
    return cast(int, rng)


@compiled
def generator_at(address: Any) -> Any:
    """In compiled code, the generator whose `address_of` this is."""
    return address


def _run(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Compile it with the first of the `_ATTEMPTS` that works, and call it."""
    if function not in _DISPATCHERS:
        # Numba names its files after the function, so an edit to anything in reach gets new ones.
        function.__qualname__ = f"{function.__name__}_{version_of(function)}"
        made = []
        for options in _ATTEMPTS:
            with suppress(Exception):  # as when no folder is writable
                made.append(numba.njit(**OPTIONS, **options)(function))
        _DISPATCHERS[function] = made
    for dispatcher in (left := _DISPATCHERS[function])[:-1]:
        try:
            return dispatcher(*arguments)
        except (EOFError, pickle.UnpicklingError):  # a damaged file
            with suppress(OSError):
                dispatcher.recompile()  # this empties the cache, for the next process
        except OSError:  # as on a full disk
            pass
        except Exception:
            if dispatcher.signatures:  # it compiled, so this is the function's own error
                raise
        with suppress(ValueError):  # another thread has dropped it already
            left.remove(dispatcher)
    return left[-1](*arguments)


def _interpret(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Run it as Python, where compiled code would divide by zero without a word."""
    with np.errstate(all="ignore"):
        return function(*map(_with_attributes, arguments))


def _with_attributes(value: Any) -> Any:
    """The same memory, with the fields of its records as attributes, as Numba has them."""
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.view(np.dtype((_record_class(value.dtype.names), value.dtype)))
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_with_attributes, value))
    return value


@cache
def _record_class(names: tuple[str, ...]) -> type:
    """Like `np.record`, and several times as fast."""

    def field(name: str) -> property:
        return property(itemgetter(name), lambda record, value: record.__setitem__(name, value))

    return type("Record", (np.void,), {name: field(name) for name in names})
