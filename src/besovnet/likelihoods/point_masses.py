"""A law with a heap at each end of its range, and a continuous part between them."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.distribution import Distribution, average

Rows = slice | np.ndarray
ALL = slice(None)
_FARTHEST, _TOLERANCE, _MOST_STEPS = 700.0, 1e-9, 80
_SAMPLE = 400  # points that stand for a row's law, in its CRPS


@dataclass(frozen=True, eq=False)
class WithPointMasses(Distribution):
    """The arrays are (draws, rows). A subclass gives the continuous part, on an unbounded scale."""

    log_zero: np.ndarray  # the log of the chance that y is 0
    log_one: np.ndarray  # ... that it is 1, as the upper end of a share
    log_inner: np.ndarray  # ... and that it is neither

    @property
    @abstractmethod
    def inner_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The continuous part's mean and variance."""

    @abstractmethod
    def _free(self, y: np.ndarray) -> np.ndarray:
        """y on the unbounded scale."""

    @abstractmethod
    def _bound(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reverse, and the log of its derivative."""

    @abstractmethod
    def _log_density(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        """Of the continuous part, on that scale."""

    @abstractmethod
    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray: ...

    @abstractmethod
    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray: ...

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
            z = self._free(y)
        safe = np.where(np.isfinite(z), z, 0.0)
        inner = self.log_inner + self._log_density(safe, ALL) - self._bound(safe)[1]
        cases = [np.isfinite(z), y == 0, y == 1]
        return np.select(cases, [inner, self.log_zero, self.log_one], -np.inf)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        inner = np.exp(self.log_inner) * self._cdf(np.maximum(y, 0), ALL)
        return (y >= 0) * (np.exp(self.log_zero) + inner) + (y >= 1) * np.exp(self.log_one)

    def quantile(self, probability: float) -> np.ndarray:
        """By Newton's method, within a bracket that halves whenever a step would leave it."""
        shares = np.exp(self.log_inner)
        wanted, whole = probability - average(np.exp(self.log_zero)), average(shares)
        z = np.clip(self._free(average(self.inner_moments[0])), -_FARTHEST, _FARTHEST)
        low, high = np.full(len(z), -_FARTHEST), np.full(len(z), _FARTHEST)
        rows = np.flatnonzero((wanted > 0) & (wanted < whole))
        for step in range(_MOST_STEPS):
            if not len(rows):
                break
            at, own = z[rows], shares[:, rows]
            gap = average(own * self._cdf(self._bound(at)[0], rows)) - wanted[rows]
            slope = average(own * np.exp(self._log_density(at, rows)))
            low[rows], high[rows] = np.where(gap < 0, [at, high[rows]], [low[rows], at])
            new = at - np.clip(gap / (slope + 1e-300), -(2.0**step), 2.0**step)
            is_inside = (low[rows] <= new) & (new <= high[rows])
            z[rows] = np.where(is_inside, new, (low[rows] + high[rows]) / 2)
            rows = rows[np.abs(z[rows] - at) > _TOLERANCE]
        is_one = (wanted >= whole) & (average(np.exp(self.log_one)) > 0)
        return np.select([wanted <= 0, is_one], [0.0, 1.0], self._bound(z)[0])

    def crps(self, y: np.ndarray) -> np.ndarray:
        """From evenly spread quantiles of the draws, since solving for the mixture's is slow."""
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
