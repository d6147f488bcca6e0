"""What happens to the predictions of left-out rows when a column is shuffled.

Weights cannot say whether a column matters: a live weight may feed a unit that is silent on the
data, and the linear part reads every input in every draw.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from besovnet.diagnostics.held_out import HeldOutRows, Part
from besovnet.diagnostics.skill import group_means, noise_in_sum
from besovnet.fit import Fit
from besovnet.posterior.subsets import costs, some_rows, spaced_draws

_BUDGET = 3e9  # the most multiplications to spend on one pass over all columns
_FEWEST_ROWS = 500
_DRAWS_A_ROW = (8, 40)  # the least and the most
_SHUFFLED_ROWS, _MOST_SHUFFLES = 8000, 10


class Harms(NamedTuple):
    values: np.ndarray  # for each column, the rise in squared error, in standard errors
    cases: float  # the number that they were measured on


def harms(fit: Fit, permuted: Permutations | None = None) -> Harms:
    def compute() -> Harms:
        used, groups = [permuted or Permutations(fit)], fit.encoder.groups.values()
        used += [Permutations(fit, within=True)] if fit.grouped else []
        values = [[each.harm_of_shuffling(list(group)) for group in groups] for each in used]
        return Harms(np.max(values, axis=0), float(used[0].repeats.sum()))

    return fit.remembered("harms", compute)


class Permutations:
    """Left-out rows, each repeated once for each shuffle, and predicted at any inputs.

    Shuffles `within` groups are judged apart from the groups' own levels.
    """

    def __init__(self, fit: Fit, within: bool = False) -> None:
        held, columns = HeldOutRows(fit.usual), len(fit.encoder.columns)
        usual, posterior = np.flatnonzero(~held.is_outlier), held.parts[0].posterior
        cost = columns * sum(costs(each).mean() for each in posterior.draws.outputs)
        draws = int(np.clip(_BUDGET / (cost * len(usual)), *_DRAWS_A_ROW))
        affordable = max(int(_BUDGET / (cost * draws)), _FEWEST_ROWS)
        rows = usual[some_rows(len(usual), affordable)]
        self.shuffles = int(
            np.clip(min(affordable, _SHUFFLED_ROWS) // len(rows), 1, _MOST_SHUFFLES)
        )
        self.outcome, self._rng = held.outcome, np.random.default_rng(0)
        self.repeats, self._clusters = held.repeats[rows], held.data[rows].cluster_ids
        rows = np.tile(rows, self.shuffles)
        self._parts = [_thinned(part, rows, draws) for part in held.parts]
        self._data, self.inputs = held.data[rows], held.data.inputs[rows]
        self.weights = held.weights[rows] / held.weights[rows].sum()
        self.donated = self.inputs[self._donors(within)]
        self._responses = len(held.targets)
        self.means = self.predict(self.inputs)
        sds = held.noise_sd[rows] * np.sqrt(self.outcome.weights.precisions(self._data))
        self._errors, self._size = self.outcome.residuals.scaled(
            held.targets[:, rows] - self.means, sds
        )
        if within:
            self._errors -= group_means(self._errors, self.weights, self._data.cluster_ids)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The held-out means at these inputs, (responses, rows)."""
        total = np.zeros((self._responses, len(inputs)))
        for posterior, rows, weights in self._parts:
            values = posterior.expectations(replace(self._data, inputs=inputs)[rows])
            total[:, rows] += np.einsum("dor,dr->or", values, weights)
        return total

    def harm_of_shuffling(self, group: list[int]) -> float:
        """The rise in squared error, in standard errors. Those come from the noise in y."""
        inputs = self.inputs.copy()
        inputs[:, group] = self.donated[:, group]
        shifts = (self.predict(inputs) - self.means) / self._size
        rise = self.weights @ np.sum(shifts * (shifts - 2 * self._errors), axis=0)
        count = len(self.repeats)
        shifts = shifts.reshape(len(shifts), self.shuffles, count).mean(axis=1)
        errors, weights = self._errors[:, :count], self.shuffles * self.weights[:count]
        own = weights * np.sum(shifts * errors, axis=0) / np.sqrt(self.repeats)
        own = np.linalg.norm(np.bincount(self._clusters, own))
        chance = 2 * max(float(own), noise_in_sum(shifts, errors, weights, self.repeats))
        return float(rise / max(chance, 1e-12))

    def _donors(self, within: bool) -> np.ndarray:
        """For each row, the one that lends it values."""
        count = len(self.repeats)
        if within:
            places = np.argsort(np.argsort(self._clusters, kind="stable"))
            keys = self._rng.random((self.shuffles, count))
            return np.concatenate([np.lexsort([each, self._clusters])[places] for each in keys])
        if np.ptp(self.repeats):
            return self._rng.choice(count, len(self.weights), p=self.repeats / self.repeats.sum())
        return np.concatenate([self._rng.permutation(count) for _ in range(self.shuffles)])


def _thinned(part: Part, rows: np.ndarray, draws: int) -> Part:
    """The part at `rows`, which may repeat, with fewer draws that keep each row's total weight."""
    posterior, own, weights = part
    positions = np.flatnonzero(np.isin(rows, own))
    weights = weights[:, np.searchsorted(own, rows[positions])]
    keep = spaced_draws(len(weights), draws)
    kept = np.maximum(weights[keep], np.finfo(float).tiny)
    return Part(posterior.select(keep), positions, kept / kept.sum(axis=0) * weights.sum(axis=0))
