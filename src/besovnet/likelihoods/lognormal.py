"""Positive amounts, fitted on the log scale: a stack of Gaussian noise and of log-F noise.

The networks describe log y, which gives the quantiles. Each draw's mean is then rescaled by
`smearing`, so that totals add up whatever the shape of the noise, and `recalibration` corrects its
upper tail.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods import log_f
from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.log_f import AmountDistribution, CentredLogF, LogF
from besovnet.likelihoods.rounding import significant, ten_digits
from besovnet.likelihoods.smearing import FirstGuess
from besovnet.model.observations import Observations, StandardRows

_LARGEST_LOG = 300.0  # so that squares stay finite
_LEAST_SPREAD = 1e-9  # Below this sd of log y, the values differ only by rounding.
_NORMAL = np.array(1e3)  # With this shape and tail, log-F noise has an excess kurtosis of 0.001.


@dataclass(frozen=True)
class LognormalSettings(GaussianSettings):
    spread: float = 1.0  # the sd of log y among the training rows
    is_cut: bool = False  # f is fitted by least squares, and the noise is fitted about it
    cap: float | None = None  # a limit on y, on the likelihood's scale


class Lognormal(Gaussian):
    """With y divided by its geometric mean, log y = spread (f + noise)."""

    settings: LognormalSettings

    kind = "lognormal"
    title = "lognormal"
    has_log_link = True
    has_one_sd = False
    link_cost = Likelihood.link_cost
    alternative = ""
    allows_stack = True

    @property
    def widest_agreement(self) -> float:
        return 1 / self.settings.spread

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        logs = np.log(data.y)
        center, spread, clip, normal, _ = super().standardisation(replace(data, y=logs), sd)
        limits = Limits.of((logs - center) / spread)
        cap = log_f.cap_of(data.y / np.exp(center), np.ones(len(data)))
        settings = LognormalSettings(**vars(normal), spread=ten_digits(spread), cap=cap)
        return Standardisation(0.0, float(np.exp(center)), clip, settings, limits)

    def rounded(self, data: StandardRows) -> StandardRows:
        return replace(super().rounded(data), y=significant(data.y))

    def guesses(self, data: StandardRows) -> np.ndarray:
        return np.log(data.y)[None] / self.settings.spread

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        return super().conditionals(parameters, replace(data, y=self.guesses(data)[0]), fitted, rng)

    def recorded(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Parameters:
        """In the stack, this is log-F noise whose sd does not vary."""
        own = parameters | {"shape": _NORMAL, "tail": _NORMAL}
        fitted = np.pad(fitted, [(0, 1), (0, 0)])
        return FlexibleLognormal(self.settings).recorded(own, data, fitted, rng)

    def describe(self, parameters: Parameters) -> str:
        sd = self.settings.spread * float(np.median(parameters["noise_scale"]))
        return (
            f"The noise is lognormal: two rows in three lie within a factor of {np.exp(sd):.3g} "
            "of their median."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        return Exponentiated(super().distribution(parameters, values, data), self.settings.spread)

    def expectations(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> np.ndarray:
        """Unlike a normal mean, a lognormal one depends on σ."""
        values = Values(outputs, parameters["noise_scale"][:, None])
        return self.distribution(parameters, values, data).expectations


class FlexibleLognormal(Lognormal):
    """log y = spread (f + noise), where the noise is log-F with mean 0, and g gives its sd."""

    kind = "flexible lognormal"
    title = "on the log scale, with any skew and tails"
    outputs, means = 2, 1
    link_cost = 3 * Likelihood.link_cost
    ranges: ClassVar = log_f.RANGES

    @property
    def members(self) -> tuple[str, ...]:
        """A constant y has no noise whose shape could be learned."""
        is_constant = self.settings.spread < _LEAST_SPREAD
        return (Lognormal.kind,) if is_constant else (Lognormal.kind, FlexibleLognormal.kind)

    @property
    def shared_noise(self) -> Likelihood:
        return FlexibleLognormal(replace(self.settings, kind=FlexibleLognormal.kind, is_cut=True))

    def guesses(self, data: StandardRows) -> np.ndarray:
        return np.pad(super().guesses(data), [(0, 1), (0, 0)])

    def start(self, data: StandardRows) -> Parameters:
        return log_f.start()

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        logs, cases, factors = self.guesses(data)[0], np.ones(len(data)), _factors(fitted[1], data)
        log_f.update(parameters, (logs - fitted[0]) / factors, cases, rng, CentredLogF)
        noise = CentredLogF.of(parameters, factors)

        def derivatives(f: np.ndarray) -> Derivatives:
            return noise.derivatives(logs - f)

        if self.settings.is_cut:
            yield 0, self._with_new_scale({}, logs, fitted[0], data.weights, rng)
        else:
            yield 0, Curved(lambda f: float(noise.log_density(logs - f).sum()), derivatives)
        errors = (logs - fitted[0]) * np.sqrt(data.weights)
        yield 1, log_f.conditional_of_sd(CentredLogF.of(parameters, 1.0), errors, cases)

    def recorded(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Parameters:
        noise, guess = self._model(parameters, fitted[0], fitted[1], data)
        cases = np.ones(len(data))
        masses = log_f.masses(noise, np.log(data.y) - self.settings.spread * fitted[0], cases)
        return parameters | {"masses": masses, "smearing": guess.smearing(data, cases, 0.0, rng)}

    def describe(self, parameters: Parameters) -> str:
        shape = log_f.on_amounts(parameters, self.settings.spread)
        return f"The amounts are fitted on the log scale. {shape}"

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        f, g = values.outputs[:, 0], values.outputs[:, 1]
        noise, guess = self._model(parameters, f, g, data)
        never, always = np.broadcast_to(-np.inf, f.shape), np.zeros(f.shape)
        modes, log_mean = self.settings.spread * f, guess.smeared(parameters["smearing"])
        return AmountDistribution(
            never,
            never,
            always,
            modes,
            noise,
            log_mean,
            parameters["masses"],
            self.settings.cap or np.inf,
        )

    def _model(
        self, parameters: Parameters, f: np.ndarray, g: np.ndarray, data: StandardRows
    ) -> tuple[LogF, FirstGuess]:
        """Each row's noise, and its mean, which is that of a row of average weight.

        A mean that followed the weight would be vast at a light row, and swamp the total.
        """
        spread = self.settings.spread
        usual = CentredLogF.of(parameters, spread * np.exp(log_f.log_factors(g)))
        noise = CentredLogF.of(parameters, spread * _factors(g, data))
        return noise, log_f.first_guess(usual, spread * f, g)


class LogScale(FlexibleLognormal):
    """The default for a real y, where the data have chosen the log scale. It is still a number."""

    kind = "auto on the log scale"
    title = "on the log scale, which was chosen from the data"

    def describe(self, parameters: Parameters) -> str:
        shape = log_f.on_amounts(parameters, self.settings.spread)
        return f"The values are fitted {self.title}. {shape}"


def _factors(g: np.ndarray, data: StandardRows) -> np.ndarray:
    """What multiplies σ at each row."""
    return np.exp(log_f.log_factors(g)) / np.sqrt(data.weights)


@dataclass(frozen=True, eq=False)
class Exponentiated(Distribution):
    logs: Distribution  # the distribution of log(y) / spread, which is normal in each draw
    spread: float
    factor: float = 1.0  # It multiplies the mean and the sd, and moves no quantile.

    @cached_property
    def means(self) -> np.ndarray:
        return self.factor * self._exp(self.logs.means + self.spread * self.logs.noise_sd**2 / 2)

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
