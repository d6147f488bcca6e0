"""What the other columns say about a treatment, from models that had not seen the row."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import SplineTransformer, StandardScaler

from besovnet.posterior.subsets import shuffled_rows

_FOLDS = 10
_MOST_ROWS = 4000  # that the models learn from
_MOST_CURVED = 60  # inputs that get a spline, beyond which its basis would cost too much
_PENALTIES = np.geomspace(0.1, 1e5, 13)


def expected_dose(features: np.ndarray, dose: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows,): the mean of `dose` given `features`. For a dose of 0 or 1, the propensity score.

    It is a cross-fitted stack of a linear model, an additive one and a forest. Each row stands for
    `counts` rows.
    """
    features = features[:, np.ptp(features, axis=0) > 0]
    average = np.average(dose, weights=counts)
    if not features.size:
        return np.full(len(dose), average)
    sample = shuffled_rows(counts, int(np.clip(counts.sum(), min(len(dose), 200), _MOST_ROWS)))
    sample = sample[np.argsort(dose[sample], kind="stable")]  # so that the folds are alike
    folds, fold_of_row = np.arange(len(sample)) % _FOLDS, np.arange(len(dose)) % _FOLDS
    fold_of_row[sample] = folds
    guesses = np.column_stack(
        [
            _cross_fitted(model, inputs, dose, sample, folds, fold_of_row)
            for model, inputs in _models(features, sample)
        ]
    )
    shares, _ = nnls(guesses[sample] - average, dose[sample] - average)
    return np.clip(average + (guesses - average) @ shares, dose.min(), dose.max())


def _models(features: np.ndarray, sample: np.ndarray) -> list[tuple[Any, Any]]:
    """Each model with the inputs that it reads."""
    scaled = StandardScaler().fit(features[sample]).transform(features)
    models = [(RidgeCV(_PENALTIES), scaled)]
    many_valued = np.flatnonzero([len(np.unique(each[sample])) > 2 for each in features.T])
    if len(many_valued):
        curved = many_valued[:_MOST_CURVED]
        splines = SplineTransformer(n_knots=5).fit(features[sample][:, curved])
        basis = np.hstack([scaled, 3 * splines.transform(features[:, curved])])
        models.append((RidgeCV(_PENALTIES), basis))
    forest = ExtraTreesRegressor(30, min_samples_leaf=5, max_features=0.5, random_state=0)
    return [*models, (forest, features)]


def _cross_fitted(
    model: Any,
    inputs: np.ndarray,
    dose: np.ndarray,
    sample: np.ndarray,
    folds: np.ndarray,
    fold_of_row: np.ndarray,
) -> np.ndarray:
    guesses = np.empty(len(dose))
    for fold in np.unique(fold_of_row):
        seen, unseen = sample[folds != fold], fold_of_row == fold
        guesses[unseen] = model.fit(inputs[seen], dose[seen]).predict(inputs[unseen])
    return guesses
