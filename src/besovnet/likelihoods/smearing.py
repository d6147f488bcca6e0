"""A factor on the mean of a positive y, which makes a fit on the log scale add up to y's total.

The mean of y depends on the far tail of log y, of which a likelihood for log y knows little. So
the model's own mean is only a first guess, and each draw multiplies it by

    exp(size × (c₀ + c₁ tanh((log mean − pivot) / 2) + c₂ tanh(standardised log sd))).

This extends the smearing estimate (Duan, 1983) to rows that differ in their mean, or in the sd of
log y. `size` is the tanh of that sd, so that rows with little noise are hardly moved.

The coefficients are those of a gamma regression of y on these terms. Its rows are weighted by the
Bayesian bootstrap (Rubin, 1981), which gives a mean the uncertainty of a plain average. So the
factor is an estimate beside the posterior, and not part of it. It moves no quantile.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.model.observations import StandardRows

# A draw's figures are c₀, c₁, c₂, the pivot, the centre and the scale of the log sd, and the
# largest skew of a training row.
NO_SMEARING = np.array([0, 0, 0, 0, 0, 1, 300.0])
_LEAST_SCALE = 0.05  # It keeps a log sd that hardly varies from being magnified.
_PRIOR_SDS = np.array([1e4, 1.0, 1.5])  # of the coefficients. The first is all but free.
_MOST_STEPS, _TOLERANCE = 40, 1e-6
_LARGEST_LOG = 300.0


class FirstGuess(NamedTuple):
    """What a model says of some rows. The arrays broadcast to (draws, rows), or to (rows,)."""

    log_modes: np.ndarray  # the mode of log y, at one exposure for all rows
    skews: np.ndarray  # how far the log of the mean lies above it
    log_sds: np.ndarray  # the part of the log of `sds` that the inputs explain
    sds: np.ndarray  # of log y
    offsets: np.ndarray | float = 0.0  # what each row's own exposure adds to its log y

    @property
    def log_means(self) -> np.ndarray:
        return self.log_modes + self.skews

    def smeared(self, smearing: np.ndarray) -> np.ndarray:
        """The logs of the corrected means. `smearing` is (draws, figures).

        A skew grows with the square of the sd, so an extrapolated sd could make a mean vast. No row
        gets more than the training rows had.
        """
        level, by_mean, by_sd, *standards, most = smearing.T[..., None]
        held = self._replace(skews=np.minimum(self.skews, most))
        mean, sd = held._terms(*standards)
        shifts = np.tanh(self.sds) * (level + by_mean * mean + by_sd * sd)
        return held.log_means + shifts + self.offsets

    def smearing(self, data: StandardRows, cases: np.ndarray, rng: Generator) -> np.ndarray:
        """Find one draw's figures."""
        logs, sizes = self.log_means + self.offsets, np.tanh(np.maximum(self.sds, 1e-9))
        masses = special.softmax(logs + np.log(data.weights))  # each row's part in the total
        centre = np.average(self.log_sds, weights=cases)
        scale = np.sqrt(np.average((self.log_sds - centre) ** 2, weights=cases) + _LEAST_SCALE**2)
        standards = masses @ self.log_means, centre, scale
        terms = np.array([np.ones(len(logs)), *self._terms(*standards)])
        factors, count = _bootstrap(data, cases, rng)
        # With very few rows the bootstrap varies too little, so one row's noise is added.
        errors = np.log(data.y) - logs + sizes / count * (rng.standard_normal() - sizes / count / 2)
        found = _gamma_regression(errors, terms, sizes, factors * cases, rng)
        # Where the means differ widely, a gamma regression can still miss the total, which the
        # largest of them dominate. Those make up the shortfall, so the small ones stay precise.
        shifts, upper = sizes * (found @ terms), sizes * (1 + terms[1])
        weights = logs + np.log(factors * data.weights)
        found[:2] += _to_reach(weights + shifts, upper, _log_sum(weights + errors))
        return np.array([*found, *standards, self.skews.max()])

    def _terms(self, *standards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regressors. They are bounded, so that the factor stays moderate at new rows."""
        pivot, centre, scale = standards
        return np.tanh((self.log_means - pivot) / 2), np.tanh((self.log_sds - centre) / scale)


def _bootstrap(data: StandardRows, cases: np.ndarray, rng: Generator) -> tuple[np.ndarray, float]:
    """A random factor on each row's weight, and the number of independent cases.

    The rows of a cluster share theirs. A mean of n cases gets the variance of Student's t, which
    is (n + 1) / (n − 3) times what the plain Bayesian bootstrap gives.
    """
    clusters = data.cluster_ids
    repeats = np.bincount(clusters, np.where(data.is_free, cases, 1)) / np.bincount(clusters)
    count = max(float(repeats.sum()), 1.0)
    shapes = repeats * max(1 - 4 / count, 0.4)
    return np.maximum(rng.standard_gamma(shapes) / shapes, 1e-12)[clusters], count


def _gamma_regression(
    errors: np.ndarray, terms: np.ndarray, sizes: np.ndarray, weights: np.ndarray, rng: Generator
) -> np.ndarray:
    """The coefficients, by Newton's method. `errors` are the logs of y over its first guess.

    The slopes are drawn towards a random draw from their prior, which adds its uncertainty to the
    bootstrap's. The more dispersed y is, the more the prior counts.
    """
    centre, shares = np.append(0, rng.normal(0, _PRIOR_SDS[1:])), weights / weights.sum()
    found = np.array([_log_sum(errors + np.log(shares)) / sizes.max(), 0, 0])
    for _ in range(_MOST_STEPS):
        ratios = np.exp(np.minimum(errors - sizes * (found @ terms), _LARGEST_LOG))
        residuals = (ratios - 1) / sizes
        penalty = max(shares @ residuals**2, 1.0) / _PRIOR_SDS**2
        score = terms @ (weights * residuals) - penalty * (found - centre)
        step = np.linalg.solve(terms * (weights * ratios) @ terms.T + np.diag(penalty), score)
        found += step / max(1.0, np.abs(sizes * (step @ terms)).max())
        if step @ step < _TOLERANCE:
            break
    return found


def _to_reach(logs: np.ndarray, direction: np.ndarray, goal: float) -> float:
    """The multiple of `direction` that makes the log of the sum of exp(`logs`) reach the goal."""
    found = 0.0
    for _ in range(_MOST_STEPS):
        total = _log_sum(moved := logs + found * direction)
        if abs(goal - total) < _TOLERANCE:
            break
        found += (goal - total) / max(np.exp(moved - total) @ direction, 0.1 * direction.max())
    return found


def _log_sum(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).sum()))
