"""The faster way to compile, which builds on Numba's private classes, options and layouts.

It is imported only beside a version of Numba that it is known to suit.
"""

from __future__ import annotations

import copy
import gc
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import caching, cgutils, codegen, compiler, serialize, types
from numba.extending import intrinsic
from numpy.random import Generator

from besovnet._compile.public import OPTIONS, REORDERING, Function
from besovnet._compile.sources import digest, remember, version_of

# Without the runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS: dict[str, Any] = OPTIONS | {"_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_MACHINE_CODE: dict[tuple[Any, Hashable], Callable[..., Any]] = {}


def compiled(function: Function) -> Function:
    return _compiled(function, **_INNER, pipeline_class=_KernelCompiler)


def vectorised(function: Function) -> Function:
    """It is optimised on its own, so that the order of a sum does not depend on who calls it."""
    return _compiled(function, **_INNER, fastmath=REORDERING)


def entry_point(function: Function) -> Function:
    dispatcher: Any = _compiled(function, no_cfunc_wrapper=True, pipeline_class=_EntryCompiler)
    with suppress(RuntimeError):  # no folder is writable: compile in every process instead
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def is_ready(function: Any) -> bool:
    on_disk = isinstance(function._cache, _Cache) and function._cache.holds_code()
    return bool(function.signatures) or on_disk


def call_directly(function: Any, variant: Hashable, *arguments: Any) -> Any:
    """Call an entry point without finding its arguments' types, which is slow for many arrays.

    All calls with one `variant` must pass the same types: nothing checks them after the first.
    """
    if (code := _MACHINE_CODE.get((function, variant))) is None:
        types_of_arguments = tuple(map(numba.typeof, arguments))
        code = _MACHINE_CODE[function, variant] = function.compile(types_of_arguments)
    return code(*arguments)


def _compiled(function: Function, **options: Any) -> Function:
    remember(function)
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


# Handing a random generator to compiled code


def address_of(rng: Generator) -> int:
    """What an entry point takes in place of `rng`, which Numba needs many microseconds to unbox.

    The caller must hold on to `rng` during the call.
    """
    return cast(int, rng.bit_generator.ctypes.bit_generator.value)


def _generator_at(typing_context: Any, address: Any) -> Any:
    """In compiled code, the generator whose `address_of` this is. It reads NumPy's `bitgen_t`."""
    kind = numba.typeof(np.random.default_rng(0))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], context.get_value_type(types.uintp).as_pointer())
        rng = context.make_helper(builder, kind)
        bits = context.make_helper(builder, numba.typeof(np.random.SFC64(0)))
        names = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")
        for place, name in enumerate(names):
            setattr(bits, name, builder.load(cgutils.gep(builder, words, place)))
        rng.bit_generator = bits._getvalue()
        return rng._getvalue()

    return kind(types.intp), build


generator_at = cast(Callable[[int], Generator], intrinsic(_generator_at))


# Compiling each kernel once


class _Code(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Nothing is done function by function: the passes over the whole module cover it."""
        module.data_layout = self._codegen._data_layout


class _EntryCode(_Code):
    """An entry point with all of its kernels, which are optimised together, in one run."""

    def _optimize_final_module(self) -> None:
        # A kernel that is private to this module can lose the arguments that it does not use.
        _relink(self._final_module, llvm.Linkage.linkonce_odr, llvm.Linkage.internal)
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _KernelCode(_Code):
    """A kernel's code, left as it is until an entry point links it in.

    Numba would optimise each kernel and make machine code of it, together with all that it calls.
    That repeats the work at every level of calls, and no Python code can run the result.
    """

    def __init__(self, machine: Any, name: str) -> None:
        machine = copy.copy(machine)
        machine.set_env = lambda *_: None  # it would write to the machine code
        super().__init__(machine, name)

    def finalize(self) -> None:
        _relink(self._final_module, llvm.Linkage.external, llvm.Linkage.weak_odr)
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """This kernel with all that it calls, each once."""
        module, kernels = self._final_module.clone(), [self]
        others: list[Any] = []
        for caller in kernels:  # the list grows
            for callee in caller._linking_libraries:
                if callee not in (*kernels, *others):
                    (kernels if isinstance(callee, _KernelCode) else others).append(callee)
        for callee in kernels[1:]:
            module.link_in(callee._final_module, preserve=True)
        for callee in others:
            module.link_in(callee._get_module_for_linking(), preserve=True)
        _relink(module, llvm.Linkage.weak_odr, llvm.Linkage.linkonce_odr)  # dropped if unused
        return module


def _relink(module: Any, old: Any, new: Any) -> None:
    for function in module.functions:
        if function.linkage == old and not function.is_declaration:
            function.linkage = new


class _EntryCompiler(compiler.Compiler):
    code_class: type[_Code] = _EntryCode

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # a compiler makes many objects, and searching them for garbage is slow
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _KernelCompiler(_EntryCompiler):
    code_class = _KernelCode


# Keeping machine code on disk


class _Cache(caching.FunctionCache):
    """One file for each signature, named by all that the code depends on, with a checksum.

    Numba's own cache fails on an unwritable file, and may run a damaged one.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._function = function
        self._family = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        payload = _intact_contents(self._path(signature, context.codegen()))
        return None if payload is None else self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        payload = serialize.dumps(self._impl.reduce(result))
        path = self._path(signature, result.codegen)
        unfinished = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with suppress(OSError):  # as on a full disk: the next process compiles again
            for outdated in set(self._files("*")) - set(self._files(self._version)):
                outdated.unlink()
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.write_bytes(hashlib.sha256(payload).digest() + payload)
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)

    def holds_code(self) -> bool:
        return any(_intact_contents(path) for path in self._files(self._version))

    @cached_property
    def _version(self) -> str:
        return version_of(self._function)

    def _path(self, signature: Any, machine: Any) -> Path:
        variant = digest([signature, machine.magic_tuple()])
        return Path(self.cache_path, f"{self._family}.{self._version}.{variant}.nbc")

    def _files(self, version: str) -> Iterator[Path]:
        return Path(self.cache_path).glob(f"{self._family}.{version}.*.nbc")


def _intact_contents(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None
