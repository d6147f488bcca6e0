"""Poisson and negative binomial counts, whose mean is the exposure times exp(offset + f)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.model.specification import LikelihoodSettings

_LARGEST_COUNT, _MOST_SIZE = 2.0**50, 1e9
_SMALL_COUNTS = 32  # The CRPS sums the counts below this one by one.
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
        return Standardisation(0.0, 1.0, clip, CountSettings(cls.kind, offset), Limits(-clip, top))

    def guesses(self, data: StandardRows) -> np.ndarray:
        """The log of the observed count over the expected one, with ½ added to each."""
        expected = self._means(np.zeros(1), data)
        return np.log((data.y + 0.5) / (expected + 0.5))[None]

    def conditionals(self, state: State) -> Conditionals:
        data, y, weights = state.data, state.data.y, state.data.weights

        def log_likelihood(f: np.ndarray) -> float:
            return float(np.sum(weights * (y * f - self._means(f, data))))

        def derivatives(f: np.ndarray) -> Derivatives:
            means = self._means(f, data)
            return weights * (y - means), weights * means

        yield 0, Curved(log_likelihood, derivatives)

    def describe(self, drawn: Parameters) -> str:
        return "The counts are taken as Poisson, with a variance equal to their mean."

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        return PoissonDistribution(self._means(values.outputs[:, 0], data))

    def _means(self, f: np.ndarray, data: StandardRows) -> np.ndarray:
        log_rates = self.settings.offset + np.clip(f, -_LARGEST_LOG, _LARGEST_LOG)
        return data.exposures * np.exp(log_rates)


class NegativeBinomial(Poisson):
    """Poisson counts whose rate has a gamma factor, so the variance is mean + mean² / size.

    The factor's sd, 1 / √size, is exponential a priori.
    """

    kind = "negbin"
    title = "negative binomial"
    alternative = ""
    exported = ("size",)
    ranges: ClassVar = {"size": (0, np.inf)}
    starts: ClassVar = {"size": np.array(1.0)}

    def conditionals(self, state: State) -> Conditionals:
        parameters, data, fitted, rng = state
        y, weights, means = data.y, data.weights, self._means(fitted[0], data)
        counts, position = np.unique(y, return_inverse=True)
        repeats = np.bincount(position, weights)

        def mean_and_size_terms(size: float, means: np.ndarray) -> float:
            return -float(np.sum(weights * (y + size) * np.log1p(means / size)))

        def log_posterior(log_size: float) -> float:
            size = math.exp(log_size)
            prior = -log_size / 2 - 1 / math.sqrt(size)
            return prior + repeats @ log_rising(size, counts) + mean_and_size_terms(size, means)

        size = slice_step_on_log(parameters["size"], log_posterior, math.log(_MOST_SIZE), rng)
        parameters["size"] = np.array(size)

        def log_likelihood(f: np.ndarray) -> float:
            # With f in place of the clipped log means, this would grow without bound.
            means = self._means(f, data)
            return float(np.sum(weights * y * np.log(means))) + mean_and_size_terms(size, means)

        def derivatives(f: np.ndarray) -> Derivatives:
            means = self._means(f, data)
            share = size / (size + means)
            information = weights * (y + size) * share * means / (size + means)
            return weights * (y - means) * share, information

        yield 0, Curved(log_likelihood, derivatives)

    def recorded(self, state: State) -> Parameters:
        """A tail that is heavier than the model's makes the total less certain than it says.

        So each draw's level gets the part of the sandwich variance that the model's variance lacks.
        Like the smearing of amounts, that is an estimate beside the posterior.
        """
        parameters, data, fitted, rng = state
        means = self._means(fitted[0], data)
        lacking = data.weights @ ((data.y - means) ** 2 - means * (1 + means / parameters["size"]))
        sd = math.sqrt(math.log1p(max(lacking, 0) / (data.weights @ (means + data.y) / 2) ** 2))
        return parameters | {"level": np.array(sd * (rng.standard_normal() - sd / 2))}

    def describe(self, drawn: Parameters) -> str:
        low, middle, high = draw_quantiles(1 / drawn["size"], [0.025, 0.5, 0.975])
        return (
            f"The counts' dispersion is {middle:.2g} (95% interval {low:.2g} to {high:.2g}): their "
            "variance is the mean, as for Poisson counts, plus that times the mean squared."
        )

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        rates = self._means(values.outputs[:, 0], data)
        return _NegativeBinomialDistribution(rates, drawn["size"][:, None])


def log_rising(size: float | np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log Γ(size + count) / (Γ(size) size^count). At a large size it uses Stirling's series."""
    total = size + counts
    series = (total - 0.5) * np.log1p(counts / size) - counts - counts / total / size / 12
    direct = special.gammaln(total) - special.gammaln(size) - counts * np.log(size)
    return np.where(size > 1e3, series, direct)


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
            enough = average(self._at_most(point[rows], rows)) >= probability
            high[rows[enough]], low[rows[~enough]] = point[rows[enough]], point[rows[~enough]]
            step = np.minimum(stride, (high[rows] - low[rows]) // 2)
            point[rows] += np.where(enough, -step, step)
            rows, stride = rows[step > 0], 3 * stride
        return high

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Small counts are summed one by one, since quadrature would blur their jumps."""
        total = np.maximum(-y, 0)
        for count in range(_SMALL_COUNTS):
            cdf, below = self.cdf(np.full(len(y), float(count))), np.clip(y - count, 0, 1)
            total = total + below * cdf**2 + (1 - below) * (1 - cdf) ** 2
        return total + self._crps_above(_SMALL_COUNTS, y)

    def simulate(self, rng: Generator) -> np.ndarray:
        return rng.poisson(np.minimum(self.rates, _LARGEST_COUNT)).astype(float)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        return y * np.log(self.rates) - self.rates - special.gammaln(y + 1)

    def _at_most(self, counts: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        return special.gammaincc(counts + 1, self.rates[:, rows])


@dataclass(frozen=True, eq=False)
class _NegativeBinomialDistribution(PoissonDistribution):
    size: np.ndarray  # (draws, 1)

    @property
    def noise_sd(self) -> np.ndarray:
        return np.sqrt(self.rates * (1 + self.rates / self.size))

    def simulate(self, rng: Generator) -> np.ndarray:
        return PoissonDistribution(rng.gamma(self.size, self.rates / self.size)).simulate(rng)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        counts, position = np.unique(y, return_inverse=True)
        constant = (log_rising(self.size, counts) - special.gammaln(counts + 1))[:, position]
        excess = np.log1p(self.rates / self.size)
        return constant + y * np.log(self.rates) - (y + self.size) * excess

    def _at_most(self, counts: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        return special.betainc(self.size, counts + 1, self.size / (self.size + self.rates[:, rows]))
