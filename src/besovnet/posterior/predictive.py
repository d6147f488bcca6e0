"""Predictions from kept draws, at encoded inputs, in chunks and on threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs, parallel_config

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood, Values
from besovnet.likelihoods.counts import Poisson
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.limits import Limits, widened
from besovnet.likelihoods.rare import WithRareValues
from besovnet.model.kernels import ProcessGroup
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.model.specification import LikelihoodSettings
from besovnet.posterior.draws import Draws
from besovnet.posterior.rare import Rare
from besovnet.posterior.subsets import spaced_draws
from besovnet.posterior.unknown import UNKNOWN, Donors, Levels, NewLevels, with_stand_ins

Rows = np.ndarray | Observations
Standard = np.ndarray | StandardRows
Statistic = Callable[[Distribution, np.ndarray], np.ndarray]  # of a predictive distribution and y

_CHUNK_VALUES = 2**18  # Each thread holds this many values, draws times rows, at a time.
_TILE = 128  # Networks are evaluated on this many rows at once.
_FARTHEST_INPUT = 1e30  # Beyond this a network could overflow, and give inf - inf.
# Training inputs span [-1, 1]. Beyond this, a slight slope times a wild input would swamp the rest.
_FARTHEST_TREND = 4.0
_AGREEING = 0.95  # The draws agree on a trend if its sign, averaged over them, is beyond ±0.95.


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, with what turns them into predictions of y = center + scale * (standardised y).

    The methods take encoded inputs, (rows, inputs), or rows that have a weight or an exposure. All
    sums are done on the standardised scale, so y's offset and size cost no digits.

    A steep unit that is nearly inactive on the training rows can be huge between or beyond them. So
    a stray draw is clipped to `limits`, or else to ±`clip`, and its noise to `noise_range`. If most
    draws lie outside these limits, the limits widen. Unless the posterior `extrapolates`, they
    widen only up to ±`clip`, and the noise's do not widen at all.
    """

    draws: Draws
    center: float
    scale: float
    clip: float
    noise_range: tuple[float, float] = (1e-100, 1e100)
    n_jobs: int | None = -1
    settings: LikelihoodSettings = field(kw_only=True)
    limits: Limits | None = None
    focus: int = -1  # for a classifier, the class whose probability is the mean response
    extrapolates: bool = False
    levels: Levels = ()  # the categories whose unseen levels get random effects
    seed: int = 0  # It fixes the random effects of unseen levels.
    donors: Donors | None = None  # the training rows, whose values stand in for unknown ones
    class_weights: tuple[float, ...] = ()  # a factor on each class's odds
    link: Callable[[np.ndarray], np.ndarray] | None = None  # It is applied to the mean response.
    rare: Rare | None = None  # the component for far values of y, if there are any

    @classmethod
    def copy_of(cls, posterior: "Posterior", **own: Any) -> Self:
        """Another posterior as one of this class, which has these further fields."""
        shared = {each.name: getattr(posterior, each.name) for each in fields(Posterior)}
        return cls(**shared, **own)

    @cached_property
    def likelihood(self) -> Likelihood:
        return replace(likelihood_of(self.settings), class_weights=self.class_weights)

    @property
    def as_fitted(self) -> "Posterior":
        """The posterior with each row at its own levels. Only a `Typical` one differs from it."""
        return self

    def select(self, keep: np.ndarray) -> Self:
        """Keep only the draws in the mask `keep`, pooled as one chain."""
        if keep.all():
            return self
        rare = self.rare and self.rare.select(keep)
        return replace(self, draws=self.draws.select(keep), rare=rare)

    def with_draws(self, draws: Draws) -> Self:
        """Use other draws of the networks. The rare component's go with any of them."""
        rare = self.rare and self.rare.select(np.arange(len(draws)) % len(self.draws))
        return replace(self, draws=draws, rare=rare)

    def thinned(self, most: float) -> Self:
        return self.select(spaced_draws(len(self.draws), most))

    def standard(self, Z: Rows) -> StandardRows:
        return self.likelihood.standard(Observations.at(Z), self.center, self.scale)

    # Results on the standardised scale

    def over(self, Z: Standard, work: Statistic) -> np.ndarray:
        """Compute `work(distribution, y)`, of shape (..., rows), in chunks over all rows."""
        return self._by_chunks(Z, lambda rows: work(self.distribution(rows), rows.y))

    def distribution(self, data: StandardRows) -> Distribution:
        """Return the predictive distribution at these rows, all of which are held in memory."""
        inputs = self.clipped_inputs(data.inputs)
        values = Values(self.outputs(inputs)[0], self._scales(inputs), self.focus)
        usual = self.likelihood.distribution(self.draws.parameters, values, self._in_strata(data))
        if (rare := self.rare) is None:
            return usual
        rates = self._rare_rates(rare, inputs, usual.means / data.exposures)
        is_count = isinstance(self.likelihood, Poisson)
        return WithRareValues(usual, rates, rare.excesses, rare.shares, data.exposures, is_count)

    def expectations(
        self, Z: Standard, work: Callable[[np.ndarray], np.ndarray] = lambda draws: draws
    ) -> np.ndarray:
        """Each draw's mean of y, or its probability of every class: (draws, responses, rows).

        `work` may reduce them, a chunk of rows at a time.
        """
        return self._by_chunks(Z, lambda rows: work(self._expectations(rows)))

    def standard_function(self, Z: Standard) -> np.ndarray:
        """Draws of the mean of y, (draws, rows)."""
        return self._over_means(Z, lambda means: means)

    # Results on the scale of y

    def function(self, Z: Rows) -> np.ndarray:
        """Draws of the mean of y, (draws, rows)."""
        return self._rescaled(self.standard_function(self.standard(Z)))

    def mean(self, Z: Rows) -> np.ndarray:
        return self._rescaled(self._over_means(self.standard(Z), average))

    def noise_sd(self, Z: Rows) -> np.ndarray:
        """Draws of the noise's sd: (draws, rows) where it varies, and otherwise (draws, 1)."""
        data = self.standard(Z).unobserved()
        if self.likelihood.has_one_sd and data.weight is None and not self.rare:
            data = StandardRows.at(np.zeros((1, data.inputs.shape[1])))
        return self.scale * self.over(data, lambda distribution, _: distribution.noise_sd)

    def mean_and_sd(self, Z: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of a new y."""
        mean, sd = self.over(self.standard(Z), lambda each, _: np.array([each.mean, each.sd]))
        return self._rescaled(mean), self.scale * sd

    def quantiles(
        self, Z: Rows, levels: Sequence[float] | np.ndarray, kind: str = "predictive"
    ) -> np.ndarray:
        """Quantiles of a new y ("predictive") or its mean ("credible"), (rows, levels)."""
        data = self.standard(Z)
        if kind == "credible":
            found = self._over_means(data, lambda means: draw_quantiles(means, levels))
        else:
            found = self.over(data, lambda each, _: np.array([each.quantile(p) for p in levels]))
        return self._rescaled(found).T

    def log_likelihood(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        """Each draw's log density of each y, (draws, rows)."""
        return self._log_densities(Z, y, lambda each, y: each.pointwise_log_density(y))

    def log_density(self, Z: Rows, y: np.ndarray) -> np.ndarray:
        """The log posterior predictive density of each y."""
        return self._log_densities(Z, y, lambda each, y: each.log_density(y))

    def with_noise_range(self, Z: np.ndarray) -> Self:
        """Limit the noise's scale to the range that it takes at these rows, over all draws."""
        free = replace(self, noise_range=Posterior.noise_range)

        def extremes(rows: StandardRows) -> np.ndarray:
            scales = np.broadcast_to(free._scales(rows.inputs), (len(self.draws), len(rows)))
            return np.array([scales.min(axis=0), scales.max(axis=0)])

        least, greatest = self._by_chunks(Z, extremes)
        return replace(self, noise_range=(float(least.min()), float(greatest.max())))

    # From inputs to the networks' values

    def clipped_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Clip inputs that lie far outside the training range.

        If the posterior extrapolates, an input is left alone where the draws agree on its trend.
        """
        farthest = _FARTHEST_TREND if self.limits or self.extrapolates else _FARTHEST_INPUT
        clipped = np.clip(inputs, -farthest, farthest)
        if not self.extrapolates or not (is_far := clipped != inputs).any():
            return clipped
        result = clipped.copy()
        for column in np.flatnonzero(is_far.any(axis=0)):
            rows = np.flatnonzero(is_far[:, column])
            far = clipped[rows]
            far[:, column] = np.clip(inputs[rows, column], -_FARTHEST_INPUT, _FARTHEST_INPUT)
            signs = np.sign([each(far) - each(clipped[rows]) for each in self.draws.outputs])
            agreed = (np.abs(signs.sum(axis=1)) > _AGREEING * np.abs(signs).sum(axis=1)).any(axis=0)
            result[rows[agreed], column] = far[agreed, column]
        return result

    def outputs(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return clipped outputs, (draws, outputs, rows), and their limits, (2, outputs, rows)."""
        values = self._values(range(len(self.draws.outputs)), inputs)
        values = self.likelihood.centred(values, self.clip)
        limits = self.usual_limits[:, None, None]
        if self.limits and self.limits.trends:  # Only models from files of format 2 have these.
            slack = (np.maximum(np.abs(inputs) - 1, 0) * self.limits.trends).cumsum(axis=1)[:, -1]
            limits = limits + np.array([-slack, slack])[:, None]
        wider = widened(values, limits, self.likelihood.widest_agreement)
        if self.limits and self.limits.are_firm:
            wider = np.where(np.any(np.abs(inputs) > 1, axis=1), wider, limits)
        limits = self.bounded(wider)
        return np.clip(values, *limits, out=values), limits

    @property
    def usual_limits(self) -> np.ndarray:
        return np.clip(self.limits[:2] if self.limits else [-np.inf, np.inf], -self.clip, self.clip)

    def bounded(self, limits: np.ndarray) -> np.ndarray:
        return limits if self.extrapolates else np.clip(limits, -self.clip, self.clip)

    def new_levels(self, inputs: np.ndarray) -> list[NewLevels]:
        return NewLevels.among(inputs, self.levels, self.draws, self.seed)

    def fillings(self, inputs: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Masks that split the draws, each with the inputs that its draws read."""
        if self.donors and (inputs == UNKNOWN).any():
            return self.donors.fillings(inputs, len(self.draws))
        return [(np.ones(len(self.draws), bool), inputs)]

    def _values(self, networks: Sequence[int], inputs: np.ndarray) -> np.ndarray:
        """Evaluate the networks at these positions of `Draws.stacks`: (draws, networks, rows)."""
        each = [self.draws.stacks[index](inputs) for index in networks]
        values = each[0][:, None] if len(each) == 1 else np.stack(each, axis=1)
        firsts = [group[0] for group in self.levels]
        if (rows := (inputs == UNKNOWN).any(axis=1) | (inputs[:, firsts] < -1).any(axis=1)).any():
            values[..., rows] = self._values_by_draw(networks, inputs[rows])
        return values

    def _values_by_draw(self, networks: Sequence[int], inputs: np.ndarray) -> np.ndarray:
        """The same for rows with new levels or unknown values, which differ between draws."""
        stacks, new = [self.draws.stacks[index] for index in networks], self.new_levels(inputs)
        values = np.empty((len(self.draws), len(stacks), len(inputs)))
        for keep, filled in self.fillings(inputs):
            for draw in np.flatnonzero(keep).tolist():
                own = with_stand_ins(filled, new, draw)
                values[draw] = [stack.one(draw)(own)[0] for stack in stacks]
            for place, stack in enumerate(stacks):
                for kernel, draws, coefficients in stack.process_groups:
                    if (kept := keep[draws]).any():
                        group = ProcessGroup(kernel, draws[kept], coefficients[kept])
                        values[group.draws, place] += group(filled)
        for category in new:
            values[..., category.rows] += category.offsets[:, networks]
        return values

    def _expectations(self, data: StandardRows) -> np.ndarray:
        inputs = self.clipped_inputs(data.inputs)
        outputs, _ = self.outputs(inputs)
        means = self.likelihood.expectations(self.draws.parameters, outputs, self._in_strata(data))
        if (rare := self.rare) is None:
            return means
        rates = self._rare_rates(rare, inputs, means[:, 0] / data.exposures)
        return means + (rates * rare.mean_excess * data.exposures)[:, None]

    def _scales(self, inputs: np.ndarray) -> np.ndarray:
        scales = self.draws.noise_scale[:, None]
        if self.draws.noise_networks is None:
            return scales
        logs = np.log(scales) + self._values([-1], inputs)[:, 0]
        limits = np.log(self.noise_range)[:, None]
        if self.extrapolates:
            limits = widened(logs, limits).clip(*np.log(Posterior.noise_range))
        return np.exp(np.clip(logs, *limits))

    def _in_strata(self, data: StandardRows) -> StandardRows:
        """Where an unknown value may decide a row's stratum, give it one by draw: (draws, rows)."""
        if self.likelihood.strata(data.inputs[:1]) is None or not (data.inputs == UNKNOWN).any():
            return data
        strata = np.empty((len(self.draws), len(data)), int)
        for keep, filled in self.fillings(data.inputs):
            strata[keep] = self.likelihood.strata(filled)
        return replace(data, stratum=strata)

    def _rare_rates(self, rare: Rare, inputs: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The rate of far values. For a new level or unknown value, each draw reads a known one."""
        rates, new = np.empty(means.shape), self.new_levels(inputs) if len(rare.reads) else []
        for keep, filled in self.fillings(inputs):
            for draws in np.flatnonzero(keep)[:, None] if new else [np.flatnonzero(keep)]:
                own = with_stand_ins(filled, new, draws[0])
                rates[draws] = rare.select(draws).rate(own[:, rare.reads], means[draws])
        return rates

    def _over_means(self, Z: Standard, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        data = StandardRows.at(Z).unobserved()
        link = self.link or (lambda means: means)
        return self.expectations(data, lambda draws: work(link(draws[:, self.focus])))

    def _rescaled(self, standard: np.ndarray) -> np.ndarray:
        standard *= self.scale
        standard += self.center
        return standard

    def _log_densities(self, Z: Rows, y: np.ndarray, work: Statistic) -> np.ndarray:
        """Compute log densities of the standardised y, and add the Jacobian of its scaling."""
        rows = replace(Observations.at(Z), y=np.asarray(y, np.float64))
        return self.over(self.standard(rows), work) - np.log(self.scale)

    def _by_chunks(self, Z: Standard, work: Callable[[StandardRows], np.ndarray]) -> np.ndarray:
        """Gather `work(rows)`, of shape (..., rows), over all rows."""
        data, size = StandardRows.at(Z), _TILE * max(1, _CHUNK_VALUES // (_TILE * len(self.draws)))
        first = work(data[:size])
        if len(data) <= size:
            return np.require(first, None, "W")
        out = np.empty((*first.shape[:-1], len(data)))
        out[..., :size] = first
        chunks = [slice(start, start + size) for start in range(size, len(data), size)]

        def fill(rows: slice) -> None:
            out[..., rows] = work(data[rows])

        with parallel_config("threading"):  # Count this machine's cores, and not a cluster's.
            threads = min(effective_n_jobs(self.n_jobs), len(chunks))
        with ThreadPoolExecutor(threads) as pool:  # It starts no thread unless it is used.
            list(pool.map(fill, chunks) if threads > 1 else map(fill, chunks))
        return out
