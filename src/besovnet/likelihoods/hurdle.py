"""An amount that is exactly 0 or else gamma. One network gives the chance, and one the mean.

At the typical exposure, the chance of a positive amount is p = sigmoid(odds + spread f) and its
mean is m = exp(offset + g). At t times that exposure the chance is 1 - (1 - p)^t, as for t
independent periods, and the overall mean is t p m. The gamma likelihood fits the mean directly,
whatever the shape of the amounts, so the predictions add up to about the observed total.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step_on_log
from besovnet.likelihoods.distribution import log_opposite
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.point_masses import Rows, WithPointMasses
from besovnet.likelihoods.rounding import significant
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

SHAPE_SD = 2.0  # the prior sd of the log of the gamma's shape
_LARGEST_LOG = 60.0
_MARGIN, _LEAST_LIMIT = 0.2, 2.0


@dataclass(frozen=True)
class HurdleSettings(LikelihoodSettings):
    offset: float  # the log of the mean of a positive amount where g is 0
    odds: float  # the log odds of a positive amount where f is 0
    exposure: float  # the typical exposure, at which those two hold
    spread: float = 2.0  # multiplies f, since log odds range further than the log of a mean does


class Hurdle(Likelihood):
    settings: HurdleSettings

    kind = "hurdle"
    title = "hurdle, with gamma amounts"
    outputs = 2
    has_log_link = True
    exported = ("shape",)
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
        return Standardisation(0.0, 1.0, clip, HurdleSettings(cls.kind, *figures), limits)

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

        def log_ratios(log_mean: np.ndarray) -> np.ndarray:
            return np.minimum(logs - log_mean, 5 * _LARGEST_LOG) * positive

        ratios, count = log_ratios(self._parts(fitted[0], fitted[1], data)[1]), float(amounts.sum())
        closeness = float(np.sum(amounts * (ratios - np.exp(ratios))))

        def log_posterior(log_shape: float) -> float:
            shape, prior = math.exp(log_shape), -((log_shape / SHAPE_SD) ** 2) / 2
            return prior + (count * (shape * log_shape - math.lgamma(shape)) + shape * closeness)

        shape = slice_step_on_log(parameters["shape"], log_posterior, 15, rng)
        parameters["shape"] = np.array(shape)

        def log_likelihood(f: np.ndarray, g: np.ndarray) -> float:
            log_zero, log_mean = self._parts(f, g, data)
            ratios = log_ratios(log_mean)
            own = log_opposite(log_zero) + shape * (ratios - np.exp(ratios))
            return float(np.sum(zeros * log_zero + amounts * own))

        def derivatives_of_f(f: np.ndarray) -> Derivatives:
            log_zero, log_mean = self._parts(f, fitted[1], data)
            chance = special.expit(self._log_odds(f))
            # As f grows, the log chance of a zero falls, that of a positive amount rises, and the
            # log of a positive amount's mean moves. These are the three rates.
            falls = spread * exposures * chance
            rises = falls * np.exp(log_zero - log_opposite(log_zero))
            moves = spread * (1 - chance) - rises
            score = amounts * (rises + shape * moves * np.expm1(log_ratios(log_mean)))
            information = data.weights * falls * rises + amounts * shape * moves**2
            return score - zeros * falls, information + 1e-12

        def derivatives_of_g(g: np.ndarray) -> Derivatives:
            ratios = np.exp(log_ratios(self._parts(fitted[0], g, data)[1]))
            return shape * amounts * (ratios - 1), shape * amounts * ratios + 1e-12

        yield 0, Curved(lambda f: log_likelihood(f, fitted[1]), derivatives_of_f)
        yield 1, Curved(lambda g: log_likelihood(fitted[0], g), derivatives_of_g)

    def describe(self, parameters: Parameters) -> str:
        spread = float(np.median(parameters["shape"])) ** -0.5
        return (
            "The chance of a positive amount and its mean are fitted apart. Positive amounts are "
            f"taken as gamma, with an sd of {spread:.2g} times their mean."
        )

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> HurdleDistribution:
        log_zero, log_mean = self._parts(values.outputs[:, 0], values.outputs[:, 1], data)
        never, shape = np.broadcast_to(-np.inf, log_zero.shape), parameters["shape"][:, None]
        return HurdleDistribution(log_zero, never, log_opposite(log_zero), log_mean, shape)

    def _parts(
        self, f: np.ndarray, g: np.ndarray, data: StandardRows
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the chance of a zero, and of the mean of a positive amount."""
        log_odds, exposures = self._log_odds(f), self._relative_exposures(data)
        typical = special.log_expit(-log_odds)
        log_mean = self.settings.offset + np.clip(g, -_LARGEST_LOG, _LARGEST_LOG)
        if np.any(exposures != 1):
            log_mean += np.log(exposures) + (log_odds + typical) - log_opposite(exposures * typical)
        return exposures * typical, log_mean

    def _log_odds(self, f: np.ndarray) -> np.ndarray:
        return np.clip(self.settings.odds + self.settings.spread * f, -_LARGEST_LOG, _LARGEST_LOG)

    def _relative_exposures(self, data: StandardRows) -> np.ndarray:
        return data.exposures / self.settings.exposure


@dataclass(frozen=True, eq=False)
class HurdleDistribution(WithPointMasses):
    log_mean: np.ndarray  # the log of the mean of a positive amount
    shape: np.ndarray  # (draws, 1)

    @cached_property
    def inner_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(self.log_mean), np.exp(np.minimum(2 * self.log_mean, 700)) / self.shape

    def _z_of(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def _y_of(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(z), z

    def _log_density(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        scaled = np.minimum(z - self.log_mean[:, rows] + np.log(self.shape), 700)
        return self.shape * scaled - np.exp(scaled) - special.gammaln(self.shape)

    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        with np.errstate(over="ignore"):
            return special.gammainc(self.shape, y * self.shape * np.exp(-self.log_mean[:, rows]))

    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        shape = self.shape[draws]
        return special.gammaincinv(shape, levels) / shape * np.exp(self.log_mean[draws])
