"""Cheap ways to pass a tuple of many arrays, or a random generator, to compiled functions.

They follow the "Low-level extension API" of Numba's manual.
"""

import hashlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numpy.random import Generator

Class = TypeVar("Class", bound=type)


def by_reference(cls: Class) -> Class:
    """Make compiled functions pass this named tuple as one pointer, and read its fields by name.

    Numba would otherwise pass seven or more words for each array in every call, which is slow to
    compile and to run.
    """
    extending.typeof_impl.register(cls)(lambda value, context: _Reference(value))
    return cls


class _Reference(types.Type):
    """Numba's type for a pointer to a named tuple."""

    def __init__(self, value: Any) -> None:
        self.cls = type(value)
        self.contents = types.NamedTuple(tuple(map(numba.typeof, value)), self.cls)
        # The name goes into the symbols of the machine code, so it must tell the types apart.
        digest = hashlib.sha256(self.contents.name.encode()).hexdigest()
        super().__init__(self.cls.__name__ + digest)

    @property
    def key(self) -> Any:
        return self.contents


@extending.register_model(_Reference)
class _Pointer(extending.models.PrimitiveModel):
    def __init__(self, models: Any, kind: _Reference) -> None:
        super().__init__(models, kind, models[kind.contents].get_value_type().as_pointer())

    def from_argument(self, builder: Any, pointer: Any) -> Any:
        pointer.add_attribute("noalias")  # Writing to an array never changes the tuple itself.
        return pointer


@extending.unbox(_Reference)
def _from_python(kind: _Reference, value: Any, context: Any) -> Any:
    contents = context.unbox(kind.contents, value)
    pointer = cgutils.alloca_once_value(context.builder, contents.value)
    return extending.NativeValue(pointer, contents.is_error, contents.cleanup)


@extending.infer_getattr
class _TypeOfField(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(kind.contents.fields, kind.contents, strict=True)).get(name)


@extending.lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, kind.contents.fields.index(name)))


def address_of(rng: Generator) -> int:
    """What an entry point takes in place of `rng`. The caller must keep `rng` alive meanwhile.

    Numba can take the generator itself, but that costs over 10 microseconds a call, and without
    reference counting it leaks memory.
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


generator_at = cast(Callable[[int], Generator], extending.intrinsic(_generator_at))
