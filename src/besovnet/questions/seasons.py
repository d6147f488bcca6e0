"""The season of a series: a pattern that repeats several times, and would hide a change."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.ndimage import uniform_filter1d

_LONGEST, _FEWEST_TURNS = 24, 6
_BY_CHANCE = 1e-6  # the level of the test for a season
_TRIED = 4  # frequencies within the width of a peak
_MOST_HARMONICS = 8


def season_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The season's part of y, at ascending x. It is all 0 if none is clear.

    A short one among evenly spaced points may have any shape. Any other is a few harmonics.
    """
    if (period := period_of(x, y)) > 1:
        return _phase_means(y - uniform_filter1d(y, period), period)
    if len(x) <= 4 * _FEWEST_TURNS or np.ptp(y) == 0:
        return np.zeros(len(y))
    return _harmonic_season((x - x[0]) / np.ptp(x), (y - y.mean()) / y.std()) * y.std()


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


def _phase_means(values: np.ndarray, period: int) -> np.ndarray:
    phases = np.arange(len(values)) % period
    return (np.bincount(phases, values) / np.bincount(phases))[phases]


class _Regression(NamedTuple):
    """Of y on waves, beside a curve too slow to be a season, with AR(1) noise. x spans 0 to 1."""

    x: np.ndarray
    y: np.ndarray
    correlation: float = 0.0

    def solve(self, turns: float, harmonics: int) -> tuple[np.ndarray, np.ndarray]:
        """The fitted season, and the residuals."""
        waves = _waves(self.x, turns * np.arange(1, harmonics + 1)).reshape(-1, len(self.x))
        terms = np.vstack([waves, self._slow])
        sizes = np.linalg.lstsq(self.whitened(terms).T, self.whitened(self.y), rcond=1e-4)[0]
        return sizes[: len(waves)] @ waves, self.y - sizes @ terms

    def misfit(self, turns: float, harmonics: int) -> float:
        return float(np.sum(self.whitened(self.solve(turns, harmonics)[1]) ** 2) + 1e-12)

    def strongest(self) -> float:
        """The number of turns of the one wave that fits best."""
        tried = np.arange(_FEWEST_TURNS - 1, len(self.x) / 2, 1 / _TRIED)
        slow = np.linalg.qr(self.whitened(self._slow).T)[0]
        waves = self.whitened(_waves(self.x, tried))
        waves -= waves @ slow @ slow.T
        along = waves @ self.whitened(self.y)
        inverses = np.linalg.inv(waves @ waves.transpose(0, 2, 1) + 1e-6 * np.eye(2))
        return float(tried[np.argmax(np.einsum("fi,fij,fj->f", along, inverses, along))])

    def tuned(self, turns: float, harmonics: int) -> float:
        near = (turns - 1 / _TRIED, turns + 1 / _TRIED)
        return float(optimize.fminbound(self.misfit, *near, (harmonics,), xtol=1e-3))

    def with_noise_about(self, turns: float, harmonics: int) -> _Regression:
        left = self.solve(turns, harmonics)[1]
        return self._replace(correlation=max(0.0, left[1:] @ left[:-1] / (left @ left + 1e-12)))

    def whitened(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1:] - self.correlation * values[..., :-1]

    @property
    def _slow(self) -> np.ndarray:
        return np.polynomial.legendre.legvander(2 * self.x - 1, _FEWEST_TURNS).T


def _waves(x: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(turns, 2, points)"""
    angles = 2 * np.pi * turns[:, None] * x
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _harmonic_season(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The strongest wave, if an F test finds it clear, with the harmonics that the BIC asks for."""
    count, model = len(x), _Regression(x, y)
    model = model.with_noise_about(model.strongest(), 1)
    peak = model.tuned(model.strongest(), 1)
    share = model.misfit(peak, 1) / model.with_noise_about(peak, 0).misfit(peak, 0)
    if share ** ((count - _FEWEST_TURNS - 4) / 2) > _BY_CHANCE:
        return np.zeros(count)
    shapes = [  # the strongest wave may itself be the season's second or third harmonic
        (peak / which, harmonics)
        for which in (1, 2, 3)
        for harmonics in range(which, min(_MOST_HARMONICS, count // 8) + 1)
        if which == 1 or peak / which > _FEWEST_TURNS - 1
    ]
    turns, harmonics = min(
        shapes,
        key=lambda shape: count * np.log(model.misfit(*shape)) + 2 * shape[1] * np.log(count),
    )
    season, rest = model.solve(model.tuned(turns, harmonics), harmonics)
    # A burst of waves, or a chirp, is no season: taking it out must help in every third.
    gains = model.whitened(season + rest) ** 2 - model.whitened(rest) ** 2
    return season * all(part.sum() > 0 for part in np.array_split(gains, 3))
