"""Training rows, each predicted by draws that had not seen it.

Those are the draws of the pilots that left the row out. A fit without pilots has only its kept
draws, reweighted by PSIS. Either way a prediction is a weighted sum over draws, so the analyses
that build on this need not know which it is.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from besovnet.diagnostics.baselines import baselines
from besovnet.diagnostics.loo import InSample, in_sample
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.model.clusters import in_folds, numbered
from besovnet.model.observations import StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.posterior.held_out import member_names, member_shares
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import rows_to_check, some_rows

_FOLDS = 10  # for the baselines, where there are no pilots' folds to share
_MOST_GAIN = 5.0  # in one row's log density, so that a few rows decide no comparison


class Part(NamedTuple):
    """Some draws, and their weights in the predictions of some rows."""

    posterior: Posterior
    rows: np.ndarray  # positions among the checked rows
    weights: np.ndarray  # (draws, rows)


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The rows that are checked, in the likelihood's units. Figures are computed when read."""

    fit: Fit

    @property
    def outcome(self) -> Outcome:
        return self.fit.outcome

    @property
    def has_pilots(self) -> bool:
        return self.fit.held_out is not None

    @cached_property
    def rows(self) -> np.ndarray:
        """Their positions in `fit.data`."""
        fit = self.fit
        rows = np.arange(len(fit.data))
        if fit.held_out is not None:
            rows = rows[fit.held_out.any(axis=0)]
        return rows[some_rows(len(rows), rows_to_check(len(fit.draws), fit.likelihood.outputs))]

    @property
    def numbers(self) -> np.ndarray:
        """Their positions in `fit.observations`."""
        return np.flatnonzero(~self.fit.set_aside)[self.rows]

    @cached_property
    def data(self) -> StandardRows:
        return self.fit.posterior.standard(self.fit.data[self.rows])

    @cached_property
    def targets(self) -> np.ndarray:
        return self.outcome.targets(self.data)

    @property
    def is_outlier(self) -> np.ndarray:
        """The rows that look like mistakes, though the fit saw them. They would swamp the rest."""
        return self.fit.kept_outliers[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight in a mean loss. They sum to 1."""
        weights = self.data.weights * ~self.is_outlier
        return weights / weights.sum()

    @property
    def repeats(self) -> np.ndarray:
        """How many independent cases each row stands for."""
        return self.outcome.repeats(self.data)

    @property
    def clusters(self) -> np.ndarray | None:
        """Rows with one number are not independent."""
        units = self.data.cluster_ids
        return units if units.max() + 1 < len(units) else None

    @cached_property
    def cells(self) -> np.ndarray:
        """Rows with one number have equal inputs."""
        return numbered(self.data.inputs.T)

    @cached_property
    def kept(self) -> InSample:
        return in_sample(self.fit.posterior, self.data)

    @cached_property
    def parts(self) -> list[Part]:
        """One for each fold, with the pilots of all members weighted as the stack weights them."""
        fit = self.fit
        if fit.draws.held_out is None or fit.held_out is None:
            return [Part(fit.posterior, np.arange(len(self.rows)), self.kept.weights)]
        pilots, held = replace(fit.posterior, draws=fit.draws.held_out.draws), fit.held_out
        held = 1.0 * held[:, self.rows]
        member = np.array([member_names(pilots.draws).index(n) for n in pilots.draws.members])
        shares, length = member_shares(fit.draws)[member], len(pilots.draws) // len(held)
        siblings = (member == member[:, None]) @ held  # how much of each row a member left out
        parts = []
        for fold in np.unique(held[held.any(axis=1)], axis=0):
            if (chosen := (held == fold).all(axis=1) & (shares > 0)).any():
                rows = np.flatnonzero(fold)
                weights = shares[chosen, None] * fold[rows] / siblings[chosen][:, rows] / length
                draws = pilots.select(chosen.repeat(length))
                parts.append(Part(draws, rows, weights.repeat(length, axis=0)))
        return parts

    def pooled(self, work: Callable[[Distribution, np.ndarray], np.ndarray]) -> np.ndarray:
        """The weighted mean over the draws of `work(law, y)`, which is (draws, ..., rows)."""
        return self._pooled(lambda part: part.posterior.over(self.data[part.rows], work))

    @cached_property
    def means(self) -> np.ndarray:
        """(responses, rows)"""
        return self._pooled(lambda part: part.posterior.expectations(self.data[part.rows]))

    @cached_property
    def noise_sd(self) -> np.ndarray:
        return self.pooled(
            lambda distribution, _: np.broadcast_to(distribution.noise_sd, distribution.means.shape)
        )

    @cached_property
    def log_density(self) -> np.ndarray:
        total = np.full(len(self.rows), -np.inf)
        for posterior, rows, weights in self.parts:
            logs = posterior.over(
                self.data[rows], lambda distribution, y: distribution.pointwise_log_density(y)
            )
            logs = np.maximum(logs, -1e100) + np.log(np.maximum(weights, np.finfo(float).tiny))
            total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(logs, axis=0))
        return total

    @cached_property
    def cdf_limits(self) -> np.ndarray:
        """(2, rows): the probability of a value below y, and of one that is at most y.

        A row's few pilots can have narrower intervals than all the chains together. So the held-out
        errors of a real y are set against the law of the kept draws, if that explains them better.
        It does not where it is sharp, as at a heap of zeros: any shift then misses the heap.
        """
        moved = self.outcome.moved(self.data.y, self.means[0], self.kept.means[:, 0].mean(axis=0))
        if self.has_pilots and moved is not None and not self.fit.grouped:
            density, cdf = self.fit.posterior.over(
                replace(self.data, y=moved[0]),
                lambda distribution, y: np.array(
                    [distribution.log_density(y), distribution.cdf(y)]
                ),
            )
            if np.mean((density + moved[1] - self.log_density).clip(-_MOST_GAIN, _MOST_GAIN)) > 0:
                return np.tile(cdf.clip(0, 1), (2, 1))
        upper = self.pooled(lambda distribution, y: distribution.pointwise_cdf(y))
        return np.clip([upper - self.outcome.mass(self.data.y, self.log_density), upper], 0, 1)

    @property
    def baselines(self) -> np.ndarray:
        """The constant's and the linear model's means on the same folds, (2, responses, rows)."""
        return self._baseline_figures[:, : len(self.targets)]

    @cached_property
    def profiles(self) -> dict[str, np.ndarray]:
        """The outcome's `profile` of the rows, by the fit and by each baseline."""
        constant, linear = self._baseline_figures[:, len(self.targets) :]
        own = (
            self.pooled(lambda distribution, _: self.outcome.profile(distribution))
            if len(linear)
            else linear
        )
        return {"model": own, "linear": linear, "constant": constant}

    @property
    def _baseline_figures(self) -> np.ndarray:
        return self.fit.kept("baselines", self._fit_baselines)

    def _fit_baselines(self) -> np.ndarray:
        """(2, figures, rows): the means, and then the profile."""
        fit, folds, found = self.fit, self._folds, None
        data = fit.posterior.standard(fit.data)
        for held in folds:
            training = data.part((1 - held) * ~fit.kept_outliers)
            if len(rows := np.flatnonzero(held[self.rows])) and len(training):
                distributions = baselines(fit, training, self.data[rows])
                own = np.vstack(
                    [np.hstack([e.expectations, self.outcome.profile(e)]) for e in distributions]
                )
                found = np.zeros((*own.shape[:2], len(self.rows))) if found is None else found
                found[..., rows] += own * held[self.rows[rows]] / folds[:, self.rows[rows]].sum(0)
        return np.zeros((2, *self.targets.shape)) if found is None else found

    @property
    def _folds(self) -> np.ndarray:
        """(folds, rows of `fit.data`): the share of each row that each fold holds out."""
        if (held := self.fit.held_out) is not None:
            return 1.0 * np.array(list({fold.tobytes(): fold for fold in held}.values()))
        data = self.fit.data
        return in_folds(data, self.outcome.repeats(data), None, _FOLDS, np.random.default_rng(0))

    def _pooled(self, values_of: Callable[[Part], np.ndarray]) -> np.ndarray:
        sums = [np.einsum("d...r,dr->...r", values_of(part), part.weights) for part in self.parts]
        total = np.zeros((*sums[0].shape[:-1], len(self.rows)))
        for part, values in zip(self.parts, sums, strict=True):
            total[..., part.rows] += values
        return total
