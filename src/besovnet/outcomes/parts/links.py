"""Link functions, which put a mean on a scale where it has no bounds and effects add up."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from besovnet.model.observations import AnyRows

TINY = 1e-300
LEAST_PROBABILITY = 1e-15


class Link(ABC):
    ratio_name: str  # An effect on this scale is the log of that ratio. It is empty if none is.
    prefix: str  # what goes before the name of the mean, on this scale
    # The prior sd of an error in a fitted effect. A ratio is seldom wrong by more than a factor e².
    shift_sd = 1.0

    @abstractmethod
    def __call__(self, means: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slope(self, means: np.ndarray) -> np.ndarray:
        """The derivative of the mean with respect to its link."""

    def title(self, mean_name: str, target: str) -> str:
        return self.prefix + mean_name

    def shifted(self, means: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Means moved on this scale, so that a probability or a rate remains one."""
        return self.inverse(self(means) + shift)

    def of_effects(self, means: np.ndarray) -> np.ndarray:
        """The scale, with the sign on which a difference is the log of `ratio_name`."""
        return self(means)

    def expected(self, means: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' expected totals after a shift of the mean, and their derivatives."""
        moved = self.shifted(means, shift)
        return moved, self.slope(moved)

    def score_weights(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """What multiplies each residual in the quasi-likelihood score of a shift."""
        return self.expected(means, np.zeros(1))[1] / (variances + TINY)

    def large_shift(self, variances: np.ndarray) -> float:
        """The size of a large shift, given the variances of y."""
        return self.shift_sd


class Identity(Link):
    ratio_name, prefix, shift_sd = "", "", math.inf

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return means

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def slope(self, means: np.ndarray) -> np.ndarray:
        return np.ones_like(means)

    def score_weights(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """The rows share one variance, since a fitted one is too noisy to weigh rows by."""
        return data.weights / (np.mean(data.weights * variances) + TINY)

    def large_shift(self, variances: np.ndarray) -> float:
        return float(np.sqrt(variances.mean() + TINY))


@dataclass
class Log(Link):
    ratio_name: str
    prefix = "log "

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, TINY))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(values, -math.log(TINY)))

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means


class Logit(Link):
    ratio_name, prefix = "odds ratio", "log odds of "

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return special.logit(np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return special.expit(values)

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)
