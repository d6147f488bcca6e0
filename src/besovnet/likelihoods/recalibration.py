"""A correction of a predictive distribution's upper tail, towards the rows' own quantiles.

No smooth family has a cap on claims, or a second mode of large ones. So the upper half of a draw's
distribution is cut into bins that each hold half of what is left, and each bin's probability is
estimated anew from the rows that fall in it. The prior is a Pólya tree (Lavine, 1992) that is
centred on the model. Its strength is learned, so a model that fits is left nearly as it was. Like
the smearing of the mean, this is an estimate beside the posterior, and not part of it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

STARTS = 1 - 0.5 ** np.arange(13)  # The bins begin at these levels of the model's distribution.
MODEL_MASSES = np.diff(STARTS, append=1)
# The prior is worth one of these numbers of rows at each cut, with these probabilities.
_STRENGTHS, _CHANCES = np.array([[1, 4, 16, 64, 1e4], [0.05, 0.05, 0.05, 0.05, 0.8]])


def fitted_masses(bins: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The posterior mean of each bin's probability, given the bin of each row."""
    counts = np.bincount(bins, cases, len(STARTS))
    within, beyond, half = counts[:-1], counts[:0:-1].cumsum()[::-1], _STRENGTHS[:, None] / 2
    evidence = special.betaln(within + half, beyond + half) - special.betaln(half, half)
    passing = np.cumprod((beyond + half) / (within + beyond + 2 * half), axis=1)
    reached = special.softmax(evidence.sum(axis=1) + np.log(_CHANCES)) @ passing
    return -np.diff(reached, prepend=1, append=0)


@dataclass(frozen=True, eq=False)
class Recalibration:
    """Maps the model's levels to corrected ones. The methods take and return (draws, rows)."""

    masses: np.ndarray  # (draws, bins)

    def log_ratio(self, bins: np.ndarray) -> np.ndarray:
        """The log of the corrected density over the model's."""
        return np.take_along_axis(np.log(self.masses / MODEL_MASSES), bins, 1)

    def corrected(self, levels: np.ndarray) -> np.ndarray:
        bins = STARTS.searchsorted(levels, "right") - 1
        start, mass = (np.take_along_axis(each, bins, 1) for each in (self._starts, self.masses))
        return start + mass * (levels - STARTS[bins]) / MODEL_MASSES[bins]

    def of_model(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `corrected`."""
        bins = bins_of(levels, self._starts[:, 1:])
        start, mass = (np.take_along_axis(each, bins, 1) for each in (self._starts, self.masses))
        return np.minimum(STARTS[bins] + MODEL_MASSES[bins] * (levels - start) / mass, 1 - 1e-16)

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.masses.cumsum(axis=1) - self.masses


def bins_of(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How many of its draw's `cuts`, (..., cuts), each of the `values`, (..., rows), has passed."""
    return np.sum(values[..., None, :] >= cuts[..., None], axis=-2)
