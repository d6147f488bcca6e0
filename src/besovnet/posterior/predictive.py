"""Predictions from kept draws, at encoded inputs, in chunks and on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from joblib import effective_n_jobs, parallel_config

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.law import Law, average
from besovnet.likelihoods.limits import Limits
from besovnet.model.observations import Observations
from besovnet.model.specification import Noise
from besovnet.posterior.draws import Draws

Rows = np.ndarray | Observations

_CHUNK_VALUES = 2**18  # draws times rows held at a time by each thread
_TILE = 128  # networks are evaluated on this many rows at once
_FARTHEST_INPUT = 1e30  # beyond it a network could overflow, and give inf - inf
# One and a half ranges out. Past it, a slight slope times a wild input would swamp the rest.
_FARTHEST_TREND = 4.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, and the way from them to y = center + scale * (the likelihood's y).

    The methods take encoded inputs, (rows, inputs), or `Observations` where rows have a weight or
    an exposure. The sums are all done in the likelihood's units, so neither y's offset nor its size
    costs any digits.

    A steep unit that is nearly silent on the training rows can be huge between or beyond them. So
    a network is held within ±`clip`, and varying noise within `noise_range`. With `usual`, it is
    also held to those limits within the training range, and they open out beyond it.
    """

    draws: Draws
    center: float
    scale: float
    clip: float
    noise_range: tuple[float, float] = (1e-100, 1e100)
    n_jobs: int | None = -1
    noise: Noise = Noise()  # noqa: RUF009
    usual: Limits | None = None
    focus: int = -1  # of classes, the one whose probability is taken as the mean of y

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.noise)

    @property
    def has_one_sd(self) -> bool:
        """Whether each draw gives all rows of equal weight the same noise."""
        return self.likelihood.is_additive and self.draws.noise_networks is None

    def select(self, keep: np.ndarray) -> Posterior:
        """With only the draws in the mask `keep`, pooled as one chain."""
        return self if keep.all() else replace(self, draws=self.draws.select(keep))

    def standard(self, data: Observations) -> Observations:
        return self.likelihood.standard(data, self.center, self.scale)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return self.standard(Observations(np.empty((len(y), 0)), np.asarray(y, np.float64))).y

    def over(self, Z: Rows, work: Callable[[Law, np.ndarray], np.ndarray]) -> np.ndarray:
        """Gather `work(law, y)`, of shape (..., rows), over all rows, in the likelihood's units."""
        data = self.standard(Observations.at(Z))
        return self._by_chunks(len(data), lambda rows: work(self.law(data[rows]), data.y[rows]))

    def law(self, data: Observations) -> Law:
        """The predictive law at a few rows, which `standard` has put in the likelihood's units."""
        inputs = self.within_reach(data.inputs)
        values = Values(self._outputs(inputs), self._scales(inputs), self.focus)
        return self.likelihood.law(self.draws.parameters, values, data)

    def standard_function(self, Z: Rows) -> np.ndarray:
        """Draws of the mean of y in the likelihood's units, (draws, rows)."""
        return self._over_means(Z, lambda means: means)

    def function(self, Z: Rows) -> np.ndarray:
        """Draws of the mean of y, (draws, rows)."""
        return self._in_units(self.standard_function(Z))

    def mean(self, Z: Rows) -> np.ndarray:
        return self._in_units(self._over_means(Z, average))

    def noise_sd(self, Z: Rows) -> np.ndarray:
        """Draws of the noise's sd: (draws, rows) where it varies, and otherwise (draws, 1)."""
        data = Observations.at(Z)
        if self.has_one_sd and data.weight is None:
            data = Observations.at(np.zeros((1, data.inputs.shape[1])))
        return self.scale * self.over(data, lambda law, _: law.noise_sd)

    def mean_and_sd(self, Z: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of a new y."""
        mean, sd = self.over(Z, lambda law, _: np.array([law.mean, law.sd]))
        return self._in_units(mean), self.scale * sd

    def quantiles(
        self, Z: Rows, probabilities: Sequence[float] | np.ndarray, kind: str = "predictive"
    ) -> np.ndarray:
        """Quantiles of a new y ("predictive") or its mean ("credible"), (rows, probabilities)."""
        if kind == "credible":
            found = self._over_means(Z, lambda means: draw_quantiles(means, probabilities))
        else:
            found = self.over(Z, lambda law, _: np.array([law.quantile(p) for p in probabilities]))
        return self._in_units(found).T

    def log_likelihood(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        """Each draw's log density of each y, (draws, rows)."""
        return self._at(Z, y, lambda law, y: law.pointwise_log_density(y)) - np.log(self.scale)

    def log_density(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        return self._at(Z, y, lambda law, y: law.log_density(y)) - np.log(self.scale)

    def pointwise_cdf(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        """Each draw's probability of a value of at most each y, (draws, rows)."""
        return self._at(Z, y, lambda law, y: law.pointwise_cdf(y))

    def cdf(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        return self._at(Z, y, lambda law, y: law.cdf(y))

    def crps(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        """The continuous ranked probability score of each y, in y's units."""
        return self.scale * self._at(Z, y, lambda law, y: law.crps(y))

    def with_noise_range(self, Z: np.ndarray) -> Posterior:
        """With the noise's scale held to the range that it takes at these rows, over all draws."""
        free = replace(self, noise_range=Posterior.noise_range)

        def extremes(rows: slice) -> np.ndarray:
            scales = np.broadcast_to(free._scales(Z[rows]), (len(self.draws), len(Z[rows])))
            return np.array([scales.min(axis=0), scales.max(axis=0)])

        least, greatest = self._by_chunks(len(Z), extremes)
        return replace(self, noise_range=(float(least.min()), float(greatest.max())))

    def slack(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, inputs): how far each input opens the limits, by lying outside its range."""
        return np.maximum(np.abs(inputs) - 1, 0) * (self.usual.trends if self.usual else 0.0)

    def limits(self, slack: np.ndarray) -> np.ndarray:
        """(2, ...): what a network is held within, given the sum of its inputs' `slack`."""
        low, high = self.usual[:2] if self.usual else (-np.inf, np.inf)
        return np.clip([low - slack, high + slack], -self.clip, self.clip)

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        """(draws, outputs, rows)"""
        each = [networks(inputs) for networks in self.draws.outputs]
        values = each[0][:, None] if len(each) == 1 else np.stack(each, axis=1)
        return np.clip(values, *self.limits(self.slack(inputs).cumsum(axis=1)[:, -1]), out=values)

    def _scales(self, inputs: np.ndarray) -> np.ndarray:
        scales = self.draws.noise_scale[:, None]
        if self.draws.noise_networks is None:
            return scales
        with np.errstate(over="ignore"):
            return np.clip(scales * np.exp(self.draws.noise_networks(inputs)), *self.noise_range)

    def _over_means(self, Z: Rows, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if not self.likelihood.is_additive:
            return self.over(Z, lambda law, _: work(law.means))
        inputs = Observations.at(Z).inputs  # the noise's networks need not be evaluated
        return self._by_chunks(
            len(inputs), lambda rows: work(self._outputs(self.within_reach(inputs[rows]))[:, 0])
        )

    def within_reach(self, inputs: np.ndarray) -> np.ndarray:
        """The inputs that the networks are given, where a row lies very far out."""
        farthest = _FARTHEST_INPUT if self.usual is None else _FARTHEST_TREND
        return np.clip(inputs, -farthest, farthest)

    def _in_units(self, standard: np.ndarray) -> np.ndarray:
        standard *= self.scale
        standard += self.center
        return standard

    def _at(
        self, Z: Rows, y: np.ndarray, work: Callable[[Law, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        y = np.asarray(y, np.float64)
        if y.shape != (len(Z),):
            raise ValueError(f"y must have shape ({len(Z)},), not {y.shape}")
        return self.over(replace(Observations.at(Z), y=y), work)

    def _by_chunks(self, count: int, work: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Gather `work(rows)`, of shape (..., rows), over all rows."""
        size = _TILE * max(1, _CHUNK_VALUES // (_TILE * len(self.draws)))
        first = work(slice(0, size))
        if count <= size:
            return np.require(first, None, "W")
        out = np.empty((*first.shape[:-1], count))
        out[..., :size] = first
        chunks = [slice(start, start + size) for start in range(size, count, size)]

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


def draw_quantiles(values: np.ndarray, probabilities: Sequence[float] | np.ndarray) -> np.ndarray:
    """`numpy.quantile` over the draws, (draws, ...) -> (probabilities, ...), but much faster."""
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(values, 0, -1)))
    ranks = np.asarray(probabilities) * (len(values) - 1)
    below, above = (ordered[..., to(ranks).astype(int)] for to in (np.floor, np.ceil))
    return np.moveaxis(below + ranks % 1 * (above - below), -1, 0)
