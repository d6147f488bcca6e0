"""Ordered classes, by proportional odds: P(y ≤ k) = sigmoid(cut[k] - f)."""

import math
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Conditionals, Parameters, Standardisation, Values
from besovnet.likelihoods.conditionals import slice_step
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.logistic import logistic
from besovnet.likelihoods.softmax import Softmax
from besovnet.model.observations import Observations, StandardRows

CUT_SD = 10.0  # the cuts are sorted Gaussian draws a priori
_REACH = math.log(1e6)  # the largest log odds of a prediction, so that no class is ever certain


class Ordinal(Softmax):
    kind = "ordinal"
    title = "ordinal logistic"
    outputs = 1
    exported = ("cuts",)
    ranges: ClassVar = {"cuts": (-np.inf, np.inf)}

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        """f has to reach past every cut, and well separated classes put those far apart."""
        standardised = super().standardisation(data)
        return standardised._replace(clip=standardised.clip + 6 * CUT_SD)

    def guesses(self, data: StandardRows) -> np.ndarray:
        shares = self._shares(data)
        return special.logit(shares.cumsum() - shares / 2)[data.y.astype(int)][None]

    def start(self, data: StandardRows) -> Parameters:
        return {"cuts": special.logit(self._shares(data).cumsum()[:-1])}

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        """Draw each cut in turn, and then yield the conditional of f.

        A class's probability is the product of two sigmoids of f and a factor that is free of f.
        """
        y, weights, f = data.y.astype(int), data.weights, fitted[0]
        edges = np.array([-np.inf, *parameters["cuts"], np.inf])

        def log_posterior(index: int, rows: np.ndarray, cut: float) -> float:
            if not edges[index - 1] < cut < edges[index + 1]:
                return -math.inf
            moved = np.where(np.arange(len(edges)) == index, cut, edges)
            logs = _log_between(moved[y[rows]], moved[y[rows] + 1], f[rows])
            return float(np.sum(weights[rows] * logs)) - (cut / CUT_SD) ** 2 / 2

        for index in range(1, len(edges) - 1):
            rows = np.flatnonzero((y == index - 1) | (y == index))
            edges[index] = slice_step(edges[index], partial(log_posterior, index, rows), rng)
        parameters["cuts"] = edges[1:-1]
        offsets = np.array([edges[y], edges[y + 1]])
        finite = np.isfinite(offsets)
        yield 0, logistic(np.where(finite, offsets, 0), np.array([[1.0], [-1.0]]), weights * finite)

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        return self._distribution(_log_chances(parameters["cuts"], values.outputs), values.focus)

    def _shares(self, data: StandardRows) -> np.ndarray:
        counts = np.bincount(data.y.astype(int), data.weights, self.classes) + 0.5
        return counts / counts.sum()


class Graded(Softmax):
    """The default for ordered classes: a stack of proportional odds and the softmax.

    An input may fill both end classes at once, or move only one, which proportional odds cannot
    show. The softmax can, at the price of ignoring the order, and held-out rows weigh the two.
    """

    kind = "graded"
    title = "ordinal logistic, stacked with the softmax"
    members = (Ordinal.kind, Softmax.kind)
    ranges: ClassVar = Ordinal.ranges

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        standardised = Ordinal.standardisation(data)
        return standardised._replace(settings=replace(standardised.settings, kind=cls.kind))

    def start(self, data: StandardRows) -> Parameters:
        """The softmax's draws are given these cuts, by which they are known."""
        return {"cuts": np.zeros(self.classes - 1)}

    def centred(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        return outputs

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
        outputs, is_ordered = values.outputs, parameters["cuts"].any(axis=1)
        logits = np.maximum(outputs, outputs.max(axis=1, keepdims=True) - _REACH)
        logits[is_ordered] = _log_chances(parameters["cuts"][is_ordered], outputs[is_ordered, :1])
        return self._distribution(logits, values.focus)


def _log_chances(cuts: np.ndarray, f: np.ndarray) -> np.ndarray:
    """From cuts, (draws, classes - 1), and f, (draws, 1, rows), to (draws, classes, rows)."""
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))[..., None]
    f = np.clip(f, edges[:, 1:2] - _REACH, edges[:, -2:-1] + _REACH)
    return _log_between(edges[:, :-1], edges[:, 1:], f)


def _log_between(lower: np.ndarray, upper: np.ndarray, f: np.ndarray) -> np.ndarray:
    """log(sigmoid(upper - f) - sigmoid(lower - f)), without cancellation."""
    width = np.log(-np.expm1(lower - upper))
    return special.log_expit(upper - f) + special.log_expit(f - lower) + width
