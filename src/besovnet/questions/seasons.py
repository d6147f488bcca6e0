"""The season of a series: a pattern that repeats several times, and would hide a change."""

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, stats
from scipy.ndimage import uniform_filter1d

_LONGEST_PERIOD, _FEWEST_CYCLES = 24, 6
_TEST_LEVEL = 1e-6  # A season must be significant at this level.
_OVERSAMPLING = 4  # This many frequencies are tried within the width of a periodogram's peak.
_MOST_HARMONICS = 8


def season_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the seasonal component of y, at ascending x. It is all 0 if no season is clear.

    A short period among evenly spaced points may have any shape. Other seasons are a few harmonics.
    """
    if (period := period_of(x, y)) > 1:
        return _phase_means(y - uniform_filter1d(y, period), period)
    if len(x) <= 4 * _FEWEST_CYCLES or np.ptp(y) == 0:
        return np.zeros(len(y))
    return _harmonic_season((x - x[0]) / np.ptp(x), (y - y.mean()) / y.std()) * y.std()


def period_of(x: np.ndarray, y: np.ndarray) -> int:
    """Find the period, in points, by an F test on y's differences. Return 1 if none is clear."""
    gaps, steps = np.diff(x), np.diff(y)
    if not len(gaps) or np.ptp(gaps) > 0.2 * np.median(gaps) or np.ptp(steps) == 0:
        return 1
    p_values = {1: _TEST_LEVEL}
    for period in range(2, min(_LONGEST_PERIOD, len(steps) // _FEWEST_CYCLES) + 1):
        within = np.sum((steps - _phase_means(steps, period)) ** 2)
        share = within / np.sum((steps - steps.mean()) ** 2)
        p_values[period] = stats.beta.cdf(share, (len(steps) - period) / 2, (period - 1) / 2)
    return min(p_values, key=p_values.__getitem__)


def _phase_means(values: np.ndarray, period: int) -> np.ndarray:
    phases = np.arange(len(values)) % period
    return (np.bincount(phases, values) / np.bincount(phases))[phases]


class _Regression(NamedTuple):
    """A regression of y on sinusoids and a polynomial trend, with AR(1) noise.

    x runs from 0 to 1, so a frequency is the number of cycles in the whole series.
    """

    x: np.ndarray
    y: np.ndarray
    correlation: float = 0.0

    def solve(self, frequency: float, harmonics: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the fitted season and the residuals."""
        waves = _waves(self.x, frequency * np.arange(1, harmonics + 1)).reshape(-1, len(self.x))
        terms = np.vstack([waves, self._trend])
        amplitudes = np.linalg.lstsq(self.whitened(terms).T, self.whitened(self.y), rcond=1e-4)[0]
        return amplitudes[: len(waves)] @ waves, self.y - amplitudes @ terms

    def rss(self, frequency: float, harmonics: int) -> float:
        return float(np.sum(self.whitened(self.solve(frequency, harmonics)[1]) ** 2) + 1e-12)

    def strongest(self) -> float:
        """Return the frequency of the single sinusoid that fits best."""
        tried = np.arange(_FEWEST_CYCLES - 1, len(self.x) / 2, 1 / _OVERSAMPLING)
        trend = np.linalg.qr(self.whitened(self._trend).T)[0]
        waves = self.whitened(_waves(self.x, tried))
        waves -= waves @ trend @ trend.T
        along = waves @ self.whitened(self.y)
        inverses = np.linalg.inv(waves @ waves.transpose(0, 2, 1) + 1e-6 * np.eye(2))
        return float(tried[np.argmax(np.einsum("fi,fij,fj->f", along, inverses, along))])

    def tuned(self, frequency: float, harmonics: int) -> float:
        near = (frequency - 1 / _OVERSAMPLING, frequency + 1 / _OVERSAMPLING)
        return float(optimize.fminbound(self.rss, *near, (harmonics,), xtol=1e-3))

    def with_correlation(self, frequency: float, harmonics: int) -> Self:
        residuals = self.solve(frequency, harmonics)[1]
        lag_one = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-12)
        return self._replace(correlation=max(0.0, lag_one))

    def whitened(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1:] - self.correlation * values[..., :-1]

    @property
    def _trend(self) -> np.ndarray:
        return np.polynomial.legendre.legvander(2 * self.x - 1, _FEWEST_CYCLES).T


def _waves(x: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Return the cosine and the sine at each frequency, (frequencies, 2, points)."""
    angles = 2 * np.pi * frequency[:, None] * x
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _harmonic_season(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit the strongest sinusoid if it passes an F test, with as many harmonics as BIC chooses."""
    count, model = len(x), _Regression(x, y)
    model = model.with_correlation(model.strongest(), 1)
    peak = model.tuned(model.strongest(), 1)
    share = model.rss(peak, 1) / model.with_correlation(peak, 0).rss(peak, 0)
    if share ** ((count - _FEWEST_CYCLES - 4) / 2) > _TEST_LEVEL:
        return np.zeros(count)
    shapes = [  # The strongest sinusoid may itself be the season's second or third harmonic.
        (peak / which, harmonics)
        for which in (1, 2, 3)
        for harmonics in range(which, min(_MOST_HARMONICS, count // 8) + 1)
        if which == 1 or peak / which > _FEWEST_CYCLES - 1
    ]
    bics = [count * np.log(model.rss(*shape)) + 2 * shape[1] * np.log(count) for shape in shapes]
    frequency, harmonics = shapes[np.argmin(bics)]
    # A skewed x crowds most points into a cycle or two, where waves would follow any curve.
    if frequency * stats.iqr(x) < _FEWEST_CYCLES / 4:
        return np.zeros(count)
    season, rest = model.solve(model.tuned(frequency, harmonics), harmonics)
    # A burst of waves or a chirp is no season, so the fit must improve in each third of the series.
    gains = model.whitened(season + rest) ** 2 - model.whitened(rest) ** 2
    return season * all(part.sum() > 0 for part in np.array_split(gains, 3))
