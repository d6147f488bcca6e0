"""Draws of the mean response at rows in which some inputs are set to other values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from besovnet.fit import Fit
from besovnet.outcomes.base import Outcome
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import blocks, costs, shuffled_rows, some_rows


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Rows to average over, at an exposure of 1, and the draws to do it with.

    A `group` lists positions of inputs, and `values` are what those inputs are set to. Their shape
    is (len(group),) or (rows, len(group)). Results are on the likelihood's standardised scale.
    """

    posterior: Posterior
    outcome: Outcome
    inputs: np.ndarray
    counts: np.ndarray  # each row's weight in an average, which ignores precision weights

    @classmethod
    def of(cls, fit: Fit, draws: float = np.inf) -> Self:
        """Use the training rows, and at most this many of the draws."""
        counts = fit.outcome.weights.counts(fit.observations)
        return cls(fit.posterior.thinned(draws), fit.outcome, fit.observations.inputs, counts)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, inputs=self.inputs[rows], counts=self.counts[rows])

    def over(self, inputs: np.ndarray) -> Self:
        """Use the same draws on other rows, which all count equally."""
        return replace(self, inputs=inputs, counts=np.ones(len(inputs)))

    @property
    def draws(self) -> int:
        return len(self.posterior.draws)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def cost(self) -> float:
        """The work of evaluating all draws at one row, counted in network weights."""
        return float(sum(costs(networks).sum() for networks in self.posterior.draws.outputs))

    def sample(self, most: int) -> tuple[Self, np.ndarray]:
        """Return a representative sample of at most `most` rows, and their positions."""
        if np.ptp(self.counts) == 0 or len(self) <= most:
            rows = some_rows(len(self), most)
            return self[rows], rows
        rows, repeats = np.unique(shuffled_rows(self.counts, most), return_counts=True)
        return replace(self[rows], counts=1.0 * repeats), rows

    def at(self, group: Sequence[int] = (), values: np.ndarray | tuple[()] = ()) -> np.ndarray:
        """Return the mean response, (draws, rows), with the inputs in `group` set to `values`."""
        inputs = self.inputs.copy()
        inputs[:, group] = values
        return self.posterior.standard_function(inputs)

    def in_blocks(
        self, group: Sequence[int], *values: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of rows with its draws at each of `values`, (values, draws, rows)."""
        each = [np.broadcast_to(one, (len(self), len(group))) for one in values]
        for rows in blocks(len(self), len(values) * max(self.draws, self.inputs.shape[1])):
            copies = self.over(np.tile(self.inputs[rows], (len(values), 1)))
            means = copies.at(group, np.vstack([one[rows] for one in each]))
            yield rows, np.array(np.split(means, len(values), axis=1))

    def averages(self, group: Sequence[int], settings: np.ndarray) -> np.ndarray:
        """Average over the rows, with all of them at each setting in turn: (draws, settings)."""
        sums = (means @ self.shares[rows] for rows, means in self.in_blocks(group, *settings))
        return sum(sums, np.zeros(1)).T
