"""Poisson counts, whose mean is the exposure times exp(offset + f)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

_LARGEST_COUNT = 2.0**50
_SMALL_COUNTS = 32  # the CRPS sums over the counts below this one by one
_LARGEST_LOG = 60.0
_MARGIN = 0.2  # by how much f may pass the log of the highest training rate


def is_count(y: np.ndarray) -> np.ndarray:
    return (y >= 0) & (y <= _LARGEST_COUNT) & (y == np.floor(y))


@dataclass(frozen=True)
class CountSettings(LikelihoodSettings):
    offset: float = 0.0  # the log of the rate where f is 0


class Poisson(Likelihood):
    settings: CountSettings

    kind = "poisson"
    title = "Poisson"
    has_log_link = True
    alternative = 'family="negbin" (--family negbin)'

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        events, exposure = data.weights @ data.y + 0.5, data.weights @ data.exposures
        offset = ten_digits(np.log(events / exposure))
        top = max(float(np.log((data.y + 1) / data.exposures).max()) - offset, 0) + _MARGIN
        clip = 3 * top + float(np.log1p(events))
        settings = CountSettings(cls.kind, offset=offset)
        return Standardisation(0.0, 1.0, clip, settings, Limits(-clip, top))

    def guesses(self, data: StandardRows) -> np.ndarray:
        """The log of the observed count over the expected one, with ½ added to each."""
        expected = self._means(np.zeros(1), data)
        return np.log((data.y + 0.5) / (expected + 0.5))[None]

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        y, weights = data.y, data.weights

        def log_likelihood(f: np.ndarray) -> float:
            return float(np.sum(weights * (y * f - self._means(f, data))))

        def derivatives(f: np.ndarray) -> Derivatives:
            means = self._means(f, data)
            return weights * (y - means), weights * means

        yield 0, Curved(log_likelihood, derivatives)

    def describe(self, parameters: Parameters) -> str:
        return "The counts are taken as Poisson, with a variance equal to their mean."

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        return PoissonDistribution(self._means(values.outputs[:, 0], data))

    def _means(self, f: np.ndarray, data: StandardRows) -> np.ndarray:
        return data.exposures * np.exp(
            self.settings.offset + np.clip(f, -_LARGEST_LOG, _LARGEST_LOG)
        )


@dataclass(frozen=True, eq=False)
class PoissonDistribution(Distribution):
    rates: np.ndarray  # (draws, rows)

    @property
    def means(self) -> np.ndarray:
        return self.rates

    @property
    def noise_sd(self) -> np.ndarray:
        return np.sqrt(self.rates)

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        possible = is_count(y)
        return np.where(possible, self._log_probability(np.where(possible, y, 0)), -np.inf)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y >= 0, self._at_most(np.floor(np.maximum(y, 0)), slice(None)), 0.0)

    def quantile(self, probability: float) -> np.ndarray:
        """The least count whose cdf reaches the probability.

        The search starts from a gamma with the same moments, takes growing steps, and then bisects.
        """
        shape = (self.mean / self.sd) ** 2
        guess = special.gammaincinv(shape, probability) * self.mean / shape
        point = np.clip(np.nan_to_num(guess).round(), 0, _LARGEST_COUNT)
        low, high = np.full(len(point), -1.0), np.full(len(point), _LARGEST_COUNT + 1)
        rows, stride = np.arange(len(point)), 1.0
        while len(rows):
            total = self._at_most(point[rows], rows).cumsum(axis=0)[-1]
            enough = total >= probability * len(self.rates)
            high[rows[enough]], low[rows[~enough]] = point[rows[enough]], point[rows[~enough]]
            step = np.minimum(stride, (high[rows] - low[rows]) // 2)
            point[rows] += np.where(enough, -step, step)
            rows, stride = rows[step > 0], 3 * stride
        return high

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._crps_of_steps(_SMALL_COUNTS, y) + self._crps_above(_SMALL_COUNTS, y)

    def simulate(self, rng: Generator) -> np.ndarray:
        return rng.poisson(np.minimum(self.rates, _LARGEST_COUNT)).astype(float)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        return y * np.log(self.rates) - self.rates - special.gammaln(y + 1)

    def _at_most(self, counts: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        return special.gammaincc(counts + 1, self.rates[:, rows])
