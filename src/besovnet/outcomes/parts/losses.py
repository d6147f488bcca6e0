"""The losses by which predicted means are judged. Each is least, on average, at the true mean."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import kl_div

from besovnet.outcomes.parts.links import LEAST_PROBABILITY, TINY


class Loss(ABC):
    key = "deviance"  # the name of its headline figure, for programs
    title = "deviance"  # the same, for people
    whole = "the deviance"  # what a fit explains a share of
    is_by_exposure = False  # The constant baseline is a rate, which each row's exposure multiplies.

    @abstractmethod
    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The loss of each response in each row. The means may have a first axis of draws."""

    def __call__(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return self.terms(targets, means).sum(axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        """The figure that is reported, from the mean loss and the scale of y."""
        return loss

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

    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return (targets - means) ** 2

    def headline(self, loss: float, scale: float) -> float:
        return scale * math.sqrt(loss)


class GammaDeviance(Loss):
    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """It judges an error by its ratio to the amount."""
        ratios = np.clip(targets / np.maximum(means, TINY), 1e-100, 1e100)
        return 2 * (ratios - 1 - np.log(ratios))


class TweedieDeviance(Loss):
    title, is_by_exposure = "Tweedie deviance", True

    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Its power is 1.5, halfway between Poisson's and the gamma's."""
        roots = np.sqrt(np.maximum(means, TINY))
        return 4 * (np.sqrt(targets) - roots) ** 2 / roots


class PoissonDeviance(Loss):
    is_by_exposure = True

    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """It needs no dispersion, so it judges all models of counts alike."""
        return 2 * kl_div(targets, np.maximum(means, TINY))


class BinomialDeviance(Loss):
    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """It judges the mean of a share, whatever the distribution about it."""
        means = np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return 2 * (kl_div(targets, means) + kl_div(1 - targets, 1 - means))


class LogLoss(Loss):
    key, title = "log_loss", "log loss"

    def terms(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return -targets * np.log(np.maximum(means, LEAST_PROBABILITY))
