"""The wide part's share of an explanation.

Walking it as the sparse part is walked would cost a pass over all landmarks at every step. So its
Shapley values are found for all draws at once, from a few walks, and each column's is added to the
sparse part's walks at that column's turn. Without a link, the order of the two is immaterial.
"""

from __future__ import annotations

import numpy as np

from besovnet.model.kernels import LINEAR, WideGroup, products
from besovnet.posterior.subsets import blocks

_BUDGET = 1e7  # features times inputs, that the walks to one row pass through
_FEWEST_WALKS, _MOST_WALKS = 4, 64
_CENTRING_ROWS = 512


class WideShapley:
    """For the draws that share a kernel. `background` is a fair sample of the training inputs."""

    def __init__(
        self, group: WideGroup, background: np.ndarray, column_of_input: np.ndarray
    ) -> None:
        kernel, rng = group.kernel, np.random.default_rng(0)
        self._group, self._column_of_input = group, column_of_input
        self._columns = np.unique(column_of_input[kernel.reads])
        cost = 2 * (len(self._columns) + 1) * kernel.size * (len(kernel.reads) + 10)
        count = int(np.clip(_BUDGET / cost, _FEWEST_WALKS, _MOST_WALKS))
        self._starts = background[-count:]
        self._turns = rng.random((count, len(self._columns))).argsort(axis=1)  # of each column
        self._centre = background.mean(axis=0)
        self.baselines = group(background).mean(axis=1)  # (draws,)
        # Over the training rows a column's values average 0, which shows the few starts' error.
        parts = np.array_split(background[:_CENTRING_ROWS], count)
        own = np.dstack([self._walked(rows, [walk]) for walk, rows in enumerate(parts)])
        self._errors = own.mean(axis=2, keepdims=True) * (kernel.order != LINEAR)
        sizes = (own - self._errors).mean(axis=0).var(axis=1) + np.finfo(float).tiny * own.any(
            axis=(0, 2)
        )
        self.shares = sizes / (sizes.sum() or 1.0)  # (columns,): of what no column accounts for

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(draws, columns, rows). With the baseline, each row's sum to the draw's value."""
        values = self._walked(inputs, list(range(len(self._starts)))) - self._errors
        rest = self._group(inputs) - self.baselines[:, None] - values.sum(axis=1)
        return values + self.shares[:, None] * rest[:, None]

    def _walked(self, inputs: np.ndarray, walks: list[int]) -> np.ndarray:
        kernel, _, coefficients = self._group
        out = np.zeros((len(coefficients), self._column_of_input.max() + 1, len(inputs)))
        if kernel.order == LINEAR:
            steps = kernel.points(inputs) - kernel.points(self._centre[None])
            for place, column in enumerate(self._column_of_input[kernel.reads]):
                out[:, column] += np.outer(coefficients[:, place], steps[:, place])
            return out
        for part in blocks(len(inputs), 8 * (len(self._columns) + 1) * kernel.size):
            steps = sum(self._steps(inputs[part], walk) for walk in walks)
            flat = np.reshape(steps, (-1, kernel.size)) / len(walks)
            out[:, self._columns, part] = products(coefficients, flat).reshape(
                len(out), len(self._columns), -1
            )
        return out

    def _steps(self, ends: np.ndarray, walk: int) -> np.ndarray:
        """(columns, rows, features): the changes along one walk, averaged with its reverse's."""
        turns, count = np.zeros(self._column_of_input.max() + 1), len(self._columns)
        turns[self._columns] = self._turns[walk]
        changed = turns[self._column_of_input] < np.arange(count + 1)[:, None, None]
        forwards, backwards = (
            self._group.kernel.features(
                np.where(each, ends, self._starts[walk]).reshape(-1, ends.shape[1])
            )
            for each in (changed, ~changed)
        )
        steps = np.diff((forwards - backwards).reshape(count + 1, len(ends), -1), axis=0) / 2
        return steps[self._turns[walk]]
