"""Acquisition functions: the value of one more run at each setting, from draws of the mean there.

The draws are (draws, settings). Each function can `assume` that a run has been made, which spreads
out the runs of a batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_FLOOR = 0.03  # This share of the mean gain is added to each member's, so that none has a veto.
# A run counts as having noise of at least this share of the mean's variance. Otherwise a smooth fit
# would expect to learn as much beside an earlier run as in a wide gap.
_NUGGET = 0.01
HOPE = 0.025  # With less chance of a gain than this, a setting is known to be worse.

Merit = Callable[[Any], Any]  # scores values of the mean, and higher is better


def merit_of(goal: str | float) -> Merit:
    if isinstance(goal, str):
        return np.negative if goal == "min" else np.positive
    return lambda values: -np.abs(values - goal)


class Improvement:
    """Noisy expected improvement (Letham and others, 2019), taken of the square root of the gain.

    Each draw has its own best run, so a run that was merely lucky is not the one to beat. The root
    keeps a few extreme draws from sending runs to the corners. The members of a stack are combined
    by a geometric mean, or else the most uncertain member would choose every run.
    """

    def __init__(self, merit: Merit, best: np.ndarray, members: np.ndarray) -> None:
        self._merit, self._best = merit, best
        self._members = 1.0 * (members == np.unique(members)[:, None])

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        sizes, leads = self._members.sum(axis=1), self._merit(values) - self._best[:, None]
        gains = self._members @ np.sqrt(np.maximum(leads, 0)) / sizes[:, None]
        shares = sizes / sizes.sum()
        expected = np.prod((gains + _FLOOR * shares @ gains) ** shares[:, None], axis=0)
        return expected * (np.mean(leads > 0, axis=0) >= HOPE)

    def assume(self, values: np.ndarray, noise: float) -> None:
        self._best = np.maximum(self._best, self._merit(values))


class VarianceReduction:
    """The fall in the mean's posterior variance, averaged over `reference` settings (Cohn, 1996).

    The fall is that of a linear Bayes update, which needs only the covariances of the draws.
    """

    def __init__(self, reference: np.ndarray) -> None:
        # This matrix turns draws into their deviations from the mean, given the assumed runs.
        self._residual = np.eye(len(reference)) - 1 / len(reference)
        self._reference, self._least_noise = reference, _NUGGET * reference.var(axis=0).mean()

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        noise = np.maximum(noise, self._least_noise)
        own, reference = self._residual @ values, self._residual @ self._reference
        explained = np.sum(own * (reference @ reference.T @ own), axis=0)
        return explained / (np.sum(own**2, axis=0) + len(own) * noise + 1e-300)

    def assume(self, values: np.ndarray, noise: float) -> None:
        own, noise = self._residual @ values, max(noise, self._least_noise)
        if squares := float(own @ own):
            share = 1 - np.sqrt(len(own) * noise / (squares + len(own) * noise))
            self._residual = self._residual - share / squares * np.outer(own, own @ self._residual)


Criterion = Improvement | VarianceReduction
