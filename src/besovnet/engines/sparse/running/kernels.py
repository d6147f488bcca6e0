"""The wide part's settings for each chain, and its basis on that chain's rows.

A pilot's settings come from its own rows alone, so that the rows it left out still judge it fairly.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.running import effort
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.treatment import CAUTION
from besovnet.engines.sparse.wide import choice
from besovnet.engines.sparse.wide.basis import Settings
from besovnet.model.observations import StandardRows
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import Draws
from besovnet.posterior.subsets import shuffled_rows, some_rows

_PILOT_ROWS, _FINAL_ROWS = 300, 700  # that length scales are fitted to
_PILOT_STEPS, _FINAL_STEPS = 12, 15
_LINEAR_SIZE = 3.0  # with more inputs than rows, any classes can be told apart, and often sharply
_ORDERS = (2, 4, 1)


@dataclass(frozen=True, eq=False)
class Chooser:
    task: Task
    model: Model

    def first(self, data: StandardRows, networks: Draws) -> Settings:
        """For these rows, given draws of the networks that were fitted to them."""
        X, size = data.inputs, self.model.likelihood.usual_size
        landmarks = effort.landmarks(len(self.task.data))
        if self.model.kernel == "rough":
            return choice.rough(X, self._relevances(X, networks, ranked=True), size, landmarks)
        if self.model.kernel == "smooth":
            start = choice.smooth_start(X, self._relevances(X, networks, ranked=False), landmarks)
            orders = _ORDERS[:1] if len(data) >= choice.FEW_ROWS else sorted(_ORDERS, reverse=True)
            return self._fitted(start, data, _PILOT_ROWS, orders, _PILOT_STEPS)
        reads = self.model.reads[self.model.reads < X.shape[1]]
        return choice.linear(X, reads, _LINEAR_SIZE * size, len(X) * (self.model.kernel == "ridge"))

    def pooled(self, pilots: Sequence[Settings], data: StandardRows, refines: bool) -> Settings:
        """A smooth kernel for all rows, from the pilots'."""
        rates = np.array([each.rates for each in pilots])
        read = np.count_nonzero(rates, axis=0)
        rates = np.exp(np.log(np.where(rates > 0, rates, 1)).sum(axis=0) / np.maximum(read, 1))
        size = float(np.exp(np.mean(np.log([each.size for each in pilots]))))
        found = pilots[0]._replace(rates=rates * (choice.leading(rates * read) > 0), size=size)
        return self._fitted(found, data, _FINAL_ROWS, _ORDERS, _FINAL_STEPS) if refines else found

    def _fitted(
        self, start: Settings, data: StandardRows, rows: int, orders: Sequence[int], steps: int
    ) -> Settings:
        """The sample is of cases, since a heavy row would pass for one that is very precise."""
        meaning = outcome_of(self.task.specification.likelihood).weights
        repeats = meaning.repeats(data)
        chosen = some_rows(len(data), rows)
        if repeats.max() > 1:
            chosen = shuffled_rows(repeats, min(rows, round(repeats.sum())))
        data, weights = data[chosen], meaning.precisions(data)[chosen]
        guesses = self.model.likelihood.guesses(data)
        return choice.fitted(start, data.inputs, guesses, weights, orders, steps)

    def _relevances(self, X: np.ndarray, draws: Draws, ranked: bool) -> np.ndarray:
        """(inputs,). A column's inputs share its relevance, a common level more than a rare one."""
        columns = self.task.columns or tuple((each,) for each in range(X.shape[1]))
        found, spreads = np.zeros(X.shape[1]), X.std(axis=0)
        spreads[[pair[not ranked] for pair in self.task.ranks]] = 0
        for group, relevance in zip(
            columns, choice.relevance(draws.outputs, X, columns), strict=True
        ):
            own = spreads[list(group)] ** 2
            found[list(group)] = relevance * own / max(own.sum(), 1e-300)
        found[list(self.task.treatment)] *= CAUTION
        return found
