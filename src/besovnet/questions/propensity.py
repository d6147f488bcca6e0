"""The propensity score, cross-fitted so that no row is predicted by a model that has seen it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import ThreadpoolController

from besovnet.encoding.encoder import Encoder
from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.subsets import some_rows

_MOST_ADJUSTED = 20  # Of more columns, only those related to the dose enter a quick propensity.
_FOLDS, _TREES, _LEAF_CASES = 5, 12, 5
_MOST_ROWS = 5000  # The models are trained on a subsample of this size.
_MOST_SPLINES = 60  # Further features enter only linearly, or the basis would cost too much.
_MOST_PAIRED = 12  # Only this many features enter the products of two.
_PENALTIES = np.geomspace(1e-4, 100, 13)  # The ridge penalties that are tried, per case.
_THREADS = ThreadpoolController()  # It is made once, because finding the libraries is slow.


class Propensity(NamedTuple):
    """The expected dose given some features. For a dose of 0 or 1 it is the propensity score."""

    training: np.ndarray  # (rows,): the out-of-fold prediction for each training row
    # (rows,): the richest regression's prediction, having seen the row. Adjusting for it removes
    # the confounding that shrinkage leaves in the score above, and adjusts for many small groups as
    # their fixed effects would (Mundlak, 1978).
    in_sample: np.ndarray


def fit_propensity(rows: StandardRows, repeats: np.ndarray, thorough: bool) -> Propensity:
    """The rows' inputs are the features, their y is the dose, and their weights count cases.

    Ridge regressions on lines and on splines are stacked with non-negative weights. A `thorough`
    fit adds one on products, and a forest. The folds and the trees have a fixed seed.
    """
    varies, rng = np.ptp(rows.inputs, axis=0) > 0, np.random.default_rng(0)
    X, mean = rows.inputs[:, varies], np.average(rows.y, weights=rows.weights)
    if not varies.any():
        return Propensity(np.full(len(rows), mean), np.full(len(rows), mean))
    dose, sample = rows.y - mean, some_rows(len(rows), _MOST_ROWS)
    # The cases of one row can fall in several folds, which scikit-learn's splitters cannot
    # express. So `held` is each row's share in each fold, and `train` its training weight.
    held = in_folds(rows, repeats, rows.y > mean, _FOLDS, rng)
    train = np.zeros(held.shape)
    train[:, sample] = ((1 - held) * rows.weights)[:, sample]
    held, train = held[train.any(axis=1)], train[train.any(axis=1)]
    bases = islice(_bases(X, sample), 3 if thorough else 2)
    with _THREADS.limit(limits=1):
        ridges = [_ridge(basis, dose, held * rows.weights, train) for basis in bases]
    columns = np.column_stack([out_of_fold for out_of_fold, _ in ridges])
    if thorough:
        with config_context(skip_parameter_validation=True):  # Validation is slower than a tree.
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
    return Propensity(scores, mean + ridges[-1][1])


def with_related_columns(rows: StandardRows, encoder: Encoder, places: np.ndarray) -> StandardRows:
    """Of many columns, keep those clearly correlated with the dose. `places` name the inputs.

    The fit adjusts for the columns that clearly predict y, so a confounder is missed only if it is
    weak on both counts, as in double selection (Belloni, Chernozhukov and Hansen, 2014).
    """
    if len(encoder.columns) <= _MOST_ADJUSTED:
        return rows
    shares = rows.weights / rows.weights.sum()
    X, dose = rows.inputs - shares @ rows.inputs, rows.y - shares @ rows.y
    squared_correlations = (shares * dose @ X) ** 2 / (shares @ X**2 * (shares @ dose**2) + TINY)
    widths = np.array([len(group) for group in encoder.groups.values()])
    column = np.arange(len(widths)).repeat(widths)[places]
    # A category's inputs are separate tests, whereas a number's inputs nearly repeat each other.
    freedom = np.where([kind == "category" for kind in encoder.kinds.values()], widths, 1)
    mean_squares = np.bincount(column, squared_correlations, len(widths)) / widths
    p_values = stats.chi2.sf(rows.weights.sum() * freedom * mean_squares, freedom)
    clearest = np.argsort(p_values, kind="stable")[:_MOST_ADJUSTED]
    is_kept = np.isin(column, clearest[p_values[clearest] < 0.05 / len(widths)])
    return replace(rows, inputs=rows.inputs[:, is_kept])


def _bases(X: np.ndarray, sample: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ever richer bases: lines, splines with knots at the quintiles, and their products."""
    yield (lines := StandardScaler().fit(X[sample]).transform(X))
    is_curved = [len(np.unique(each)) > 2 for each in X[sample].T]
    curved = lines[:, np.flatnonzero(is_curved)[:_MOST_SPLINES]]
    if curved.size:
        knots = np.quantile(curved[sample], [0.2, 0.4, 0.6, 0.8], axis=0)
        yield (splines := np.hstack([lines, *(np.abs(curved - each) for each in knots)]))
    if curved.shape[1] > 1:
        first, second = np.triu_indices(min(curved.shape[1], _MOST_PAIRED), 1)
        yield np.hstack([splines, curved[:, first] * curved[:, second]])


def _ridge(
    features: np.ndarray, dose: np.ndarray, held: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the out-of-fold predictions and those of the folds' average, at the best penalty.

    `held` and `train` are (folds, rows): how many of each row's cases are held out, and trained on.
    """
    cases = held.sum(axis=0)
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
        tree = ExtraTreeRegressor(min_weight_fraction_leaf=leaf, max_features=0.5)
        for seed in rng.integers(2**31, size=_TREES):
            tree.random_state = seed
            tree.fit(*training, check_input=False)
            predicted[shares > 0] += shares[shares > 0] * tree.tree_.predict(asked).ravel()
    return predicted / _TREES
