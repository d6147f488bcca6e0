"""The ridge-penalised linear models that serve as the outcomes' baselines.

Each is fitted to the `training` rows, and gives its predictive distribution at the `new` rows.
`repeats` is the number of independent cases that each training row stands for.
"""

import math

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeCV

from besovnet.likelihoods.base import Likelihood, State, Values
from besovnet.likelihoods.classes import ClassDistribution
from besovnet.likelihoods.conditionals import Curved
from besovnet.likelihoods.counts import CountSettings, NegativeBinomial
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.clusters import in_folds
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import LEAST_PROBABILITY

_PENALTIES = np.geomspace(1e-5, 1e4, 10)
_LEAST_PENALTY = 1e-3  # It keeps the slopes finite where classes are separated.
_INTERCEPT_PENALTY = 0.1  # It keeps an intercept finite where, say, no row is 0.
_FOLDS = 5  # Folds serve where rows are clustered, and so cannot be left out one by one.
# Newton's first rounds fit no slopes, the next ones let them settle, and the last are averaged.
_FLAT, _SETTLING, _AVERAGED = 5, 8, 8
_HALVINGS = 12


def least_squares(noise: Likelihood, training: StandardRows, new: StandardRows) -> Distribution:
    """A ridge regression, whose cross-validated error is taken as the sd of the `noise`."""
    X, y, weights, rows = training.inputs, training.y, training.weights, len(training)
    means = np.full(len(new), np.average(y, weights=weights))
    if _has_clusters(training):
        errors = _fold_errors(training, y[None], weights, np.ones(rows), _PENALTIES)
        variance, ridge = errors.min(), Ridge(_PENALTIES[errors.argmin()], solver="svd")
        if X.size:
            means = ridge.fit(X, y, training.weight).predict(new.inputs)
    elif X.size:
        ridge = RidgeCV(_PENALTIES).fit(X, y, training.weight)
        means, variance = ridge.predict(new.inputs), -ridge.best_score_
    else:
        variance = np.mean(weights * (y - means[0]) ** 2) * (rows + 1) / max(rows - 1, 1)
    sd = max(math.sqrt(variance), 1e-12)
    return noise.distribution({}, Values(means[None, None], np.full((1, 1), sd)), new)


def negative_binomial(
    training: StandardRows, new: StandardRows, repeats: np.ndarray
) -> Distribution:
    """A Poisson regression gives the means, and the dispersion is then fitted to its errors."""
    weights, slopes = training.weights * training.exposures, np.zeros(training.inputs.shape[1])
    rate = max(training.weights @ training.y, 0.5) / weights.sum()
    intercept = math.log(rate)
    if training.inputs.size and np.ptp(ratios := training.y / training.exposures / rate) > 0:
        weights = weights * rate  # Each row's expected count is its information.
        alpha = _penalty(training, ratios[None], weights, repeats) / weights.sum()
        model = PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-6)
        model.fit(training.inputs, ratios, weights)
        slopes, intercept = model.coef_, intercept + model.intercept_
    likelihood = NegativeBinomial(CountSettings(NegativeBinomial.kind))

    def distribution(log_size: float, rows: StandardRows) -> Distribution:
        values = Values((intercept + rows.inputs @ slopes)[None, None])
        return likelihood.distribution({"size": np.exp([log_size])}, values, rows)

    def misfit(log_size: float) -> float:
        return -training.weights @ distribution(log_size, training).log_density(training.y)

    best = optimize.minimize_scalar(misfit, bounds=(-7, 14), options={"xatol": 0.01})
    return distribution(best.x, new)


def logistic(
    training: StandardRows, new: StandardRows, repeats: np.ndarray, targets: np.ndarray
) -> Distribution:
    """`targets` has an indicator of each class. One that no row has counts as half a case."""
    weights, present = training.weights, targets.any(axis=1)
    counts = np.maximum(targets @ weights, min(weights.min(), 1) / 2)
    logs = np.log(counts / counts.sum())[:, None].repeat(len(new), 1)
    if training.inputs.size and present.sum() > 1:
        curvature = float(np.mean(counts * (counts.sum() - counts))) / counts.sum() ** 2
        alpha = _penalty(training, targets, weights * curvature, repeats)
        model = LogisticRegression(C=1 / alpha, max_iter=300, tol=1e-4 / weights.mean() ** 0.5)
        model.fit(training.inputs, training.y.astype(int), weights)
        logs[present] = np.log(np.maximum(model.predict_proba(new.inputs).T, LEAST_PROBABILITY))
    return ClassDistribution(special.log_softmax(logs, axis=0)[None], -1)


