"""A digest of all that an entry point's machine code depends on, to name it by on disk.

Numba's own cache watches only the function's file, so it would miss an edit to a kernel or a
constant elsewhere.
"""

from __future__ import annotations

import hashlib
import inspect
import pickle
import re
import sys
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def remember(function: Any) -> None:
    """Read the source of a function and of what it names, while that is still what was imported."""
    for used in (function, *_uses(function)):
        _own_digest(used, function)


def version_of(function: Any) -> str:
    """To be taken at the first call, when the kernels further down each file have been defined."""
    found, waiting = {}, [function]
    while waiting:
        if id(used := waiting.pop()) not in found:
            found[id(used)] = _own_digest(used, function)
            waiting += _uses(used) if _is_ours(used, function) else ()
    libraries = [sys.modules[name].__version__ for name in ("numba", "llvmlite", "numpy")]
    return digest([*_SETTINGS, *libraries, *found.values()])


def _uses(thing: Any) -> list[Any]:
    """The kernels, classes, modules and constants that a function or a class names."""
    if isinstance(thing, ModuleType):
        return []
    names = re.findall(r"\w+", str([*inspect.get_annotations(thing).values()]))
    found, namespaces = [], [vars(sys.modules[thing.__module__])]
    if inspect.isfunction(thing):
        names += _names_in(thing.__code__)
        found += [thing.__defaults__, *(cell.cell_contents for cell in thing.__closure__ or ())]
    for namespace in namespaces:  # the list grows, to reach a name such as `state.TILE`
        for value in (namespace[name] for name in names if name in namespace):
            found.append(getattr(value, "py_func", value))
            is_our_module = isinstance(value, ModuleType) and _is_ours(value, thing)
            if is_our_module and not any(vars(value) is other for other in namespaces):
                namespaces.append(vars(value))
    return found


def _names_in(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for constant in inner for name in _names_in(constant))]


def _home(thing: Any) -> ModuleType | None:
    is_defined = inspect.isfunction(thing) or inspect.isclass(thing) or inspect.ismodule(thing)
    return inspect.getmodule(thing) if is_defined else None


def _is_ours(thing: Any, function: Any) -> bool:
    """Whether `thing` is a function, class or module from the same package as `function`."""
    home = _home(thing)
    return home is not None and home.__name__.split(".")[0] == function.__module__.split(".")[0]


def _own_digest(thing: Any, function: Any) -> str:
    """Of the file that defines it, or for a constant of its value, which Numba compiles in."""
    if _is_ours(thing, function):
        return _file_digest(inspect.getfile(thing))
    if callable(thing) or isinstance(thing, ModuleType):
        return ""
    return digest(pickle.dumps(thing))


@cache
def _file_digest(path: str) -> str:
    return digest(Path(path).read_bytes())


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


_SETTINGS = [_file_digest(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))]
