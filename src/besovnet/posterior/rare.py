"""Draws of a rare component of y, which counts the values that the networks do not account for.

mean of y at x  =  the networks' mean  +  rate(x) × the mean excess of a far value
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_LEAST_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Rare:
    """The rate is a draw's own, times exp(slopes · inputs), times a power of the row's `level`."""

    excesses: np.ndarray  # (sizes,): over the networks' mean, standardised, at an exposure of 1
    rates: np.ndarray  # (draws, sizes)
    reads: np.ndarray  # (terms,): positions of inputs
    slopes: np.ndarray  # (draws, terms)
    origin: float = 0.0
    unit: float = 1.0
    power: float = 0.0

    def select(self, draws: np.ndarray) -> Self:
        return replace(self, rates=self.rates[draws], slopes=self.slopes[draws])

    @property
    def shares(self) -> np.ndarray:
        return self.rates / self.rates.sum(axis=1, keepdims=True)

    def rate(self, read: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each draw's expected number of far values at each row, (draws, rows).

        `read` is the rows' inputs at `reads`, and `means` is the networks' at an exposure of 1.
        """
        tilts = np.exp(self.slopes @ read.clip(-1, 1).T)
        levels = level(means, self.origin, self.unit)
        return self.rates.sum(axis=1, keepdims=True) * tilts * levels**self.power

    @property
    def mean_excess(self) -> np.ndarray:
        """The mean excess of a far value, (draws, 1)."""
        return (self.shares @ self.excesses)[:, None]


def level(means: np.ndarray, origin: float, unit: float) -> np.ndarray:
    """The networks' means, measured from `origin` in steps of `unit`, and kept positive."""
    return np.maximum((means - origin) / unit, _LEAST_LEVEL)
