"""The predictive distribution of y at some rows: an equal mixture of one for each draw.

Every sum over the draws runs in the same order for every row, so that a row's result does not
depend, even in its last digit, on the rows beside it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

_CRPS_LEVELS, _MOST_STEPS = 40, 200


class Distribution(ABC):
    """A `pointwise` method returns (draws, rows). The others describe the mixture, as (rows,)."""

    @property
    @abstractmethod
    def means(self) -> np.ndarray:
        """Each draw's mean of y, (draws, rows). For classes, the probability of one of them."""

    @property
    @abstractmethod
    def noise_sd(self) -> np.ndarray:
        """Each draw's sd of y: (draws, rows), or (draws, 1) where it is the same at all rows."""

    @abstractmethod
    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        """The log density of y, or the log probability where y has a point mass."""

    @abstractmethod
    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        """The probability of a value of at most y."""

    @abstractmethod
    def quantile(self, probability: float) -> np.ndarray: ...

    @abstractmethod
    def simulate(self, rng: Generator) -> np.ndarray:
        """A new y from each draw, (draws, rows)."""

    @property
    def expectations(self) -> np.ndarray:
        """(draws, outcomes, rows): the mean of y, or the probability of every class."""
        return self.means[:, None]

    @cached_property
    def mean(self) -> np.ndarray:
        return average(self.means)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(average((self.means - self.mean) ** 2) + average(self.noise_sd**2))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return average(self.pointwise_cdf(y))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        terms = self.pointwise_log_density(y)
        peak = np.maximum(terms.max(axis=0), np.finfo(float).min)
        with np.errstate(divide="ignore"):
            return peak + np.log(average(np.exp(terms - peak)))

    def crps(self, y: np.ndarray) -> np.ndarray:
        """The continuous ranked probability score, ∫ (cdf(t) - [t ≥ y])² dt."""
        return self._crps_above(-np.inf, y)

    def _crps_above(self, start: float, y: np.ndarray) -> np.ndarray:
        """The part of the CRPS from t = `start` upwards.

        It is twice the quantile loss, integrated over the levels by Gaussian quadrature.
        """
        total = np.zeros(len(y))
        for level, weight in zip(*special.roots_sh_legendre(_CRPS_LEVELS), strict=True):
            error = np.maximum(y, start) - np.maximum(self.quantile(level), start)
            total += 2 * weight * error * (level - (error < 0))
        return total


def average(values: np.ndarray) -> np.ndarray:
    """The mean over the draws, (draws, ...) -> (...)."""
    if values[0].size == 1:  # NumPy would add up a lone column in another order
        return np.cumsum(values, axis=0)[-1] / len(values)
    return np.ascontiguousarray(values).sum(axis=0) / len(values)


def solve(
    gap: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tolerance: np.ndarray | float,
    stride: float = np.inf,
) -> np.ndarray:
    """Each row's quantile, by Newton's method inside a bracket that is narrowed in place.

    `gap(points, rows)` gives the cdf's relative error and the slope of that error. A step that
    would leave the bracket, or that has not shrunk, is replaced by bisection. No step is longer
    than `stride`, which doubles each time.
    """
    point, rows, last_step = np.clip(start, low, high), np.flatnonzero(low < high), 2 * (high - low)
    tolerances = np.broadcast_to(tolerance, point.shape)
    for _ in range(_MOST_STEPS):
        if not len(rows):
            break
        error, slope = gap(here := point[rows], rows)
        below, above = np.where(error < 0, [here, high[rows]], [low[rows], here])
        with np.errstate(all="ignore"):
            step = -error / slope
        is_newton = (below <= here + step) & (here + step <= above)
        is_newton &= np.abs(step) <= 0.75 * last_step[rows]
        step = np.where(is_newton, step, (below + above) / 2 - here).clip(-stride, stride)
        step[np.abs(error) <= 1e-13] = 0.0  # The cdf can be flat between two modes.
        point[rows], low[rows], high[rows], last_step[rows] = here + step, below, above, abs(step)
        # After a Newton step the error is of the order of the step's square.
        is_close = np.abs(step) <= np.where(is_newton, 1.0, 1e-3) * tolerances[rows]
        rows, stride = rows[~is_close & (point[rows] != here)], 2 * stride
    return point


def log_opposite(log_chance: np.ndarray) -> np.ndarray:
    """log(1 - p) from log p. It stays finite where p is 1."""
    return np.log(np.maximum(-np.expm1(log_chance), 1e-300))
