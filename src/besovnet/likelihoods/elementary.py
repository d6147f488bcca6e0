"""exp and log as plain arithmetic, so that a compiled loop over rows that calls them vectorises.

Both are within a few roundings of the true value.
"""

import math

import numpy as np

from besovnet._compile import vectorised

_LOG_2 = math.log(2)
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ARTANH_SERIES = tuple(1 / power for power in range(19, 0, -2))


@vectorised
def exp(x: float) -> float:
    """eˣ, with x clipped to ±700, as a power of 2 times a Taylor series."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / _LOG_2) + 0.5)
    rest, series = x - doublings * _LOG_2, 0.0
    for index in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[index]
    # Adding 2⁵² leaves a whole number in the lowest bits.
    exponent = np.float64(doublings + (2.0**_FRACTION_BITS + _EXPONENT_BIAS)).view(np.int64)
    return series * np.int64(exponent << _FRACTION_BITS).view(np.float64)


@vectorised
def log(x: float) -> float:
    """log x, for a finite x above 1e-307, from its binary exponent and the series of artanh."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> _FRACTION_BITS
    rest = np.int64(bits - (doublings << _FRACTION_BITS)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for index in range(len(_ARTANH_SERIES)):
        series = series * (ratio * ratio) + _ARTANH_SERIES[index]
    return 2 * ratio * series + np.int32(doublings) * _LOG_2
