"""Reads the theorem's arguments as exact numbers, and computes and prints at high precision."""

import math
from collections.abc import Callable
from dataclasses import is_dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeVar

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.reals import Real, to_json

Number = int | float | str | Fraction

# The most digits that n may have. T has twice as many, and Python prints at most 4,300.
MAX_DIGITS = 2000

# A decorator that runs a function at 60 digits, and then restores mpmath's precision.
_F = TypeVar("_F")
precise: Callable[[_F], _F] = mpmath.workdps(60)


def fraction(value: Number, name: str) -> Fraction:
    """The exact value of a number as it is written: 0.1 is one tenth, and "1/3" is one third."""
    if type(value) in (int, Fraction):
        return Fraction(value)
    try:
        top, slash, bottom = str(value).partition("/")
        parts = Decimal(top), Decimal(bottom if slash else 1)
        if all(abs(part.adjusted()) <= MAX_DIGITS for part in parts):
            return Fraction(parts[0]) / Fraction(parts[1])
    except (ArithmeticError, ValueError):
        raise InputError(f"{name} must be a finite number, not {value!r}.") from None
    raise InputError(f"{name} must have an exponent within ±{MAX_DIGITS}, not {value}.")


def whole(value: Number, name: str, least: int) -> int:
    """`value` as an integer. "1e26" and 1e26 both mean exactly 10²⁶."""
    number = fraction(value, name)
    if number.denominator != 1 or number < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value}.")
    return int(number)


def reciprocal(value: Number, name: str) -> Fraction:
    """1/p for an index 0 < p ≤ ∞."""
    if str(value).strip().lower() in ("inf", "+inf", "infinity", "∞"):
        return Fraction(0)
    try:
        number = fraction(value, name)
    except InputError:
        raise InputError(f"{name} must be a positive number or inf, not {value!r}.") from None
    if number <= 0:
        raise InputError(f"The theorem needs 0 < {name} ≤ ∞, but {name} = {value}.")
    return 1 / number


def as_mpf(value: Fraction) -> Real:
    return mpmath.mpf(value.numerator) / value.denominator


def ceil_power(base: int, exponent: Fraction) -> tuple[int, bool]:
    """⌈base^exponent⌉ for 0 < exponent < 1, and whether the power is itself an integer."""
    guard_bits = 64
    while True:
        with mpmath.workprec(base.bit_length() + 2 * guard_bits):
            if exponent.denominator < base.bit_length():
                root = int(mpmath.nint(mpmath.power(base, 1 / mpmath.mpf(exponent.denominator))))
                if root**exponent.denominator == base:
                    return root**exponent.numerator, True
            power = mpmath.power(base, as_mpf(exponent))
            if abs(power - mpmath.nint(power)) > mpmath.ldexp(1, -guard_bits):
                return int(mpmath.ceil(power)), False
        guard_bits *= 4  # The power is irrational, so enough bits will tell it from an integer.


def plain(value: Any) -> Any:
    """`value` as strict JSON. A number outside float64 becomes text, and NaN becomes null."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, int | str | None):
        return value
    number = to_json(value)
    return None if number == "nan" else number


def show(value: Real, digits: int = 4) -> str:
    """A number of any magnitude, formatted for a message."""
    if isinstance(value, int) and abs(value) < 10**24:
        return f"{value:,}"
    number = as_mpf(value) if isinstance(value, Fraction) else mpmath.mpf(value)
    if mpmath.isnan(number):
        return "unknown"
    if abs(number) == math.inf:
        return "∞" if number > 0 else "−∞"
    if number == 0 or 1e-300 < abs(number) < 1e300:
        return f"{float(number):.{digits}g}"
    return str(mpmath.nstr(number, digits))
