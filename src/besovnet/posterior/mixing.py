"""Rank-normalised split R-hat and effective sample size, for many quantities at once.

Both follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Every function takes an array
of shape (chains, draws, ...) and returns one value for each trailing position. Taking all
positions at once makes them several times as fast as ArviZ's, which is why they are written here.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri
from scipy.stats import rankdata

_FEWEST_DRAWS = 4  # Each half of a chain needs a variance.


def rhat(values: np.ndarray) -> np.ndarray:
    """Return the larger of the bulk and the folded R-hat, or NaN if the chains are too short.

    A quantity that never changes gets 1. One that is stuck, at different values, gets infinity.
    """
    if values.shape[1] < _FEWEST_DRAWS:
        return np.full(values.shape[2:], np.nan)
    halves = _split(values)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.maximum(_plain_rhat(_normal_scores(halves)), _plain_rhat(_normal_scores(folded)))


def effective_sample_size(values: np.ndarray) -> np.ndarray:
    """Return the bulk effective sample size, or NaN if the chains are too short."""
    if values.shape[1] < _FEWEST_DRAWS:
        return np.full(values.shape[2:], np.nan)
    scores = _normal_scores(_split(values.reshape(*values.shape[:2], -1)))
    chains, draws, quantities = scores.shape
    time, moves = np.ones(quantities), np.ptp(scores, axis=(0, 1)) > 0
    estimates = _integrated_time(_autocorrelation(scores[:, :, moves]))
    time[moves] = np.maximum(estimates, 1 / np.log10(chains * draws))
    return (chains * draws / time).reshape(values.shape[2:])


def _split(values: np.ndarray) -> np.ndarray:
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]])


def _normal_scores(values: np.ndarray) -> np.ndarray:
    pooled = values.reshape(-1, *values.shape[2:])
    return ndtri((rankdata(pooled, axis=0) - 3 / 8) / (len(pooled) + 1 / 4)).reshape(values.shape)


def _plain_rhat(scores: np.ndarray) -> np.ndarray:
    draws = scores.shape[1]
    within = (scores - scores[:, :1]).var(axis=1, ddof=1).mean(axis=0)  # exactly 0 when stuck
    between = scores.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.sqrt(between / within + (draws - 1) / draws)
    return np.where(np.ptp(scores, axis=(0, 1)) > 0, ratio, 1.0)


def _autocorrelation(scores: np.ndarray) -> np.ndarray:
    """Return (lags, quantities). Chains whose means differ count as correlated at every lag."""
    draws = scores.shape[1]
    means = scores.mean(axis=1, keepdims=True)
    length = fft.next_fast_len(2 * draws)
    power = np.abs(fft.rfft(scores - means, length, axis=1)) ** 2
    covariance = fft.irfft(power.mean(axis=0), length, axis=0)[:draws] / draws
    within = covariance[0] * draws / (draws - 1)
    correlation = 1 - (within - covariance) / (covariance[0] + means[:, 0].var(axis=0, ddof=1))
    correlation[0] = 1
    return correlation


def _integrated_time(correlation: np.ndarray) -> np.ndarray:
    """Estimate the integrated autocorrelation time by Geyer's initial monotone sequence."""
    count = max((len(correlation) - 1) // 2, 1)
    even = correlation[0 : 2 * count : 2]
    pairs = even + correlation[1 : 2 * count : 2]
    summed = np.logical_and.accumulate(pairs > 0)
    summed[-1] = False
    total = (np.minimum.accumulate(pairs) * summed).sum(axis=0)
    # The next even lag lowers the estimate's variance where draws are antithetic.
    stop = summed.sum(axis=0), np.arange(correlation.shape[1])
    last = np.where((even[stop] > 0) | (pairs[stop] >= 0), even[stop], 0.0)
    return 2 * total - 1 + last
