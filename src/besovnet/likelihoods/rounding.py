"""Rounding that makes seeded draws the same in whatever units the data come.

A change of units disturbs the last digits of a standardised number, and a Markov chain would
amplify that into other draws.
"""

import numpy as np


def significant(values: np.ndarray) -> np.ndarray:
    """The values rounded to 32 bits, which is about ten significant digits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 2.0**32), exponents - 32)


def ten_digits(value: float) -> float:
    return float(f"{value:.10g}")
