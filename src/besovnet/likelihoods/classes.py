"""Classes: the softmax, proportional odds for ordered ones, and a stack of the two."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import entry_point
from besovnet.likelihoods.base import Likelihood, Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, logistic, slice_step
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.elementary import exp, log
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings

CUT_SD = 10.0  # the cuts are sorted Gaussian draws a priori
_REACH = math.log(1e6)  # the largest log odds of a prediction, so that no class is ever certain


@dataclass(frozen=True)
class ClassSettings(LikelihoodSettings):
    classes: int


class Softmax(Likelihood):
    """The softmax of one network for each class, or for two classes the sigmoid of one network.

    The networks share one prior, so no class is a reference, and their order cannot matter.
    """

    settings: ClassSettings

    kind = "classes"
    title = "logistic"
    has_log_link = False
    usual_size = 3.0

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 else self.classes

    @property
    def classes(self) -> int:
        return self.settings.classes

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        """n rows cannot show odds much beyond n to 1, so log odds are clipped a little above."""
        classes = int(data.y.max()) + 1
        clip = math.log1p(data.weights.sum()) + math.log(classes) + 3
        if "cuts" in cls.ranges:  # f must pass every cut, and separated classes put them far apart.
            clip += 6 * CUT_SD
        return Standardisation(0.0, 1.0, clip, ClassSettings(cls.kind, classes=classes))

    def guesses(self, data: StandardRows) -> np.ndarray:
        return 4.0 * (data.y == np.arange(self.classes)[-self.outputs :, None]) - 2

    def conditionals(self, state: State) -> Conditionals:
        """Given the other networks, a class against the rest is a logistic regression."""
        data, fitted, weights = state.data, state.fitted, state.data.weights[None]
        if self.outputs == 1:
            yield 0, logistic(np.zeros_like(weights), 2.0 * (data.y[None] == 1) - 1, weights)
            return
        # The rest is the classes before this one, as updated, and those after it, as they were.
        before, after = np.full(len(data), -np.inf), np.full(fitted.shape, -np.inf)
        for output in range(self.outputs - 1, 0, -1):
            _add_odds(after[output], fitted[output], after[output - 1])
        for output in range(self.outputs):
            rest = np.empty_like(weights)
            _add_odds(before, after[output], rest[0])
            yield output, logistic(rest, 2.0 * (data.y[None] == output) - 1, weights)
            earlier, before = before, np.empty(len(data))
            _add_odds(earlier, fitted[output], before)

    def centred(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """Shift the networks so that the largest is `clip`, since only differences matter."""
        return outputs if self.outputs == 1 else outputs - outputs.max(axis=1, keepdims=True) + clip

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        logits = values.outputs
        if self.outputs == 1:
            logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
        return self._distribution(logits, values.focus)

    def _distribution(self, logits: np.ndarray, focus: int) -> Distribution:
        if self.class_weights:
            logits = logits + np.log(np.maximum(self.class_weights, 1e-300))[:, None]
        return ClassDistribution(special.log_softmax(logits, axis=1), focus)


@entry_point
def _add_odds(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """out = log(exp(first) + exp(second)), where one of the two may be -inf."""
    for row in range(len(out)):
        gap = abs(first[row] - second[row])
        out[row] = max(first[row], second[row]) + log(1 + exp(-gap))


class Ordinal(Softmax):
    """Ordered classes, by proportional odds: P(y ≤ k) = sigmoid(cut[k] - f)."""

    kind = "ordinal"
    title = "ordinal logistic"
    outputs = 1
    exported = ("cuts",)
    ranges: ClassVar = {"cuts": (-np.inf, np.inf)}

    def guesses(self, data: StandardRows) -> np.ndarray:
        shares = self._shares(data)
        return special.logit(shares.cumsum() - shares / 2)[data.y.astype(int)][None]

    def start(self, data: StandardRows) -> Parameters:
        return {"cuts": special.logit(self._shares(data).cumsum()[:-1])}

    def conditionals(self, state: State) -> Conditionals:
        """Draw each cut in turn, and then yield the conditional of f.

        A class's probability is the product of two sigmoids of f and a factor that is free of f.
        """
        parameters, data, fitted, rng = state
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

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        return self._distribution(_log_chances(drawn["cuts"], values.outputs), values.focus)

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
    centred = Likelihood.centred  # The softmax's shift would change the ordinal draws.

    def start(self, data: StandardRows) -> Parameters:
        """The softmax's draws are given cuts of 0, which tells them from the ordinal ones."""
        return {"cuts": np.zeros(self.classes - 1)}

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        outputs, is_ordered = values.outputs, drawn["cuts"].any(axis=1)
        logits = np.maximum(outputs, outputs.max(axis=1, keepdims=True) - _REACH)
        logits[is_ordered] = _log_chances(drawn["cuts"][is_ordered], outputs[is_ordered, :1])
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


@dataclass(frozen=True, eq=False)
class ClassDistribution(Distribution):
    """The distribution of y, which is the position of a class among the labels."""

    log_probabilities: np.ndarray  # (draws, classes, rows)
    focus: int

    @cached_property
    def expectations(self) -> np.ndarray:
        return np.exp(self.log_probabilities)

    @property
    def means(self) -> np.ndarray:
        return np.exp(self.log_probabilities[:, self.focus])

    @property
    def noise_sd(self) -> np.ndarray:
        return np.sqrt(self.means * (1 - self.means))

    def pointwise_log_density(self, y: np.ndarray) -> np.ndarray:
        return self.log_probabilities[:, y.astype(int), np.arange(len(y))]

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return self.expectations.cumsum(axis=1)[:, y.astype(int), np.arange(len(y))]

    def quantile(self, probability: float) -> np.ndarray:
        below = self.expectations.mean(axis=0).cumsum(axis=0)[:-1] < probability
        return below.sum(axis=0).astype(float)

    def simulate(self, rng: Generator) -> np.ndarray:
        noise = rng.gumbel(size=self.log_probabilities.shape)
        return np.argmax(self.log_probabilities + noise, axis=1).astype(float)
