"""Pareto-smoothed importance weights: the posterior as it would be without one row.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the generalised Pareto
fit of Zhang and Stephens (2009), here for all rows at once. That is why it is written here: it is
several times as fast as ArviZ's, which takes one row at a time.
"""

import math

import numpy as np
from scipy.special import exprel, log_softmax, softmax

_MIN_TAIL = 5
_SMALLEST_LOG = math.log(np.finfo(float).tiny) / 2  # leaves room to divide by a weight


def leave_one_out_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log weights that sum to 1 over the draws, (draws, rows), and each row's Pareto k.

    k is infinite where the tail cannot be fitted, as with 20 draws or fewer, and 0 where the
    weights are all equal.
    """
    log_weights = log_likelihood.min(axis=0) - log_likelihood
    draws = len(log_weights)
    pareto_k = np.where(log_weights.min(axis=0) > -1e-12, 0.0, np.inf)
    length = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    order = np.argsort(log_weights, axis=0)[-length - 1 :]
    largest = np.take_along_axis(log_weights, order, axis=0)
    cutoff = np.maximum(largest[0], _SMALLEST_LOG)
    # Repeated draws tie with the cutoff and shorten a tail, so rows are grouped by its length.
    lengths = (np.exp(largest) > np.exp(cutoff)).sum(axis=0)
    for size in np.unique(lengths[lengths >= _MIN_TAIL]):
        group = np.flatnonzero(lengths == size)
        floor = np.exp(cutoff[group])
        shape, scale = _fit_pareto(np.exp(largest[-size:, group]) - floor)
        fitted = np.isfinite(shape) & (scale > 0)
        group, floor, shape, scale = group[fitted], floor[fitted], shape[fitted], scale[fitted]
        exponential = -np.log1p(-(np.arange(size)[:, None] + 0.5) / size)
        quantiles = scale * exponential * exprel(shape * exponential)
        log_weights[order[-size:, group], group] = np.minimum(np.log(floor + quantiles), 0)
        pareto_k[group] = shape
    return log_softmax(log_weights, axis=0), pareto_k


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale for each column of ascending, positive values."""
    size = len(excess)
    points = 30 + int(math.sqrt(size))
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    quartile = excess[int(size / 4 + 0.5) - 1]
    with np.errstate(all="ignore"):
        rates = 1 / excess[-1] + steps[:, None] / (3 * quartile)
        shapes = np.array([np.log1p(-rate * excess).mean(axis=0) for rate in rates])
        profile = size * (np.log(-rates / shapes) - shapes - 1)
        rate = (rates * softmax(profile, axis=0)).sum(axis=0)
        shape = np.log1p(-rate * excess).mean(axis=0)
        # Ten imaginary draws at 0.5 steady the shape of a short tail.
        return (size * shape + 5) / (size + 10), -shape / rate
