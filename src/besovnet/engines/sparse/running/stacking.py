"""Which rows each pilot leaves out, and how its predictions of them share out the kept chains."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.stats import rankdata

from besovnet.engines.base import Task
from besovnet.engines.sparse.running.effort import Effort
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.held_out import MemberPredictions, member_predictions
from besovnet.posterior.predictive import Posterior

_RANGE_ROWS = 2000
_STRATUM = 16  # rows of like y, which are dealt out among the pilots
_OVERLAP = 0.2  # the least share of a pilot's rows that the next one leaves out too
_ERROR_WEIGHT = 3.0  # of the log RMSE, beside the log score: the mean is what most users read
_BOOTSTRAPS = 64
_CLEARLY = 2.0  # standard errors
_CLEARLY_RANKED = 2.5
_WORTHWHILE = 0.05  # in the log score, which the shape of the noise alone can move by less
_STEPS = 10  # in the grid of shares
_EVENNESS = 2.0  # rows' worth of belief that each network deserves chains, the first one most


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
    Where the networks show no skill, any shape in them is noise, and the linear model takes all.
    """
    noise = replace(task.specification.noise, weight=1.0)  # the task's weights are scaled already
    pilots = Posterior(held_out.draws, 0.0, 1.0, task.clip, n_jobs=1, noise=noise, usual=task.usual)
    found = member_predictions(
        pilots.with_noise_range(task.X[:_RANGE_ROWS]), held_out.rows, task.data
    )
    if noise.floor:  # a member that collapses onto tied values gains nothing by it
        highest = 1 / (np.sqrt(2 * np.pi) * noise.floor)
        found = replace(found, densities=np.minimum(found.densities, highest))
    members, rng = len(found.means), np.random.default_rng([task.seed, 2])
    weights = found.weights * rng.standard_exponential((_BOOTSTRAPS, len(found.rows)))
    weights /= weights.sum(axis=1, keepdims=True)

    has_units = np.array([member.has_units for member in task.specification.stack])
    beliefs = _EVENNESS * has_units * np.where(np.arange(members) == 0, 1.5, 1)

    def scores(shares: np.ndarray) -> np.ndarray:
        seen = weights @ found.errors(shares)
        squares = np.maximum(seen - found.excess(shares, chains), seen / 2 + 1e-300)
        log_scores = weights @ np.log(np.maximum(shares @ found.densities, 1e-30))
        evenness = beliefs @ np.log(shares + 1 / _STEPS) / len(found.rows)
        return log_scores - _ERROR_WEIGHT * np.log(squares) / 2 + evenness

    mixes = combinations_with_replacement(range(members), _STEPS)
    grid = np.array([np.bincount(mix, minlength=members) for mix in mixes]) / _STEPS
    shares = grid[np.argmax([scores(shares) for shares in grid], axis=0)].mean(axis=0)
    if not has_units.all() and not _shows_skill(found, shares, task.data.exposures[found.rows]):
        shares = 1.0 * ~has_units
    wanted = chains * shares
    counts = np.floor(wanted).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: chains - counts.sum()]] += 1
    return counts


def _shows_skill(found: MemberPredictions, shares: np.ndarray, exposures: np.ndarray) -> bool:
    """Whether the stack clearly beats a constant's error or the last member's log score.

    A heavy tail can hide a gain in squared error, so predictions that rank the rows count too.
    """
    ranked = np.array([found.targets, np.tensordot(shares, found.means, 1)]) / exposures
    ranks = rankdata(ranked, axis=-1) - (len(exposures) + 1) / 2
    spread = np.sqrt(np.prod(np.mean(ranks**2, axis=-1), axis=0) * len(exposures)).sum()
    if np.sum(ranks[0] * ranks[1]) > _CLEARLY_RANKED * spread:
        return True
    weights = found.weights / found.weights.sum()
    constant = exposures * (found.targets @ weights / (exposures @ weights))[:, None]
    closer = np.sum((found.targets - constant) ** 2, axis=0) - found.errors(shares)
    logs = np.log(np.maximum([shares @ found.densities, found.densities[-1]], 1e-30))
    return any(
        weights @ gains > _CLEARLY * np.linalg.norm(weights * (gains - weights @ gains))
        for gains in (closer, logs[0] - logs[1] - _WORTHWHILE)
    )
