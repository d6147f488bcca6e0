"""What the pilots predicted for the rows that they had not seen.

A row is left out by only one or two pilots of each member, while the fit pools many chains. The
spread between two pilots that left out the same row measures the part of the error that pooling
removes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from besovnet.likelihoods.law import Law, average
from besovnet.model.observations import Observations
from besovnet.posterior.draws import Draws
from besovnet.posterior.predictive import Posterior

# The luck of a chain is estimated from few rows, and may not excuse more of its error than this.
_MOST_LUCK = 0.6
# Two pilots also differ in the other rows that they saw, which pooling does not average away. This
# share of their spread made the estimate right on tables with a separate test set.
_OWN_LUCK = 0.5


@dataclass(frozen=True, eq=False)
class MemberPredictions:
    """Each member's pilots, averaged at the rows that they left out, in the likelihood's units."""

    rows: np.ndarray  # their numbers
    weights: np.ndarray  # (rows,)
    targets: np.ndarray  # (outcomes, rows): y, or 1 for the row's class and 0 for the others
    means: np.ndarray  # (members, outcomes, rows)
    densities: np.ndarray  # (members, rows)
    pilots: np.ndarray  # (rows,): how many of each member's left the row out
    luck: np.ndarray  # (members,): the mean variance of one pilot's prediction about its member's

    def squared_error(self, shares: np.ndarray, chains: int) -> float:
        """The mean squared error to expect of `chains` chains, shared out like this."""
        seen = float(np.average(self.errors(shares), weights=self.weights))
        return max(seen - self.excess(shares, chains), (1 - _MOST_LUCK) * seen)

    def errors(self, shares: np.ndarray) -> np.ndarray:
        """(rows,): the squared errors of the pilots, mixed like this."""
        return np.sum((self.targets - np.tensordot(shares, self.means, 1)) ** 2, axis=0)

    def excess(self, shares: np.ndarray, chains: int) -> float:
        """By how much the mean of `errors` exceeds that of `chains` chains, through luck."""
        few = shares**2 * np.average(1 / self.pilots, weights=self.weights)
        return _OWN_LUCK * float((few - shares / chains) @ self.luck)


def member_predictions(
    pilots: Posterior, held: np.ndarray, data: Observations
) -> MemberPredictions:
    """`pilots` holds the draws of a `HeldOut`, and `held` is its mask over the rows of `data`."""
    names, rows = member_names(pilots.draws), np.flatnonzero(held.any(axis=0))
    data, held = data[rows], held[:, rows]
    standard = pilots.standard(data)
    targets = pilots.likelihood.targets(standard.y)
    sums, squares = np.zeros((2, len(names), *targets.shape))
    densities, counts = np.zeros((2, len(names), len(rows)))
    for draws, name, mask in zip(pilots.draws.by_chain(), pilots.draws.members, held, strict=True):
        found = replace(pilots, draws=draws).over(data[mask], _means_and_density)
        member = names.index(name)
        sums[member][:, mask] += found[:-1]
        squares[member][:, mask] += found[:-1] ** 2
        densities[member, mask] += found[-1]
        counts[member, mask] += 1
    counts, weights = counts[0], standard.weights
    means = sums / counts
    scatter = np.maximum(squares - counts * means**2, 0).sum(axis=1) @ weights
    luck = scatter / max(float((counts - 1) @ weights), np.finfo(float).tiny) * (counts > 1).any()
    return MemberPredictions(rows, weights, targets, means, densities / counts, counts, luck)


def member_names(draws: Draws) -> list[str]:
    return list(dict.fromkeys(draws.members))


def member_shares(draws: Draws) -> np.ndarray:
    """Each member's share of the kept chains, in the order of its pilots."""
    names = member_names(draws.held_out.draws if draws.held_out else draws)
    return np.array([draws.members.count(name) for name in names]) / draws.chains


def _means_and_density(law: Law, y: np.ndarray) -> np.ndarray:
    return np.vstack([average(law.expectations), np.exp(np.minimum(law.log_density(y), 300))])
