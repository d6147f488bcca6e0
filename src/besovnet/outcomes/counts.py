"""A count, perhaps over an exposure."""

import math

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import PoissonRegressor

from besovnet.errors import marked
from besovnet.likelihoods.base import Values
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.negbin import NegativeBinomial
from besovnet.likelihoods.poisson import CountSettings, Poisson, is_count
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.codes import GAP
from besovnet.outcomes.outliers import high_outliers
from besovnet.outcomes.parts.links import TINY, Log
from besovnet.outcomes.parts.losses import Deviance
from besovnet.outcomes.parts.readers import NO_WEIGHTS, NumberReader
from besovnet.outcomes.parts.residuals import Discrete
from besovnet.outcomes.parts.scoring import NumberScoring
from besovnet.outcomes.parts.weights import Frequencies
from besovnet.outcomes.parts.wording import MULTIPLIES, Wording
from besovnet.outcomes.ridge import penalty


def _poisson_deviance(targets: np.ndarray, means: np.ndarray) -> np.ndarray:
    """It needs no dispersion, so it judges all models of counts alike."""
    return 2 * special.kl_div(targets, np.maximum(means, TINY))


class Counts(Outcome):
    name = "count"
    families = (Poisson, NegativeBinomial)
    checks = ("intervals", "noise")
    reader = NumberReader(
        NO_WEIGHTS,
        is_count,
        marked(
            "must hold counts: whole numbers from 0 to 10¹⁵. For a rate, fit the count and give "
            'the exposure. For other numbers, use {family="gaussian"}.'
        ),
    )
    weights = Frequencies()
    link = Log("rate ratio")
    residuals = Discrete(has_known_variance=False)
    scoring = NumberScoring(Deviance(_poisson_deviance, is_by_exposure=True), weights, residuals)
    wording = Wording(
        constant="a constant rate",
        linear="a log-linear model",
        remarks=("levels", "distribution"),
        interaction_remark=MULTIPLIES,
        coverage_remark=" A count on an interval's edge is partly inside.",
        log_axis_floor=1.0,
    )

    def outliers(self, data: Observations) -> np.ndarray:
        """Counts are scaled down to the median exposure, but never up: a lone event is no slip."""
        found = high_outliers(data.inputs, data.y)
        if data.exposure is None:
            return found
        scaled = np.round(data.y * np.minimum(np.median(data.exposure) / data.exposure, 1))
        found |= high_outliers(data.inputs, scaled)
        excess = scaled - np.median(scaled)
        return found & (excess > GAP * excess[~found].max())

    def baseline(self, training: StandardRows, new: StandardRows) -> Distribution:
        """A Poisson regression gives the means, and the dispersion is then fitted to its errors."""
        weights = training.weights * training.exposures
        rate = max(training.weights @ training.y, 0.5) / weights.sum()
        log_rates = [np.full(len(each), math.log(rate)) for each in (training, new)]
        if training.inputs.size and np.ptp(ratios := training.y / training.exposures / rate) > 0:
            weights = weights * rate  # Each row's expected count is its information.
            alpha = penalty(training, ratios[None], weights, self.weights.repeats(training))
            model = PoissonRegressor(
                alpha=alpha / weights.sum(), solver="newton-cholesky", tol=1e-6
            )
            model.fit(training.inputs, ratios, weights)
            log_rates = [
                math.log(rate) + each.inputs @ model.coef_ + model.intercept_
                for each in (training, new)
            ]
        likelihood = NegativeBinomial(CountSettings(NegativeBinomial.kind))

        def distribution(log_size: float, log_rate: np.ndarray, rows: StandardRows) -> Distribution:
            values = Values(log_rate[None, None])
            return likelihood.distribution({"size": np.exp([log_size])}, values, rows)

        def misfit(log_size: float) -> float:
            fitted = distribution(log_size, log_rates[0], training)
            return -training.weights @ fitted.log_density(training.y)

        best = optimize.minimize_scalar(misfit, bounds=(-7, 14), options={"xatol": 0.01})
        return distribution(best.x, log_rates[1], new)
