"""What the other columns say about a treatment, from models that had not seen the row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from sklearn.tree import ExtraTreeRegressor

from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows

_FOLDS, _TREES = 5, 12
_MOST_ROWS = 5000  # that the models learn from
_MOST_CURVED = 60  # inputs that get a broken line, beyond which its basis would cost too much
_PENALTIES = np.geomspace(1e-4, 100, 13)  # for each case
_LEAF = 5  # cases

Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Propensity:
    """The mean of a dose given some features. For a dose of 0 or 1, the propensity score.

    It is a cross-fitted stack of a linear model, an additive one and a forest.
    """

    training: np.ndarray  # (rows,): at the rows that it was fitted to, each without its own fold
    predict: Predictor

    @classmethod
    def fit(cls, rows: StandardRows, repeats: np.ndarray, seed: int) -> Propensity:
        """The rows' inputs are the features, their y is the dose, and their weights count cases."""
        varies, rng = np.ptp(rows.inputs, axis=0) > 0, np.random.default_rng([seed, 4])
        X, mean = rows.inputs[:, varies], np.average(rows.y, weights=rows.weights)
        if not varies.any():
            return cls(np.full(len(rows), mean), lambda features: np.full(len(features), mean))
        dose, bases = rows.y - mean, _bases(X[some_rows(len(X), _MOST_ROWS)])
        held = in_folds(rows, repeats, rows.y > mean, _FOLDS, rng)
        seen = np.zeros(held.shape)
        some = some_rows(len(rows), _MOST_ROWS)
        seen[:, some] = ((1 - held) * rows.weights)[:, some]
        held, seen = held[seen.any(axis=1)], seen[seen.any(axis=1)]
        fitted = [_ridge(basis, X, dose, held * rows.weights, seen) for basis in bases]
        fitted.append(_forest(X, dose, held, seen, rng))
        guesses, roots = np.column_stack([each for each, _ in fitted]), np.sqrt(rows.weights)
        if (is_split := np.round(repeats) > 1).any():
            # A cell's lines fall unevenly in the folds, which must not tell its arms apart.
            cells, weights = numbered(X[is_split].T), rows.weights[is_split]
            sums = np.array([np.bincount(cells, weights * each) for each in guesses[is_split].T])
            guesses[is_split] = (sums / np.bincount(cells, weights)).T[cells]
        shares = nnls(guesses * roots[:, None], dose * roots)[0]

        def stacked(each: np.ndarray) -> np.ndarray:
            return np.clip(mean + each @ shares, rows.y.min(), rows.y.max())

        def predict(features: np.ndarray) -> np.ndarray:
            return stacked(np.column_stack([model(features[:, varies]) for _, model in fitted]))

        return cls(stacked(guesses), predict)


def _bases(X: np.ndarray) -> list[Predictor]:
    """The standardised features, and those with hinges at the quintiles."""
    centre, sds = X.mean(axis=0), X.std(axis=0) + 1e-12
    curved = np.flatnonzero([len(np.unique(each)) > 2 for each in X.T])[:_MOST_CURVED]
    knots = np.quantile(X[:, curved], [0.2, 0.4, 0.6, 0.8], axis=0)

    def straight(X: np.ndarray) -> np.ndarray:
        return (X - centre) / sds

    def broken(X: np.ndarray) -> np.ndarray:
        hinges = (np.abs(X[:, curved] - each) / sds[curved] for each in knots)
        return np.hstack([straight(X), *hinges])

    return [straight, broken] if len(curved) else [straight]


def _ridge(
    basis: Predictor, X: np.ndarray, dose: np.ndarray, held: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, Predictor]:
    """Out-of-fold guesses, and the folds' average model. The arrays are weights, (folds, rows)."""
    features = basis(X)
    guesses, models = np.zeros((len(X), len(_PENALTIES))), []
    for out, weights in zip(held, seen / seen.sum(axis=1, keepdims=True), strict=True):
        centre, level, own = weights @ features, weights @ dose, weights > 0
        centred = (features[own] - centre) * np.sqrt(weights[own, None])
        sizes, axes = np.linalg.eigh(centred.T @ centred)
        along = (dose[own] * np.sqrt(weights[own])) @ centred @ axes
        slopes = axes @ (along[:, None] / (sizes[:, None] + _PENALTIES))
        models.append(np.vstack([level - centre @ slopes, slopes]))
        guesses[out > 0] += out[out > 0, None] * (models[-1][0] + features[out > 0] @ slopes)
    cases = held.sum(axis=0)
    guesses /= np.maximum(cases, 1e-300)[:, None]
    best = np.argmin(cases @ (guesses - dose[:, None]) ** 2)
    model = np.mean(models, axis=0)[:, best]
    return guesses[:, best], lambda X: model[0] + basis(X) @ model[1:]


def _forest(
    X: np.ndarray, dose: np.ndarray, held: np.ndarray, seen: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Predictor]:
    X, guesses, trees = X.astype(np.float32), np.zeros(len(X)), []
    for out, weights in zip(held, seen, strict=True):
        own, least = weights > 0, min(_LEAF / weights.sum(), 0.5)
        known, asked = (X[own], dose[own], weights[own]), X[out > 0]
        for seed in rng.integers(2**31, size=_TREES * bool(len(asked))):
            tree = ExtraTreeRegressor(
                min_weight_fraction_leaf=least, max_features=0.5, random_state=seed
            )
            trees.append(tree.fit(*known, check_input=False))
            guesses[out > 0] += out[out > 0] * tree.predict(asked, check_input=False) / _TREES

    def predict(X: np.ndarray) -> np.ndarray:
        X = np.ascontiguousarray(X, np.float32)
        return sum((tree.predict(X, check_input=False) for tree in trees), np.zeros(1)) / len(trees)

    return guesses, predict
