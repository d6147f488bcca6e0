"""A short season in an evenly spaced series, such as the months where time is a row's number."""

from __future__ import annotations

import numpy as np
from scipy import stats
from scipy.ndimage import uniform_filter1d

_LONGEST, _FEWEST_TURNS = 24, 6
_BY_CHANCE = 1e-6  # the level of the test for a season


def period_of(x: np.ndarray, y: np.ndarray) -> int:
    """A season's length in points, by an F test on the steps between them. 1 if none is clear."""
    gaps, steps = np.diff(x), np.diff(y)
    if not len(gaps) or np.ptp(gaps) > 0.2 * np.median(gaps) or np.ptp(steps) == 0:
        return 1
    chances = {1: _BY_CHANCE}
    for period in range(2, min(_LONGEST, len(steps) // _FEWEST_TURNS) + 1):
        within = np.sum((steps - _phase_means(steps, period)) ** 2)
        share = within / np.sum((steps - steps.mean()) ** 2)
        chances[period] = stats.beta.cdf(share, (len(steps) - period) / 2, (period - 1) / 2)
    return min(chances, key=chances.__getitem__)


def without_season(y: np.ndarray, period: int) -> np.ndarray:
    """The series, less its usual departure from its running level at each phase."""
    return y - _phase_means(y - uniform_filter1d(y, period), period)


def _phase_means(values: np.ndarray, period: int) -> np.ndarray:
    phases = np.arange(len(values)) % period
    return (np.bincount(phases, values) / np.bincount(phases))[phases]
