"""The ridge regression behind every outcome's linear baseline."""

from __future__ import annotations

import math

import numpy as np
from sklearn.linear_model import RidgeCV

from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.law import Law
from besovnet.model.observations import StandardRows

PENALTIES = np.geomspace(1e-5, 1e4, 10)
_LEAST_PENALTY = 1e-3  # keeps the slopes finite where classes are separated
_LEAST_SD = 1e-12


def with_normal_noise(noise: Likelihood, training: StandardRows, new: StandardRows) -> Law:
    rows, weights = len(training), training.weights
    if training.inputs.size:
        ridge = RidgeCV(PENALTIES).fit(training.inputs, training.y, training.weight)
        means, variance = ridge.predict(new.inputs), -ridge.best_score_
    else:
        means = np.full(len(new), np.average(training.y, weights=weights))
        variance = np.mean(weights * (training.y - means[0]) ** 2) * (rows + 1) / max(rows - 1, 1)
    sd = max(math.sqrt(variance), _LEAST_SD)
    return noise.law({}, Values(means[None, None], np.full((1, 1), sd)), new)


def penalty(
    inputs: np.ndarray, targets: np.ndarray, curvatures: np.ndarray, repeats: np.ndarray
) -> float:
    """The penalty for a generalised linear model, chosen without refitting it.

    Its first Newton step from the constant is a ridge regression, whose error is known exactly
    when one of a row's `repeats` is left out. `targets` is (responses, rows).
    """
    shares, roots = curvatures / curvatures.sum(), np.sqrt(curvatures)
    basis, sizes, _ = np.linalg.svd((inputs - shares @ inputs) * roots[:, None], False)
    centred = (targets - (targets @ shares)[:, None]) * roots
    choices = PENALTIES * curvatures.sum() / repeats.sum()

    def error(choice: float) -> float:
        kept = sizes**2 / (sizes**2 + choice)
        leverage = (shares + basis**2 @ kept) / repeats
        residuals = centred - (centred @ basis * kept) @ basis.T
        return float(np.sum((residuals / np.maximum(1 - leverage, 1e-12)) ** 2))

    return max(min(choices, key=error), _LEAST_PENALTY)
