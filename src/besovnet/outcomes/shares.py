"""A share from 0 to 1. The binomial deviance judges its mean, whatever the law about it."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy import special

from besovnet.errors import InputError, marked
from besovnet.likelihoods.base import Likelihood
from besovnet.likelihoods.beta import Beta
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import Given, Outcome
from besovnet.outcomes.discrete import NO_WEIGHTS, Discrete
from besovnet.outcomes.newton import linear_baseline
from besovnet.outcomes.probabilities import LEAST_PROBABILITY, Probabilities


class Shares(Probabilities, Discrete):
    name = "share"
    families: ClassVar[tuple[type[Likelihood], ...]] = (Beta,)
    checks: ClassVar[tuple[str, ...]] = ("intervals",)
    unused = Outcome.unused | NO_WEIGHTS
    has_known_variance = False
    score = score_title = "deviance"
    drawn_network, other_networks = 0, "Exact 0s and 1s have a network of their own."
    coverage_remark = " A value with a chance of its own is partly inside."

    def read(self, given: Given, rows: np.ndarray) -> tuple[Outcome, np.ndarray]:
        y = given.numbers()[rows]
        if len(bad := np.flatnonzero((y < 0) | (y > 1))):
            advice: str = marked('For successes out of trials, use {family="binomial"}.')
            if 0 <= y.min() <= y.max() <= 100:
                advice = "If these are percentages, divide them by 100."
            raise InputError(
                f"{given.title} is {y[bad[0]]:.10g} in {given.place(rows[bad[0]])}"
                + marked(', but with {family="beta"} it must lie from 0 to 1. ')
                + advice
            )
        return self, y

    def allows(self, y: np.ndarray) -> bool:
        return bool(np.all((y >= 0) & (y <= 1)))

    def outliers(self, data: Observations) -> np.ndarray:
        return np.zeros(len(data), bool)

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        means = np.clip(means, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        both = special.kl_div(targets, means) + special.kl_div(1 - targets, 1 - means)
        return 2 * np.sum(both, axis=-2)

    def mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        return np.exp(np.where((y == 0) | (y == 1), log_density, -np.inf))

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        return linear_baseline(self.family(self.settings), training, new, self.repeats(training))
