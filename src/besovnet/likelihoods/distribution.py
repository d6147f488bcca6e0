"""The predictive distribution of y at some rows: an equal mixture of one for each draw.

Every sum over the draws runs in the same order for every row, so that a row's result does not
depend, even in its last digit, on the rows beside it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

Rows = slice | np.ndarray
ALL = slice(None)
_FARTHEST, _TOLERANCE = 700.0, 1e-9  # on the scale of z
_STARTING_DRAWS = 12  # the draws whose own quantiles start the search for the mixture's
_SAMPLE = 400  # the size of the sample that stands for a row's distribution in its CRPS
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
    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray: ...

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


@dataclass(frozen=True, eq=False)
class WithPointMasses(Distribution):
    """Point masses at 0 and at 1, and a continuous part. The arrays are (draws, rows).

    A subclass gives the continuous part. It maps y to an unbounded scale z, such as the log or the
    logit, on which quantiles are found.
    """

    log_zero: np.ndarray  # the log of the chance that y is 0
    log_one: np.ndarray  # the log of the chance that it is 1, the upper end of a share
    log_inner: np.ndarray  # the log of the chance that it comes from the continuous part

    @property
    @abstractmethod
    def inner_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The continuous part's mean and variance."""

    @abstractmethod
    def _z_of(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _y_of(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """y as a function of z, and the log of its derivative."""

    @abstractmethod
    def _log_density(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        """The continuous part's log density of z, at some of the rows."""

    @abstractmethod
    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        """The continuous part's cdf at some of the rows."""

    @abstractmethod
    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        """The continuous part's quantiles under some of the draws."""

    @property
    def means(self) -> np.ndarray:
        return np.exp(self.log_one) + np.exp(self.log_inner) * self.inner_moments[0]

    @property
    def noise_sd(self) -> np.ndarray:
        (inner, variance), means = self.inner_moments, self.means
        ends = np.exp(self.log_zero) * means**2 + np.exp(self.log_one) * (1 - means) ** 2
        return np.sqrt(ends + np.exp(self.log_inner) * (variance + (inner - means) ** 2))

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self._z_of(y)
        safe = np.where(np.isfinite(z), z, 0.0)
        inner = self.log_inner + self._log_density(safe, ALL) - self._y_of(safe)[1]
        cases = [np.isfinite(z), y == 0, y == 1]
        return np.select(cases, [inner, self.log_zero, self.log_one], -np.inf)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        inner = np.exp(self.log_inner) * self._cdf(np.maximum(y, 0), ALL)
        return (y >= 0) * (np.exp(self.log_zero) + inner) + (y >= 1) * np.exp(self.log_one)

    def quantile(self, probability: float) -> np.ndarray:
        shares = np.exp(self.log_inner)
        wanted, whole = probability - average(np.exp(self.log_zero)), average(shares)
        levels = np.clip(wanted / np.maximum(whole, 1e-300), 1e-12, 1 - 1e-12)
        few = slice(None, None, math.ceil(len(shares) / _STARTING_DRAWS))
        start = average(self._z_of(self._inverse_cdf(levels[None], few).clip(1e-300)))

        def gap(z: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cdf = average(shares[:, rows] * self._cdf(self._y_of(z)[0], rows))
            density = average(shares[:, rows] * np.exp(self._log_density(z, rows)))
            return cdf / wanted[rows] - 1, density / wanted[rows]

        is_one = (wanted >= whole) & (average(np.exp(self.log_one)) > 0)
        reach = _FARTHEST * ((wanted > 0) & ~is_one)  # 0 where a point mass is the answer
        z = solve(gap, start, -reach, reach, _TOLERANCE, stride=1.0)
        return np.select([wanted <= 0, is_one], [0.0, 1.0], self._y_of(z)[0])

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Use a stratified sample of the mixture, since solving for its quantiles is slow."""
        levels = (np.arange(_SAMPLE)[:, None] + 0.5) / _SAMPLE
        draws = np.random.default_rng(0).permutation(_SAMPLE) * len(self.log_zero) // _SAMPLE
        errors = y - np.sort(self._own_quantiles(levels, draws), axis=0)
        return 2 * average(np.maximum(levels * errors, (levels - 1) * errors))

    def simulate(self, rng: Generator) -> np.ndarray:
        return self._own_quantiles(rng.random(self.log_zero.shape), ALL)

    def _own_quantiles(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        inner = (levels - np.exp(self.log_zero[draws])) / (np.exp(self.log_inner[draws]) + 1e-300)
        values = self._inverse_cdf(np.clip(inner, 0, 1 - 1e-16), draws)
        return np.where(levels > 1 - np.exp(self.log_one[draws]), 1.0, values)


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
