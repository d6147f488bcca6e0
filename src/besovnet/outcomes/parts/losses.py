"""The losses by which predicted means are judged. Each is least, on average, at the true mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class Loss(ABC):
    key: str  # the name of its headline figure, for programs
    title: str  # the same, for people
    whole: str  # what a fit explains a share of
    is_by_exposure = False  # The constant baseline is a rate, which each row's exposure multiplies.

    @abstractmethod
    def __call__(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each row's loss. The means may have a first axis of draws."""

    @abstractmethod
    def headline(self, loss: float, scale: float) -> float:
        """The figure that is reported, from the mean loss and the scale of y."""

    def explained(self, loss: float, constant: float) -> float:
        """The share of `whole` that is explained, from the mean loss and the constant's."""
        return 1 - loss / constant

    def best_constant(
        self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The constant baseline, adjusted in hindsight to average to the rows' own `mean`."""
        if self.is_by_exposure:
            return constant * mean / (constant @ weights)
        return np.broadcast_to(mean, constant.shape)


class SquaredError(Loss):
    key, title, whole = "rmse", "error (RMSE)", "the variance"

    def __call__(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return np.sum((targets - means) ** 2, axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        return scale * math.sqrt(loss)


@dataclass
class Deviance(Loss):
    of_responses: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of targets and means
    key: str = "deviance"
    title: str = "deviance"
    is_by_exposure: bool = False
    whole = "the deviance"

    def __call__(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return np.sum(self.of_responses(targets, means), axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        return loss
