"""Tables of frequencies, whose cases are left out one by one and not row by row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import Observations


def is_tally(likelihood: Likelihood | type[Likelihood], data: Observations) -> bool:
    """Whether the rows are a table of frequencies: each stands for several identical cases.

    The same inputs then come again with other values of y, so a row cannot be left out whole.
    """
    if data.weight is None or not likelihood.weight_counts_rows:
        return False
    if np.any(data.weight != np.round(data.weight)) or not 2 <= data.weight.mean() < 2.0**50:
        return False
    return len(np.unique(data.inputs, axis=0)) <= 0.75 * len(data)


def tally_folds(weights: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """(folds, rows): the share of each row's cases in each fold, dealt out at random."""
    return rng.multinomial(weights.astype(np.int64), np.full(folds, 1 / folds)).T / weights


def part_of(data: Observations, shares: np.ndarray) -> Observations:
    """The rows with a positive share, each with that share of its cases."""
    weight = data.weight
    if weight is not None:
        weight = np.where(shares < 1, np.round(weight * shares), weight)
    return replace(data, weight=weight)[shares > 0]
