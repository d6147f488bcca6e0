"""A beta distribution whose mean follows f: that of a share, or of a row's chance of success.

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
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import special

from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, slice_step
from besovnet.likelihoods.distribution import Distribution, Rows, WithPointMasses
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

# The means and sds of normal priors.
POWER = (0.0, 0.7)  # It is centred on the usual beta regression.
LOG_PRECISION = (2.0, 3.0)
HEAPS = np.array([[-3.0, -3.0, 1.0], [3.0, 3.0, 1.0]])  # for cut₀, cut₁ and lean
_LARGEST_LOGIT = 30.0
_LARGEST_LOG = 25.0  # of 4 p (1 - p) times the precision
_NEWTON_STEPS, _LONGEST_STEP = 6, 2.0  # for `_calibration`
_NUDGE = 0.01  # the step in f by which the slope of the score is measured
_NEAR = 0.02  # A value is near an end within this share of the mean's distance from that end.
# An end that no row has is not impossible, or one new row could make a log score infinite. But its
# odds are so far below the squares of the mean and of its complement that they move no moment.
_NEGLIGIBLE_LOG_ODDS = -20.0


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


@dataclass(frozen=True)
class BetaSettings(LogitSettings):
    has_heaps: bool  # whether there is any point mass
    heaped_ends: tuple[bool, bool] = (True, True)  # if so, whether 0 has one, and whether 1 has


class Beta(BetaBased):
    """A share from 0 to 1, with a point mass, or in model files a "heap", at each end that occurs.

    Against a share between the ends, the log odds of an exact 0 are cut₀ - lean f + g, and those of
    an exact 1 are cut₁ + lean f + g. So the point masses can follow the mean, as in ordered beta
    regression (Kubinec, 2023). The network g lets them depart from it, and exists only for them.

    Ends are often recorded as a value such as 0.9999. `_end` recognises that from the training y,
    which is then stretched so that the value becomes an exact 0 or 1.
    """

    settings: BetaSettings

    kind = "beta"
    title = "beta, with point masses at 0 and 1"
    precision_name = "precision"
    exported = ("precision", "power")
    ranges: ClassVar = BetaBased.ranges | {"precision": (0, np.inf), "heaps": (-np.inf, np.inf)}

    @property
    def outputs(self) -> int:
        return 1 + self.settings.has_heaps

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        low, high = _end(data, 0.0), _end(data, 1.0)
        y = (data.y - low) / (high - low)
        inner = (y > 0) & (y < 1)
        mean = np.average(y[inner], weights=data.weights[inner]) if inner.any() else 0.5
        offset = ten_digits(special.logit(mean))
        reach = np.abs(special.logit(y[inner]) - offset).max(initial=0)
        clip = float(reach) + math.log1p(data.weights.sum()) + 3
        ends = bool(np.any(y == 0)), bool(np.any(y == 1))
        settings = BetaSettings(cls.kind, offset, any(ends), ends)
        return Standardisation(low, high - low, clip, settings)

    def standard(self, data: Observations, center: float, scale: float) -> StandardRows:
        """A share beyond a value that stands for an end counts as that end."""
        rows = super().standard(data, center, scale)
        return replace(rows, y=np.where((data.y >= 0) & (data.y <= 1), rows.y.clip(0, 1), rows.y))

    def guesses(self, data: StandardRows) -> np.ndarray:
        inner = (data.y > 0) & (data.y < 1)
        ends = np.clip(data.y, data.y[inner].min(initial=0.1), data.y[inner].max(initial=0.9))
        guesses = [special.logit(ends) - self.settings.offset, 4 * (inner.mean() - inner)]
        return np.array(guesses[: self.outputs])

    def start(self, data: StandardRows) -> Parameters:
        counts = _seen(data).sum(axis=1) + 0.5
        precision, power = np.array(5 / self._usual_spread), np.array(POWER[0])
        heaps = np.append(np.log(counts[:2] / counts[2]), 0.5)
        return {"precision": precision, "power": power, "heaps": heaps, "calibration": np.zeros(2)}

    def conditionals(self, state: State) -> Conditionals:
        parameters, data, fitted, rng = state
        self._update_precision(state, LOG_PRECISION)
        inner, seen = self._conditional(parameters, data), _seen(data)
        if not self.settings.has_heaps:
            yield 0, inner
            return
        parameters["heaps"] = heaps = parameters["heaps"].copy()

        def of_point_masses(f: np.ndarray, g: np.ndarray) -> float:
            return float(np.sum(seen * self._log_chances(heaps, f, g)))

        def coefficient_posterior(index: int, value: float) -> float:
            heaps[index] = value
            prior = -(((value - HEAPS[0, index]) / HEAPS[1, index]) ** 2) / 2
            return prior + of_point_masses(fitted[0], fitted[1])

        for index in range(len(heaps)):
            heaps[index] = slice_step(heaps[index], partial(coefficient_posterior, index), rng)

        def derivatives(slopes: np.ndarray, f: np.ndarray, g: np.ndarray) -> Derivatives:
            """The point masses' score and information, where their log odds have these slopes."""
            chances = np.exp(self._log_chances(heaps, f, g))
            centred = slopes[:, None] - slopes @ chances
            information = data.weights * np.sum(chances * centred**2, axis=0) + 1e-12
            return np.sum(seen * centred, axis=0), information

        def derivatives_of_f(f: np.ndarray) -> Derivatives:
            score, information = inner.derivatives(f)
            more = derivatives(heaps[2] * np.array([-1, 1, 0]), f, fitted[1])
            return score + more[0], information + more[1]

        def log_likelihood(f: np.ndarray) -> float:
            return inner.log_likelihood(f) + of_point_masses(f, fitted[1])

        yield 0, Curved(log_likelihood, derivatives_of_f)
        derivatives_of_g = partial(derivatives, np.array([1, 1, 0]), fitted[0])
        yield 1, Curved(partial(of_point_masses, fitted[0]), derivatives_of_g)

    def _conditional(self, parameters: Parameters, data: StandardRows) -> Curved:
        is_inner = (data.y > 0) & (data.y < 1)
        cases, y = data.weights * is_inner, np.where(is_inner, data.y, 0.5)
        logs = np.array([np.log(y), np.log1p(-y)])

        def log_likelihood(f: np.ndarray) -> float:
            a, b = shapes(self._logits(f), self._precisions(f, parameters))
            return float(cases @ (a * logs[0] + b * logs[1] - special.betaln(a, b)))

        def derivatives(f: np.ndarray) -> Derivatives:
            precisions, rates = self._precisions(f, parameters), self._slopes(f, parameters)
            own = shapes(self._logits(f), precisions)
            score = np.sum(own * rates[:2] * (logs + digamma_gain(own, own[::-1])), axis=0)
            # x² trigamma(x) - x is close enough to (x + 1) / (2 x + 1) for a proposal.
            a, b, total = rates**2 * [(x + 1) / (2 * x + 1) for x in (*own, precisions)]
            return cases * score, cases * (own[0] * own[1] / precisions + a + b - total) + 1e-12

        return Curved(log_likelihood, derivatives)

    def _worth(self, parameters: Parameters, data: StandardRows, f: np.ndarray) -> np.ndarray:
        """The variances that the beta implies are rescaled to those of the residuals."""
        cases, logits = _seen(data)[2], self._logits(f)
        worth = cases * (1 + self._precisions(f, parameters))
        p, q = special.expit([logits, -logits])
        pearson = worth @ ((data.y * q - (1 - data.y) * p) ** 2 / (p * q))
        return worth * (cases.sum() + 1) / (pearson + 1)

    def describe(self, drawn: Parameters) -> str:
        precision = np.median(drawn["precision"])
        text = (
            f"Shares between 0 and 1 are taken as beta, with a precision of {precision:.3g} at "
            "their mean, which is calibrated to the data's."
        )
        ends = " and ".join(f"{end}s" for end in np.flatnonzero(self._has_point_mass))
        masses = f" {ends}, or values tied next to them, have chances of their own."
        return text + masses if ends else text

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        f, g = values.outputs[:, 0], values.outputs[:, -1]  # g is unused without point masses
        zero, one, inner = self._log_chances(drawn["heaps"].T[..., None], f, g)
        a, b = shapes(self._calibrated_logits(f, drawn), self._precisions(f, drawn))
        return BetaDistribution(zero, one, inner, a, b)

    @property
    def _has_point_mass(self) -> np.ndarray:
        return np.logical_and(self.settings.has_heaps, self.settings.heaped_ends)

    def _log_chances(self, heaps: np.ndarray, f: np.ndarray, g: np.ndarray) -> np.ndarray:
        """The log probabilities of an exact 0, of an exact 1, and of neither: (3, ...)."""
        odds = np.array([heaps[0] - heaps[2] * f + g, heaps[1] + heaps[2] * f + g]).clip(max=300)
        odds[~self._has_point_mass] = _NEGLIGIBLE_LOG_ODDS - 2 * abs(self.settings.offset)
        inner = -np.log1p(np.exp(odds).sum(axis=0))
        return np.array([*(odds + inner), inner])


