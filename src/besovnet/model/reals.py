"""Numbers that may leave float64, and arithmetic on their logarithms."""

import math
from typing import Any, TypeAlias

import mpmath
import numpy as np

from besovnet.errors import InputError

# A float, or an `mpmath.mpf` where no float is large or small enough. mpmath has no type stubs.
Real: TypeAlias = Any


def real(value: object, name: str = "The value") -> Real:
    """`value` rounded to 53 bits: a float if it fits one with room to spare, else an mpf."""
    try:
        if isinstance(value, bool):
            raise TypeError
        with mpmath.workprec(53):
            number = mpmath.mpf(value.item() if isinstance(value, np.generic) else value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    if mpmath.isnormal(number) and not 1e-300 < abs(number) < 1e300:
        return number
    return float(number)


def positive(value: object, name: str, *, infinite: bool = False) -> Real:
    """`real(value)`, refused unless it is above 0."""
    number = real(value, name)
    if not number > 0 or (number == math.inf and not infinite):
        kind = "positive" if infinite else "positive and finite"
        raise InputError(f"{name} must be {kind}, not {value}.")
    return number


def to_json(value: Real) -> float | str:
    """A JSON number where one fits, else text that `real` reads back: "inf", "1.25e-483"."""
    number = real(value)
    if isinstance(number, float):
        return number if math.isfinite(number) else str(number)
    return str(mpmath.nstr(number, 18))


def float_log(value: Real) -> float:
    """The logarithm as a float, which holds it even where the value itself is out of range."""
    return float(mpmath.log(value))


def log_ratio(value: Real, unit: Real) -> np.ndarray:
    """log(value / unit) as a 0-d array. Dividing first keeps the digits that huge logs lose."""
    return np.array(float_log(mpmath.mpf(value) / unit))


def log_add(first: Real, second: Real) -> Real:
    """log(e^first + e^second). Never raises e to a huge power, on which mpmath would stall."""
    if mpmath.isnan(first) or mpmath.isnan(second):
        return mpmath.nan
    low, high = sorted((mpmath.mpf(first), mpmath.mpf(second)))
    if low == -math.inf or high == math.inf:
        return high
    return high + mpmath.log1p(safe_exp(low - high))


def safe_exp(value: Real) -> Real:
    """e^value as an mpf, taking anything below e^(-10¹⁸) for 0."""
    return mpmath.mpf(0) if value < -1e18 else mpmath.exp(value)


def log_complement(log_p: np.ndarray | float) -> np.ndarray:
    """log(1 - p) from log p, accurate at both ends."""
    log_p = np.minimum(log_p, 0.0)
    with np.errstate(divide="ignore"):
        return np.where(log_p > -math.log(2), np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))
