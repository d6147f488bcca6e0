"""A share from 0 to 1: a beta distribution, with a point mass at each end that some row has.

`beta_based` describes the beta. Against a share between the ends, the log odds of an exact 0 are
cut₀ - lean f + g, and those of an exact 1 are cut₁ + lean f + g. So the point masses can follow the
mean, as in ordered beta regression (Kubinec, 2023), and the network g lets them depart from it.
There is no g unless there is a point mass.

Ends are often recorded as a value such as 0.9999. `_end` recognises that from the training y, which
is then stretched so that the value becomes an exact 0 or 1.

Model files call the point masses "heaps", and so do the settings and the parameter that they hold.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import special

from besovnet.likelihoods.base import Parameters, Standardisation, State, Values
from besovnet.likelihoods.beta_based import POWER, BetaBased, LogitSettings, digamma_gain, shapes
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, slice_step
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.point_masses import Rows, WithPointMasses
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows

# The means and sds of normal priors.
LOG_PRECISION = (2.0, 3.0)
HEAPS = np.array([[-3.0, -3.0, 1.0], [3.0, 3.0, 1.0]])  # for cut₀, cut₁ and lean
_NEAR = 0.02  # A value is near an end within this share of the mean's distance from that end.
# An end that no row has is not impossible, or one new row could make a log score infinite. But its
# odds are so far below the squares of the mean and of its complement that they move no moment.
_NEGLIGIBLE_LOG_ODDS = -20.0


@dataclass(frozen=True)
class BetaSettings(LogitSettings):
    has_heaps: bool  # whether there is any point mass
    heaped_ends: tuple[bool, bool] = (True, True)  # if so, whether 0 has one, and whether 1 has


class Beta(BetaBased):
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
        return {
            "precision": np.array(5 / self._usual_spread),
            "power": np.array(POWER[0]),
            "heaps": np.append(np.log(counts[:2] / counts[2]), 0.5),
            "calibration": np.zeros(2),
        }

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
