"""A predictive distribution in which y is now and then far from its usual values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.distribution import Distribution, average

# A new excess is a known one times a lognormal factor with mean 1. A few values cannot show the
# factor's spread, and this one puts 95% of them between a third and 2.4 times the known one.
_LOG_SD = 0.5
_MOST_CHANCE = 0.5  # Above this rate of far values, the excesses grow and not their chance.
_MOST_STEPS, _TOLERANCE = 200, 1e-8


@dataclass(frozen=True, eq=False)
class WithRareValues(Distribution):
    """With a small chance y is its usual mean plus an excess, and otherwise it follows `usual`."""

    usual: Distribution
    rates: np.ndarray  # (draws, rows): the expected number of far values
    excesses: np.ndarray  # (sizes,), at an exposure of 1
    shares: np.ndarray  # (draws, sizes): how the rate is divided among them
    exposures: np.ndarray  # (rows,)
    is_count: bool  # A far count is rounded to a whole number.

    @cached_property
    def chances(self) -> np.ndarray:
        return self.rates * np.minimum(_MOST_CHANCE / self.rates.max(axis=0), 1)

    @property
    def means(self) -> np.ndarray:
        added = self.rates * (self.shares @ self.excesses)[:, None] * self.exposures
        return self.usual.means + added

    @property
    def noise_sd(self) -> np.ndarray:
        """The excesses are divided by the largest, so that their squares cannot overflow."""
        largest = np.abs(self.excesses).max()
        first, second = (self.shares @ (self.excesses[:, None] / largest) ** k for k in (1, 2))
        far = np.sqrt(self.chances * (np.exp(_LOG_SD**2) * second - self.chances * first**2))
        usual = np.sqrt(1 - self.chances) * self.usual.noise_sd
        return np.hypot(usual, largest * self._factors * far)

    @property
    def sd(self) -> np.ndarray:
        parts = np.hypot(self.means - self.mean, self.noise_sd)
        return np.hypot.reduce(parts, axis=0) / np.sqrt(len(parts))

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        if self.is_count:
            far = self._mixed(self._far_cdfs(y) - self._far_cdfs(y - 1)) * (y == np.floor(y))
        else:
            distances = np.maximum(np.abs(y - self.usual.mean), 1e-300)
            far = self._mixed(np.exp(-(self._scores(y) ** 2) / 2))
            far /= distances * _LOG_SD * np.sqrt(2 * np.pi)
        usual = np.log1p(-self.chances) + self.usual.pointwise_log_density(y)
        with np.errstate(divide="ignore"):
            return np.logaddexp(usual, np.log(self.chances * np.maximum(far, 0)))

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        far = self._mixed(self._far_cdfs(y))
        return (1 - self.chances) * self.usual.pointwise_cdf(y) + self.chances * far

    def cdf(self, y: np.ndarray) -> np.ndarray:
        usual = average((1 - self.chances) * self.usual.pointwise_cdf(y))
        return sum(self._mean_chances * self._far_cdfs(y), usual)

    def quantile(self, probability: float) -> np.ndarray:
        """Narrow a bracket by the Illinois form of false position.

        Every fourth step bisects on the scale of asinh, since a bracket can span many powers of 10.
        """
        low, high = self._bracket(probability)
        below, above = self.cdf(low) - probability, self.cdf(high) - probability
        high, rose = np.where(below >= 0, low, high), np.zeros(len(low), bool)
        tolerance = 0.0 if self.is_count else _TOLERANCE * min(probability, 1 - probability)
        for step in range(_MOST_STEPS):
            is_open = high - low > (1 if self.is_count else 1e-12 * np.abs(high))
            if not is_open.any():
                break
            point = low + (high - low) * np.clip(below / np.minimum(below - above, -1e-200), 0, 1)
            if step % 4 == 3:
                point = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
            if self.is_count:
                point = np.clip(np.round(point), low + 1, high - 1)
            gap = self.cdf(point) - probability
            rises, falls = is_open & (gap < tolerance), is_open & (gap >= -tolerance)
            damping, rose = np.where((rises == rose) & (step > 0), 0.5, 1), rises
            low, below = np.where(rises, [point, gap], [low, damping * below])
            high, above = np.where(falls, [point, gap], [high, damping * above])
        return high

    def simulate(self, rng: Generator) -> np.ndarray:
        shape = self.rates.shape
        chosen = np.array([rng.choice(self.excesses, shape[1], p=each) for each in self.shares])
        factors = self._factors * rng.lognormal(-(_LOG_SD**2) / 2, _LOG_SD, shape)
        far = self.usual.mean + chosen * factors
        far = np.round(far) if self.is_count else far
        return np.where(rng.random(shape) < self.chances, far, self.usual.simulate(rng))

    @cached_property
    def _factors(self) -> np.ndarray:
        """What multiplies the excesses at each row."""
        return self.exposures * np.maximum(self.rates.max(axis=0) / _MOST_CHANCE, 1)

    def _scores(self, y: np.ndarray) -> np.ndarray:
        """The normal score of the factor that turns each excess into y's, or else -inf."""
        ratios = (y - self.usual.mean) / (self.excesses[:, None] * self._factors)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(ratios, 0)) / _LOG_SD + _LOG_SD / 2

    @cached_property
    def _mean_chances(self) -> np.ndarray:
        """The chance of each excess, averaged over the draws, (sizes, rows)."""
        return np.array([average(self.chances * each[:, None]) for each in self.shares.T])

    def _mixed(self, values: np.ndarray) -> np.ndarray:
        """Each draw's mean of values that are (sizes, rows)."""
        # A matrix product would round a row's result differently beside other rows.
        return sum(map(np.outer, self.shares.T, values), np.zeros(1))

    def _far_cdfs(self, y: np.ndarray) -> np.ndarray:
        scores = self._scores(np.floor(y) + 0.5 if self.is_count else y)
        return special.ndtr(np.sign(self.excesses)[:, None] * scores)

    def _bracket(self, probability: float) -> tuple[np.ndarray, np.ndarray]:
        """A mixture's quantile lies between those of its parts.

        It also lies between the usual quantiles at the levels that would apply if all the far
        values were below it, or all above it.
        """
        scores = special.ndtri(probability) * np.sign(self.excesses) - _LOG_SD / 2
        far = self.usual.mean + np.outer(self.excesses * np.exp(_LOG_SD * scores), self._factors)
        far = np.round(far) if self.is_count else far
        # Each row's chance is rounded up to a power of 4, so that many rows share the usual levels.
        bounds = 4 ** np.ceil(np.log2(self.chances.max(axis=0) + 1e-3) / 2)
        bounds = np.minimum(bounds, _MOST_CHANCE)
        ends = np.empty((2, len(bounds)))
        for most in np.unique(bounds).tolist():
            levels = (probability - most) / (1 - most), probability / (1 - most)
            low, high = (self.usual.quantile(p if 0 < p < 1 else probability) for p in levels)
            low = low if levels[0] > 0 else np.minimum(low, far.min(axis=0))
            high = high if levels[1] < 1 else np.maximum(high, far.max(axis=0))
            np.copyto(ends, [low, high], where=bounds == most)
        return ends[0], ends[1]
