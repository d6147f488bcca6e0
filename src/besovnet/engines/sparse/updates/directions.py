"""One network's directions, their prior, and their exact update.

A direction's loadings are Student variables with a scale of its own, so it may be made of a few
columns or of all. They are written as normal, with variances that are inverse-gamma about scale²,
and scale² is gamma. Given the network they move by Hamiltonian Monte Carlo.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import cholesky, lapack
from sklearn.utils.extmath import randomized_svd

from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.sampler import NetworkSampler
from besovnet.likelihoods.conditionals import Working
from besovnet.posterior.subsets import some_rows

MOST_ROWS, _MOST_FEATURES, _ROWS_PER_FEATURE = 4000, 200, 4
DF, SHAPE = 2.0, 0.5
SPREAD = 0.45  # the usual sd of a direction's values, which is like that of an input
_LEAPFROG_STEPS, _DIRECTIONS_PER_SWEEP = 3, 2
_DIFFERENCE = 1e-3  # the step of a finite difference
_LONGEST_STEP = 0.6  # Three of these go about a quarter of the way round a Gaussian.


@dataclass(frozen=True, eq=False)
class Features:
    """What a direction combines: the standardised inputs, or their principal components.

    They do not depend on y, so they tell a cross-validation chain nothing of its held-out y.
    """

    X: np.ndarray  # a subsample of the rows
    takes: np.ndarray  # the inputs that may enter a direction
    count: int

    @classmethod
    def of(cls, X: np.ndarray, reads: np.ndarray, is_number: np.ndarray) -> Self:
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

    def appended(self, X: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """The inputs, followed by a direction for each row of `loadings`."""
        return np.column_stack([X, *(self.along(X, each) for each in loadings)])

    def weighted_sums(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of each feature over the rows."""
        return (weights @ X - weights.sum() * self.means) @ self.matrix


class Directions(NamedTuple):
    loadings: np.ndarray  # (directions, features)
    scales: np.ndarray  # (directions,)
    # Warm-up tunes these: the mean square of f's slope along each, and the leapfrog step size.
    steepness: np.ndarray
    steps: np.ndarray

    @classmethod
    def at(cls, loadings: np.ndarray) -> Self:
        ones, scales = np.ones(len(loadings)), np.median(np.abs(loadings), axis=1)
        return cls(loadings, scales, ones, ones * (_LONGEST_STEP / _LEAPFROG_STEPS))


def rate(features: int) -> float:
    """The rate of the gamma prior on scale². A loading's square is typically about 3 scale²."""
    return SHAPE * 3 * features / SPREAD**2


class DirectionSampler:
    """Samples the directions that are the last inputs of a network, given a working response."""

    def __init__(
        self, state: Directions, features: Features, X: np.ndarray, network: NetworkSampler
    ) -> None:
        self.state, self.features = Directions(*(part.copy() for part in state)), features
        self.X, self.network = X, network
        self.is_held = False  # True while warm-up grows the network, to keep them fixed.
        self._last: dict[int, tuple[float, float]] = {}  # what `_update` returned for each

    def update(self, working: Working, rng: Generator) -> None:
        """Update a few of the directions that some unit reads, chosen at random."""
        read = [each - self.X.shape[1] for each in self.network.inputs_read()]
        shuffled = rng.permutation([each for each in read if each >= 0])
        chosen = shuffled[:_DIRECTIONS_PER_SWEEP].tolist()
        self._last = {number: self._update(number, working, rng) for number in chosen}

    def tune(self) -> None:
        """Adapt the mass matrices and step sizes to the last update."""
        _, _, steepness, steps = self.state
        for number, (slope, chance) in self._last.items():
            steepness[number] = slope
            steps[number] = min(steps[number] * math.exp(chance - Tuning.acceptance), _LONGEST_STEP)

    def _update(self, number: int, working: Working, rng: Generator) -> tuple[float, float]:
        """Update one direction. Return f's mean square slope and the acceptance probability."""
        start, (_, precision, correction) = self.state.loadings[number], working
        variances = self._draw_variances(number, rng)
        energy, force, slopes = self._measure(number, start, variances, working)
        steepness = float(precision @ slopes**2 / max(precision.sum(), 1e-300))
        if self.is_held:
            return steepness, Tuning.acceptance
        mass = self.state.steepness[number] * precision.sum() * self.features.covariance
        root = lapack.dtrtri(cholesky(mass + np.diag(1 / variances), check_finite=False))[0]
        step = self.state.steps[number] * rng.triangular(0, 1, 2)
        momentum = rng.normal(size=len(start))
        ratio = energy + momentum @ momentum / 2
        ratio -= correction(self.network.fitted) if correction else 0.0
        loadings = start
        for _ in range(_LEAPFROG_STEPS):
            momentum = momentum + step / 2 * (force @ root)
            loadings = loadings + step * (root @ momentum)
            energy, force, _ = self._measure(number, loadings, variances, working)
            momentum = momentum + step / 2 * (force @ root)
        ratio -= energy + momentum @ momentum / 2
        ratio += correction(self.network.fitted) if correction else 0.0
        if ratio > -rng.standard_exponential():
            start[:] = loadings
        else:
            self.network.set_input(self.X.shape[1] + number, self.features.along(self.X, start))
        return steepness, math.exp(min(float(ratio), 0.0)) if math.isfinite(ratio) else 0.0

    def _draw_variances(self, number: int, rng: Generator) -> np.ndarray:
        """Draw the loadings' variances, and then their scale."""
        loadings, scales = self.state.loadings[number], self.state.scales
        variances = (DF * scales[number] ** 2 + loadings**2) / rng.chisquare(DF + 1, len(loadings))
        total = rate(len(loadings)) + DF / 2 * np.sum(1 / variances)
        scales[number] = math.sqrt(rng.standard_gamma(SHAPE + len(loadings) * DF / 2) / total)
        return variances

    def _measure(
        self, number: int, loadings: np.ndarray, variances: np.ndarray, working: Working
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Set these loadings. Return the potential energy, the force, and f's slope on each row.

        The slopes are only finite differences, but the update is exact with any force that depends
        on the loadings alone.
        """
        values, input_ = self.features.along(self.X, loadings), self.X.shape[1] + number
        above = self.network.set_input(input_, values + _DIFFERENCE).copy()
        fitted = self.network.set_input(input_, values)
        slopes, residuals = (above - fitted) / _DIFFERENCE, working.response - fitted
        scores, pulls = working.precision * residuals, loadings / variances
        force = self.features.weighted_sums(self.X, scores * slopes) - pulls
        return float(scores @ residuals + pulls @ loadings) / 2, force, slopes