def by_newton(
    likelihood: Likelihood, training: StandardRows, new: StandardRows, repeats: np.ndarray
) -> Distribution:
    """A model under any smooth likelihood, with a linear function in place of each network.

    Newton's steps find the slopes. In between, the likelihood draws its own parameters, as it does
    for a fit, and the last rounds are averaged.
    """
    centre, rng = training.inputs.mean(axis=0), np.random.default_rng(0)
    axes = np.linalg.svd(training.inputs - centre, False)[2].T
    X = np.column_stack([np.ones(len(training)), (training.inputs - centre) @ axes])
    asked = np.column_stack([np.ones(len(new)), (new.inputs - centre) @ axes])
    slopes, parameters = np.zeros((likelihood.outputs, X.shape[1])), likelihood.start(training)
    fitted, penalties, kept = slopes @ X.T, np.full(slopes.shape, _INTERCEPT_PENALTY), []
    for turn in range(_FLAT + _SETTLING + _AVERAGED):
        used = slice(1 if turn < _FLAT else None)
        for network, curved in likelihood.conditionals(State(parameters, training, fitted, rng)):
            assert isinstance(curved, Curved)
            if turn == _FLAT and axes.size:
                score, information = curved.derivatives(fitted[network])
                even = information.sum() * training.weights / training.weights.sum()
                penalties[network, 1:] = _penalty(training, (score / even)[None], even, repeats)
            own = X[:, used], slopes[network, used], penalties[network, used]
            slopes[network, used] = _newton_step(curved, *own)
            fitted[network] = X @ slopes[network]
        kept.append((slopes.copy(), likelihood.recorded(State(parameters, training, fitted, rng))))
    each, drawn = zip(*kept[-_AVERAGED:], strict=True)
    middle = {name: np.median([one[name] for one in drawn], axis=0)[None] for name in parameters}
    return likelihood.distribution(middle, Values((np.mean(each, 0) @ asked.T)[None]), new)


def _newton_step(
    curved: Curved, X: np.ndarray, slopes: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    def objective(at: np.ndarray) -> float:
        return curved.log_likelihood(X @ at) - penalties @ at**2 / 2

    score, information = curved.derivatives(X @ slopes)
    curvature = X.T * information @ X + np.diag(penalties)
    step, start = np.linalg.solve(curvature, score @ X - penalties * slopes), objective(slopes)
    tries = (slopes + step / 2**halvings for halvings in range(_HALVINGS))
    return next((each for each in tries if objective(each) >= start), slopes)


def _penalty(
    rows: StandardRows, targets: np.ndarray, curvatures: np.ndarray, repeats: np.ndarray
) -> float:
    """The penalty for a generalised linear model, chosen without refitting it.

    Its first Newton step from the constant is a ridge regression, whose error is known exactly
    when one of a row's `repeats` is left out. `targets` is (responses, rows).
    """
    choices = _PENALTIES * curvatures.sum() / repeats.sum()
    if _has_clusters(rows):
        errors = _fold_errors(rows, targets, curvatures, repeats, choices)
        return max(choices[errors.argmin()], _LEAST_PENALTY)
    shares, roots = curvatures / curvatures.sum(), np.sqrt(curvatures)
    basis, sizes, _ = np.linalg.svd((rows.inputs - shares @ rows.inputs) * roots[:, None], False)
    centred = (targets - (targets @ shares)[:, None]) * roots

    def error(choice: float) -> float:
        kept = sizes**2 / (sizes**2 + choice)
        leverage = (shares + basis**2 @ kept) / repeats
        residuals = centred - (centred @ basis * kept) @ basis.T
        return float(np.sum((residuals / np.maximum(1 - leverage, 1e-12)) ** 2))

    return max(min(choices, key=error), _LEAST_PENALTY)


def _has_clusters(rows: StandardRows) -> bool:
    return not rows.is_free.all() and rows.cluster_ids.max() > 0


def _fold_errors(
    rows: StandardRows,
    targets: np.ndarray,
    weights: np.ndarray,
    repeats: np.ndarray,
    choices: np.ndarray,
) -> np.ndarray:
    """For each penalty, the mean of weight times squared error, with clusters held out whole."""
    total = np.zeros(len(choices))
    for held in in_folds(rows, repeats, None, _FOLDS, np.random.default_rng(0)):
        seen, out = weights * (1 - held), held > 0
        X, Y = (each - seen @ each / seen.sum() for each in (rows.inputs, targets.T))
        roots = np.sqrt(seen[seen > 0, None])
        basis, sizes, axes = np.linalg.svd(X[seen > 0] * roots, False)
        asked, along = X[out] @ axes.T, basis.T @ (Y[seen > 0] * roots)
        for place, choice in enumerate(choices):
            errors = Y[out] - asked * (sizes / (sizes**2 + choice)) @ along
            total[place] += (weights * held)[out] @ np.sum(errors**2, axis=1)
    return total / len(rows)
