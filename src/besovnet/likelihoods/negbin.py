"""Negative binomial counts: Poisson counts whose rate has a gamma factor of its own."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Parameters, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.poisson import Poisson, PoissonDistribution
from besovnet.model.observations import StandardRows
from besovnet.model.quantiles import draw_quantiles

_MOST_SIZE = 1e9


class NegativeBinomial(Poisson):
    """The variance is mean + mean² / size. The factor's sd, 1 / √size, is exponential a priori."""

    kind = "negbin"
    title = "negative binomial"
    alternative = ""
    exported = ("size",)
    ranges: ClassVar = {"size": (0, np.inf)}

    def start(self, data: StandardRows) -> Parameters:
        return {"size": np.array(1.0)}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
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

    def recorded(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Parameters:
        """A tail that is heavier than the model's makes the total less certain than it says.

        So each draw's level gets the part of the sandwich variance that the model's variance lacks.
        Like the smearing of amounts, that is an estimate beside the posterior.
        """
        means = self._means(fitted[0], data)
        lacking = data.weights @ ((data.y - means) ** 2 - means * (1 + means / parameters["size"]))
        sd = math.sqrt(math.log1p(max(lacking, 0) / (data.weights @ (means + data.y) / 2) ** 2))
        return parameters | {"level": np.array(sd * (rng.standard_normal() - sd / 2))}

    def describe(self, parameters: Parameters) -> str:
        low, middle, high = draw_quantiles(1 / parameters["size"], [0.025, 0.5, 0.975])
        return (
            f"The counts' dispersion is {middle:.2g} (95% interval {low:.2g} to {high:.2g}): their "
            "variance is the mean, as for Poisson counts, plus that times the mean squared."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        return _Distribution(self._means(values.outputs[:, 0], data), parameters["size"][:, None])


def log_rising(size: float | np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log Γ(size + count) / (Γ(size) size^count). At a large size it uses Stirling's series."""
    total = size + counts
    series = (total - 0.5) * np.log1p(counts / size) - counts - counts / total / size / 12
    direct = special.gammaln(total) - special.gammaln(size) - counts * np.log(size)
    return np.where(size > 1e3, series, direct)


@dataclass(frozen=True, eq=False)
class _Distribution(PoissonDistribution):
    size: np.ndarray  # (draws, 1)

    @property
    def noise_sd(self) -> np.ndarray:
        return np.sqrt(self.rates * (1 + self.rates / self.size))

    def simulate(self, rng: Generator) -> np.ndarray:
        return PoissonDistribution(rng.gamma(self.size, self.rates / self.size)).simulate(rng)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        counts, position = np.unique(y, return_inverse=True)
        constant = (log_rising(self.size, counts) - special.gammaln(counts + 1))[:, position]
        return (
            constant + y * np.log(self.rates) - (y + self.size) * np.log1p(self.rates / self.size)
        )

    def _at_most(self, counts: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        return special.betainc(self.size, counts + 1, self.size / (self.size + self.rates[:, rows]))
