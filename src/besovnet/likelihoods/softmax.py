"""Unordered classes: the softmax of one network for each, or for two classes the sigmoid of one.

The networks share one prior, so no class is a reference, and their order cannot matter.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet._compile import entry_point
from besovnet.likelihoods.base import Conditionals, Likelihood, Parameters, Standardisation, Values
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.elementary import exp, log
from besovnet.likelihoods.logistic import logistic
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import LikelihoodSettings


@dataclass(frozen=True)
class ClassSettings(LikelihoodSettings):
    classes: int


class Softmax(Likelihood):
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
        return Standardisation(0.0, 1.0, clip, ClassSettings(cls.kind, classes=classes))

    def guesses(self, data: StandardRows) -> np.ndarray:
        return 4.0 * (data.y == np.arange(self.classes)[-self.outputs :, None]) - 2

    def conditionals(
        self, parameters: Parameters, data: StandardRows, fitted: np.ndarray, rng: Generator
    ) -> Conditionals:
        """Given the other networks, a class against the rest is a logistic regression."""
        weights = data.weights[None]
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

    def distribution(
        self, parameters: Parameters, values: Values, data: StandardRows
    ) -> Distribution:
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

    def crps(self, y: np.ndarray) -> np.ndarray:
        return self._crps_of_steps(self.log_probabilities.shape[1], y)

    def simulate(self, rng: Generator) -> np.ndarray:
        noise = rng.gumbel(size=self.log_probabilities.shape)
        return np.argmax(self.log_probabilities + noise, axis=1).astype(float)
