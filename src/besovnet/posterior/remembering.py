"""A posterior that evaluates its networks only once at each distinct row.

A contrast reads the same rows several times: with all draws and with a few, and for each class.
Evaluating the networks, and above all the Gaussian process, is most of its cost.
"""

from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from besovnet.posterior.predictive import Posterior

_MOST_VALUES = 2**24  # Draws times networks times rows. A larger table would take too much memory.


@dataclass(frozen=True, eq=False, kw_only=True)
class Remembering(Posterior):
    """Rows must have no new level or unknown value, whose stand-ins differ after `select`."""

    source: Posterior  # with all the draws
    kept: np.ndarray  # the positions of this posterior's draws among them
    # Each row's values, (draws, networks). Clearing it keeps the rows that `of` was given.
    known: ChainMap[Hashable, np.ndarray] = field(default_factory=ChainMap, repr=False)

    @classmethod
    def of(cls, posterior: Posterior, inputs: np.ndarray) -> Posterior:
        """A copy that knows these rows, unless they are too many."""
        size = len(posterior.draws) * len(posterior.draws.stacks) * len(inputs)
        if posterior.as_fitted is not posterior or size > _MOST_VALUES:
            return posterior
        found = cls.copy_of(posterior, source=posterior, kept=np.arange(len(posterior.draws)))
        found.mean(inputs)
        found._scales(inputs)
        return replace(found, known=found.known.new_child())

    def select(self, keep: np.ndarray) -> Self:
        return replace(super().select(keep), kept=self.kept[keep])

    def _values(self, networks: Sequence[int], inputs: np.ndarray) -> np.ndarray:
        keys = [(*networks, row.tobytes()) for row in inputs]
        if new := {key: row for row, key in enumerate(keys) if key not in self.known}:
            values = self.source._values(networks, inputs[list(new.values())])
            self.known.update(zip(new, values.transpose(2, 0, 1).copy(), strict=True))
        return np.array([self.known[key] for key in keys]).transpose(1, 2, 0)[self.kept]
