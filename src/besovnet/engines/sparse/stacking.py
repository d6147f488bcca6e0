"""Which rows each pilot leaves out, and how its predictions of them share out the kept chains."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.effort import Effort
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.held_out import member_predictions
from besovnet.posterior.predictive import Posterior

_RANGE_ROWS = 2000
_STRATUM = 16  # rows of like y, which are dealt out among the pilots
_OVERLAP = 0.2  # the least share of a pilot's rows that the next one leaves out too
_ERROR_WEIGHT = 3.0  # of the log RMSE, beside the log score: the mean is what most users read
_EVENNESS = 0.5  # rows' worth of belief that each member deserves some chains


def held_out_rows(y: np.ndarray, effort: Effort, seed: int) -> np.ndarray:
    """(pilots, rows). Each pilot leaves out a like share of small and large y, or of each class.

    Rows that two pilots leave out show how much of the error is one chain's luck.
    """
    rng, rows, share = np.random.default_rng([seed, 1]), len(y), effort.held_out_share(len(y))
    strata = np.tile(np.arange(_STRATUM), (-(-rows // _STRATUM), 1))
    places = rng.permuted(strata, axis=1).ravel()[:rows] + rng.random(rows)
    order = np.lexsort([rng.random(rows), y])
    position = np.empty(rows)
    position[order[np.argsort(places)]] = (np.arange(rows) + 0.5) / rows
    starts = np.arange(effort.pilots)[:, None] * min(1 / effort.pilots, (1 - _OVERLAP) * share)
    return (position - starts) % 1 < share


def share_out(held_out: HeldOut, task: Task, chains: int) -> np.ndarray:
    """How many chains each member keeps, so that their equal mixture predicts best.

    Chains are given one at a time, and then moved between members while that helps.
    """
    noise = replace(task.specification.noise, weight=1.0)  # the task's weights are scaled already
    pilots = Posterior(held_out.draws, 0.0, 1.0, task.clip, n_jobs=1, noise=noise, usual=task.usual)
    found = member_predictions(
        pilots.with_noise_range(task.X[:_RANGE_ROWS]), held_out.rows, task.data
    )
    weights, members = found.weights / found.weights.sum(), len(found.means)

    def score(counts: np.ndarray) -> float:
        shares = counts / counts.sum()
        square = max(found.squared_error(shares, chains), 1e-300)
        log_score = weights @ np.log(np.maximum(shares @ found.densities, 1e-30))
        evenness = _EVENNESS * np.log(shares + 0.5 / chains).sum() / len(weights)
        return float(log_score - _ERROR_WEIGHT * np.log(square) / 2 + evenness)

    one = np.eye(members, dtype=int)
    counts = np.zeros(members, int)
    for _ in range(chains):
        counts = max(counts + one, key=score)
    while True:
        moved = [counts - one[i] + other for i in np.flatnonzero(counts) for other in one]
        if score(best := max(moved, key=score)) <= score(counts):
            return counts
        counts = best
