"""Which rows each pilot leaves out, and how its predictions of them share out the kept chains."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement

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
_BOOTSTRAPS = 64
_STEPS = 12  # in the grid of shares
_EVENNESS = 2.0  # rows' worth of belief that each member deserves some chains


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

    The best shares move about with a few rows, so they are averaged over a Bayesian bootstrap.
    """
    noise = replace(task.specification.noise, weight=1.0)  # the task's weights are scaled already
    pilots = Posterior(held_out.draws, 0.0, 1.0, task.clip, n_jobs=1, noise=noise, usual=task.usual)
    found = member_predictions(
        pilots.with_noise_range(task.X[:_RANGE_ROWS]), held_out.rows, task.data
    )
    members, rng = len(found.means), np.random.default_rng([task.seed, 2])
    weights = found.weights * rng.standard_exponential((_BOOTSTRAPS, len(found.rows)))
    weights /= weights.sum(axis=1, keepdims=True)

    def scores(shares: np.ndarray) -> np.ndarray:
        seen = weights @ found.errors(shares)
        squares = np.maximum(seen - found.excess(shares, chains), seen / 2 + 1e-300)
        log_scores = weights @ np.log(np.maximum(shares @ found.densities, 1e-30))
        evenness = _EVENNESS * np.log(shares + 1 / _STEPS).sum() / len(found.rows)
        return log_scores - _ERROR_WEIGHT * np.log(squares) / 2 + evenness

    mixes = combinations_with_replacement(range(members), _STEPS)
    grid = np.array([np.bincount(mix, minlength=members) for mix in mixes]) / _STEPS
    wanted = chains * grid[np.argmax([scores(shares) for shares in grid], axis=0)].mean(axis=0)
    counts = np.floor(wanted).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: chains - counts.sum()]] += 1
    return counts
