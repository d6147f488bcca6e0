"""A distribution with point masses at 0 and at 1, and a continuous part beside them."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.distribution import Distribution, average

Rows = slice | np.ndarray
ALL = slice(None)
_FARTHEST, _TOLERANCE, _MOST_STEPS = 700.0, 1e-9, 80
_SAMPLE = 400  # the size of the sample that stands for a row's distribution in its CRPS


@dataclass(frozen=True, eq=False)
class WithPointMasses(Distribution):
    """The arrays are (draws, rows).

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
    def _z_of(self, y: np.ndarray) -> np.ndarray:
        """z as a function of y."""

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
        """Use Newton's method, and bisect wherever its step would leave the bracket."""
        shares = np.exp(self.log_inner)
        wanted, whole = probability - average(np.exp(self.log_zero)), average(shares)
        z = np.clip(self._start(wanted / np.maximum(whole, 1e-300)), -_FARTHEST, _FARTHEST)
        low, high = np.full(len(z), -_FARTHEST), np.full(len(z), _FARTHEST)
        rows = np.flatnonzero((wanted > 0) & (wanted < whole))
        for step in range(_MOST_STEPS):
            if not len(rows):
                break
            at, own = z[rows], shares[:, rows]
            gap = average(own * self._cdf(self._y_of(at)[0], rows)) - wanted[rows]
            slope = average(own * np.exp(self._log_density(at, rows)))
            low[rows], high[rows] = np.where(gap < 0, [at, high[rows]], [low[rows], at])
            new = at - np.clip(gap / (slope + 1e-300), -(2.0**step), 2.0**step)
            is_inside = (low[rows] <= new) & (new <= high[rows])
            z[rows] = np.where(is_inside, new, (low[rows] + high[rows]) / 2)
            rows = rows[np.abs(z[rows] - at) > _TOLERANCE]
        is_one = (wanted >= whole) & (average(np.exp(self.log_one)) > 0)
        return np.select([wanted <= 0, is_one], [0.0, 1.0], self._y_of(z)[0])

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Use a stratified sample of the mixture, since solving for its quantiles is slow."""
        levels = (np.arange(_SAMPLE)[:, None] + 0.5) / _SAMPLE
        draws = np.random.default_rng(0).permutation(_SAMPLE) * len(self.log_zero) // _SAMPLE
        errors = y - np.sort(self._own_quantiles(levels, draws), axis=0)
        return 2 * average(np.maximum(levels * errors, (levels - 1) * errors))

    def simulate(self, rng: Generator) -> np.ndarray:
        return self._own_quantiles(rng.random(self.log_zero.shape), ALL)

    def _start(self, levels: np.ndarray) -> np.ndarray:
        """Where the search for these quantiles of the continuous part begins, as z."""
        return self._z_of(average(self.inner_moments[0]))

    def _own_quantiles(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        inner = (levels - np.exp(self.log_zero[draws])) / (np.exp(self.log_inner[draws]) + 1e-300)
        values = self._inverse_cdf(np.clip(inner, 0, 1 - 1e-16), draws)
        return np.where(levels > 1 - np.exp(self.log_one[draws]), 1.0, values)
