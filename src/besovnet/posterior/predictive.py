"""Predictions from kept draws, at encoded inputs, in chunks and on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import effective_n_jobs, parallel_config

from besovnet.posterior.draws import Draws
from besovnet.posterior.mixture import Mixture, StandardNoise, average

_CHUNK_VALUES = 2**18  # draws times rows held at a time by each thread
_TILE = 128  # networks are evaluated on this many rows at once
_FARTHEST_INPUT = 1e30  # beyond it a network could overflow, and give inf - inf


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, and the way back to y's units: y = center + scale * (f + noise), with |f| ≤ clip.

    Every method takes encoded inputs Z, (rows, inputs). The sums are all done in standardised
    units, so neither y's offset nor its size costs any digits. Varying noise keeps its scale
    within `noise_range`, for the same reason that f is clipped.
    """

    draws: Draws
    center: float
    scale: float
    clip: float
    noise_range: tuple[float, float] = (1e-100, 1e100)
    n_jobs: int | None = -1

    def standardise(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            standard = (np.asarray(y, np.float64) - self.center) / self.scale
        return np.clip(standard, -1e200, 1e200)

    def standard_function(self, Z: np.ndarray) -> np.ndarray:
        """Draws of f in standardised units, (draws, rows)."""
        return self._by_chunks(Z, lambda rows: self._function(Z[rows]), len(self.draws))

    def function(self, Z: np.ndarray) -> np.ndarray:
        """Draws of f, (draws, rows)."""
        return self._in_units(self.standard_function(Z))

    def noise_sd(self, Z: np.ndarray) -> np.ndarray:
        """Draws of the noise's sd: (draws, rows) where it varies, and otherwise (draws, 1)."""
        factor = self.scale * self._noise.sd
        if self.draws.noise_networks is None:
            return factor * self._scales(Z)
        return self._by_chunks(Z, lambda rows: factor * self._scales(Z[rows]), len(self.draws))

    def mean(self, Z: np.ndarray) -> np.ndarray:
        return self._in_units(self._by_chunks(Z, lambda rows: average(self._function(Z[rows]))))

    def mean_and_sd(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of a new y."""

        def moments(rows: slice) -> np.ndarray:
            mixture = self._mixture(Z[rows])
            return np.array([mixture.mean, mixture.sd])

        mean, sd = self._by_chunks(Z, moments, 2)
        return self._in_units(mean), self.scale * sd

    def quantiles(
        self, Z: np.ndarray, probabilities: Sequence[float] | np.ndarray, kind: str = "predictive"
    ) -> np.ndarray:
        """Quantiles of a new y ("predictive") or of f ("credible"), (rows, probabilities)."""

        def predictive(rows: slice) -> np.ndarray:
            mixture = self._mixture(Z[rows])
            return np.array([mixture.quantile(p) for p in probabilities])

        def credible(rows: slice) -> np.ndarray:
            ordered = np.ascontiguousarray(self._function(Z[rows]).T)
            ordered.sort()
            ranks = np.asarray(probabilities) * (len(self.draws) - 1)
            below, above = (ordered[:, to(ranks).astype(int)] for to in (np.floor, np.ceil))
            return (below + ranks % 1 * (above - below)).T

        work = {"predictive": predictive, "credible": credible}[kind]
        return self._in_units(self._by_chunks(Z, work, len(probabilities))).T

    def log_likelihood(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each draw's log density of each y, (draws, rows)."""
        terms = self._at(Z, y, Mixture.pointwise_log_density, len(self.draws))
        terms -= np.log(self.scale)
        return terms

    def log_density(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._at(Z, y, Mixture.log_density) - np.log(self.scale)

    def pointwise_cdf(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each draw's probability of a value below each y, (draws, rows)."""
        return self._at(Z, y, Mixture.pointwise_cdf, len(self.draws))

    def cdf(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._at(Z, y, lambda mixture, y: average(mixture.pointwise_cdf(y)))

    def crps(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The continuous ranked probability score of each y, in y's units."""
        return self.scale * self._at(Z, y, Mixture.crps)

    def noise_range_at(self, Z: np.ndarray) -> tuple[float, float]:
        """The least and the greatest standardised noise scale, over all draws and rows."""

        def extremes(rows: slice) -> np.ndarray:
            scales = self._scales(Z[rows])
            return np.array([scales.min(axis=0), scales.max(axis=0)])

        least, greatest = self._by_chunks(Z, extremes, 2)
        return float(least.min()), float(greatest.max())

    @cached_property
    def _noise(self) -> StandardNoise:
        return StandardNoise(len(self.draws), self.draws.noise_df)

    def _function(self, Z: np.ndarray) -> np.ndarray:
        values = self.draws.networks(np.clip(Z, -_FARTHEST_INPUT, _FARTHEST_INPUT))
        return np.clip(values, -self.clip, self.clip, out=values)

    def _scales(self, Z: np.ndarray) -> np.ndarray:
        scales = self.draws.noise_scale[:, None]
        if self.draws.noise_networks is None:
            return scales
        logs = self.draws.noise_networks(np.clip(Z, -_FARTHEST_INPUT, _FARTHEST_INPUT))
        with np.errstate(over="ignore"):
            return np.clip(scales * np.exp(logs), *self.noise_range)

    def _mixture(self, Z: np.ndarray) -> Mixture:
        return Mixture(self._function(Z), self._scales(Z), self._noise)

    def _in_units(self, standard: np.ndarray) -> np.ndarray:
        standard *= self.scale
        standard += self.center
        return standard

    def _at(
        self,
        Z: np.ndarray,
        y: np.ndarray,
        work: Callable[[Mixture, np.ndarray], np.ndarray],
        *leading: int,
    ) -> np.ndarray:
        y = self.standardise(y)
        if y.shape != (len(Z),):
            raise ValueError(f"y must have shape ({len(Z)},), not {y.shape}")
        return self._by_chunks(Z, lambda rows: work(self._mixture(Z[rows]), y[rows]), *leading)

    def _by_chunks(
        self, Z: np.ndarray, work: Callable[[slice], np.ndarray], *leading: int
    ) -> np.ndarray:
        """Gather `work(rows)`, of shape (*leading, rows), over all rows."""
        out = np.empty((*leading, len(Z)))
        size = _TILE * max(1, _CHUNK_VALUES // (_TILE * len(self.draws)))
        chunks = [slice(start, start + size) for start in range(0, len(Z), size)]

        def fill(rows: slice) -> None:
            out[..., rows] = work(rows)

        with parallel_config("threading"):  # count this machine's cores, not a cluster's
            threads = min(effective_n_jobs(self.n_jobs), len(chunks))
        if threads <= 1:
            for rows in chunks:
                fill(rows)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, chunks))
        return out
