"""What happens to the predictions of left-out rows when a column is shuffled.

A network's weights cannot say whether a column matters: one may feed a unit that is 0 at every
row, and the linear part reads every input in every draw.
"""

from dataclasses import replace

import numpy as np

from besovnet.diagnostics.held_out import HeldOutRows, Part
from besovnet.diagnostics.skill import noise_in_sum
from besovnet.fit import Fit
from besovnet.outcomes.parts.scoring import group_means
from besovnet.posterior.subsets import costs, some_rows, spaced_draws
from besovnet.questions.related import Group, column_groups
from besovnet.questions.swaps import Swaps

_BUDGET = 3e9  # the most multiplications to spend on one pass over all columns
_FEWEST_ROWS = 500
_DRAWS_A_ROW = (8, 40)  # the least and the most
_SHUFFLED_ROWS, _MOST_SHUFFLES = 8000, 10


class Permutations:
    """Left-out rows, each repeated once for each shuffle, and predicted at any inputs.

    Shuffles `within` the user's groups are judged after each group's mean error is taken out.
    """

    def __init__(self, fit: Fit, within: bool = False) -> None:
        held, columns = HeldOutRows(fit.usual), len(fit.encoder.columns)
        usual, posterior = np.flatnonzero(~held.is_outlier), held.parts[0].posterior
        cost = columns * sum(costs(each).mean() for each in posterior.draws.outputs)
        draws = int(np.clip(_BUDGET / (cost * len(usual)), *_DRAWS_A_ROW))
        affordable = max(int(_BUDGET / (cost * draws)), _FEWEST_ROWS)
        rows = usual[some_rows(len(usual), affordable)]
        self.shuffles = np.clip(min(affordable, _SHUFFLED_ROWS) // len(rows), 1, _MOST_SHUFFLES)
        self.draws, self._rng = draws, np.random.default_rng(0)
        self.repeats, self._clusters = held.repeats[rows], held.data[rows].cluster_ids
        rows = np.tile(rows, self.shuffles)
        self._parts = [_thinned(part, rows, draws) for part in held.parts]
        self.data, self._responses = held.data[rows], len(held.targets)
        self.weights = held.weights[rows] / held.weights[rows].sum()
        inputs = self.data.inputs
        self.swaps = Swaps(self._predict, inputs, inputs[self._donors(within)])
        sds = held.noise_sd[rows] * np.sqrt(fit.outcome.weights.precisions(self.data))
        targets = held.targets[:, rows]
        self._errors, self._size = fit.outcome.residuals.scaled(targets, self.swaps.base, sds)
        if within:
            self._errors -= group_means(self._errors, self.weights, self.data.cluster_ids)

    def _predict(self, inputs: np.ndarray) -> np.ndarray:
        """The held-out means at these inputs, (responses, rows)."""
        total = np.zeros((self._responses, len(inputs)))
        for posterior, rows, weights in self._parts:
            values = posterior.expectations(replace(self.data, inputs=inputs)[rows])
            total[:, rows] += np.einsum("dor,dr->or", values, weights)
        return total

    def harms(self, groups: list[Group]) -> np.ndarray:
        """The harm of shuffling each group, beyond what the groups with larger effects can make up.

        A fit gives some weight to a useless column that follows a useful one. Shuffling it would
        then do harm, which is undone by regressing its shifts on the useful one's.
        """
        roots = np.sqrt(self.weights)
        shifts = np.array([self.swaps.change(each.inputs) / self._size * roots for each in groups])
        flat, found = shifts.reshape(len(groups), -1), np.zeros(len(groups))
        order = np.argsort(-np.linalg.norm(flat, axis=1))
        directions, triangle = np.linalg.qr(flat[order].T)
        for group, own in zip(order, (directions * np.diag(triangle)).T, strict=False):
            found[group] = self._harm(own.reshape(shifts[0].shape) / roots)
        return found

    def _harm(self, shifts: np.ndarray) -> float:
        """The rise in squared error, in standard errors. Those come from the noise in y."""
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


def harms(fit: Fit, permuted: Permutations | None = None) -> tuple[np.ndarray, float]:
    """The harm of shuffling each of `column_groups`, and the number of cases that it rests on."""

    def compute() -> tuple[np.ndarray, float]:
        plain, groups = permuted or Permutations(fit), column_groups(fit)
        found = plain.harms(groups)
        if fit.grouped:
            found = np.maximum(found, Permutations(fit, within=True).harms(groups))
        return found, float(plain.repeats.sum())

    return fit.remembered("harms", compute)


def _thinned(part: Part, rows: np.ndarray, draws: int) -> Part:
    """The part at `rows`, which may repeat, with fewer draws that keep each row's total weight."""
    posterior, own, weights = part
    positions = np.flatnonzero(np.isin(rows, own))
    weights = weights[:, np.searchsorted(own, rows[positions])]
    keep = spaced_draws(len(weights), draws)
    kept = np.maximum(weights[keep], np.finfo(float).tiny)
    return Part(posterior.select(keep), positions, kept / kept.sum(axis=0) * weights.sum(axis=0))
