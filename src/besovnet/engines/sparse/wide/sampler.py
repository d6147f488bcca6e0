"""The exact update of the wide part, given a working response.

In its basis the prior is diagonal, and so is the likelihood once every row is equally precise. A
latent response makes them so, by topping each row's precision up to the largest (Ghosh and Clyde,
2011). The sd is drawn with the scores integrated out, and then the scores.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.wide.basis import Basis
from besovnet.likelihoods.conditionals import Working, slice_step
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.kernels import Process


class WideState(NamedTuple):
    sd: float
    scores: np.ndarray  # empty while the part is 0


class WideSampler:
    def __init__(self, basis: Basis, state: WideState) -> None:
        self.basis, (self.sd, self.scores) = basis, state
        if len(self.scores) != len(basis.variances):
            self.scores = np.zeros(len(basis.variances))
        self.values = basis.values(self.scores)

    def update(self, working: Working, fitted: np.ndarray, rng: Generator) -> bool:
        """`fitted` is the whole of f. The result says whether the update was accepted."""
        basis = self.basis
        precision = np.bincount(basis.cells, working.precision) / basis.roots**2
        highest = float(precision.max())
        pull = (
            np.bincount(basis.cells, working.precision * (working.response - fitted)) / basis.roots
        )
        shift = (pull + np.sqrt(highest - precision) * rng.standard_normal(len(pull))) / highest
        seen = self.scores + basis.scores(shift)
        sd = self._draw_sd(seen**2, 1 / highest, rng)
        scores = self._draw_scores(seen, sd, 1 / highest, rng)
        values = basis.values(scores)
        if correction := working.correction:
            before = correction(fitted)
            if not correction(fitted + values - self.values) - before > -rng.standard_exponential():
                return False
        self.sd, self.scores, self.values = sd, scores, values
        return True

    def update_with_noise(
        self,
        residuals: np.ndarray,
        weights: np.ndarray,
        scale: float,
        noise: GaussianSettings,
        rng: Generator,
    ) -> float:
        """The same for plain Gaussian noise, whose `scale` is drawn too, and returned.

        A part that can follow every row would otherwise hold the scale where it is.
        """
        basis = self.basis
        shift = basis.scores(np.bincount(basis.cells, weights * residuals) / basis.roots)
        seen, left = self.scores + shift, len(residuals) - len(shift)
        squares, outside = (
            seen**2,
            max(float(np.sum(weights * residuals**2) - shift @ shift), 0.0) * (left > 0),
        )
        self.sd = self._draw_sd(squares, scale**2, rng)
        signal = self.sd**2 * basis.variances

        def log_posterior(log_scale: float) -> float:
            variance = math.exp(2 * log_scale)
            own = (2 * noise.shape + left) * log_scale + (noise.rate + outside / 2) / variance
            return _log_evidence(squares, signal + variance) - own

        scale = math.exp(slice_step(math.log(scale), log_posterior, rng))
        self.scores = self._draw_scores(seen, self.sd, scale**2, rng)
        self.values = basis.values(self.scores)
        return scale

    def draw(self, rng: Generator) -> Process:
        return self.basis.drawn(self.scores, self.sd, rng)

    def state(self) -> WideState:
        return WideState(self.sd, self.scores)

    def _draw_sd(self, squares: np.ndarray, variance: float, rng: Generator) -> float:
        size, variances = self.basis.settings.size, self.basis.variances

        def log_posterior(log_sd: float) -> float:
            prior = log_sd - math.log1p((math.exp(log_sd) / size) ** 2)
            return prior + _log_evidence(squares, math.exp(2 * log_sd) * variances + variance)

        return math.exp(slice_step(math.log(self.sd), log_posterior, rng))

    def _draw_scores(
        self, seen: np.ndarray, sd: float, variance: float, rng: Generator
    ) -> np.ndarray:
        signal = sd**2 * self.basis.variances
        share = signal / (signal + variance)
        return share * seen + np.sqrt(share * variance) * rng.standard_normal(len(seen))


def _log_evidence(squares: np.ndarray, variances: np.ndarray) -> float:
    return -float(np.log(variances).sum() + squares @ (1 / variances)) / 2
