"""What classes, shares and successes have in common: their mean is on the scale of a chance."""

from __future__ import annotations

import numpy as np
from scipy import special

from besovnet.outcomes.amounts import Amounts
from besovnet.outcomes.base import Outcome

LEAST_PROBABILITY = 1e-15


class Probabilities(Outcome):
    whole, linear = "the deviance", "a logistic model"
    difference_unit = " points"
    interaction_remark, shift_sd = Amounts.interaction_remark, Amounts.shift_sd
    is_share = has_known_variance = True
    ratio_name = "odds ratio"

    def headline(self, loss: float, scale: float) -> float:
        return loss

    def link(self, means: np.ndarray) -> np.ndarray:
        return special.logit(np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

    def unlink(self, values: np.ndarray) -> np.ndarray:
        return special.expit(values)

    def sensitivity(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)

    def link_name(self, target: str, focus: int) -> str:
        return f"log odds of {self.response_name(target, focus)}"

    def spread(self, sd: float, scale: float) -> str:
        return f"{sd:.2g} in the log of the odds"

    def difference(self, value: float) -> str:
        return in_points(value)

    def level(self, value: float, scale: float) -> str:
        return f"{in_points(value)}%"


def in_points(value: float) -> str:
    return f"{100 * value:.1f}" if abs(value) >= 0.001 else f"{100 * value:.1g}"
