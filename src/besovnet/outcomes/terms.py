"""The terms in which a fit is judged: those of numbers, amounts, counts or classes.

Targets and means are (outcomes, rows), in the likelihood's units. There is one outcome, or for
classes one for each: a target is then 1 for the row's class, and a mean is a probability.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from besovnet.likelihoods.base import Likelihood

TINY = 1e-300
_LEAST_PROBABILITY = 1e-15


class Terms:
    """For a real number. The other outcomes differ from it where they say."""

    outcome = "number"
    score, score_title = "rmse", "error (RMSE)"  # the headline figure, for programs and people
    whole = "the variance"  # what a fit explains a share of
    constant, linear = "a constant", "a linear fit"  # the baselines
    is_discrete = False

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each row's loss, which is least on average at the true mean. `means` may have draws."""
        return np.sum((targets - means) ** 2, axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        """The figure named by `score`, from the mean loss."""
        return scale * math.sqrt(loss)

    def levelled(self, means: np.ndarray) -> np.ndarray:
        """On the scale where the noise is about equally large at every mean."""
        return means

    def link(self, means: np.ndarray) -> np.ndarray:
        """On a scale without limits."""
        return means

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return values


class Amounts(Terms):
    """The gamma deviance judges an error by its ratio to the amount."""

    outcome = "amount"
    score = score_title = "deviance"
    whole = "the deviance"
    linear = "a log-linear model"

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        ratios = np.clip(targets / np.maximum(means, TINY), 1e-100, 1e100)
        return 2 * np.sum(ratios - 1 - np.log(ratios), axis=-2)

    def headline(self, loss: float, scale: float) -> float:
        return loss

    def levelled(self, means: np.ndarray) -> np.ndarray:
        return self.link(means)

    def link(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, TINY))

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(values, -math.log(TINY)))


class Counts(Amounts):
    """By the Poisson deviance, which needs no dispersion and so treats all models alike."""

    outcome = "count"
    constant = "a constant rate"
    is_discrete = True

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return 2 * np.sum(special.kl_div(targets, np.maximum(means, TINY)), axis=-2)

    def levelled(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(means)


class Classes(Counts):
    outcome = "class"
    score, score_title = "log_loss", "log loss"
    constant, linear = "the base rate", "a logistic model"

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.sum(targets * means, axis=-2), _LEAST_PROBABILITY))

    def link(self, means: np.ndarray) -> np.ndarray:
        return special.logit(np.clip(means, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return special.expit(values)


def terms_of(likelihood: Likelihood | type[Likelihood]) -> Terms:
    real = Terms() if likelihood.is_additive else Amounts()
    return {"count": Counts(), "class": Classes()}.get(likelihood.outcome, real)
