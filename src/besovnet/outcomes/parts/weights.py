"""What a row's weight means."""

from abc import ABC, abstractmethod

import numpy as np

from besovnet.model.clusters import merged
from besovnet.model.observations import AnyRows, Observations

# Weights get a warning if their sum is beyond these multiples of their effective number of rows.
_OVERSTATED, _UNDERSTATED = 1.5, 0.2
_LARGE_WEIGHT, _MANY_ROWS = 20, 30


class Weights(ABC):
    meaning: str  # in the report's words

    @abstractmethod
    def cases(self, data: AnyRows) -> np.ndarray:
        """How many equal cases each row stands for."""

    @abstractmethod
    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        """The fewest rows that have the same likelihood, and each row's place among them."""

    @abstractmethod
    def doubts(self, data: Observations) -> list[str]:
        """Warnings that the weights may mean something else."""

    def counts(self, data: AnyRows) -> np.ndarray:
        """How much each row counts in an average of the mean response."""
        return self.cases(data)

    def precisions(self, data: AnyRows) -> np.ndarray:
        """What divides the variance of each row's noise."""
        return data.weights / self.cases(data)

    def repeats(self, data: AnyRows) -> np.ndarray:
        """How many independent cases each row stands for."""
        return np.where(data.is_free, np.maximum(self.cases(data), 1), 1.0)


class Precisions(Weights):
    """A row is one case, and its weight divides the variance of its noise."""

    meaning = "precisions"

    def cases(self, data: AnyRows) -> np.ndarray:
        return np.ones(len(data))

    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        return data, np.arange(len(data))

    def doubts(self, data: Observations) -> list[str]:
        return []


class Frequencies(Weights):
    """A weight is a number of identical cases, which suits a y that can repeat exactly."""

    meaning = "rows that each stands for"

    def cases(self, data: AnyRows) -> np.ndarray:
        return data.weights

    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        return merged(data)

    def doubts(self, data: Observations) -> list[str]:
        weights = self.cases(data)
        factor = weights.sum() / np.sum(weights**2)
        counted = f"The weights make these {len(data):,} rows count as "
        if factor > 1 / _UNDERSTATED:
            return [
                f"{counted}{weights.sum():.3g} in all, since a weight is a number of identical "
                "rows. The fit will then be too flat. If they are shares or relative weights, "
                f"multiply them by {factor:.3g} first."
            ]
        if factor <= 1 / _OVERSTATED and _look_sampled(weights, data.inputs):
            return [
                f"{counted}{weights.sum():,.0f}. If they are survey weights and not numbers of "
                "identical rows, that overstates the evidence: the fit will follow noise, and its "
                f"intervals will be too narrow. Multiply survey weights by {factor:.3g} first."
            ]
        return []


def _look_sampled(weights: np.ndarray, inputs: np.ndarray) -> bool:
    """Counts of identical rows are whole, and where they are large, rows share their inputs."""
    if np.any(weights != np.round(weights)):
        return True
    is_large = len(weights) >= _MANY_ROWS and np.median(weights) >= _LARGE_WEIGHT
    return bool(is_large and len(np.unique(inputs, axis=0)) > 0.75 * len(weights))
