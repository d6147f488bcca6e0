"""How much each column matters, from what happens to the fit when the column is shuffled.

Weights cannot say: a live weight may feed a unit that is silent on the data, and in a dense
network every weight is live.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from besovnet.analysis.diagnosis import diagnosis
from besovnet.analysis.loo import clearly_worse, leave_one_out
from besovnet.analysis.subsets import rows_to_check, some_rows
from besovnet.fit import Fit
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.usage import costs, inputs_read, spaced_draws

_BUDGET = 1e10  # weights times rows
_FEWEST_ROWS, _FEWEST_DRAWS, _MOST_DRAWS = 500, 40, 1000
_SHUFFLED_ROWS, _MOST_SHUFFLES = 3000, 20


class Importance(NamedTuple):
    """One entry for each column, and the numbers of rows and draws that they rest on.

    `shares` is half the rise in leave-one-out squared error, over the variance of y: for
    independent columns, the share of that variance that involves the column. It is 0 where the
    rise is within its own noise. `probabilities` is the share of draws whose log-likelihood
    drops by more than log(rows), the usual price of a parameter, after allowing for overfitting.
    """

    shares: np.ndarray
    probabilities: np.ndarray
    rows: int
    draws: int


def importance(fit: Fit) -> Importance:
    """In the order of `fit.encoder.columns`. It is computed once."""

    def compute() -> Importance:
        groups = [list(group) for group in fit.encoder.groups.values()]
        found = _importance(fit.posterior, fit.observations.inputs, fit.observations.y, groups)
        # Among many useless columns one will look useful, so the fit must prove itself first.
        return found._replace(shares=found.shares * (diagnosis(fit).explained > 0))

    return fit.remembered("importance", compute)


def _importance(
    posterior: Posterior, inputs: np.ndarray, y: np.ndarray, groups: Sequence[Sequence[int]]
) -> Importance:
    """`groups` lists each column's encoded inputs, which are shuffled together."""
    read, count = inputs_read(posterior.draws.networks), len(posterior.draws)
    readers = np.array([read[:, group].any(axis=1) for group in groups]).reshape(-1, count)
    row_cost = max((readers @ costs(posterior.draws.networks)).mean(dtype=float) * len(groups), 1)
    most_draws = count * _BUDGET / (row_cost * min(len(y), 2 * _FEWEST_ROWS))
    keep = spaced_draws(count, np.clip(most_draws, _FEWEST_DRAWS, _MOST_DRAWS))
    posterior, readers = posterior.select(keep), readers[:, keep]
    affordable = max(int(_BUDGET / (row_cost * keep.mean())), _FEWEST_ROWS)
    rows = some_rows(len(y), min(affordable, rows_to_check(len(posterior.draws))))
    shuffles = int(np.clip(min(affordable, _SHUFFLED_ROWS) // len(rows), 1, _MOST_SHUFFLES))

    inputs = inputs[rows]
    loo = leave_one_out(posterior, inputs, y[rows])
    errors, variance = loo.target - loo.mean, loo.target.var()
    donors = _donors(len(rows), shuffles)
    shares, probabilities = np.zeros((2, len(groups)))
    for column, (group, used) in enumerate(zip(groups, readers, strict=True)):
        if not used.any() or variance == 0:
            continue
        shuffled = np.tile(inputs, (shuffles, 1))
        shuffled[:, group] = inputs[:, group][donors.ravel()]
        function = posterior.select(used).standard_function(shuffled)
        changes = function.reshape(-1, shuffles, len(rows)) - loo.function[used, None]
        misfit = (loo.target - loo.function[used])[:, None]
        rises = (changes * (changes - 2 * misfit)).mean(axis=1)
        drops = rises / (2 * loo.noise_scale[used] ** 2)
        # What the column earned by fitting noise: the part of the drop that left-out rows lack.
        overfit = np.sum(drops * (1 - len(used) * loo.weights[used])) / used.sum()
        overfit = max(overfit, 0)  # a sum of squares, so its spread is about its root
        needed = drops.sum(axis=1) > math.log(len(rows)) + overfit + math.sqrt(2 * overfit)
        probabilities[column] = needed.sum() / len(used)
        shifts = np.einsum("dsr,dr->sr", changes, loo.weights[used])
        if clearly_worse(errors, shifts):
            shares[column] = np.mean(shifts * (shifts - 2 * errors)) / (2 * variance)
    return Importance(shares, probabilities, len(rows), len(posterior.draws))


def _donors(rows: int, shuffles: int) -> np.ndarray:
    """(shuffles, rows): the row that lends each row its value."""
    rng = np.random.default_rng(0)
    return np.array([rng.permutation(rows) for _ in range(shuffles)])
