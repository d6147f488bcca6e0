"""The concordance and the Brier score of predicted times, allowing for censoring and late entry."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from besovnet._compile import compiled, entry_point
from besovnet.likelihoods.timeline import kaplan_meier
from besovnet.model.observations import AnyRows


class SurvivalScores(NamedTuple):
    concordance: float  # Harrell's C: higher is better
    brier: float  # averaged over times up to the horizon: lower is better
    log_score: float  # the mean log chance of what was seen of a subject


def concordance(data: AnyRows, risks: np.ndarray) -> float:
    """How often a row with an event has a higher risk than one that was then at risk and lived on.

    A tie counts as half. It is NaN where no rows can be compared.
    """
    ranks, count = np.unique(risks, return_inverse=True)[1], len(data)
    events = np.flatnonzero(data.events)
    entries = np.arange(0 if data.entry is None else count)
    # Going back in time: a row joins at its exit, is compared there, and leaves at its entry.
    rows = np.concatenate([np.arange(count), events, entries])
    times = np.concatenate([data.y, data.y[events], [] if data.entry is None else data.entry])
    signs = np.repeat([1.0, 0.0, -1.0], [count, len(events), len(entries)])
    turns = np.where(signs == 1, 2 * data.events[rows], signs + 1)
    order = np.lexsort([turns, -times])
    totals, rows = np.zeros(2), rows[order]
    _compare(ranks[rows], signs[order], 1.0 * data.weights[rows], np.zeros(count + 1), totals)
    return float(totals[0] / totals[1]) if totals[1] > 0 else np.nan


def brier(data: AnyRows, times: np.ndarray, curves: np.ndarray) -> float:
    """`curves` is (times, rows): each row's survival, given that it lived to its entry.

    Rows are weighted by one over their chance of having stayed uncensored (Graf and others, 1999).
    """
    censored, times = data.events == 0, times[:, None]
    entry = np.full(len(data), -np.inf) if data.entry is None else data.entry
    is_alive = data.y > times
    until = np.where(is_alive, times, np.nextafter(data.y, -np.inf))
    ends = [kaplan_meier(data, censored, each) for each in (entry, until)]
    weights = data.weights * (entry < times) * (is_alive | ~censored) * (ends[1] > 0)
    weights = weights * ends[0] / np.where(ends[1] > 0, ends[1], 1)
    totals, errors = weights.sum(axis=1), np.sum(weights * (is_alive - curves) ** 2, axis=1)
    return float(np.mean(errors[totals > 0] / totals[totals > 0])) if totals.any() else np.nan


@compiled
def _below(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@entry_point
def _compare(
    ranks: np.ndarray, signs: np.ndarray, weights: np.ndarray, tree: np.ndarray, totals: np.ndarray
) -> None:
    """`tree` is Fenwick's, of the weights at risk by rank. `totals` get the right pairs and all."""
    for step in range(len(ranks)):
        rank, weight = ranks[step], weights[step]
        if signs[step] == 0:
            totals[0] += weight * (_below(tree, rank) + _below(tree, rank + 1)) / 2
            totals[1] += weight * _below(tree, len(tree) - 1)
            continue
        rank += 1
        while rank < len(tree):
            tree[rank] += signs[step] * weight
            rank += rank & -rank
