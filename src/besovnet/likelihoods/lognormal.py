"""Positive amounts whose log has Gaussian noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.rounding import significant, ten_digits
from besovnet.model.observations import Observations, StandardRows

_LARGEST_LOG = 300.0  # so that squares stay finite


@dataclass(frozen=True)
class LognormalSettings(GaussianSettings):
    spread: float = 1.0  # the sd of log y among the training rows


class Lognormal(Gaussian):
    """With y divided by its geometric mean, log y = spread (f + noise)."""

    settings: LognormalSettings

    kind = "lognormal"
    title = "lognormal"
    has_log_link = True
    has_one_sd = False
    link_cost = Likelihood.link_cost
    alternative = 'family="gaussian" (--family gaussian), whose noise can take any shape'
    for_totals = (
        'A lognormal mean is right only if the log of y is normal. Use family="hurdle" (--family '
        "hurdle), which fits the mean directly, and needs no zeros."
    )
    allows_stack = True

    @property
    def widest_agreement(self) -> float:
        return 1 / self.settings.spread

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        logs = np.log(data.y)
        center, spread, clip, normal, _ = super().standardisation(replace(data, y=logs), sd)
        limits = Limits.of((logs - center) / spread)
        settings = LognormalSettings(**vars(normal), spread=ten_digits(spread))
        return Standardisation(0.0, float(np.exp(center)), clip, settings, limits)

    def rounded(self, data: StandardRows) -> StandardRows:
        return replace(super().rounded(data), y=significant(data.y))

    def guesses(self, data: StandardRows) -> np.ndarray:
        return np.log(data.y)[None] / self.settings.spread

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        return super().conditionals(parameters, replace(data, y=self.guesses(data)[0]), fitted, rng)

    def describe(self, parameters: Parameters) -> str:
        sd = self.settings.spread * float(np.median(parameters["noise_scale"]))
        return (
            f"The noise is lognormal: two rows in three lie within a factor of {np.exp(sd):.3g} "
            "of their median."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        return _Exponentiated(super().distribution(parameters, values, data), self.settings.spread)

    def expectations(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> np.ndarray:
        """Unlike a normal mean, a lognormal one depends on σ."""
        values = Values(outputs, parameters["noise_scale"][:, None])
        return self.distribution(parameters, values, data).expectations


@dataclass(frozen=True, eq=False)
class _Exponentiated(Distribution):
    logs: Distribution  # the distribution of log(y) / spread, which is normal in each draw
    spread: float

    @cached_property
    def means(self) -> np.ndarray:
        return self._exp(self.logs.means + self.spread * self.logs.noise_sd**2 / 2)

    @property
    def noise_sd(self) -> np.ndarray:
        variance = np.minimum((self.spread * self.logs.noise_sd) ** 2, _LARGEST_LOG / 4)
        return self.means * np.sqrt(np.expm1(variance))

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        logs = self._log(y)
        terms = self.logs.pointwise_log_density(logs) - self.spread * logs - np.log(self.spread)
        return np.where(y > 0, terms, -np.inf)

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return self.logs.pointwise_cdf(self._log(y))

    def quantile(self, probability: float) -> np.ndarray:
        return self._exp(self.logs.quantile(probability))

    def simulate(self, rng: Generator) -> np.ndarray:
        return self._exp(self.logs.simulate(rng))

    def _log(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, np.finfo(float).tiny)) / self.spread

    def _exp(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(self.spread * values, -_LARGEST_LOG, _LARGEST_LOG))
