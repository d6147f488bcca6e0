"""The Shapley values of a draw's Gaussian process.

Walking it as the network is walked would cost a pass over all landmarks at every step. So its
values are found for all draws at once, from a few walks, and each column's value is added to the
network's walks at that column's step. Without a link function the sum is the same either way.
"""

from collections.abc import Iterable

import numpy as np

from besovnet.model.kernels import LINEAR, ProcessGroup, products
from besovnet.posterior.subsets import blocks

_BUDGET = 1e7  # The work that explaining one row may take, in features times inputs.
_FEWEST_WALKS, _MOST_WALKS = 4, 64
_CENTRING_ROWS = 512


class ProcessShapley:
    """Shapley values for the draws that share a kernel. `background` samples the training rows."""

    def __init__(
        self, group: ProcessGroup, background: np.ndarray, column_of_input: np.ndarray
    ) -> None:
        kernel, rng = group.kernel, np.random.default_rng(0)
        self._group, self._column_of_input = group, column_of_input
        self._columns = np.unique(column_of_input[kernel.reads])
        cost = 2 * (len(self._columns) + 1) * kernel.size * (len(kernel.reads) + 10)
        count = int(np.clip(_BUDGET / cost, _FEWEST_WALKS, _MOST_WALKS))
        self._starts = background[-count:]
        self._turns = rng.random((count, len(self._columns))).argsort(axis=1)  # each column's step
        self._centre = background.mean(axis=0)
        self.baselines = group(background).mean(axis=1)  # (draws,)
        # Exact values average 0 over the training rows, so their average estimates the bias.
        parts = np.array_split(background[:_CENTRING_ROWS], count)
        own = np.dstack([self._walked(rows, [walk]) for walk, rows in enumerate(parts)])
        self._bias = own.mean(axis=2, keepdims=True) * (kernel.order != LINEAR)
        is_used = own.any(axis=(0, 2))
        sizes = (own - self._bias).mean(axis=0).var(axis=1) + np.finfo(float).tiny * is_used
        self.shares = sizes / (sizes.sum() or 1.0)  # The columns share any remainder in this way.

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return values, (draws, columns, rows), that add up to the process less its baseline."""
        return self._adding_up(inputs, list(range(len(self._starts))))

    def mixed(self, fillings: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """The same for rows that the draws fill in differently. Each draw then takes one walk."""
        draws = self._group.draws
        found: dict[int, np.ndarray] = {}
        walks = np.arange(len(draws)) % len(self._starts)
        for keep, inputs in fillings:
            for walk in np.unique(walks[keep[draws]]).tolist():
                own = np.flatnonzero(keep[draws] & (walks == walk))
                found |= dict(zip(own.tolist(), self._adding_up(inputs, [walk])[own], strict=True))
        return np.array([found[place] for place in sorted(found)])

    def _adding_up(self, inputs: np.ndarray, walks: list[int]) -> np.ndarray:
        values = self._walked(inputs, walks) - self._bias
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
            values = products(coefficients, flat)
            out[:, self._columns, part] = values.reshape(len(out), len(self._columns), -1)
        return out

    def _steps(self, ends: np.ndarray, walk: int) -> np.ndarray:
        """Average the steps of one walk and of its reverse: (columns, rows, features)."""
        turns, count = np.zeros(self._column_of_input.max() + 1), len(self._columns)
        turns[self._columns] = self._turns[walk]
        changed = turns[self._column_of_input] < np.arange(count + 1)[:, None, None]
        features, start, width = self._group.kernel.features, self._starts[walk], ends.shape[1]
        forwards = features(np.where(changed, ends, start).reshape(-1, width))
        backwards = features(np.where(changed, start, ends).reshape(-1, width))
        steps = np.diff((forwards - backwards).reshape(count + 1, len(ends), -1), axis=0) / 2
        return steps[self._turns[walk]]
