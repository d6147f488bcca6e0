"""An amount that is exactly 0 or else positive. One network gives the chance, and one the amount.

At the typical exposure, the chance of a positive amount is p = sigmoid(odds + spread f), and the
mode of its log is offset + g. At t times that exposure the chance is 1 - (1 - p)^t, as for t
independent periods, and the amounts are scaled so that the overall mean is t times as large.

A stack weighs gamma amounts against log-F ones, whose tail can be heavy. Each draw's mean amount
is then rescaled so that totals add up, and its upper tail is corrected. See `amounts`.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import special

from besovnet.likelihoods import amounts, log_f
from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import Distribution, log_opposite
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.log_f import LogF
from besovnet.likelihoods.rounding import significant
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

SHAPE_SD = 2.0  # the prior sd of the log of the gamma's shape
_NO_TAIL = np.array(1e15)  # With this, log-F noise is gamma to within rounding.
_LARGEST_LOG = 60.0
_MARGIN, _LEAST_LIMIT = 0.2, 2.0  # the margin and the least reach of the `Limits` on a network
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


class HurdleDistribution(amounts.AmountDistribution):
    """The distribution of an amount that may be 0."""


class Hurdle(Likelihood):
    """The amounts are gamma, so the mode of their log is the log of their mean."""

    settings: HurdleSettings

    kind = "hurdle"
    title = "hurdle, with gamma amounts"
    outputs = 2
    has_log_link = True
    exported: ClassVar[tuple[str, ...]] = ("shape",)
    ranges: ClassVar = {"shape": (0, np.inf)}
    starts: ClassVar = {"shape": np.array(1.0)}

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
        settings = replace(HurdleSettings(kind, *figures), cap=amounts.cap_of(data.y, weights))
        return Standardisation(0.0, 1.0, clip, settings, limits)

    def guesses(self, data: StandardRows) -> np.ndarray:
        positive, zero = data.y > 0, np.zeros(len(data))
        log_zero, offsets = self._at_exposures(zero, data)
        ratios = data.y * np.exp(-(self._modes(zero) + offsets))
        of_chance = 4 * (positive + np.expm1(log_zero)) / self.settings.spread
        return np.array([of_chance, positive * 2 * (np.sqrt(ratios) - 0.9), zero][: self.outputs])

    def conditionals(self, state: State) -> Conditionals:
        data, fitted, spread = state.data, state.fitted, self.settings.spread
        positive, exposures = data.y > 0, data.exposures / self.settings.exposure
        cases, zeros = data.weights * positive, data.weights * ~positive
        logs = np.log(np.where(positive, data.y, 1))

        def parts(f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The log chance of a zero, and the log of each positive amount less its mode."""
            log_zero, offsets = self._at_exposures(f, data)
            return log_zero, (logs - (self._modes(g) + offsets)) * positive

        noise = self._new_noise(state, parts(fitted[0], fitted[1])[1], cases)

        def log_likelihood(f: np.ndarray, g: np.ndarray) -> float:
            log_zero, errors = parts(f, g)
            own = log_opposite(log_zero) + noise.log_density(errors)
            return float(np.sum(zeros * log_zero + cases * own))

        def derivatives_of_f(f: np.ndarray) -> Derivatives:
            log_zero, errors = parts(f, fitted[1])
            chance = special.expit(self._log_odds(f))
            # As f grows, the log chance of a zero falls, that of a positive amount rises, and the
            # mode of a positive amount's log moves. These are the three rates.
            falls = spread * exposures * chance
            rises = falls * np.exp(log_zero - log_opposite(log_zero))
            moves = spread * (1 - chance) - rises
            score, information = noise.derivatives(errors)
            information = data.weights * falls * rises + cases * information * moves**2
            return cases * (rises + moves * score) - zeros * falls, information + 1e-12

        def derivatives_of_g(g: np.ndarray) -> Derivatives:
            score, information = noise.derivatives(parts(fitted[0], g)[1])
            return cases * score, cases * information + 1e-12

        yield 0, Curved(lambda f: log_likelihood(f, fitted[1]), derivatives_of_f)
        yield 1, Curved(lambda g: log_likelihood(fitted[0], g), derivatives_of_g)
        if self.outputs > self.means:  # A third network gives the sd of log-F noise.
            errors = parts(fitted[0], fitted[1])[1]
            yield 2, log_f.conditional_of_sd(LogF.of(state.parameters, 1.0), errors, cases)

    def recorded(self, state: State) -> Parameters:
        parameters, positive = _as_log_f(state.parameters), state.data.y > 0
        if not positive.any():  # A cross-validation chain may see no amount.
            return amounts.START | parameters
        data = state.data[positive]
        own = self._amounts(parameters, state.fitted[:, positive], data)
        return parameters | own.corrections(data, data.weights, state.rng)

    def describe(self, drawn: Parameters) -> str:
        spread = float(np.median(drawn["shape"])) ** -0.5
        return (
            "The chance of a positive amount and its mean are fitted apart. Positive amounts are "
            f"taken as gamma, with an sd of {spread:.2g} times their mean."
        )

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        own = {name: drawn[name] for name in self.ranges}  # Gamma amounts alone get no corrections.
        return self._amounts(_as_log_f(own), values.outputs.swapaxes(0, 1), data)

    def _amounts(
        self, parameters: Parameters, outputs: np.ndarray, data: StandardRows
    ) -> HurdleDistribution:
        """The distribution under log-F noise. The first axis of `outputs` is of networks."""
        log_zero, offsets = self._at_exposures(outputs[0], data)
        logs = log_f.log_factors(outputs[2]) if len(outputs) > 2 else np.zeros(log_zero.shape)
        noise = LogF.of(parameters, np.exp(logs))
        guess = amounts.FirstGuess(self._modes(outputs[1]), noise.log_mean, logs, noise.sd, offsets)
        chances = log_zero, np.broadcast_to(-np.inf, log_zero.shape), log_opposite(log_zero)
        return HurdleDistribution(*chances, noise, guess, parameters, self.settings.cap)

    def _new_noise(self, state: State, errors: np.ndarray, cases: np.ndarray) -> LogF:
        """Draw the parameters, given each row's error and its cases of a positive amount."""
        count = float(cases.sum())
        closeness = float(cases @ (errors - np.exp(np.minimum(errors, 5 * _LARGEST_LOG))))

        def log_posterior(log_shape: float) -> float:
            shape, prior = math.exp(log_shape), -((log_shape / SHAPE_SD) ** 2) / 2
            return prior + (count * (shape * log_shape - math.lgamma(shape)) + shape * closeness)

        shape = slice_step_on_log(state.parameters["shape"], log_posterior, 15, state.rng)
        state.parameters["shape"] = np.array(shape)
        return LogF.of(_as_log_f(state.parameters), 1.0)

    def _at_exposures(self, f: np.ndarray, data: StandardRows) -> tuple[np.ndarray, np.ndarray]:
        """The log chance of a zero at each row's exposure, and what that adds to a log amount."""
        log_odds, exposures = self._log_odds(f), data.exposures / self.settings.exposure
        typical = special.log_expit(-log_odds)
        if np.all(exposures == 1):
            return typical, np.zeros(1)
        log_zero = exposures * typical
        return log_zero, np.log(exposures) + (log_odds + typical) - log_opposite(log_zero)

    def _modes(self, g: np.ndarray) -> np.ndarray:
        """The mode of the log of a positive amount, at the typical exposure."""
        return self.settings.offset + np.clip(g, -_LARGEST_LOG, _LARGEST_LOG)

    def _log_odds(self, f: np.ndarray) -> np.ndarray:
        return np.clip(self.settings.odds + self.settings.spread * f, -_LARGEST_LOG, _LARGEST_LOG)


