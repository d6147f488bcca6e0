"""Which rows each pilot leaves out, and how its predictions of them share out the kept chains."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.running.effort import Effort
from besovnet.model.sampling_units import dealt
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.held_out import member_predictions
from besovnet.posterior.predictive import Posterior

_RANGE_ROWS = 2000
_STRATUM = 16  # rows of like y, which are dealt out among the pilots
_OVERLAP = 0.2  # the least share of a pilot's rows that the next one leaves out too
_ERROR_WEIGHT = 3.0  # of the log RMSE, beside the log score: the mean is what most users read
_BOOTSTRAPS = 64
_STEPS = 10  # in the grid of shares
_EVENNESS = 2.0  # rows' worth of belief that each network deserves chains, the first one most


def held_out_rows(task: Task, effort: Effort) -> np.ndarray:
    """(pilots, rows): the share of each row's cases that each pilot leaves out.

    The sampling units lie round a circle, with small and large y or the classes evenly mixed, and
    each pilot leaves out an arc. Arcs overlap, which shows how far pilots differ on one row.
    """
    data, rng = task.data, np.random.default_rng([task.seed, 1])
    repeats, units = outcome_of(task.specification.noise).repeats(data), data.units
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


def share_out(held_out: HeldOut, task: Task, chains: int) -> np.ndarray:
    """How many chains each member keeps, so that their equal mixture predicts best.

    The best shares move about with a few rows, so they are averaged over a Bayesian bootstrap.
    """
    noise, outcome = task.specification.noise, outcome_of(task.specification.noise)
    pilots = Posterior(
        held_out.draws, 0.0, 1.0, task.clip, n_jobs=1, noise=noise, limits=task.limits
    )
    found = member_predictions(
        pilots.with_noise_range(task.X[:_RANGE_ROWS]), outcome, held_out.rows, task.data
    )
    if noise.floor:  # a member that collapses onto tied values gains nothing by it
        highest = 1 / (np.sqrt(2 * np.pi) * noise.floor)
        found = replace(found, densities=np.minimum(found.densities, highest))
    members, rng = len(found.means), np.random.default_rng([task.seed, 2])
    units = found.data.units
    cases = np.bincount(units, outcome.repeats(found.data)) / np.bincount(units)
    weights = (
        found.data.weights * (rng.gamma(cases, size=(_BOOTSTRAPS, len(cases))) / cases)[:, units]
    )
    weights /= weights.sum(axis=1, keepdims=True)

    has_units = np.array([member.has_units for member in task.specification.stack])
    beliefs = _EVENNESS * has_units * np.where(np.arange(members) == 0, 1.5, 1)

    def scores(shares: np.ndarray) -> np.ndarray:
        seen = weights @ found.errors(shares)
        squares = np.maximum(seen - found.excess(shares, chains), seen / 2 + 1e-300)
        log_scores = weights @ np.log(np.maximum(shares @ found.densities, 1e-30))
        evenness = beliefs @ np.log(shares + 1 / _STEPS) / cases.sum()
        return log_scores - _ERROR_WEIGHT * np.log(squares) / 2 + evenness

    mixes = combinations_with_replacement(range(members), _STEPS)
    grid = np.array([np.bincount(mix, minlength=members) for mix in mixes]) / _STEPS
    shares = grid[np.argmax([scores(shares) for shares in grid], axis=0)].mean(axis=0)
    wanted = chains * shares
    counts = np.floor(wanted).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: chains - counts.sum()]] += 1
    return counts
