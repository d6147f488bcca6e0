"""What the cross-validation chains predicted for the rows that they had not seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from besovnet.likelihoods.distribution import Distribution, average
from besovnet.model.observations import StandardRows
from besovnet.outcomes.base import Outcome
from besovnet.posterior.draws import Draws
from besovnet.posterior.predictive import Posterior

_CLEARLY = 0.95  # Limits that never widen must cut the held-out squared error to this share.


class MemberPredictions(NamedTuple):
    """Each member's out-of-fold predictions, on the standardised scale."""

    data: StandardRows
    targets: np.ndarray  # (responses, rows): y, or 1 for the row's class and 0 for the others
    means: np.ndarray  # (members, responses, rows)
    densities: np.ndarray  # (members, rows)


def member_predictions(
    posterior: Posterior, outcome: Outcome, held: np.ndarray, data: StandardRows
) -> MemberPredictions:
    """`posterior` has the draws of a `HeldOut`, and `held` is its shares of the rows of `data`."""
    names, rows = member_names(posterior.draws), np.flatnonzero(held.any(axis=0))
    data, held = data[rows], held[:, rows]
    targets = outcome.scoring.targets(data)
    sums = np.zeros((len(names), *targets.shape))
    densities, totals = np.zeros((2, len(names), len(data)))
    chains = posterior.draws.by_chain()
    for draws, name, shares in zip(chains, posterior.draws.members, held, strict=True):
        mask, member = shares > 0, names.index(name)
        found = replace(posterior, draws=draws).over(data[mask], _means_and_density)
        sums[member][:, mask] += shares[mask] * found[:-1]
        densities[member, mask] += shares[mask] * found[-1]
        totals[member, mask] += shares[mask]
    return MemberPredictions(data, targets, sums / totals[0], densities / totals[0])


def with_tested_limits(posterior: Posterior, outcome: Outcome, data: StandardRows) -> Posterior:
    """Stop the clipping limits from widening, if that clearly helps to predict held-out rows.

    Under a log link, draws that agree can still be wrong by a large factor, so one such row is
    evidence enough. Otherwise the harm must be more than chance.
    """
    held_out, limits = posterior.draws.held_out, posterior.limits
    if held_out is None or limits is None:
        return posterior

    def errors(choice: Posterior) -> np.ndarray:
        choice = replace(choice, draws=held_out.draws)
        found = member_predictions(choice, outcome, held_out.rows, data)
        means = np.tensordot(member_shares(posterior.draws), found.means, 1)
        return np.sum((found.targets - means) ** 2 * found.data.weights, axis=0)

    firm = replace(posterior, limits=limits._replace(are_firm=True))
    held, free = errors(firm), errors(posterior)
    chance = 0.0 if posterior.likelihood.has_log_link else 2 * np.linalg.norm(free - held)
    return firm if held.sum() + chance < _CLEARLY * free.sum() else posterior


def member_names(draws: Draws) -> list[str]:
    return list(dict.fromkeys(draws.members))


def member_shares(draws: Draws) -> np.ndarray:
    """Return each member's share of the kept chains, in the order of `member_predictions`."""
    names = member_names(draws.held_out.draws if draws.held_out else draws)
    return np.array([draws.members.count(name) for name in names]) / draws.chains


def _means_and_density(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    density = np.exp(np.minimum(distribution.log_density(y), 300))
    return np.vstack([average(distribution.expectations), density])
