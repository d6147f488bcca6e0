"""Training rows, each predicted by draws that had not seen it.

Those are the draws of the pilots that left the row out. A fit without pilots has only its kept
draws, reweighted by PSIS. Either way a prediction is a weighted sum over draws, so the analyses
that build on this need not know which it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from besovnet.diagnostics.baselines import baselines, leave_one_out_means
from besovnet.diagnostics.loo import InSample, expectations, in_own_units, in_sample
from besovnet.diagnostics.tallies import is_tally, part_of, tally_folds
from besovnet.fit import Fit
from besovnet.likelihoods.law import Law
from besovnet.model.observations import Observations
from besovnet.outcomes.terms import Terms, terms_of
from besovnet.posterior.held_out import member_names, member_predictions, member_shares
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import rows_to_check, some_rows

_FOLDS = 5  # for the baselines, where there are no pilots' folds to share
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

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.fit.likelihood)

    @cached_property
    def is_tally(self) -> bool:
        return is_tally(self.fit.likelihood, self.fit.data)

    @property
    def has_pilots(self) -> bool:
        """Pilots leave out whole rows, which says little of a tally. PSIS leaves out one case."""
        return self.fit.draws.held_out is not None and not self.is_tally

    @cached_property
    def rows(self) -> np.ndarray:
        """Their positions in `fit.data`."""
        rows = np.arange(len(self.fit.data))
        if self.has_pilots:
            rows = rows[self._folds.any(axis=0)]
        return rows[
            some_rows(len(rows), rows_to_check(len(self.fit.draws), self.fit.likelihood.outputs))
        ]

    @property
    def numbers(self) -> np.ndarray:
        """Their positions in `fit.observations`."""
        return np.flatnonzero(~self.fit.set_aside)[self.rows]

    @cached_property
    def data(self) -> Observations:
        return self.fit.posterior.standard(self.fit.data[self.rows])

    @cached_property
    def targets(self) -> np.ndarray:
        return self.fit.likelihood.targets(self.data.y)

    @property
    def is_wild(self) -> np.ndarray:
        """The rows that the fit kept although their y is wild. They would swamp every figure."""
        return self._wild[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight in a mean loss. They sum to 1."""
        weights = self.data.weights * ~self.is_wild
        return weights / weights.sum()

    @property
    def repeats(self) -> np.ndarray:
        """How many independent cases each row stands for."""
        return self.data.weights if self.is_tally else np.ones(len(self.rows))

    @cached_property
    def kept(self) -> InSample:
        return in_sample(in_own_units(self.fit.posterior), self.data)

    @cached_property
    def parts(self) -> list[Part]:
        """One for each fold, with the pilots of all members weighted as the stack weights them."""
        if not self.has_pilots:
            everything = np.arange(len(self.rows))
            return [Part(in_own_units(self.fit.posterior), everything, self.kept.weights)]
        pilots, held = self._pilots
        member = np.array([member_names(pilots.draws).index(n) for n in pilots.draws.members])
        shares, length = member_shares(self.fit.draws)[member], len(pilots.draws) // len(held)
        siblings = (member == member[:, None]) @ held.astype(float)  # that left each row out
        parts = []
        for mask in np.unique(held[held.any(axis=1)], axis=0):
            if (chosen := (held == mask).all(axis=1) & (shares > 0)).any():
                weights = shares[chosen, None] / siblings[chosen][:, mask] / length
                draws = pilots.select(chosen.repeat(length))
                parts.append(Part(draws, np.flatnonzero(mask), weights.repeat(length, axis=0)))
        return parts

    def pooled(self, work: Callable[[Law, np.ndarray], np.ndarray]) -> np.ndarray:
        """The weighted mean over the draws of `work(law, y)`, which is (draws, ..., rows)."""
        return self._pooled(lambda part: part.posterior.over(self.data[part.rows], work))

    @cached_property
    def means(self) -> np.ndarray:
        """(outcomes, rows)"""
        return self._pooled(lambda part: expectations(part.posterior, self.data[part.rows]))

    @cached_property
    def noise_sd(self) -> np.ndarray:
        return self.pooled(lambda law, _: np.broadcast_to(law.noise_sd, law.means.shape))

    @cached_property
    def log_density(self) -> np.ndarray:
        total = np.full(len(self.rows), -np.inf)
        for posterior, rows, weights in self.parts:
            logs = posterior.log_likelihood(self.data[rows], self.data.y[rows])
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
        terms = self.terms
        if self.has_pilots and not terms.is_discrete:
            errors = math.sqrt(self.pooling) * (terms.link(self.data.y) - terms.link(self.means[0]))
            y = terms.unlink(terms.link(self.kept.means[:, 0].mean(axis=0)) + errors)
            posterior = in_own_units(self.fit.posterior)
            gains = posterior.log_density(self.data, y) - self.log_density
            gains += np.log(y / self.data.y) if terms.outcome == "amount" else 0  # the Jacobian
            if np.mean(gains.clip(-_MOST_GAIN, _MOST_GAIN)) > 0:
                return np.tile(posterior.cdf(self.data, y).clip(0, 1), (2, 1))
        upper = self.pooled(lambda law, y: law.pointwise_cdf(y))
        lower = upper - np.exp(self.log_density) if terms.is_discrete else upper
        return np.clip([lower, upper], 0, 1)

    @cached_property
    def pooling(self) -> float:
        """The squared error to expect of all the chains, over that of a row's few pilots."""
        if not self.has_pilots:
            return 1.0
        found = replace(member_predictions(*self._pilots, self.data), weights=self.weights)
        seen = self.weights @ Terms().losses(self.targets, self.means)
        expected = found.squared_error(member_shares(self.fit.draws), self.fit.draws.chains)
        return expected / seen if seen else 1.0

    @cached_property
    def baselines(self) -> np.ndarray:
        """The constant's and the linear model's means on the same folds, (2, outcomes, rows)."""
        fit, data = self.fit, self.fit.posterior.standard(self.fit.data)
        means = np.zeros((2, *self.targets.shape))
        if not self.has_pilots and fit.likelihood.is_additive:
            rows = np.searchsorted(np.flatnonzero(~self._wild), self.rows[~self.is_wild])
            means[:, 0, ~self.is_wild] = leave_one_out_means(fit.encoder, data[~self._wild], rows)
            return means
        for held in self._folds:
            training = part_of(data, (1 - held) * ~self._wild)
            if len(rows := np.flatnonzero(held[self.rows])) and len(training):
                laws = baselines(fit.likelihood, fit.encoder, training, self.data[rows])
                share = held[self.rows[rows]] / self._folds[:, self.rows[rows]].sum(axis=0)
                means[..., rows] += share * np.array([law.expectations[0] for law in laws])
        return means

    @cached_property
    def _wild(self) -> np.ndarray:
        """A mask over `fit.data`."""
        if self.fit.likelihood.sets_wild_rows_aside:
            return np.zeros(len(self.fit.data), bool)
        return self.fit.likelihood.wild(self.fit.data)

    @cached_property
    def _folds(self) -> np.ndarray:
        """(folds, rows of `fit.data`): the share of each row that each fold holds out."""
        data, held_out = self.fit.data, self.fit.draws.held_out
        if held_out and self.has_pilots:
            return 1.0 * np.array(list({mask.tobytes(): mask for mask in held_out.rows}.values()))
        rng = np.random.default_rng(0)
        if self.is_tally:
            return tally_folds(data.weights, _FOLDS, rng)
        return 1.0 * (rng.permutation(len(data)) % _FOLDS == np.arange(_FOLDS)[:, None])

    @property
    def _pilots(self) -> tuple[Posterior, np.ndarray]:
        """Their draws, and which of the checked rows each left out."""
        held_out = self.fit.draws.held_out
        assert held_out is not None
        pilots = replace(in_own_units(self.fit.posterior), draws=held_out.draws)
        return pilots, held_out.rows[:, self.rows]

    def _pooled(self, values_of: Callable[[Part], np.ndarray]) -> np.ndarray:
        sums = [np.einsum("d...r,dr->...r", values_of(part), part.weights) for part in self.parts]
        total = np.zeros((*sums[0].shape[:-1], len(self.rows)))
        for part, values in zip(self.parts, sums, strict=True):
            total[..., part.rows] += values
        return total
