"""Predictions for a value that training says nothing of, such as a gap in a column that had none.

The prediction is a mixture over the values that the column did have: each draw takes the value of
one training row, its donor. The donors are a systematic sample, so a value's share of the draws is
its share of the rows. They do not depend on the row's other columns, and all rows share them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from besovnet.model.clusters import numbered
from besovnet.posterior.subsets import evenly, shuffled_rows

# The encoder gives an unknown value this number in each of its inputs. No real value is encoded so,
# and code that does not look for it reads the middle of the scale.
UNKNOWN = 2.0**-100

_MOST_DONORS = 4096
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples, modulo 1, are evenly spread over any run of draws.


@dataclass(frozen=True, eq=False)
class Donors:
    inputs: np.ndarray  # the training rows, (rows, inputs)
    counts: np.ndarray  # (rows,): how much each of them counts

    def fillings(self, inputs: np.ndarray, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each distinct way to fill in these rows: a mask of its draws, and the inputs."""
        is_unknown = inputs == UNKNOWN
        patterns, pattern = np.unique(is_unknown, axis=0, return_inverse=True)
        donors = np.column_stack([self._by_draw(each, draws) for each in patterns])
        filling = numbered(donors.T)
        for draw in np.unique(filling, return_index=True)[1]:
            given = self.inputs[donors[draw, pattern.ravel()]]
            yield filling == filling[draw], np.where(is_unknown, given, inputs)

    def _by_draw(self, wanted: np.ndarray, draws: int) -> np.ndarray:
        """Each draw's donor for the mask `wanted` of inputs. Equal values have the same donor."""
        if not wanted.any():
            return np.zeros(draws, int)
        values = self.inputs[np.ix_(self._pool, wanted)]
        _, first, counts = np.unique(values, axis=0, return_index=True, return_counts=True)
        ranks = np.argsort(np.argsort(np.arange(draws) * _GOLDEN % 1))
        return self._pool[first[evenly(counts, draws)]][ranks]

    @cached_property
    def _pool(self) -> np.ndarray:
        return shuffled_rows(self.counts, _MOST_DONORS)
