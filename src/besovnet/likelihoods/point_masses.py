"""A distribution with point masses at 0 and at 1, and a continuous part beside them."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.distribution import Distribution, average, solve

Rows = slice | np.ndarray
ALL = slice(None)
_FARTHEST, _TOLERANCE = 700.0, 1e-9  # on the scale of z
_STARTING_DRAWS = 12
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
        """The search starts from a few draws' own quantiles, which lie close to the mixture's."""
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
