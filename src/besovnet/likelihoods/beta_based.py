"""What the beta and the beta-binomial likelihoods share: a beta distribution whose mean follows f.

The mean is p = sigmoid(offset + f). The precision, which is the sum of the two shape parameters, is
proportional to [p (1 - p)] ** -power. A power of 0 gives the usual beta regression. A power of 1
gives a constant spread in the log odds, which for small shares is a constant relative error. The
power is learned. The precision's prior is on 4 p (1 - p) times it, so it suits any rate.

These likelihoods match the means of log y and log (1 - y), so where y is not truly beta they can
miss the mean of y itself by far. A kept draw's mean is therefore calibrated, as `_calibration`
describes. That is an approximation, and it never feeds back into the chain.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from besovnet.likelihoods.base import Likelihood, Parameters, State
from besovnet.likelihoods.conditionals import Curved, slice_step
from besovnet.model.observations import StandardRows
from besovnet.model.specification import LikelihoodSettings

POWER = (0.0, 0.7)  # the mean and sd of its normal prior, which is centred on the usual model
_LARGEST_LOGIT = 30.0
_LARGEST_LOG = 25.0  # of 4 p (1 - p) times the precision
_NEWTON_STEPS, _LONGEST_STEP = 6, 2.0
_NUDGE = 0.01  # in f, for the slope of the score


@dataclass(frozen=True)
class LogitSettings(LikelihoodSettings):
    offset: float  # the log odds of the mean where f is 0


class BetaBased(Likelihood):
    settings: LogitSettings

    precision_name: ClassVar[str]  # of the parameter that holds the precision where f is 0
    has_log_link = False
    ranges: ClassVar = {"power": (-np.inf, np.inf), "calibration": (-np.inf, np.inf)}
    implied: ClassVar = {"power": np.array(0.0), "calibration": np.zeros(2)}

    @abstractmethod
    def _conditional(self, parameters: Parameters, data: StandardRows) -> Curved:
        """The likelihood, without any point masses, as a function of f."""

    @abstractmethod
    def _worth(self, parameters: Parameters, data: StandardRows, f: np.ndarray) -> np.ndarray:
        """How many independent trials would tell as much about p as each row does."""

    def recorded(self, state: State) -> Parameters:
        parameters, data, f = state.parameters, state.data, state.fitted[0]
        own, worth = self._conditional(parameters, data), self._worth(parameters, data, f)
        return parameters | {"calibration": _calibration(f, self._logits(f), data.y, worth, own)}

    @property
    def _usual_spread(self) -> float:
        """4 p (1 - p) where f is 0."""
        return math.cosh(self.settings.offset / 2) ** -2

    def _logits(self, f: np.ndarray) -> np.ndarray:
        return np.clip(self.settings.offset + f, -_LARGEST_LOGIT, _LARGEST_LOGIT)

    def _calibrated_logits(self, f: np.ndarray, drawn: Parameters) -> np.ndarray:
        shift, stretch = drawn["calibration"].T[..., None]
        return self._logits(f + shift + stretch * f)

    def _precisions(self, f: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Each row's precision, under one draw or under several."""
        usual, power = (parameters[name][..., None] for name in (self.precision_name, "power"))
        spreads = np.cosh(self._logits(f) / 2) ** -2
        precisions = usual * (self._usual_spread / spreads) ** power
        return np.minimum(precisions, math.exp(_LARGEST_LOG) / spreads)

    def _slopes(self, f: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The slopes in f of the logs of the two shape parameters and of their sum, (3, rows)."""
        p, q = shapes(self._logits(f), 1.0)
        of_sum = parameters["power"] * (p - q)
        return np.array([of_sum + q, of_sum - p, of_sum])

    def _update_precision(self, state: State, prior: tuple[float, float]) -> None:
        """Draw the precision and the power. `prior` is the mean and sd of a log-normal."""
        parameters, data, fitted, rng = state

        def named(log: float, power: float) -> Parameters:
            precision = math.exp(log) / self._usual_spread
            return {self.precision_name: np.array(precision), "power": np.array(power)}

        def log_posterior(log: float, power: float) -> float:
            squares = ((log - prior[0]) / prior[1]) ** 2 + ((power - POWER[0]) / POWER[1]) ** 2
            conditional = self._conditional(named(log, power), data)
            return conditional.log_likelihood(fitted[0]) - squares / 2

        power = float(parameters["power"])
        log = math.log(parameters[self.precision_name] * self._usual_spread)
        log = slice_step(log, lambda value: log_posterior(value, power), rng)
        parameters |= named(log, slice_step(power, lambda value: log_posterior(log, value), rng))


def shapes(logits: np.ndarray, precisions: np.ndarray | float) -> np.ndarray:
    """The beta distribution's two shape parameters, (2, ...)."""
    return precisions * special.expit([logits, -logits])


def digamma_gain(start: np.ndarray, step: np.ndarray) -> np.ndarray:
    """digamma(start + step) - digamma(start), without the cancellation at a large start."""
    limit = np.log1p(step / np.maximum(start - 0.5, 1))
    return np.where(start > 1e4, limit, special.digamma(start + step) - special.digamma(start))


def _calibration(
    f: np.ndarray, logits: np.ndarray, y: np.ndarray, worth: np.ndarray, own: Curved
) -> np.ndarray:
    """The shift c₀ and the stretch c₁ for which sigmoid(logits + c₀ + c₁ f) follows the mean of y.

    They come from a fractional logistic regression (Papke and Wooldridge, 1996), which is right
    about the mean whatever the distribution of y. Its score is not set to 0, which would give all
    draws one level. It is set to the likelihood's `own` score, rescaled to the same variance, so a
    draw lies as many standard errors from that estimate as it lay from the likelihood's. Binomial
    counts have the same score under both, and are not moved. A unit ridge keeps c finite.
    """
    information = worth * special.expit(logits) * special.expit(-logits)
    centre = information @ f / (information.sum() + 1e-300)
    terms = np.array([np.ones(len(f)), f - centre])
    below, above = (own.derivatives(f + nudge)[0] for nudge in (-_NUDGE, _NUDGE))
    curvature = np.maximum(terms**2 @ (below - above) / (2 * _NUDGE), 0)
    target = terms @ (below + above) / 2 * np.sqrt((terms**2 @ information + 1) / (curvature + 1))
    found = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        p, q = special.expit(np.multiply.outer([1, -1], logits + found @ terms))
        score = terms @ (worth * (y * q - (1 - y) * p)) - found - target
        step = np.linalg.lstsq(terms * (worth * p * q) @ terms.T + np.eye(2), score, rcond=None)[0]
        found += step / max(1.0, np.abs(step @ terms).max() / _LONGEST_STEP)
    return np.array([found[0] - found[1] * centre, found[1]])
