"""The predictive distribution of an amount with log-F noise, and each draw's two corrections of it.

Both are estimates beside the posterior, and not part of it.

*Smearing* corrects the mean, and moves no quantile. The mean of y depends on the far tail of log y,
of which a likelihood for log y knows little. So each draw multiplies the model's own mean by

    exp(size × (c₀ + c₁ tanh((log mean − pivot) / 2) + c₂ tanh(standardised log sd))).

This extends Duan's (1983) estimate to rows that differ in their mean, or in the sd of log y. `size`
is the tanh of that sd, so that rows with little noise are hardly moved. The coefficients are those
of a gamma regression of y on these terms. Its rows are weighted by the Bayesian bootstrap (Rubin,
1981), which gives a mean the uncertainty of a plain average.

*Recalibration* corrects the upper tail, since no smooth family has a cap on claims or a second mode
of large ones. The upper half of a draw's distribution is cut into bins that each hold half of what
is left, and each bin's probability is estimated anew from the rows that fall in it. The prior is a
Pólya tree (Lavine, 1992) that is centred on the model. Its strength is learned, so a model that
fits is left nearly as it was.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Parameters
from besovnet.likelihoods.distribution import ALL, Rows, WithPointMasses
from besovnet.likelihoods.log_f import LogF
from besovnet.model.observations import StandardRows

# A draw's smearing is c₀, c₁, c₂, the pivot, the centre and the scale of the log sd, and the
# largest skew of a training row.
NO_SMEARING = np.array([0, 0, 0, 0, 0, 1, 300.0])
_LEAST_SCALE = 0.05  # It keeps a log sd that hardly varies from being magnified.
_PRIOR_SDS = np.array([1e4, 1.0, 1.5])  # of the coefficients. The first is all but free.
_MOST_STEPS, _TOLERANCE = 40, 1e-6
_STARTS = 1 - 0.5 ** np.arange(13)  # The bins begin at these levels of the model's distribution.
MODEL_MASSES = np.diff(_STARTS, append=1)
# The prior is worth one of these numbers of rows at each cut, with these probabilities.
_STRENGTHS, _CHANCES = np.array([[1, 4, 16, 64, 1e4], [0.05, 0.05, 0.05, 0.05, 0.8]])
_FEWEST_CAPPED, _CAPPED_SHARE, _PILE = 5, 0.01, 2  # what `cap_of` asks of a pile of cases
_LARGEST_LOG = 300.0  # so that squares stay finite

RANGES = dict.fromkeys(("noise_scale", "shape", "tail", "masses"), (0.0, np.inf))
RANGES |= {"smearing": (-np.inf, np.inf)}
START = {"noise_scale": np.array(1.0), "shape": np.array(4.0), "tail": np.array(4.0)}
START |= {"smearing": NO_SMEARING, "masses": MODEL_MASSES}


def cap_of(y: np.ndarray, cases: np.ndarray) -> float | None:
    """The greatest amount, if cases pile up there as they do at a limit on claims.

    Rounded amounts have ties too, but in a real tail the next amount down is at least as common.
    """
    next_down = y[(y > 0) & (y < y.max())].max(initial=-1)
    at_top, below = cases @ (y == y.max()), cases @ (y == next_down)
    needed = max(_FEWEST_CAPPED, _CAPPED_SHARE * cases @ (y > 0), _PILE * below)
    return float(y.max()) if at_top >= needed else None


def describe(drawn: Parameters, unit: float) -> str:
    """The shape of the amounts, in words that follow their name. `unit` is that of σ."""
    levels = remapped(np.array([[0.025, 0.5, 0.975]]), drawn["masses"], MODEL_MASSES)
    errors = LogF.of(drawn, unit).quantile(levels)
    low, high = np.exp(np.median(errors[:, ::2] - errors[:, 1:2], axis=0).clip(max=_LARGEST_LOG))
    return (
        f"At a typical row, 95% of them lie between {low:.3g} and {high:.3g} times their median. "
        "Their means are rescaled to add up to the observed total."
    )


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
        """Estimate one draw's smearing."""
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
        found[:2] += _to_reach(weights + shifts, upper, np.logaddexp.reduce(weights + errors))
        return np.array([*found, *standards, self.skews.max()])

    def _terms(self, pivot: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        """The regressors. They are bounded, so that the factor stays moderate at new rows."""
        return [np.tanh((self.log_means - pivot) / 2), np.tanh((self.log_sds - centre) / scale)]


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
    found = np.array([np.logaddexp.reduce(errors + np.log(shares)) / sizes.max(), 0, 0])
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
        total = np.logaddexp.reduce(moved := logs + found * direction)
        if abs(goal - total) < _TOLERANCE:
            break
        found += (goal - total) / max(np.exp(moved - total) @ direction, 0.1 * direction.max())
    return found


@dataclass(frozen=True, eq=False)
class AmountDistribution(WithPointMasses):
    noise: LogF
    guess: FirstGuess
    parameters: Parameters  # Its "smearing" and "masses" are read, if the draws have them.
    cap: float | None  # No amount is greater.

    def corrections(self, data: StandardRows, cases: np.ndarray, rng: Generator) -> Parameters:
        """Estimate one draw's corrections from its training rows, whose y must be positive."""
        masses = fitted_masses(self.noise, np.log(data.y) - self._modes, cases)
        return {"masses": masses, "smearing": self.guess.smearing(data, cases, rng)}

    @cached_property
    def inner_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._inner_mean, self._inner_mean**2 * self.noise.relative_variance

    @property
    def means(self) -> np.ndarray:
        return np.exp(self.log_inner) * self._inner_mean

    def pointwise_cdf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y >= (self.cap or np.inf), 1.0, super().pointwise_cdf(y))

    def quantile(self, probability: float) -> np.ndarray:
        return super().quantile(probability).clip(0, self.cap)

    @cached_property
    def _modes(self) -> np.ndarray:
        return self.guess.log_modes + self.guess.offsets

    @cached_property
    def _masses(self) -> np.ndarray:
        """Each draw's probabilities of the bins, (draws, bins)."""
        masses = self.parameters.get("masses", MODEL_MASSES)
        return np.broadcast_to(masses, (len(self._modes), len(MODEL_MASSES)))

    @cached_property
    def _inner_mean(self) -> np.ndarray:
        logs = self.guess.smeared(self.parameters.get("smearing", NO_SMEARING))
        return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))

    def _z_of(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def _y_of(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(z), z

    def _log_density(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        noise, errors = self._noise_at(ALL, rows), z - self._modes[:, rows]
        ratios = np.take_along_axis(np.log(self._masses / MODEL_MASSES), _bins(noise, errors), 1)
        return noise.log_density(errors) + ratios

    def _cdf(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        with np.errstate(divide="ignore"):
            levels = self._noise_at(ALL, rows).cdf(np.log(y) - self._modes[:, rows])
        return remapped(levels, MODEL_MASSES, self._masses)

    def _inverse_cdf(self, levels: np.ndarray, draws: Rows) -> np.ndarray:
        levels = remapped(levels, self._masses[draws], MODEL_MASSES)
        logs = self._modes[draws] + self._noise_at(draws, ALL).quantile(levels)
        return np.exp(np.minimum(logs, _LARGEST_LOG)).clip(0, self.cap)

    def _noise_at(self, draws: Rows, rows: Rows) -> LogF:
        sds = np.broadcast_to(self.noise.sd, self._modes.shape)[draws, rows]
        return type(self.noise)(self.noise.shape[draws], self.noise.tail[draws], sds)


def fitted_masses(noise: LogF, errors: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The posterior mean of each bin's probability, given one draw's errors."""
    counts = np.bincount(_bins(noise, errors), cases, len(_STARTS))
    within, beyond, half = counts[:-1], counts[:0:-1].cumsum()[::-1], _STRENGTHS[:, None] / 2
    evidence = special.betaln(within + half, beyond + half) - special.betaln(half, half)
    passing = np.cumprod((beyond + half) / (within + beyond + 2 * half), axis=1)
    reached = special.softmax(evidence.sum(axis=1) + np.log(_CHANCES)) @ passing
    return -np.diff(reached, prepend=1, append=0)


def remapped(levels: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Map levels, (draws, rows), linearly within each bin from its `old` mass to its `new` one."""
    masses = np.array(np.broadcast_arrays(old, new))  # (2, draws, bins)
    starts = masses.cumsum(axis=2) - masses
    bins = _passed(levels, starts[0, :, 1:])[None]
    start, mass = (np.take_along_axis(each, bins, 2) for each in (starts, masses))
    return np.minimum(start[1] + mass[1] * (levels - start[0]) / mass[0], 1 - 1e-16)


def _bins(noise: LogF, errors: np.ndarray) -> np.ndarray:
    return _passed(errors / noise.sd, replace(noise, sd=np.ones(1)).quantile(_STARTS[1:]))


def _passed(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How many of its draw's `cuts`, (..., cuts), each of the `values`, (..., rows), has passed."""
    return np.sum(values[..., None, :] >= cuts[..., None], axis=-2)
