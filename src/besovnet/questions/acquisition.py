"""What one more run is worth at a setting, from draws of the mean there: (draws, settings).

Each criterion can `assume` that a run has been made, which spreads a batch out.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_DISSENT = 0.03  # of the average gain, which a member that expects none still counts as

Merit = Callable[[np.ndarray], np.ndarray]  # of values of the mean: the higher, the better


def merit_of(goal: str | float) -> Merit:
    if isinstance(goal, str):
        return np.negative if goal == "min" else np.positive
    return lambda values: -np.abs(values - goal)


class Improvement:
    """The expected root of the gain over the best run.

    Each draw has its own best, so a noisy run that was merely lucky sets no bar (Letham and others,
    2019). The root keeps a few wild draws from sending runs to the corners. Over the members of a
    stack it is a geometric mean, or the vaguest of them would choose every run.
    """

    def __init__(self, merit: Merit, best: np.ndarray, members: np.ndarray) -> None:
        self._merit, self._best = merit, best
        self._members = 1.0 * (members == np.unique(members)[:, None])

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        sizes = self._members.sum(axis=1)
        gains = self._members @ np.maximum(self._merit(values) - self._best[:, None], 0) ** 0.5
        gains = gains / sizes[:, None]
        shares = sizes / sizes.sum()
        return np.prod((gains + _DISSENT * shares @ gains) ** shares[:, None], axis=0)

    def assume(self, values: np.ndarray, noise: float) -> None:
        self._best = np.maximum(self._best, self._merit(values))


class Learning:
    """The fall in the mean's variance, averaged over some `reference` settings (Cohn, 1996).

    It is that of a linear update, which takes only the draws' covariances.
    """

    def __init__(self, reference: np.ndarray) -> None:
        self._left = np.eye(len(reference)) - 1 / len(reference)  # of the draws' deviations
        self._reference = reference

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        own, reference = self._left @ values, self._left @ self._reference
        covered = np.sum(own * (reference @ reference.T @ own), axis=0)
        return covered / (np.sum(own**2, axis=0) + len(own) * noise + 1e-300)

    def assume(self, values: np.ndarray, noise: float) -> None:
        own = self._left @ values
        if squares := float(own @ own):
            share = 1 - np.sqrt(len(own) * noise / (squares + len(own) * noise))
            self._left = self._left - share / squares * np.outer(own, own @ self._left)
