"""A count. The Poisson deviance needs no dispersion, and so judges all models alike."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import PoissonRegressor

from besovnet.errors import marked
from besovnet.likelihoods.base import Values
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.negbin import NegativeBinomial
from besovnet.likelihoods.poisson import CountSettings, Poisson, is_count
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.amounts import Amounts
from besovnet.outcomes.base import TINY
from besovnet.outcomes.discrete import NO_WEIGHTS, Discrete
from besovnet.outcomes.outliers import GAP
from besovnet.outcomes.ridge import penalty


class Counts(Discrete, Amounts):
    name = "count"
    families = (Poisson, NegativeBinomial)
    requirement = (
        "must hold counts: whole numbers from 0 to 10¹⁵. For a rate, fit the count and give the "
        "exposure. " + marked('For other numbers, use {family="gaussian"}')
    )
    checks = ("intervals", "noise")
    unused = NO_WEIGHTS
    constant = "a constant rate"
    coverage_remark = " A count on an interval's edge is partly inside."
    ratio_name = "rate ratio"
    ratio_floor = 1.0

    def impossible(self, y: np.ndarray) -> np.ndarray:
        return ~is_count(y)

    def outliers(self, data: Observations) -> np.ndarray:
        """Counts are scaled down to the median exposure, but never up: a lone event is no slip."""
        found = super().outliers(data)
        if data.exposure is None:
            return found
        scaled = np.round(data.y * np.minimum(np.median(data.exposure) / data.exposure, 1))
        found |= super().outliers(replace(data, y=scaled))
        excess = scaled - np.median(scaled)
        return found & (excess > GAP * excess[~found].max())

    def losses(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return 2 * np.sum(special.kl_div(targets, np.maximum(means, TINY)), axis=-2)

    def best_constant(self, mean: np.ndarray, constant: np.ndarray, weights: np.ndarray) -> Any:
        """It keeps the baseline's exposures."""
        return constant * mean / (constant @ weights)

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A Poisson regression gives the means, and the dispersion is then fitted to its errors."""
        weights = training.weights * training.exposures
        rate = max(training.weights @ training.y, 0.5) / weights.sum()
        log_rates = [np.full(len(each), math.log(rate)) for each in (training, new)]
        if training.inputs.size and np.ptp(ratios := training.y / training.exposures / rate) > 0:
            weights = weights * rate  # each row's expected count, which is its curvature
            alpha = penalty(training, ratios[None], weights, self.repeats(training))
            model = PoissonRegressor(
                alpha=alpha / weights.sum(), solver="newton-cholesky", tol=1e-6
            )
            model.fit(training.inputs, ratios, weights)
            log_rates = [
                math.log(rate) + each.inputs @ model.coef_ + model.intercept_
                for each in (training, new)
            ]

        def distribution(log_size: float, log_rate: np.ndarray, rows: StandardRows) -> Distribution:
            values = Values(log_rate[None, None], np.ones((1, 1)))
            return NegativeBinomial(CountSettings(NegativeBinomial.kind)).distribution(
                {"size": np.exp([log_size])}, values, rows
            )

        def misfit(log_size: float) -> float:
            return -training.weights @ distribution(log_size, log_rates[0], training).log_density(
                training.y
            )

        best = optimize.minimize_scalar(misfit, bounds=(-7, 14), options={"xatol": 0.01})
        return distribution(best.x, log_rates[1], new)
