"""The predictive distribution of an amount with log-F noise, and each draw's corrections of it.

`smearing` corrects the mean, and a recalibration corrects the upper tail, since no smooth family
has a cap on claims or a second mode of large ones. The upper half of a draw's distribution is cut
into bins that each hold half of what is left, and each bin's probability is estimated anew from the
rows that fall in it. The prior is a Pólya tree (Lavine, 1992) that is centred on the model. Its
strength is learned, so a model that fits is left nearly as it was. Like the smearing, this is an
estimate beside the posterior, and not part of it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from besovnet.likelihoods.base import Parameters
from besovnet.likelihoods.log_f import LogF
from besovnet.likelihoods.point_masses import ALL, Rows, WithPointMasses
from besovnet.likelihoods.smearing import NO_SMEARING, FirstGuess
from besovnet.model.observations import StandardRows

_STARTS = 1 - 0.5 ** np.arange(13)  # The bins begin at these levels of the model's distribution.
MODEL_MASSES = np.diff(_STARTS, append=1)
# The prior is worth one of these numbers of rows at each cut, with these probabilities.
_STRENGTHS, _CHANCES = np.array([[1, 4, 16, 64, 1e4], [0.05, 0.05, 0.05, 0.05, 0.8]])
_FEWEST_CAPPED, _CAPPED_SHARE, _PILE = 5, 0.01, 2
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
