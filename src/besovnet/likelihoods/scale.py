"""Whether a positive y is better fitted on the log scale. This is a choice made from the data.

It compares the two scales by a normal likelihood, as Box and Cox (1964) do. But a straight line
would take the peaks of a signal for noise that grows with the level. So the noise is measured by
the differences between the residuals of nearest neighbours, less the largest of them.
"""

import numpy as np
from scipy.spatial.distance import cdist

from besovnet.model.observations import Observations

_MOST_ROWS = 1500
_MOST_TIES = 0.1  # A y with this share of its rows on one value is a rating or a count.
_KEPT = 0.9  # the share of the differences


def prefers_logs(data: Observations) -> bool:
    """Weights are precisions on y's own scale, so a fit with weights stays on it."""
    if data.weight is not None or data.y.min() <= 0:
        return False
    if np.unique(data.y, return_counts=True)[1].max() >= _MOST_TIES * len(data):
        return False
    data = data[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]]
    X, logs = data.inputs - data.inputs.mean(axis=0), np.log(data.y) - np.log(data.y).mean()
    both = np.column_stack([np.exp(np.minimum(logs, 300)), logs])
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
