"""The simple models that a fit has to beat: a constant, and a ridge-penalised linear model."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor, RidgeCV
from threadpoolctl import threadpool_limits

from besovnet.diagnostics.tallies import is_tally
from besovnet.encoding.encoder import Encoder
from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.classes import ClassLaw
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.likelihoods.law import Law
from besovnet.likelihoods.lognormal import Lognormal
from besovnet.likelihoods.negbin import NegativeBinomial
from besovnet.model.observations import Observations
from besovnet.model.specification import Noise
from besovnet.outcomes.terms import terms_of
from besovnet.posterior.subsets import some_rows

_PENALTIES = np.geomspace(1e-5, 1e4, 10)
_MOST_VALUES = 3_000_000  # rows times inputs in a linear fit
_FEWEST_ROWS = 5000  # that the limit above leaves
_LEAST_PENALTY = 1e-3  # keeps the slopes finite where classes are separated
_LEAST_SD = 1e-12


def baselines(
    likelihood: Likelihood, encoder: Encoder, training: Observations, new: Observations
) -> tuple[Law, Law]:
    """The laws of y at the `new` rows, by the constant and by the linear model.

    Rows are in the likelihood's units, and nothing is learned from the new ones.
    """
    fitter = _FITTERS[terms_of(likelihood).outcome]

    def law(rows: Observations, inputs: np.ndarray) -> Law:
        rows, others = (replace(each, inputs=each.inputs[:, inputs]) for each in (rows, new))
        return fitter(rows, others, likelihood)

    some = training[_affordable(training, 0)]
    with threadpool_limits(1), warnings.catch_warnings():  # the same result on any number of cores
        warnings.simplefilter("ignore", ConvergenceWarning)
        return law(training, np.zeros(0, int)), law(some, _linear_inputs(encoder, some))


def leave_one_out_means(encoder: Encoder, data: Observations, rows: np.ndarray) -> np.ndarray:
    """For a real y, the same two models refitted without each of `rows`: (2, rows)."""
    weights, y = data.weights, data.y
    others = np.maximum(weights.sum() - weights[rows], np.finfo(float).tiny)
    constant = (weights @ y - (weights * y)[rows]) / others
    fitted = np.union1d(rows, _affordable(data, len(rows)))
    data = data[fitted]
    if not len(inputs := _linear_inputs(encoder, data)):
        return np.array([constant, constant])
    # With a scorer, the stored results are the predictions rather than their squared errors.
    ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    with threadpool_limits(1):
        predictions = ridge.fit(data.inputs[:, inputs], data.y, data.weight).cv_results_
    best = predictions[:, np.argmin(np.abs(_PENALTIES - ridge.alpha_))]
    return np.array([constant, best[np.searchsorted(fitted, rows)]])


def _affordable(data: Observations, least: int) -> np.ndarray:
    return some_rows(len(data), max(least, _FEWEST_ROWS, _MOST_VALUES // data.inputs.shape[1]))


def _linear_inputs(encoder: Encoder, data: Observations) -> np.ndarray:
    """Those that vary. A column's ranks are left out, since they would let the model bend."""
    varies = (np.ptp(data.inputs, axis=0) > 0) & (len(data) >= 3)
    varies[list(encoder.ranked.values())] = False
    return np.flatnonzero(varies)


def _normal(training: Observations, new: Observations, _: Likelihood) -> Law:
    return _with_normal_noise(Gaussian(Noise()), training, new)


def _lognormal(training: Observations, new: Observations, _: Likelihood) -> Law:
    return _with_normal_noise(Lognormal(Noise()), replace(training, y=np.log(training.y)), new)


def _with_normal_noise(noise: Likelihood, training: Observations, new: Observations) -> Law:
    rows, weights = len(training), training.weights
    if training.inputs.size:
        ridge = RidgeCV(_PENALTIES).fit(training.inputs, training.y, training.weight)
        means, variance = ridge.predict(new.inputs), -ridge.best_score_
    else:
        means = np.full(len(new), np.average(training.y, weights=weights))
        variance = np.mean(weights * (training.y - means[0]) ** 2) * (rows + 1) / max(rows - 1, 1)
    sd = max(math.sqrt(variance), _LEAST_SD)
    return noise.law({}, Values(means[None, None], np.full((1, 1), sd)), new)


def _negative_binomial(training: Observations, new: Observations, likelihood: Likelihood) -> Law:
    """A Poisson regression gives the means, and the dispersion is then fitted to its errors."""
    weights = training.weights * training.exposures
    rate = max(training.weights @ training.y, 0.5) / weights.sum()
    log_rates = [np.full(len(each), math.log(rate)) for each in (training, new)]
    if training.inputs.size and np.ptp(ratios := training.y / training.exposures / rate) > 0:
        weights = weights * rate  # each row's expected count, which is its curvature
        penalty = _penalty(likelihood, training, ratios, weights) / weights.sum()
        model = PoissonRegressor(alpha=penalty, solver="newton-cholesky", tol=1e-6)
        model.fit(training.inputs, ratios, weights)
        log_rates = [
            math.log(rate) + each.inputs @ model.coef_ + model.intercept_
            for each in (training, new)
        ]

    def law(log_size: float, log_rate: np.ndarray, rows: Observations) -> Law:
        values = Values(log_rate[None, None], np.ones((1, 1)))
        return NegativeBinomial(Noise()).law({"size": np.exp([log_size])}, values, rows)

    def misfit(log_size: float) -> float:
        return -training.weights @ law(log_size, log_rates[0], training).log_density(training.y)

    best = optimize.minimize_scalar(misfit, bounds=(-7, 14), options={"xatol": 0.01})
    return law(best.x, log_rates[1], new)


def _logistic(training: Observations, new: Observations, likelihood: Likelihood) -> Law:
    """A class that the training rows lack counts as half a row."""
    targets, weights = likelihood.targets(training.y), training.weights
    counts = np.maximum(targets @ weights, weights.min() / 2)
    logs, present = np.log(counts / counts.sum())[:, None].repeat(len(new), 1), targets.any(axis=1)
    if training.inputs.size and present.sum() > 1:
        curvature = float(np.mean(counts * (counts.sum() - counts))) / counts.sum() ** 2
        model = LogisticRegression(
            C=1 / _penalty(likelihood, training, targets.T, weights * curvature), max_iter=300
        )
        model.fit(training.inputs, training.y.astype(int), weights)
        logs[present] = np.log(np.maximum(model.predict_proba(new.inputs).T, 1e-15))
    return ClassLaw(special.log_softmax(logs, axis=0)[None], -1)


def _penalty(
    likelihood: Likelihood, data: Observations, targets: np.ndarray, curvatures: np.ndarray
) -> float:
    """The penalty for a generalised linear model, chosen without refitting it.

    Its first Newton step from the constant is a ridge regression, whose leave-one-out error is
    known exactly. That leaves out whole rows, so a tally gets a standard normal prior instead.
    """
    if is_tally(likelihood, data):
        return 1.0
    usual = float(curvatures.mean())
    ridge = RidgeCV(_PENALTIES).fit(data.inputs, targets, curvatures / usual)
    return max(usual * ridge.alpha_, _LEAST_PENALTY)


_FITTERS = {
    "number": _normal,
    "amount": _lognormal,
    "count": _negative_binomial,
    "class": _logistic,
}
