"""Noise for the log of an amount, with any skew and tails, and an sd that follows a network.

    log y = mode + power × log F,  where F has the F distribution on 2 shape and 2 tail degrees.

y then has the generalised beta distribution of the second kind. It is gamma where `tail` is
infinite and `power` is 1, and lognormal where `shape` and `tail` are both infinite. Otherwise its
upper tail is Pareto's, with the index tail / power.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Parameters, State
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step, slice_step_on_log

# The heaviness of the lower tail of log y is shape^-½, and that of the upper is tail^-½. A priori,
# both are log-uniform in one of two equally likely ranges. In the first, y is all but lognormal, so
# a slight skew that may be chance does not lift the highest quantiles.
SLIGHT, HEAVY = (0.01, 0.02), (0.02, 4.0)
SCALE_SD = 2.0  # the prior sd of the log of σ, which is the sd of log y where the network is 0
WIDEST = 2.5  # The log sd stays this near to log σ, so that it cannot collapse onto tied values.
# A moment is taken as if the tail's index were at least this, since it may otherwise be infinite.
_LEAST_INDEX_FOR_MEAN, _LEAST_INDEX_FOR_SD = 1.25, 2.2
_LARGEST_LOG = 75.0  # of a relative variance

_OfTails = Callable[[np.ndarray], float]  # a function of the heaviness of the two tails


@dataclass(frozen=True, eq=False)
class LogF:
    """The distribution of an error, which is log y less its mode. The arrays broadcast."""

    shape: np.ndarray
    tail: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, parameters: Parameters, factors: np.ndarray | float) -> Self:
        """The noise of one draw or of several, with these `factors` on σ."""
        shape, tail, scale = (parameters[n][..., None] for n in ("shape", "tail", "noise_scale"))
        return cls(shape, tail, scale * factors)

    @cached_property
    def power(self) -> np.ndarray:
        return self.sd / sd_of_log_f(self.shape, self.tail)

    @property
    def _origin(self) -> np.ndarray:
        """The logit at which the error is 0."""
        return np.log(self.shape / self.tail)

    def log_density(self, errors: np.ndarray) -> np.ndarray:
        shape, tail, logits = self.shape, self.tail, self._logits(errors)
        line = np.minimum(shape * logits, -tail * logits)
        bend = (shape + tail) * np.log1p(np.exp(-np.abs(logits)))
        return line - bend - (special.betaln(shape, tail) + np.log(self.power))

    def derivatives(self, errors: np.ndarray) -> Derivatives:
        """The mode's score, and the average of its observed and its expected information."""
        both, shares = self.shape + self.tail, special.expit(self._logits(errors))
        information = both * shares * (1 - shares) + self.shape * self.tail / (both + 1)
        return (both * shares - self.shape) / self.power, information / (2 * self.power**2)

    def cdf(self, errors: np.ndarray) -> np.ndarray:
        """Each side is computed from its own end, which keeps the digits of a long tail."""
        is_upper = (logits := self._logits(errors)) > 0
        beyond = special.betainc(*self._mirrored(is_upper), special.expit(-np.abs(logits)))
        return np.where(is_upper, 1 - beyond, beyond)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        is_upper = levels > special.betainc(self.shape, self.tail, 0.5)
        beyond = np.where(is_upper, 1 - levels, levels)
        logits = special.logit(special.betaincinv(*self._mirrored(is_upper), beyond))
        return self.power * (np.where(is_upper, -logits, logits) - self._origin)

    @property
    def log_mean(self) -> np.ndarray:
        """The log of the mean of exp(error)."""
        return self._log_moment(np.minimum(self.power, self.tail / _LEAST_INDEX_FOR_MEAN))

    @property
    def relative_variance(self) -> np.ndarray:
        """y's variance over its squared mean. The lower bound only guards against rounding."""
        power = np.minimum(self.power, self.tail / _LEAST_INDEX_FOR_SD)
        excess = self._log_moment(2 * power) - 2 * self._log_moment(power)
        return np.expm1(np.clip(excess, np.tanh(self.sd) ** 2 / 10, _LARGEST_LOG))

    def _log_moment(self, power: np.ndarray) -> np.ndarray:
        shape, tail = self.shape, self.tail
        ratio = special.betaln(shape + power, tail - power) - special.betaln(shape, tail)
        return ratio - power * self._origin

    def _logits(self, errors: np.ndarray) -> np.ndarray:
        """The errors as logits of a beta variable with the parameters `shape` and `tail`."""
        return errors / self.power + self._origin

    def _mirrored(self, is_upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(is_upper, self.tail, self.shape), np.where(is_upper, self.shape, self.tail)


class CentredLogF(LogF):
    """The error is log y less its mean, which is what least squares estimates."""

    @property
    def _origin(self) -> np.ndarray:
        return special.digamma(self.shape) - special.digamma(self.tail)


def sd_of_log_f(shape: np.ndarray, tail: np.ndarray) -> np.ndarray:
    return np.sqrt(special.zeta(2, shape) + special.zeta(2, tail))  # the trigamma function


def log_factors(network: np.ndarray) -> np.ndarray:
    """The log of the factor on σ, from the values of its network."""
    return WIDEST * np.tanh(network / (2 * WIDEST))


def update(state: State, errors: np.ndarray, cases: np.ndarray, kind: type[LogF] = LogF) -> None:
    """Draw σ and the two tails, given errors that have been divided by their factors on σ."""
    parameters, rng = state.parameters, state.rng

    def log_likelihood(sd: float, heaviness: np.ndarray) -> float:
        return float(cases @ kind(*np.append(heaviness**-2, sd)).log_density(errors))

    def log_posterior(log_sd: float) -> float:
        return log_likelihood(math.exp(log_sd), heaviness) - (log_sd / SCALE_SD) ** 2 / 2

    heaviness = np.array([parameters["shape"], parameters["tail"]]) ** -0.5
    sd = slice_step_on_log(parameters["noise_scale"], log_posterior, 20, rng)
    heaviness = _jump(heaviness, partial(log_likelihood, sd), rng)
    if heaviness.min() > HEAVY[0]:
        heaviness = _slide(heaviness, partial(log_likelihood, sd), rng)
    shape, tail = map(np.array, heaviness**-2)
    parameters.update(noise_scale=np.array(sd), shape=shape, tail=tail)


def _jump(heaviness: np.ndarray, log_likelihood: _OfTails, rng: Generator) -> np.ndarray:
    """Propose from the prior, which crosses between its ranges. The ratio is the likelihoods'."""
    low, high = np.log(SLIGHT if rng.random() < 0.5 else HEAVY)
    proposed = np.exp(rng.uniform(low, high, 2))
    gain = log_likelihood(proposed) - log_likelihood(heaviness)
    return proposed if gain > -rng.standard_exponential() else heaviness


def _slide(heaviness: np.ndarray, log_likelihood: _OfTails, rng: Generator) -> np.ndarray:
    """Slice steps within the wide range.

    The data fix the difference in heaviness far better than the lesser heaviness. So that
    difference and the log of the lesser are drawn in turn. Their prior density is 1 / the greater.
    """

    def pair(skew: float, least: float) -> np.ndarray:
        return np.array([least + max(-skew, 0), least + max(skew, 0)])

    def log_posterior(both: np.ndarray) -> float:
        if not HEAVY[0] <= both.min() <= both.max() <= HEAVY[1]:
            return -math.inf
        return log_likelihood(both) - math.log(both.max())

    least = heaviness.min()
    skew = slice_step(heaviness[1] - heaviness[0], lambda at: log_posterior(pair(at, least)), rng)
    drawn = slice_step_on_log(least, lambda log: log_posterior(pair(skew, math.exp(log))), 20, rng)
    return pair(skew, drawn)


def conditional_of_sd(noise: LogF, errors: np.ndarray, cases: np.ndarray) -> Curved:
    """The conditional of the network for the errors' sd. `noise` holds where that network is 0."""

    def log_likelihood(network: np.ndarray) -> float:
        logs = log_factors(network)
        return float(cases @ (noise.log_density(errors * np.exp(-logs)) - logs))

    def derivatives(network: np.ndarray) -> Derivatives:
        logs = log_factors(network)
        scaled, rates = errors * np.exp(-logs), (1 - (logs / WIDEST) ** 2) / 2
        scores = scaled * noise.derivatives(scaled)[0] - 1
        # A row far out has more curvature than expected, and would otherwise overshoot.
        return cases * rates * scores, cases * rates**2 * (1.5 + np.maximum(scores, 0)) + 1e-6

    return Curved(log_likelihood, derivatives)
