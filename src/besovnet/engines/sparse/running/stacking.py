"""Which rows each pilot leaves out, and what its predictions of them say of the stack's members."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.running.effort import Effort
from besovnet.model.clusters import dealt
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.held_out import member_names, member_predictions
from besovnet.posterior.predictive import Posterior

_RANGE_ROWS = 2000
_STRATUM = 16  # rows of like y, which are dealt out among the pilots
_OVERLAP = 0.2  # the least share of a pilot's rows that the next one leaves out too
_ERROR_WEIGHT = 3.0  # of the log RMSE, beside the log score: the mean is what most users read
# Two pilots also differ in the other rows that they saw, which pooling does not average away.
_POOLED = 0.5
_BOOTSTRAPS, _STEPS = 48, 41  # an odd number of steps lets the first of equal members lead
_EVENNESS = 2.0  # rows' worth of belief that a member deserves chains
_SLIGHT = 0.1  # a share
_CLEARLY = 0.95  # A member is clearly behind if it is behind in this share of the resamples.


def held_out_rows(task: Task, effort: Effort) -> np.ndarray:
    """(pilots, rows): the share of each row's cases that each pilot leaves out.

    The sampling units lie round a circle, with small and large y or the classes evenly mixed, and
    each pilot leaves out an arc. Arcs overlap, which shows how far pilots differ on one row.
    """
    data, rng = task.data, np.random.default_rng([task.seed, 1])
    repeats, units = (
        outcome_of(task.specification.likelihood).weights.repeats(data),
        data.cluster_ids,
    )
    y = data.y[np.unique(units, return_index=True)[1]]
    count, split = len(y), np.round(repeats) > 1
    share = effort.held_out_share(count, count + np.sum(repeats[split] - 1))
    strata = np.tile(np.arange(_STRATUM), (-(-count // _STRATUM), 1))
    places = rng.permuted(strata, axis=1).ravel()[:count] + rng.random(count)
    order = np.lexsort([rng.random(count), y])
    position = np.empty(count)
    position[order[np.argsort(places)]] = (np.arange(count) + 0.5) / count
    starts = np.arange(effort.pilots)[:, None] * min(1 / effort.pilots, (1 - _OVERLAP) * share)
    held = (position[units] - starts) % 1 < share
    if split.any():  # The cases of such a row fall round the circle at random.
        cuts = np.unique([1.0, *starts.ravel(), *(starts.ravel() + share) % 1])
        arcs = ((cuts[1:] + cuts[:-1]) / 2 - starts) % 1 < share
        held = 1.0 * held
        held[:, split] = np.round(arcs @ dealt(repeats[split], np.diff(cuts), rng), 12)
    return held


class Standings:
    """The members' pilots, judged on the rows that they left out.

    A mixture's score is its log score, less a multiple of the log of the RMSE that so many chains
    would have. Its noise comes from a Bayesian bootstrap of the rows.
    """

    def __init__(self, held_out: HeldOut, task: Task, chains: int) -> None:
        outcome = outcome_of(task.specification.likelihood)
        pilots = Posterior(
            held_out.draws,
            0.0,
            1.0,
            task.clip,
            n_jobs=1,
            settings=task.specification.likelihood,
            limits=task.limits and task.limits._replace(are_firm=True),
        )
        found = member_predictions(
            pilots.with_noise_range(task.X[:_RANGE_ROWS]), outcome, held_out.rows, task.data
        )
        self.densities = np.clip(found.densities, 1e-30, pilots.likelihood.highest_density)
        units, rng = found.data.cluster_ids, np.random.default_rng([task.seed, 2])
        cases = np.bincount(units, outcome.weights.repeats(found.data)) / np.bincount(units)
        factors = (rng.gamma(cases, size=(_BOOTSTRAPS, len(cases))) / cases)[:, units]
        weights = found.data.weights * factors
        self.weights, self.cases = weights / weights.sum(axis=1, keepdims=True), cases.sum()
        errors = found.targets - found.means
        self.products = np.tensordot(self.weights, np.einsum("aor,bor->rab", errors, errors), 1)
        # Pooling chains removes part of what a row's few pilots differ by.
        self.variances, self.chains = _POOLED * found.variances, chains
        self.few = np.average(1 / found.chain_counts, weights=found.data.weights)
        self.admitted = np.ones(len(errors), bool)
        if not pilots.likelihood.blends_noises:
            kinds = {member.name: member.likelihood for member in task.specification.stack}
            self.admitted = self._with_good_noise([kinds[n] for n in member_names(held_out.draws)])

    def scores(self, shares: np.ndarray) -> np.ndarray:
        """(bootstraps,), for shares that are (members,) or (bootstraps, members)."""
        log_scores = np.sum(self.weights * np.log(shares @ self.densities), axis=1)
        return log_scores - _ERROR_WEIGHT * np.log(self.squared_errors(shares)) / 2

    def squared_errors(self, shares: np.ndarray) -> np.ndarray:
        seen = np.sum(shares * (self.products @ shares[..., None])[..., 0], axis=1)
        excess = (self.few * shares**2 - shares / self.chains) @ self.variances
        return np.maximum(seen - excess, seen / 2 + 1e-300)

    def best_shares(self, beliefs: np.ndarray) -> np.ndarray:
        """They move about with a few rows, so they are averaged over the bootstrap.

        Each resample's are found by Frank and Wolfe's method, drawn towards the `beliefs`. A member
        that is clearly behind must earn its share, since even one chain widens every interval.
        """
        members, beliefs = len(self.densities), beliefs * ~self._is_clearly_behind
        shares = np.full((_BOOTSTRAPS, members), 1 / members)
        for step in range(_STEPS):
            slopes = (self.weights / (shares @ self.densities)) @ self.densities.T
            rises = (self.products @ shares[..., None])[..., 0]
            rises -= (self.few * shares - 0.5 / self.chains) * self.variances
            slopes -= _ERROR_WEIGHT * rises / self.squared_errors(shares)[:, None]
            slopes += _EVENNESS * beliefs / (shares + _SLIGHT) / self.cases
            steepest = np.where(self.admitted, slopes, -np.inf).argmax(axis=1)
            shares += 2 / (step + 2) * (np.eye(members)[steepest] - shares)
        return shares.mean(axis=0)

    def in_the_running(self, shares: np.ndarray, least: float) -> np.ndarray:
        """A mask that leaves out members who are clearly behind and have under a `least` share."""
        return self.admitted & ((shares >= least) | ~self._is_clearly_behind)

    def _with_good_noise(self, kinds: list[str]) -> np.ndarray:
        """A mask of the members whose likelihood has some member near the best in log score."""
        scores = np.log(self.densities) @ self.weights.T
        best = scores.mean(axis=1).argmax()
        is_close = np.mean(scores < scores[best], axis=1) < _CLEARLY
        return np.isin(kinds, np.array(kinds)[is_close])

    @cached_property
    def _is_clearly_behind(self) -> np.ndarray:
        own = np.array([self.scores(each) for each in np.eye(len(self.densities))])
        return np.mean(own < own[own.mean(axis=1).argmax()], axis=1) >= _CLEARLY


def apportioned(shares: np.ndarray, chains: int) -> np.ndarray:
    """Whole numbers of chains, by the largest remainders."""
    wanted = chains * shares
    counts = np.floor(wanted).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: chains - counts.sum()]] += 1
    return counts
