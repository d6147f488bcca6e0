"""An amount that is exactly 0 or else positive. One network gives the chance, and one the amount.

At the typical exposure, the chance of a positive amount is p = sigmoid(odds + spread f), and the
mode of its log is offset + g. At t times that exposure the chance is 1 - (1 - p)^t, as for t
independent periods, and the amounts are scaled so that the overall mean is t times as large.

A stack weighs gamma amounts against log-F ones, whose tail can be heavy. Each draw's mean amount
is then rescaled by `smearing`, so that totals add up whatever the shape of the amounts, and
`recalibration` corrects their upper tail.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods import log_f
from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import log_opposite
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.log_f import AmountDistribution, LogF
from besovnet.likelihoods.recalibration import MODEL_MASSES
from besovnet.likelihoods.rounding import significant
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

SHAPE_SD = 2.0  # the prior sd of the log of the gamma's shape
_NO_TAIL = np.array(1e15)  # With this, log-F noise is gamma to within rounding.
_LARGEST_LOG = 60.0
_MARGIN, _LEAST_LIMIT = 0.2, 2.0
# Fewer positive amounts than this cannot bound the sd and the tail of log-F noise, whose mean can
# then be astronomical. They are taken as gamma.
_FEWEST_FOR_LOG_F = 10


@dataclass(frozen=True)
class HurdleSettings(LikelihoodSettings):
    offset: float  # the mode of the log of a positive amount where g is 0
    odds: float  # the log odds of a positive amount where f is 0
    exposure: float  # the typical exposure, at which those two hold
    spread: float = 2.0  # multiplies f, since log odds range further than the log of a mean does
    cap: float | None = None  # a limit on the amounts


class Hurdle(Likelihood):
    """The amounts are gamma, so the mode of their log is the log of their mean."""

    settings: HurdleSettings

    kind = "hurdle"
    title = "hurdle, with gamma amounts"
    outputs = 2
    has_log_link = True
    exported: ClassVar[tuple[str, ...]] = ("shape",)
    ranges: ClassVar = {"shape": (0, np.inf)}

    @property
    def widest_agreement(self) -> float:
        return 1 / self.settings.spread

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        weights, positive = data.weights, data.y > 0
        exposure = float(np.average(data.exposures, weights=weights))
        chance = (weights @ positive + 0.5) / (weights.sum() + 1)
        offset = math.log(np.average(data.y, weights=weights) / chance)
        logs = np.log(data.y[positive]) - offset
        limits = Limits(min(logs.min(), -_LEAST_LIMIT), max(logs.max() + _MARGIN, _LEAST_LIMIT))
        figures = significant(np.array([offset, special.logit(chance), exposure])).tolist()
        clip = 3 * max(-limits.low, limits.high)
        kind = cls.kind if weights @ positive >= _FEWEST_FOR_LOG_F else Hurdle.kind
        settings = replace(HurdleSettings(kind, *figures), cap=log_f.cap_of(data.y, weights))
        return Standardisation(0.0, 1.0, clip, settings, limits)

    def guesses(self, data: StandardRows) -> np.ndarray:
        positive, zero = data.y > 0, np.zeros(len(data))
        log_zero, log_mean = self._parts(zero, zero, data)
        ratios = data.y * np.exp(-log_mean)
        errors = positive + np.expm1(log_zero)
        return np.array([4 * errors / self.settings.spread, positive * 2 * (np.sqrt(ratios) - 0.9)])

    def start(self, data: StandardRows) -> Parameters:
        return {"shape": np.array(1.0)}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        positive, spread = data.y > 0, self.settings.spread
        amounts, zeros = data.weights * positive, data.weights * ~positive
        logs, exposures = np.log(np.where(positive, data.y, 1)), self._relative_exposures(data)
        noise = self._with_new_noise(parameters, self._errors(fitted, data), amounts, fitted, rng)

        def log_likelihood(f: np.ndarray, g: np.ndarray) -> float:
            log_zero, modes = self._parts(f, g, data)
            own = log_opposite(log_zero) + noise.log_density((logs - modes) * positive)
            return float(np.sum(zeros * log_zero + amounts * own))

        def derivatives_of_f(f: np.ndarray) -> Derivatives:
            log_zero, modes = self._parts(f, fitted[1], data)
            chance = special.expit(self._log_odds(f))
            # As f grows, the log chance of a zero falls, that of a positive amount rises, and the
            # mode of a positive amount's log moves. These are the three rates.
            falls = spread * exposures * chance
            rises = falls * np.exp(log_zero - log_opposite(log_zero))
            moves = spread * (1 - chance) - rises
            score, information = noise.derivatives((logs - modes) * positive)
            information = data.weights * falls * rises + amounts * information * moves**2
            return amounts * (rises + moves * score) - zeros * falls, information + 1e-12

        def derivatives_of_g(g: np.ndarray) -> Derivatives:
            modes = self._parts(fitted[0], g, data)[1]
            score, information = noise.derivatives((logs - modes) * positive)
            return amounts * score, amounts * information + 1e-12

        yield 0, Curved(lambda f: log_likelihood(f, fitted[1]), derivatives_of_f)
        yield 1, Curved(lambda g: log_likelihood(fitted[0], g), derivatives_of_g)

    def recorded(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Parameters:
        """In the stack, this is log-F noise whose sd does not vary."""
        own, fitted = _as_log_f(parameters["shape"]), np.pad(fitted, [(0, 1), (0, 0)])
        return FlexibleHurdle(self.settings).recorded(own, data, fitted, rng)

    def describe(self, parameters: Parameters) -> str:
        spread = float(np.median(parameters["shape"])) ** -0.5
        return (
            "The chance of a positive amount and its mean are fitted apart. Positive amounts are "
            f"taken as gamma, with an sd of {spread:.2g} times their mean."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> HurdleDistribution:
        log_zero, modes = self._parts(values.outputs[:, 0], values.outputs[:, 1], data)
        noise = LogF.of(_as_log_f(parameters["shape"]), 1.0)
        return self._distribution(
            log_zero, modes, noise, modes, np.tile(MODEL_MASSES, (len(modes), 1))
        )

    def _distribution(
        self,
        log_zero: np.ndarray,
        modes: np.ndarray,
        noise: LogF,
        log_mean: np.ndarray,
        masses: np.ndarray,
    ) -> HurdleDistribution:
        chances = log_zero, np.broadcast_to(-np.inf, log_zero.shape), log_opposite(log_zero)
        return HurdleDistribution(
            *chances, modes, noise, log_mean, masses, self.settings.cap or np.inf
        )

    def _with_new_noise(
        self,
        parameters: Parameters,
        errors: np.ndarray,
        cases: np.ndarray,
        fitted: np.ndarray,
        rng: Generator,
    ) -> LogF:
        """Draw the parameters, given each row's error and its cases of a positive amount."""
        count = float(cases.sum())
        closeness = float(cases @ (errors - np.exp(np.minimum(errors, 5 * _LARGEST_LOG))))

        def log_posterior(log_shape: float) -> float:
            shape, prior = math.exp(log_shape), -((log_shape / SHAPE_SD) ** 2) / 2
            return prior + (count * (shape * log_shape - math.lgamma(shape)) + shape * closeness)

        shape = slice_step_on_log(parameters["shape"], log_posterior, 15, rng)
        parameters["shape"] = np.array(shape)
        return LogF.of(_as_log_f(parameters["shape"]), 1.0)

    def _errors(self, fitted: np.ndarray, data: StandardRows) -> np.ndarray:
        """The log of each positive amount less its mode, and 0 for the other rows."""
        modes, positive = self._parts(fitted[0], fitted[1], data)[1], data.y > 0
        return (np.log(np.where(positive, data.y, 1)) - modes) * positive

    def _parts(
        self, f: np.ndarray, g: np.ndarray, data: StandardRows
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log of the chance of a zero, and the mode of the log of a positive amount."""
        log_odds, exposures = self._log_odds(f), self._relative_exposures(data)
        typical, modes = special.log_expit(-log_odds), self._typical_modes(g)
        if np.any(exposures != 1):
            modes += np.log(exposures) + (log_odds + typical) - log_opposite(exposures * typical)
        return exposures * typical, modes

    def _typical_modes(self, g: np.ndarray) -> np.ndarray:
        return self.settings.offset + np.clip(g, -_LARGEST_LOG, _LARGEST_LOG)

    def _log_odds(self, f: np.ndarray) -> np.ndarray:
        return np.clip(self.settings.odds + self.settings.spread * f, -_LARGEST_LOG, _LARGEST_LOG)

    def _relative_exposures(self, data: StandardRows) -> np.ndarray:
        return data.exposures / self.settings.exposure


class FlexibleHurdle(Hurdle):
    """The log of an amount has log-F noise, and a third network gives its sd."""

    kind = "flexible hurdle"
    title = "hurdle, with amounts of any skew and tails"
    members = (Hurdle.kind, kind)
    outputs, means = 3, 2
    exported = ()
    ranges: ClassVar = log_f.RANGES

    @property
    def shared_noise(self) -> Likelihood:
        return self

    def guesses(self, data: StandardRows) -> np.ndarray:
        return np.pad(super().guesses(data), [(0, 1), (0, 0)])

    def start(self, data: StandardRows) -> Parameters:
        return log_f.start()

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        yield from super().conditionals(parameters, data, fitted, rng)
        cases = data.weights * (data.y > 0)
        yield (
            2,
            log_f.conditional_of_sd(LogF.of(parameters, 1.0), self._errors(fitted, data), cases),
        )

    def recorded(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Parameters:
        if not (positive := data.y > 0).any():  # A cross-validation chain may see no amount.
            return log_f.start() | parameters
        data, (f, g, h) = data[positive], fitted[:, positive]
        typical, modes, noise = (
            self._typical_modes(g),
            self._parts(f, g, data)[1],
            _noise(parameters, h),
        )
        guess = log_f.first_guess(noise, typical, h)
        return parameters | {
            "masses": log_f.masses(noise, np.log(data.y) - modes, data.weights),
            "smearing": guess.smearing(data, data.weights, modes - typical, rng),
        }

    def describe(self, parameters: Parameters) -> str:
        shape = log_f.on_amounts(parameters, 1.0)
        return f"The positive amounts are fitted apart from their chance. {shape}"

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> HurdleDistribution:
        f, g, h = values.outputs.swapaxes(0, 1)
        (log_zero, modes), noise = self._parts(f, g, data), _noise(parameters, h)
        typical = self._typical_modes(g)
        log_mean = log_f.first_guess(noise, typical, h).smeared(parameters["smearing"])
        return self._distribution(
            log_zero, modes, noise, log_mean + (modes - typical), parameters["masses"]
        )

    def _with_new_noise(
        self,
        parameters: Parameters,
        errors: np.ndarray,
        cases: np.ndarray,
        fitted: np.ndarray,
        rng: Generator,
    ) -> LogF:
        factors, positive = np.exp(log_f.log_factors(fitted[2])), cases > 0
        log_f.update(parameters, (errors / factors)[positive], cases[positive], rng)
        return LogF.of(parameters, factors)


class HurdleDistribution(AmountDistribution):
    """The distribution of an amount that may be 0."""


def _noise(parameters: Parameters, h: np.ndarray) -> LogF:
    return LogF.of(parameters, np.exp(log_f.log_factors(h)))


def _as_log_f(shape: np.ndarray) -> Parameters:
    """The parameters with which log-F noise is the log of a gamma variable of this shape."""
    tail = np.full_like(shape, _NO_TAIL)
    return {"noise_scale": np.array(log_f.sd_of_log_f(shape, tail)), "shape": shape, "tail": tail}
