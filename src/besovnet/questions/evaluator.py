"""The one way in which questions see a fit: its draws of the mean, at rows that are modified."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from besovnet.fit import Fit
from besovnet.outcomes.base import Outcome
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.subsets import blocks, evenly, shuffled_rows, some_rows
from besovnet.posterior.usage import costs


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Rows to average over, at an exposure of 1, and the draws to do it with.

    A `group` lists inputs, and `values` are what those are set to: (len(group),), or that for each
    row. Results are in the likelihood's units.
    """

    posterior: Posterior
    outcome: Outcome
    inputs: np.ndarray
    counts: np.ndarray  # how much each row counts; a weight that only sets its noise does not

    @classmethod
    def of(cls, fit: Fit, draws: float = np.inf) -> Evaluator:
        """Over the training rows, with at most so many draws."""
        rows = fit.observations
        return cls(
            fit.posterior.thinned(draws), fit.outcome, rows.inputs, fit.outcome.weights.counts(rows)
        )

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | np.ndarray) -> Evaluator:
        return replace(self, inputs=self.inputs[rows], counts=self.counts[rows])

    def over(self, inputs: np.ndarray) -> Evaluator:
        """The same draws over other rows, which count equally."""
        return replace(self, inputs=inputs, counts=np.ones(len(inputs)))

    @property
    def draws(self) -> int:
        return len(self.posterior.draws)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def cost(self) -> float:
        """Of one row in all draws, in weights."""
        return float(sum(costs(networks).sum() for networks in self.posterior.draws.outputs))

    def sample(self, most: int) -> tuple[Evaluator, np.ndarray]:
        """At most `most` rows that stand for all, and their numbers."""
        if np.ptp(self.counts) == 0 or len(self) <= most:
            rows = some_rows(len(self), most)
            return self[rows], rows
        rows, repeats = np.unique(shuffled_rows(self.counts, most), return_counts=True)
        return replace(self[rows], counts=1.0 * repeats), rows

    def spread_along(self, values: np.ndarray, size: int) -> Evaluator:
        """`size` rows that stand for all, at even steps from low `values` to high ones."""
        order = np.argsort(values, kind="stable")
        return self.over(self.inputs[order[evenly(self.counts[order], size)]])

    def modified(self, group: Sequence[int], values: np.ndarray) -> np.ndarray:
        inputs = self.inputs.copy()
        inputs[:, group] = values
        return inputs

    def at(self, group: Sequence[int] = (), values: np.ndarray | None = None) -> np.ndarray:
        """(draws, rows)"""
        inputs = self.inputs if values is None else self.modified(group, values)
        return self.posterior.standard_function(inputs)

    def in_blocks(
        self, group: Sequence[int], *values: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows at a time, with their draws at each of `values`: (values, draws, rows)."""
        each = [np.broadcast_to(one, (len(self), len(group))) for one in values]
        for rows in blocks(len(self), self.draws):
            yield rows, np.array([self[rows].at(group, one[rows]) for one in each])

    def averages(self, group: Sequence[int], settings: np.ndarray) -> np.ndarray:
        """(draws, settings): the average over the rows, with all of them at each setting."""
        found = np.empty((self.draws, len(settings)))
        for part in blocks(len(settings), len(self) * max(self.draws, self.inputs.shape[1])):
            rows = self.over(np.tile(self.inputs, (len(settings[part]), 1)))
            values = rows.at(group, settings[part].repeat(len(self), axis=0))
            found[:, part] = values.reshape(self.draws, -1, len(self)) @ self.shares
        return found
