"""An amount that may be exactly 0. The Tweedie deviance, of power 1.5, judges its mean."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from besovnet.errors import InputError, marked
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.hurdle import Hurdle
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.amounts import Amounts
from besovnet.outcomes.base import TINY, Given, Outcome
from besovnet.outcomes.discrete import NO_WEIGHTS, Discrete
from besovnet.outcomes.newton import linear_baseline

_FEWEST_AMOUNTS = 3  # that can show one of them to be far out


class ZeroOrAmount(Discrete, Amounts):
    families = (Hurdle,)
    requirement = "must be 0 or positive. " + marked(
        'For amounts of either sign, use {family="gaussian"}'
    )
    checks = ("intervals", "total")
    unused: ClassVar = NO_WEIGHTS
    predictions = ("chance_positive", "mean_if_positive")
    score_title = "Tweedie deviance"
    linear = "a linear two-part model"
    other_networks = "The chance of a positive amount has a network of its own."
    coverage_remark = " A zero is inside by the part of its chance that is."

    def impossible(self, y: np.ndarray) -> np.ndarray:
        return y < 0

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        outcome, y = super().read(given, rows)
        if not y.any():
            raise InputError(f"{given.title} is 0 in every row. A fit needs some positive amounts.")
        return outcome, y

    def outliers(self, data: Observations) -> np.ndarray:
        found, positive = np.zeros(len(data), bool), data.y > 0
        if positive.sum() >= _FEWEST_AMOUNTS:
            amounts = data[positive]
            found[positive] = super().outliers(Observations(amounts.inputs, np.log(amounts.y)))
        return found

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        roots = np.sqrt(np.maximum(means, TINY))
        return 4 * np.sum((np.sqrt(targets) - roots) ** 2 / roots, axis=-2)

    def best_constant(
        self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """It keeps the baseline's exposures."""
        return constant * mean / (constant @ weights)

    def mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        return np.exp(np.where(y == 0, log_density, -np.inf))

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear_baseline(Hurdle(self.settings), training, new, self.repeats(training))

    def output_name(self, target: str) -> str:
        return f"{target} if positive"
