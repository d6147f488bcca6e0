"""The predictive distribution of y at some rows: an equal mixture of one for each draw.

Every sum over the draws runs in the same order for every row, so that a row's result does not
depend, even in its last digit, on the rows beside it.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

_CRPS_LEVELS = 40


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

    def _crps_of_steps(self, steps: int, y: np.ndarray) -> np.ndarray:
        """The part below t = `steps` for whole numbers, whose jumps quadrature would blur."""
        total = np.maximum(-y, 0)
        for step in range(steps):
            cdf, below = self.cdf(np.full(len(y), float(step))), np.clip(y - step, 0, 1)
            total = total + below * cdf**2 + (1 - below) * (1 - cdf) ** 2
        return total


def average(values: np.ndarray) -> np.ndarray:
    """The mean over the draws, (draws, ...) -> (...)."""
    if values[0].size == 1:  # NumPy would add up a lone column in another order
        return np.cumsum(values, axis=0)[-1] / len(values)
    return np.ascontiguousarray(values).sum(axis=0) / len(values)


def log_opposite(log_chance: np.ndarray) -> np.ndarray:
    """log(1 - p) from log p. It stays finite where p is 1."""
    return np.log(np.maximum(-np.expm1(log_chance), 1e-300))
