"""The rows that could have had either of two arms, where the design rules one out for some rows.

Nobody under 18 may be eligible, one site may treat everybody, or another column may stand for a
third arm. No data can show the effect in such rows, so a contrast averages over the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

# An arm's absence is put down to the design if it would be this unlikely by chance.
_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Support:
    """A range for each input, which is unbounded unless one arm ends abruptly there."""

    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf

    @classmethod
    def of(cls, inputs: np.ndarray, dose: np.ndarray, units: np.ndarray) -> Self:
        """`units` is how many independent cases each row is. A continuous dose has no bounds."""
        if not has_arms(dose):
            return cls()
        low, high = (
            np.array([sign * _edge(sign * each, dose > 0, units) for each in inputs.T])
            for sign in (-1, 1)
        )
        return cls(low, high)

    def beyond(self, inputs: np.ndarray) -> np.ndarray:
        """A mask of the inputs that lie outside their ranges, (rows, inputs)."""
        return (inputs < self.low) | (inputs > self.high)


def has_arms(dose: np.ndarray) -> bool:
    """Whether each dose is 0 or 1, and not a point on a continuous scale."""
    return bool(np.isin(dose, (0, 1)).all())


def _edge(values: np.ndarray, arm: np.ndarray, units: np.ndarray) -> float:
    """The value above which only one arm occurs, or infinity if chance could explain that.

    Fisher's exact test compares the rows above it with half as many just below it. So a
    propensity that merely drifts towards 0 or 1 makes no edge.
    """
    edge = min(values[arm].max(), values[~arm].max())
    above = values > edge
    if not (lone := round(units @ above)):
        return np.inf
    below = np.flatnonzero(~above)
    below = below[np.argsort(-values[below])]
    last = min(np.searchsorted(np.cumsum(units[below]), lone / 2), len(below) - 1)
    near = below[values[below] >= values[below[last]]]
    others = round(units[near] @ (arm[near] != arm[above][0]))
    chance = stats.hypergeom.pmf(0, round(units[near].sum()) + lone, others, lone)
    # The bound leaves the middle of the gap inside, since an unknown level is encoded there.
    return (edge + 3 * values[above].min()) / 4 if chance < _CHANCE else np.inf
