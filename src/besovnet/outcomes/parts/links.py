"""Link functions, which put a mean on a scale where it has no bounds and effects add up."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from besovnet.model.observations import AnyRows
from besovnet.wording import figure

TINY = 1e-300
LEAST_PROBABILITY = 1e-15


class Link(ABC):
    ratio_name: str  # An effect on this scale is the log of that ratio. It is empty if none is.
    shift_sd: float  # the prior sd of an error in a fitted effect

    @abstractmethod
    def __call__(self, means: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slope(self, means: np.ndarray) -> np.ndarray:
        """The derivative of the mean with respect to its link."""

    @abstractmethod
    def title(self, mean_name: str, target: str) -> str:
        """What the mean is called on this scale."""

    @abstractmethod
    def spread(self, sd: float, scale: float) -> str:
        """An sd on this scale, in words. `scale` is that of y."""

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
    ratio_name, shift_sd = "", math.inf

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return means

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def slope(self, means: np.ndarray) -> np.ndarray:
        return np.ones_like(means)

    def title(self, mean_name: str, target: str) -> str:
        return mean_name

    def spread(self, sd: float, scale: float) -> str:
        return figure(scale * sd)

    def score_weights(self, means: np.ndarray, variances: np.ndarray, data: AnyRows) -> np.ndarray:
        """The rows share one variance, since a fitted one is too noisy to weigh rows by."""
        return data.weights / (np.mean(data.weights * variances) + TINY)

    def large_shift(self, variances: np.ndarray) -> float:
        return float(np.sqrt(variances.mean() + TINY))


@dataclass
class Log(Link):
    ratio_name: str
    shift_sd = 1.0  # A fitted ratio is seldom wrong by more than a factor of e².

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, TINY))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(values, -math.log(TINY)))

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means

    def title(self, mean_name: str, target: str) -> str:
        return f"log {mean_name}"

    def spread(self, sd: float, scale: float) -> str:
        return f"{sd:.2g} in the log of the mean"


class Logit(Link):
    ratio_name, shift_sd = "odds ratio", Log.shift_sd

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return special.logit(np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return special.expit(values)

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)

    def title(self, mean_name: str, target: str) -> str:
        return f"log odds of {mean_name}"

    def spread(self, sd: float, scale: float) -> str:
        return f"{sd:.2g} in the log of the odds"
