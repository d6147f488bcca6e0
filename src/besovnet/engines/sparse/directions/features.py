"""What a direction is a weighted sum of: standardised numbers, or their principal components."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

from besovnet.posterior.subsets import some_rows

_MOST_FEATURES, _ROWS_A_FEATURE = 200, 4
_MOST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Features:
    """They depend on the inputs alone, so rows that a pilot leaves out still judge it fairly."""

    X: np.ndarray  # some of the rows
    takes: np.ndarray  # the inputs that may enter a direction
    count: int

    @classmethod
    def of(cls, X: np.ndarray, reads: np.ndarray, is_number: np.ndarray) -> Features:
        """For networks that read these inputs of X, of which `is_number` is a mask."""
        some = X[np.ix_(some_rows(len(X), _MOST_ROWS), reads)]
        takes = np.flatnonzero(is_number & (np.ptp(some, axis=0) > 0))
        return cls(some, takes, min(len(takes), _MOST_FEATURES, len(X) // _ROWS_A_FEATURE))

    @cached_property
    def matrix(self) -> np.ndarray:
        """(inputs, features). The features' variances average 1."""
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
        """(inputs,)."""
        return self.X.mean(axis=0)

    @cached_property
    def covariance(self) -> np.ndarray:
        values = self(self.X)
        return values.T @ values / len(values)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (X - self.means) @ self.matrix

    def along(self, X: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """(rows,): the values of one direction."""
        slopes = self.matrix @ loadings
        return X @ slopes - self.means @ slopes

    def weighed(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(features,): the sum of each over the rows, with these weights."""
        return (weights @ X - weights.sum() * self.means) @ self.matrix
