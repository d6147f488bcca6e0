"""The decorators of every function that Numba compiles.

Python calls an `entry_point`, and an entry point calls `compiled` and `vectorised` functions.
None of them can allocate an array, and none checks an index.

Numba does not document four things that this package relies on: the options `_nrt` and
`no_cfunc_wrapper`, `AttributeTemplate`, and the fields of its random generator.
"""

import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numba
from numba.extending import overload

from besovnet._compile.arguments import address_of as address_of
from besovnet._compile.arguments import by_reference as by_reference
from besovnet._compile.arguments import generator_at as generator_at
from besovnet._compile.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# `_nrt=False` turns off Numba's reference counting, which would double the time of a fit.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("besovnet needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")


def compiled(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return _register(function, lambda *_: function, fastmath=False)


def vectorised(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered, so that loops can use vector instructions."""
    return _register(function, lambda *_: function, fastmath={"reassoc", "contract", "nsz"})


def compiled_for(cls: type) -> Callable[[Function], Function]:
    """Like `compiled`, but only for calls that pass an instance of the `by_reference` class `cls`.

    Any other call does nothing and returns NaN. This saves the time of compiling a branch that
    most fits never take.
    """

    def decorate(function: Function) -> Function:
        def implementation(*types: Any) -> Callable[..., Any]:
            is_needed = any(getattr(each, "cls", None) is cls for each in types)
            return function if is_needed else lambda *_: math.nan

        return _register(function, implementation, fastmath=False)

    return decorate


def _register(function: Function, implementation: Callable[..., Any], fastmath: object) -> Function:
    source_digest(function.__module__)  # Read the files while they are still what was imported.
    overload(function, jit_options=_OPTIONS | {"fastmath": fastmath}, strict=False)(implementation)
    return function


class entry_point(Generic[Arguments, Result]):
    """Compile a function that Python calls, and keep its machine code on disk."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        # Numba notices an edit only to the function's own file. It names its cache after the
        # function, so the digest in the name makes it notice an edit to an imported file too.
        function.__qualname__ += "_" + source_digest(function.__module__)
        self.dispatcher: Any = numba.njit(**_OPTIONS)(function)
        with suppress(RuntimeError):  # No folder is writable, so each process compiles anew.
            self.dispatcher.enable_caching()
        self._variants: dict[object, Callable[..., Result]] = {}

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return self.dispatcher(*arguments, **named)
        except (EOFError, pickle.UnpicklingError):  # A file of the cache was cut short.
            self.dispatcher.recompile()
        except OSError:  # The code is compiled, but the disk has no room for it.
            pass
        return self.dispatcher(*arguments, **named)

    def call_directly(self, variant: object, *arguments: Any) -> Result:
        """Call it without looking up the arguments' types, which is slow for many arrays.

        All calls with one `variant` must pass the same types, since only the first is checked.
        """
        if variant in self._variants:
            return self._variants[variant](*arguments)
        result = self(*arguments)  # type: ignore[call-arg]
        self._variants[variant] = self.dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return result

    def is_compiled(self) -> bool:
        """Whether there is machine code for some types of arguments, in memory or on disk."""
        folder, name = self.dispatcher.stats.cache_path, self.dispatcher.__qualname__
        return bool(self.dispatcher.signatures or (folder and any(Path(folder).glob(f"*{name}*"))))
