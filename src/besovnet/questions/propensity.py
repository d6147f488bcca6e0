"""The propensity score, cross-fitted so that no row is predicted by a model that has seen it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import ThreadpoolController

from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows

_FOLDS, _TREES = 5, 12
_MOST_ROWS = 5000  # The models are trained on a subsample of this size.
_MOST_SPLINES = 60  # Further features enter only linearly, or the basis would cost too much.
_MOST_PAIRED = 12  # Only this many features enter the products of two.
_PENALTIES = np.geomspace(1e-4, 100, 13)  # The ridge penalties that are tried, per case.
_LEAF_CASES = 5
_THREADS = ThreadpoolController()  # It is made once, since finding the libraries outlasts a ridge.

Basis = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Propensity:
    """The expected dose given some features. For a dose of 0 or 1 it is the propensity score.

    It stacks ridge regressions on lines and on splines, with non-negative weights. A `thorough` fit
    adds one on their products and a forest, which take ten times as long.
    """

    training: np.ndarray  # (rows,): the out-of-fold prediction for each training row
    # (rows,): the richest regression's prediction, having seen the row. Adjusting for it removes
    # the confounding that shrinkage leaves in the score above, and adjusts for many small groups as
    # their fixed effects would (Mundlak, 1978).
    index: np.ndarray

    @classmethod
    def fit(cls, rows: StandardRows, repeats: np.ndarray, thorough: bool) -> Propensity:
        """The rows' inputs are the features, their y is the dose, and their weights count cases.

        The folds and the trees have a fixed seed, so the result depends on the rows alone.
        """
        varies, rng = np.ptp(rows.inputs, axis=0) > 0, np.random.default_rng(0)
        X, mean = rows.inputs[:, varies], np.average(rows.y, weights=rows.weights)
        if not varies.any():
            return cls(np.full(len(rows), mean), np.full(len(rows), mean))
        dose, sample = rows.y - mean, some_rows(len(rows), _MOST_ROWS)
        # The cases of one row can fall in several folds, which scikit-learn's splitters cannot
        # express. So `held` is each row's share in each fold, and `train` its training weight.
        held = in_folds(rows, repeats, rows.y > mean, _FOLDS, rng)
        train = np.zeros(held.shape)
        train[:, sample] = ((1 - held) * rows.weights)[:, sample]
        held, train = held[train.any(axis=1)], train[train.any(axis=1)]
        bases = _bases(X[sample])[: 3 if thorough else 2]
        with _THREADS.limit(limits=1):
            ridges = [_ridge(basis, X, dose, held * rows.weights, train) for basis in bases]
        columns = np.column_stack([out_of_fold for out_of_fold, _ in ridges])
        if thorough:
            with config_context(skip_parameter_validation=True):  # It outlasts a small tree's fit.
                columns = np.column_stack([columns, _forest(X, dose, held, train, rng)])
        if (is_split := np.round(repeats) > 1).any():
            # Rows with equal features fall unevenly in the folds. Their predictions are averaged,
            # or the differences between them would give away which dose each row had.
            cells, weights = numbered(X[is_split].T), rows.weights[is_split]
            sums = np.array([np.bincount(cells, weights * each) for each in columns[is_split].T])
            columns[is_split] = (sums / np.bincount(cells, weights)).T[cells]
        stack = LinearRegression(fit_intercept=False, positive=True)
        stack.fit(columns, dose, sample_weight=rows.weights)
        scores = np.clip(mean + stack.predict(columns), rows.y.min(), rows.y.max())
        return cls(scores, mean + ridges[-1][1])


def _bases(X: np.ndarray) -> list[Basis]:
    """Return ever richer bases: lines, splines with knots at the quintiles, and their products."""
    linear = StandardScaler().fit(X).transform
    curved = np.flatnonzero([len(np.unique(each)) > 2 for each in X.T])[:_MOST_SPLINES]
    knots = np.quantile(linear(X)[:, curved], [0.2, 0.4, 0.6, 0.8], axis=0)

    def splines(X: np.ndarray) -> np.ndarray:
        standard = linear(X)
        return np.hstack([standard, *(np.abs(standard[:, curved] - each) for each in knots)])

    def products(X: np.ndarray) -> np.ndarray:
        standard = linear(X)[:, curved[:_MOST_PAIRED]]
        first, second = np.triu_indices(standard.shape[1], 1)
        return np.hstack([splines(X), standard[:, first] * standard[:, second]])

    return [linear, splines, products][: len(curved) + 1]


def _ridge(
    basis: Basis, X: np.ndarray, dose: np.ndarray, held: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the out-of-fold predictions and those of the folds' average, at the best penalty.

    `held` and `train` are (folds, rows): how many of each row's cases are held out, and trained on.
    """
    features, cases = basis(X), held.sum(axis=0)
    paths = np.array([_ridge_path(features, dose, weights) for weights in train])
    predicted = np.einsum("fr,frp->rp", held / np.maximum(cases, 1e-300), paths)
    best = np.argmin(cases @ (predicted - dose[:, None]) ** 2)
    return predicted[:, best], paths[..., best].mean(axis=0)


def _ridge_path(features: np.ndarray, dose: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted ridge regression's predictions at every penalty, (rows, penalties).

    One eigendecomposition serves all penalties. It is of the smaller of the two Gram matrices.
    """
    own, shares = weights > 0, weights / weights.sum()
    centred, mean, roots = features - shares @ features, shares @ dose, np.sqrt(shares[own])
    A, y = centred[own] * roots[:, None], (dose[own] - mean) * roots
    is_wide = A.shape[1] > len(A)
    values, vectors = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
    rotated = vectors.T @ (y if is_wide else A.T @ y)
    solved = vectors @ (rotated[:, None] / (values[:, None] + _PENALTIES))
    return mean + centred @ (A.T @ solved if is_wide else solved)


def _forest(
    X: np.ndarray, dose: np.ndarray, held: np.ndarray, train: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the out-of-fold predictions of extremely randomised trees."""
    X, predicted = X.astype(np.float32), np.zeros(len(X))
    for shares, weights in zip(held, train, strict=True):
        if not shares.any():
            continue
        own, leaf = weights > 0, min(_LEAF_CASES / weights.sum(), 0.5)
        training, asked = (X[own], dose[own], weights[own]), X[shares > 0]
        for seed in rng.integers(2**31, size=_TREES):
            tree = ExtraTreeRegressor(
                min_weight_fraction_leaf=leaf, max_features=0.5, random_state=seed
            )
            tree.fit(*training, check_input=False)
            predicted[shares > 0] += shares[shares > 0] * tree.tree_.predict(asked).ravel()
    return predicted / _TREES