def _end(data: Observations, end: float) -> float:
    """The value that stands for this end: the nearest share, if it is both near and piled up.

    No continuous distribution gives a pile, and so near the end it would dominate the likelihood.
    """
    distances, position = np.unique(np.abs(data.y - end), return_inverse=True)
    cases = np.bincount(position, np.where(data.is_free, data.weights, 1))
    is_near = distances[0] < _NEAR * np.average(distances, weights=cases)
    return float(data.y[position.argmin()]) if is_near and cases[0] >= 2 * cases[1] else end


def _seen(data: StandardRows) -> np.ndarray:
    """Each row's cases at 0, at 1, and between them: (3, rows)."""
    return data.weights * np.array([data.y == 0, data.y == 1, (data.y > 0) & (data.y < 1)])


@dataclass(frozen=True, eq=False)
class BetaDistribution(WithPointMasses):
    a: np.ndarray
    b: np.ndarray

    @cached_property
    def inner_moments(self) -> tuple[np.ndarray, np.ndarray]:
        total = self.a + self.b
        return self.a / total, self.a * self.b / total**2 / (total + 1)

    def _z_of(self, y: np.ndarray) -> np.ndarray:
        return special.logit(y)

    def _y_of(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(z), special.log_expit(z) + special.log_expit(-z)

    def _log_density(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        a, b = self.a[:, rows], self.b[:, rows]
        return a * special.log_expit(z) + b * special.log_expit(-z) - special.betaln(a, b)

    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        return special.betainc(self.a[:, rows], self.b[:, rows], np.minimum(y, 1))

    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        return special.betaincinv(self.a[draws], self.b[draws], levels)
