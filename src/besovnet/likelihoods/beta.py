"""A share from 0 to 1: a beta distribution, with a point mass at each end.

The beta's mean is sigmoid(offset + f). Against a share between the ends, the log odds of an exact 0
are cut₀ - lean f + g, and those of an exact 1 are cut₁ + lean f + g. So the point masses can follow
the mean, as in ordered beta regression (Kubinec, 2023), and the network g lets them depart from it.
There is no g unless some training share is exactly 0 or 1.

Model files call the point masses "heaps", and so do the setting and the parameter that they hold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import Curved, Derivatives, slice_step, slice_step_on_log
from besovnet.likelihoods.point_masses import Rows, WithPointMasses
from besovnet.likelihoods.rounding import ten_digits
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

# The means and sds of normal priors.
LOG_PRECISION = (2.0, 3.0)
HEAPS = np.array([[-3.0, -3.0, 1.0], [3.0, 3.0, 1.0]])  # for cut₀, cut₁ and lean
_LARGEST_LOGIT = 30.0


@dataclass(frozen=True)
class BetaSettings(LikelihoodSettings):
    offset: float  # the log odds of the mean where f is 0
    has_heaps: bool  # whether any training share is exactly 0 or 1


class Beta(Likelihood):
    settings: BetaSettings

    kind = "beta"
    title = "beta, with point masses at 0 and 1"
    has_log_link = False
    exported = ("precision",)
    ranges: ClassVar = {"precision": (0, np.inf), "heaps": (-np.inf, np.inf)}

    @property
    def outputs(self) -> int:
        return 1 + self.settings.has_heaps

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        inner = (data.y > 0) & (data.y < 1)
        mean = np.average(data.y[inner], weights=data.weights[inner]) if inner.any() else 0.5
        offset = ten_digits(special.logit(mean))
        reach = np.abs(special.logit(data.y[inner]) - offset).max(initial=0)
        clip = float(reach) + math.log1p(data.weights.sum()) + 3
        return Standardisation(0.0, 1.0, clip, BetaSettings(cls.kind, offset, not inner.all()))

    def guesses(self, data: StandardRows) -> np.ndarray:
        inner = (data.y > 0) & (data.y < 1)
        ends = np.clip(data.y, data.y[inner].min(initial=0.1), data.y[inner].max(initial=0.9))
        guesses = [special.logit(ends) - self.settings.offset, 4 * (inner.mean() - inner)]
        return np.array(guesses[: self.outputs])

    def start(self, data: StandardRows) -> Parameters:
        inner = (data.y > 0) & (data.y < 1)
        counts = np.array([data.y == 0, data.y == 1, inner]) @ data.weights + 0.5
        return {"precision": np.array(5.0), "heaps": np.append(np.log(counts[:2] / counts[2]), 0.5)}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        inner = (data.y > 0) & (data.y < 1)
        seen = data.weights * np.array([data.y == 0, data.y == 1, inner])
        logits, heaps = special.logit(np.where(inner, data.y, 0.5)), parameters["heaps"].copy()

        def g_values() -> np.ndarray:
            return fitted[1] if self.settings.has_heaps else np.zeros(len(data))

        def of_point_masses(f: np.ndarray, g: np.ndarray) -> float:
            return float(np.sum(seen * _log_chances(heaps, f, g)))

        def of_shares(f: np.ndarray, precision: float) -> float:
            return float(np.sum(seen[2] * _log_density(logits, *self._shapes(f, precision))))

        def coefficient_posterior(index: int, value: float) -> float:
            heaps[index] = value
            prior = -(((value - HEAPS[0, index]) / HEAPS[1, index]) ** 2) / 2
            return prior + of_point_masses(fitted[0], g_values())

        def precision_posterior(log: float) -> float:
            prior = -(((log - LOG_PRECISION[0]) / LOG_PRECISION[1]) ** 2) / 2
            return prior + of_shares(fitted[0], math.exp(log))

        for index in range(len(heaps)):
            heaps[index] = slice_step(heaps[index], partial(coefficient_posterior, index), rng)
        precision = slice_step_on_log(parameters["precision"], precision_posterior, 25, rng)
        parameters |= {"precision": np.array(precision), "heaps": heaps}

        def derivatives(slopes: np.ndarray, f: np.ndarray, g: np.ndarray) -> Derivatives:
            """The point masses' score and information, where their log odds have these slopes."""
            chances, slopes = np.exp(_log_chances(heaps, f, g)), slopes[:, None]
            centred = slopes - np.sum(chances * slopes, axis=0)
            information = data.weights * np.sum(chances * centred**2, axis=0) + 1e-12
            return np.sum(seen * centred, axis=0), information

        def derivatives_of_f(f: np.ndarray) -> Derivatives:
            a, b = self._shapes(f, precision)
            rise = a * b / precision
            score = seen[2] * rise * (logits - special.digamma(a) + special.digamma(b))
            information = seen[2] * rise**2 * (_trigamma(a) + _trigamma(b))
            more = derivatives(heaps[2] * np.array([-1, 1, 0]), f, g_values())
            return score + more[0], information + more[1]

        def derivatives_of_g(g: np.ndarray) -> Derivatives:
            return derivatives(np.array([1, 1, 0]), fitted[0], g)

        def log_likelihood(f: np.ndarray) -> float:
            return of_point_masses(f, g_values()) + of_shares(f, precision)

        yield 0, Curved(log_likelihood, derivatives_of_f)
        if self.settings.has_heaps:
            yield 1, Curved(partial(of_point_masses, fitted[0]), derivatives_of_g)

    def describe(self, parameters: Parameters) -> str:
        precision = np.median(parameters["precision"])
        text = f"Shares between 0 and 1 are taken as beta, with a precision of {precision:.3g}."
        return text + " Exact 0s and 1s have chances of their own." * self.settings.has_heaps

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> BetaDistribution:
        f = values.outputs[:, 0]
        g = values.outputs[:, 1] if self.settings.has_heaps else np.zeros_like(f)
        zero, one, inner = _log_chances(parameters["heaps"].T[..., None], f, g)
        return BetaDistribution(
            zero, one, inner, *self._shapes(f, parameters["precision"][:, None])
        )

    def _shapes(
        self, f: np.ndarray, precision: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The beta distribution's two shape parameters."""
        logits = np.clip(self.settings.offset + f, -_LARGEST_LOGIT, _LARGEST_LOGIT)
        return precision * special.expit(logits), precision * special.expit(-logits)


def _log_chances(heaps: np.ndarray, f: np.ndarray, g: np.ndarray) -> np.ndarray:
    """The log probabilities of an exact 0, of an exact 1, and of neither: (3, ...)."""
    odds = np.array([heaps[0] - heaps[2] * f + g, heaps[1] + heaps[2] * f + g]).clip(max=300)
    inner = -np.log1p(np.exp(odds).sum(axis=0))
    return np.array([*(odds + inner), inner])


def _log_density(logits: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The log density of the logit of a beta variable."""
    return a * logits + (a + b) * special.log_expit(-logits) - special.betaln(a, b)


def _trigamma(x: np.ndarray) -> np.ndarray:
    """The trigamma function to within 2%, which is close enough for a proposal."""
    return 1 / x**2 + 1 / (x + 0.5)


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
        return _log_density(z, self.a[:, rows], self.b[:, rows])

    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        return special.betainc(self.a[:, rows], self.b[:, rows], np.minimum(y, 1))

    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        return special.betaincinv(self.a[draws], self.b[draws], levels)
