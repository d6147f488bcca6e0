"""Checks on single arguments, for the estimators, the analyses and the command line alike.

Each check takes the parameter's name and its value. It returns the value as a plain Python object,
or raises an `InputError` that carries the name.
"""

import math
import os
import sys
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from besovnet.errors import InputError, parameter

_LONGEST_VALUE = 80  # characters of a refused value that a message shows


def refusal(name: str, wanted: str, value: Any) -> InputError:
    """The error which says that the parameter must be `wanted`, and not `value`."""
    shown = repr(value)
    if len(shown) > _LONGEST_VALUE:
        shown = shown[:_LONGEST_VALUE] + "..."
    return InputError(parameter(name) + " must be " + wanted + f", not {shown}.")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_one_of(value: Any, names: Collection[str]) -> bool:
    """Unlike `in`, this is safe for any value, such as an array."""
    return isinstance(value, str) and value in names


def one_of(name: str, value: Any, choices: Collection[str], remark: str = "") -> str:
    if not is_one_of(value, choices):
        raise refusal(name, alternatives([repr(choice) for choice in choices]) + remark, value)
    return value


def alternatives(words: Collection[str]) -> str:
    """The words as in "a, b or c"."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def whole_number(name: str, value: Any, *, least: int = 1, most: float = math.inf) -> int:
    if not (is_whole(value) and least <= value <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise refusal(name, f"a whole number {limits}", value)
    return int(value)


def positive(name: str, value: Any, *, infinite: bool = False) -> float:
    try:
        number = float(value) if is_number(value) else math.nan
    except OverflowError:  # A Python integer can be too large for a float.
        number = math.inf if value > 0 else -math.inf
    if not (number > 0 and (infinite or number < math.inf)):
        wanted = "a positive number or inf" if infinite else "a positive, finite number"
        raise refusal(name, wanted, value)
    return number


def probability(name: str, value: Any) -> float:
    if not (is_number(value) and 0 < value < 1):
        is_percentage = is_number(value) and 1 < value < 100
        example = float(value) / 100 if is_percentage else 0.95
        raise refusal(name, f"strictly between 0 and 1, such as {example:g}", value)
    return float(value)


def probabilities(name: str, values: Any) -> list[float]:
    """One probability or several, as a list."""
    is_sequence = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    listed = list(values) if is_sequence and not isinstance(values, str) else [values]
    if not listed:
        raise refusal(name, "at least one probability", values)
    return [probability(name, value) for value in listed]


def interval_ends(name: str, level: Any) -> list[float]:
    """The probabilities at the ends of the central interval of this level."""
    tail = max((1 - probability(name, level)) / 2, sys.float_info.epsilon / 2)
    return [tail, 1 - tail]


def cores(name: str, value: Any) -> int | None:
    if value is not None and not (is_whole(value) and value != 0):
        raise refusal(name, "a number of cores, or -1 for all of them", value)
    return None if value is None else int(value)


def file_path(name: str, path: Any) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise refusal(name, "the path of a file", path)
    return os.path.expanduser(path)
