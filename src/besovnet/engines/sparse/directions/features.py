"""The features that a direction combines: standardised inputs, or their principal components."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

from besovnet.posterior.subsets import some_rows

_MOST_FEATURES, _ROWS_PER_FEATURE = 200, 4
MOST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Features:
    """They do not depend on y, so they tell a cross-validation chain nothing of its held-out y."""

    X: np.ndarray  # a subsample of the rows
    takes: np.ndarray  # the inputs that may enter a direction
    count: int

    @classmethod
    def of(cls, X: np.ndarray, reads: np.ndarray, is_number: np.ndarray) -> Features:
        """The features of the inputs `reads` of X, among which `is_number` marks the numbers."""
        some = X[np.ix_(some_rows(len(X), MOST_ROWS), reads)]
        takes = np.flatnonzero(is_number & (np.ptp(some, axis=0) > 0))
        return cls(some, takes, min(len(takes), _MOST_FEATURES, len(X) // _ROWS_PER_FEATURE))

    @cached_property
    def matrix(self) -> np.ndarray:
        """The map from centred inputs to features, whose variances average 1."""
        own = self.X[:, self.takes]
        axes = np.diag(1 / own.std(axis=0))
        if self.count < len(self.takes):
            standard = (own - own.mean(axis=0)) @ axes
            _, lengths, found = randomized_svd(standard, self.count, n_iter=2, random_state=0)
            axes = axes @ found.T / np.sqrt(np.mean(lengths**2) / len(own))
        matrix = np.zeros((self.X.shape[1], self.count))
        matrix[self.takes] = axes
        return matrix

    @cached_property
    def means(self) -> np.ndarray:
        return self.X.mean(axis=0)

    @cached_property
    def covariance(self) -> np.ndarray:
        values = self(self.X)
        return values.T @ values / len(values)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (X - self.means) @ self.matrix

    def along(self, X: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """The value on each row of the direction with these loadings."""
        slopes = self.matrix @ loadings
        return X @ slopes - self.means @ slopes

    def weighted_sums(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of each feature over the rows."""
        return (weights @ X - weights.sum() * self.means) @ self.matrix