class FlexibleHurdle(Hurdle):
    """The log of an amount has log-F noise, and a third network gives its sd."""

    kind = "flexible hurdle"
    title = "hurdle, with amounts of any skew and tails"
    members = (Hurdle.kind, kind)
    outputs, means = 3, 2
    exported = ()
    ranges: ClassVar = amounts.RANGES
    starts: ClassVar = amounts.START

    @property
    def shared_noise(self) -> Likelihood:
        return self

    def describe(self, drawn: Parameters) -> str:
        shape = amounts.describe(drawn, 1.0)
        return f"The positive amounts are fitted apart from their chance. {shape}"

    def _new_noise(self, state: State, errors: np.ndarray, cases: np.ndarray) -> LogF:
        factors, positive = np.exp(log_f.log_factors(state.fitted[2])), cases > 0
        log_f.update(state, (errors / factors)[positive], cases[positive])
        return LogF.of(state.parameters, factors)


def _as_log_f(parameters: Parameters) -> Parameters:
    """The parameters of log-F noise, from those of either gamma or log-F noise."""
    if "tail" in parameters:
        return parameters
    shape, tail = parameters["shape"], np.full_like(parameters["shape"], _NO_TAIL)
    return {"noise_scale": np.array(log_f.sd_of_log_f(shape, tail)), "shape": shape, "tail": tail}
