"""Do the residuals call for another noise model, or for a look at the data?

The checks take the residuals of left-out rows, scaled to be alike where the noise model is right.
Each asks for strong evidence and for a departure large enough to matter: with many rows, a test
alone would reject every model.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtri

from besovnet.outcomes.codes import looks_like_code
from besovnet.outcomes.outliers import lone_outliers

_FALSE_ALARMS = 0.001
_WORTHWHILE_GAIN = 0.03  # in log score per row
_ROWS_PER_BIN = 12
_MOST_BINS = 8
_FAR = 6.0  # in robust sds
_MOST_STRAY = 0.25  # A value that more of the rows have is no code for "missing".


class UnevenSpread(NamedTuple):
    along: int  # the covariate's position
    ratio: float  # of the widest bin's spread to the narrowest's
    gain: float  # in log score per row, from giving each bin its own spread
    levelled: np.ndarray  # the residuals, each divided by its bin's spread


def uneven_spread(residuals: np.ndarray, covariates: np.ndarray) -> UnevenSpread | None:
    """The covariate, of (rows, covariates), along which the spread changes most, if it does.

    The test is Fligner and Killeen's, on bins of equal count, with Bonferroni's correction. It
    works on ranks, so outliers alone do not trip it.
    """
    rows = len(residuals)
    count = min(_MOST_BINS, rows // _ROWS_PER_BIN)
    sizes = np.abs(residuals - np.median(residuals))
    if count < 2 or np.ptp(sizes) == 0:
        return None
    scores = ndtri(0.5 + stats.rankdata(sizes) / (2 * (rows + 1)))
    scores = (scores - scores.mean()) / scores.std(ddof=1)
    sizes = np.clip(sizes, 1e-3 * sizes.mean(), np.quantile(sizes, 0.99))
    found = []
    for position, covariate in enumerate(covariates.T):
        bins = _bins(covariate, count)
        members = np.bincount(bins)
        if len(members) < 2:
            continue
        statistic = (np.bincount(bins, scores) ** 2 / members).sum()
        if stats.chi2.sf(statistic, len(members) - 1) * covariates.shape[1] > _FALSE_ALARMS:
            continue
        spreads = np.bincount(bins, sizes) / members
        row_spreads = spreads[bins]
        gain = np.log(np.mean(row_spreads**2)) / 2 - np.mean(np.log(row_spreads))
        if gain > _WORTHWHILE_GAIN:
            ratio = spreads.max() / spreads.min()
            found.append(UnevenSpread(position, float(ratio), float(gain), residuals / row_spreads))
    return max(found, key=lambda spread: spread.gain, default=None)


def heavy_tails(residuals: np.ndarray) -> float | None:
    """The degrees of freedom of the best Student-t distribution, if it clearly beats the normal."""
    squares = (residuals - np.median(residuals)) ** 2
    if np.median(squares) == 0:
        return None
    normal = -0.5 * (np.log(2 * np.pi * residuals.var()) + 1)
    df = np.array([2.5, 3, 4, 5, 7, 10])[:, None]
    variance = np.full(df.shape, np.median(squares))
    for _ in range(40):  # expectation-maximisation of the scale
        variance = np.mean((df + 1) * squares / (df + squares / variance), axis=1, keepdims=True)
    gains = stats.t.logpdf(np.sqrt(squares), df, scale=np.sqrt(variance)).mean(axis=1) - normal
    gain = float(gains.max())
    if gain < _WORTHWHILE_GAIN or 2 * len(residuals) * gain < stats.chi2.isf(_FALSE_ALARMS, 1):
        return None
    return float(df[gains.argmax(), 0])


def precision_power(residuals: np.ndarray, weights: np.ndarray) -> float | None:
    """The p for which the noise's variance follows 1 / weight ** p, if it is clearly far from 1.

    The residuals are scaled as if it were 1, so their log squares should not follow the weights.
    """
    squares = residuals**2
    if len(weights) < 2 * _ROWS_PER_BIN or np.log(weights).std() < 0.1 or not np.median(squares):
        return None
    line = stats.linregress(np.log(weights), np.log(squares + np.median(squares) / 100))
    return float(1 - line.slope) if line.slope > 0.5 and line.pvalue < 2 * _FALSE_ALARMS else None


def stray_rows(residuals: np.ndarray, y: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """A mask of the rows whose y is far out for their inputs, though perhaps ordinary for others.

    Their residuals lie beyond a gap that the tail of the rest does not explain. A code for
    "missing" leaves no gap, since it is near the truth in some rows. So a value that repeats, or
    looks like a code, is also judged by its typical row, against the most extreme of the others.
    """
    stray, sizes = lone_outliers(inputs, residuals), np.abs(residuals - np.median(residuals))
    far = _FAR * np.median(sizes) / ndtri(0.75)
    for value in np.unique(y[sizes > far]):
        rows = y == value
        if (rows.sum() >= 3 or looks_like_code(value)) and rows.mean() <= _MOST_STRAY:
            stray |= rows & (np.median(sizes[rows]) > max(far, np.quantile(sizes[~rows], 0.995)))
    return stray


def _bins(covariate: np.ndarray, count: int) -> np.ndarray:
    """Each row's bin, numbered from 0. Ties share a bin, and a small bin joins its neighbour."""
    _, value, repeats = np.unique(covariate, return_inverse=True, return_counts=True)
    middle_ranks = np.cumsum(repeats) - repeats / 2
    bins = (middle_ranks * count / len(covariate)).astype(int)[value]
    large = np.flatnonzero(np.bincount(bins) >= _ROWS_PER_BIN // 2)
    return np.minimum(np.searchsorted(large, bins), len(large) - 1)
