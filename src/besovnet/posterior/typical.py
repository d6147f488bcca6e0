"""Predictions for a typical group, or averaged over the groups, as a mixed model gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from besovnet.model.observations import StandardRows
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.rare import Rare
from besovnet.posterior.subsets import spaced_draws

_MOST_LEVELS = 48  # An average uses at most this many of the levels.


@dataclass(frozen=True, eq=False)
class Typical(Posterior):
    """Sets a category's effect on f to 0, or if it `averages`, averages y's mean over the levels.

    New levels are taken to be like the known ones. In the predictive distribution of the average,
    successive draws use successive levels.
    """

    category: int = 0  # the category's position in `levels`
    averages: bool = False

    @property
    def as_fitted(self) -> Posterior:
        return Posterior.copy_of(self)

    def _expectations(self, data: StandardRows) -> np.ndarray:
        if not self.averages:
            return super()._expectations(data)
        each = (replace(data, inputs=self._at_level(data.inputs, level)) for level in self._chosen)
        return sum(map(self.as_fitted._expectations, each), np.zeros(1)) / len(self._chosen)

    def _values(self, networks: Sequence[int], inputs: np.ndarray) -> np.ndarray:
        chosen, draws, total = self._chosen, np.arange(len(self.draws)), np.zeros(1)
        for turn, level in enumerate(chosen):
            share = draws % len(chosen) == turn if self.averages else np.array([1 / len(chosen)])
            values = super()._values(networks, self._at_level(inputs, level))
            total = total + share[:, None, None] * values
        if self.averages or (effects := self.draws.level_effects) is None:
            return total
        first = sum(len(group) + 1 for group in self.levels[: self.category])
        return total - effects[:, networks][..., first + chosen].mean(axis=2, keepdims=True)

    def _rare_rates(self, rare: Rare, inputs: np.ndarray, means: np.ndarray) -> np.ndarray:
        rates = super()._rare_rates
        each = (rates(rare, self._at_level(inputs, level), means) for level in self._chosen)
        return sum(each, np.zeros(1)) / len(self._chosen)

    @property
    def _chosen(self) -> np.ndarray:
        return np.flatnonzero(spaced_draws(len(self.levels[self.category]), _MOST_LEVELS))

    def _at_level(self, inputs: np.ndarray, level: int) -> np.ndarray:
        inputs, group = inputs.copy(), self.levels[self.category]
        inputs[:, group] = 2.0 * (np.arange(len(group)) == level) - 1
        return inputs
