"""Positive amounts, fitted on the log scale: a stack of Gaussian noise and of log-F noise.

The networks describe log y, which gives the quantiles. Each draw's mean is then rescaled so that
totals add up whatever the shape of the noise, and its upper tail is corrected. See `amounts`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from besovnet.likelihoods import amounts, log_f
from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.log_f import CentredLogF
from besovnet.likelihoods.rounding import significant, ten_digits
from besovnet.model.observations import Observations, StandardRows

_LARGEST_LOG = 300.0  # so that squares stay finite
_LEAST_SPREAD = 1e-9  # Below this sd of log y, the values differ only by rounding.
_NORMAL = np.array(1e3)  # With this shape and tail, log-F noise has an excess kurtosis of 0.001.


@dataclass(frozen=True)
class LognormalSettings(GaussianSettings):
    spread: float = 1.0  # the sd of log y among the training rows
    is_cut: bool = False  # f is fitted by least squares, and the noise is fitted about it
    cap: float | None = None  # a limit on y, on the likelihood's scale
    bend: float | None = None  # Above this f, y grows along a straight line. See `LogScale`.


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
        cap = amounts.cap_of(data.y / np.exp(center), np.ones(len(data)))
        settings = LognormalSettings(**vars(normal), spread=ten_digits(spread), cap=cap)
        return Standardisation(0.0, float(np.exp(center)), clip, settings, limits)

    def rounded(self, data: StandardRows) -> StandardRows:
        return replace(super().rounded(data), y=significant(data.y))

    def guesses(self, data: StandardRows) -> np.ndarray:
        logs = np.log(data.y) / self.settings.spread
        return np.array([logs, np.zeros(len(data))][: self.outputs])

    def conditionals(self, state: State) -> Conditionals:
        logs = replace(state.data, y=self.guesses(state.data)[0])
        return super().conditionals(state._replace(data=logs))

    def recorded(self, state: State) -> Parameters:
        """In the stack, Gaussian noise counts as log-F noise of a nearly normal shape."""
        parameters, data = {"shape": _NORMAL, "tail": _NORMAL} | state.parameters, state.data
        own = self._amounts(parameters, state.fitted, data)
        return parameters | own.corrections(data, np.ones(len(data)), state.rng)

    def describe(self, drawn: Parameters) -> str:
        sd = self.settings.spread * float(np.median(drawn["noise_scale"]))
        return (
            f"The noise is lognormal: two rows in three lie within a factor of {np.exp(sd):.3g} "
            "of their median."
        )

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        return Exponentiated(super().distribution(drawn, values, data), self.settings.spread)

    def _amounts(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> amounts.AmountDistribution:
        """The distribution under log-F noise. The first axis of `outputs` is of networks.

        A row's mean is that at an average weight, or a light row's would swamp the total.
        """
        spread, f = self.settings.spread, outputs[0]
        logs = log_f.log_factors(outputs[1]) if len(outputs) > 1 else np.zeros(f.shape)
        usual = CentredLogF.of(parameters, spread * np.exp(logs))
        noise = replace(usual, sd=usual.sd / np.sqrt(data.weights))
        guess = amounts.FirstGuess(spread * f, usual.log_mean, logs, usual.sd)
        never, always = np.broadcast_to(-np.inf, f.shape), np.zeros(f.shape)
        cap = self.settings.cap
        return amounts.AmountDistribution(never, never, always, noise, guess, parameters, cap)


class FlexibleLognormal(Lognormal):
    """log y = spread (f + noise), where the noise is log-F with mean 0, and g gives its sd."""

    kind = "flexible lognormal"
    title = "on the log scale, with any skew and tails"
    outputs, means = 2, 1
    link_cost = 3 * Likelihood.link_cost
    ranges: ClassVar = amounts.RANGES
    starts: ClassVar = amounts.START

    @property
    def members(self) -> tuple[str, ...]:
        """A constant y has no noise whose shape could be learned."""
        is_constant = self.settings.spread < _LEAST_SPREAD
        return (Lognormal.kind,) if is_constant else (Lognormal.kind, FlexibleLognormal.kind)

    @property
    def shared_noise(self) -> Likelihood:
        return FlexibleLognormal(replace(self.settings, kind=FlexibleLognormal.kind, is_cut=True))

    def conditionals(self, state: State) -> Conditionals:
        parameters, data, fitted, _ = state
        logs, cases, roots = self.guesses(data)[0], np.ones(len(data)), np.sqrt(data.weights)
        factors = np.exp(log_f.log_factors(fitted[1])) / roots  # what multiplies σ at each row
        log_f.update(state, (logs - fitted[0]) / factors, cases, CentredLogF)
        noise = CentredLogF.of(parameters, factors)

        def log_likelihood(f: np.ndarray) -> float:
            return float(noise.log_density(logs - f).sum())

        if self.settings.is_cut:
            yield from super().conditionals(state._replace(parameters={}))  # Its σ is not kept.
        else:
            yield 0, Curved(log_likelihood, lambda f: noise.derivatives(logs - f))
        errors = (logs - fitted[0]) * roots
        yield 1, log_f.conditional_of_sd(CentredLogF.of(parameters, 1.0), errors, cases)

    def describe(self, drawn: Parameters) -> str:
        shape = amounts.describe(drawn, self.settings.spread)
        return f"The values are fitted {self.title}. {shape}"

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        return self._amounts(drawn, values.outputs.swapaxes(0, 1), data)


class LogScale(FlexibleLognormal):
    """The default for a real y, where the data have chosen the log scale. It is still a number.

    They chose that scale within their own range, and nobody has said that growth compounds beyond
    it. So there a prediction leaves the exponential along its tangent.
    """

    kind = "auto on the log scale"
    title = "on the log scale, which was chosen from the data"

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        found = super().standardisation(data, sd)
        assert isinstance(found.settings, LognormalSettings)
        bend = found.limits and ten_digits(found.limits.high)
        return found._replace(settings=replace(found.settings, bend=bend))

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        outputs, spread = values.outputs.copy(), self.settings.spread
        beyond = np.maximum(outputs[:, 0] - (self.settings.bend or np.inf), 0)
        outputs[:, 0] += np.log1p(spread * beyond) / spread - beyond
        return super().distribution(drawn, values._replace(outputs=outputs), data)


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
