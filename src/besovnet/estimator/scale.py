"""Whether a positive y is better fitted on the log scale. This is a choice made from the data.

The log scale must pass two tests, each of which compares the scales as Box and Cox (1964) do.
"""

import numpy as np
from scipy.spatial.distance import cdist

from besovnet.encoding.encoder import Encoder
from besovnet.engines.sparse.process.choice import left_out
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.rounding import significant
from besovnet.model.kernels import factors_of
from besovnet.model.observations import Observations

_MOST_ROWS = 1500
_MOST_TIES = 0.1  # A y with this share of its rows on one value is a rating or a count.
_KEPT = 0.9  # the share of the differences between neighbours that count, the smallest first


def prefers_logs(data: Observations, encoder: Encoder) -> bool:
    """Weights are precisions on y's own scale, so a fit with weights stays on it."""
    if data.weight is not None or data.y.min() <= 0:
        return False
    if np.unique(data.y, return_counts=True)[1].max() >= _MOST_TIES * len(data):
        return False
    data = data[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]]
    logs = np.clip(np.log(data.y) - np.log(data.y).mean(), -100, 100)
    if not _evens_the_noise(data.inputs, logs):
        return False
    factors = factors_of(encoder.inputs, encoder.ranked.items(), encoder.levels)
    some, is_too_wide_to_test = slice(Tuning.search_rows[0]), len(factors[0]) > Tuning.factors
    return is_too_wide_to_test or _predicts_better(data.inputs[some], logs[some], factors)


def _evens_the_noise(X: np.ndarray, logs: np.ndarray) -> bool:
    """Whether the noise is more even on the log scale.

    A straight line would take a signal's peaks for noise that grows with the level. So the noise is
    measured by the differences between the residuals of nearest neighbours, less the largest.
    """
    X, both = X - X.mean(axis=0), np.column_stack([np.exp(logs), logs])
    both -= both.mean(axis=0)
    axes, lengths, _ = np.linalg.svd(X, full_matrices=False)
    residuals = both - axes * (lengths**2 / (lengths**2 + 1)) @ (axes.T @ both)
    distances = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    # Among equally near rows, each row takes the next, so that no one row serves as all neighbours.
    later = (np.arange(len(X)) - np.arange(len(X))[:, None]) % len(X)
    nearest = np.where(distances == distances.min(axis=1)[:, None], later, len(X)).argmin(axis=1)
    squares = np.sort((residuals - residuals[nearest]) ** 2, axis=0)[: round(_KEPT * len(X))]
    plain, logged = squares.mean(axis=0) + 1e-300
    # The gain in a row's log likelihood must be more than chance could give.
    return bool(np.log(plain / logged) / 2 > 1 / np.sqrt(len(X)))


def _predicts_better(X: np.ndarray, logs: np.ndarray, factors: tuple[np.ndarray, ...]) -> bool:
    """Whether a Gaussian process predicts each row from the others better on the log scale.

    On a precise table, neighbours differ by the signal, which misleads the first test. The logs'
    gain in log score must pass any rise in the log of the RMSE, which is weighted as in the stack.
    A few large y decide that rise, so it is taken a standard error too high. One huge y can move it
    without limit, so it counts for at most a half.
    """
    y = np.exp(logs := significant(logs))
    (plain, plain_score), (logged, log_score) = (left_out(X, each, factors) for each in (y, logs))
    means = np.exp(logs - logged)
    on_logs, on_own = (y - means * y.sum() / means.sum()) ** 2, plain**2
    error = np.std(on_logs / on_logs.mean() - on_own / on_own.mean()) / np.sqrt(len(y))
    rise = min(Tuning.error_weight * (np.log(on_logs.sum() / on_own.sum()) + error), 1) / 2
    return bool(log_score - logs.mean() - plain_score > rise)
