"""Quantiles of posterior draws, for the ends of every interval and band."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def draw_quantiles(draws: ArrayLike, probabilities: Sequence[float] | np.ndarray) -> np.ndarray:
    """Quantiles over the first axis, (draws, ...) -> (probabilities, ...).

    A further draw falls below the k-th smallest of S draws with probability k / (S + 1), so the
    quantile p is at k = p (S + 1). This is NumPy's "weibull" method, but much faster. With NumPy's
    default, a 95% interval from 200 draws would hold only 94%.
    """
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(np.asarray(draws), 0, -1)))
    count = ordered.shape[-1]
    ranks = np.clip(np.asarray(probabilities) * (count + 1) - 1, 0, count - 1)
    below, above = (ordered[..., to(ranks).astype(int)] for to in (np.floor, np.ceil))
    return np.moveaxis(below + ranks % 1 * (above - below), -1, 0)
