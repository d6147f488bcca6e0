"""The ridge regression behind every outcome's linear baseline."""

import math

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.clusters import in_folds
from besovnet.model.observations import StandardRows

PENALTIES = np.geomspace(1e-5, 1e4, 10)
_LEAST_PENALTY = 1e-3  # It keeps the slopes finite where classes are separated.
_LEAST_SD = 1e-12
_FOLDS = 5  # Folds serve where rows are clustered, and so cannot be left out one by one.


def with_normal_noise(noise: Likelihood, training: StandardRows, new: StandardRows) -> Distribution:
    rows, weights = len(training), training.weights
    if _has_clusters(training):
        errors = _fold_errors(training, training.y[None], weights, np.ones(rows), PENALTIES)
        means, variance = np.full(len(new), np.average(training.y, weights=weights)), errors.min()
        if training.inputs.size:
            ridge = Ridge(PENALTIES[errors.argmin()], solver="svd")
            means = ridge.fit(training.inputs, training.y, training.weight).predict(new.inputs)
    elif training.inputs.size:
        ridge = RidgeCV(PENALTIES).fit(training.inputs, training.y, training.weight)
        means, variance = ridge.predict(new.inputs), -ridge.best_score_
    else:
        means = np.full(len(new), np.average(training.y, weights=weights))
        variance = np.mean(weights * (training.y - means[0]) ** 2) * (rows + 1) / max(rows - 1, 1)
    sd = max(math.sqrt(variance), _LEAST_SD)
    return noise.distribution({}, Values(means[None, None], np.full((1, 1), sd)), new)


def penalty(
    rows: StandardRows, targets: np.ndarray, curvatures: np.ndarray, repeats: np.ndarray
) -> float:
    """The penalty for a generalised linear model, chosen without refitting it.

    Its first Newton step from the constant is a ridge regression, whose error is known exactly
    when one of a row's `repeats` is left out. `targets` is (responses, rows).
    """
    choices = PENALTIES * curvatures.sum() / repeats.sum()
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
