"""What outcomes share whose values can repeat exactly: a weight is a number of equal rows."""

from __future__ import annotations

import numpy as np

from besovnet.errors import parameter
from besovnet.model.clusters import merged
from besovnet.model.observations import AnyRows, Observations
from besovnet.outcomes.base import TINY, Outcome

_OVERSTATED = 1.5  # the weights' sum over their effective number of rows
_LARGE_WEIGHT, _MANY_ROWS = 20, 30
_UNDERSTATED = 0.2
NO_WEIGHTS = {
    "weights": parameter("sample_weight") + " changes no prediction of this model. Leave it out."
}


class Discrete(Outcome):
    weight_meaning = "rows that each stands for"
    has_spikes = False

    def cases(self, data: AnyRows) -> np.ndarray:
        return data.weights

    def lines(self, data: Observations) -> tuple[Observations, np.ndarray]:
        return merged(data)

    def doubts(self, data: Observations) -> list[str]:
        weights = data.weights
        factor = weights.sum() / np.sum(weights**2)
        counted = f"The weights make these {len(data):,} rows count as "
        if factor > 1 / _UNDERSTATED:
            return [
                f"{counted}{weights.sum():.3g} in all, since a weight is a number of identical "
                "rows. The fit will then be too flat. If they are shares or relative weights, "
                f"multiply them by {factor:.3g} first."
            ]
        if factor <= 1 / _OVERSTATED and _look_sampled(data):
            return [
                f"{counted}{weights.sum():,.0f}. If they are survey weights and not numbers of "
                "identical rows, that overstates the evidence: the fit will follow noise, and its "
                f"intervals will be too narrow. Multiply survey weights by {factor:.3g} first."
            ]
        return []

    def rank_correlation(self, y: np.ndarray, means: np.ndarray) -> float:
        return 0.0

    def chance_size(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(means, TINY))

    def mass(self, y: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        return np.exp(log_density)

    def moved(self, y: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
        return None

    def levelled(self, means: np.ndarray) -> np.ndarray:
        return np.sqrt(means)


def _look_sampled(data: Observations) -> bool:
    """Counts of identical rows are whole, and where they are large, rows share their inputs."""
    if np.any(data.weights != np.round(data.weights)):
        return True
    is_large = len(data) >= _MANY_ROWS and np.median(data.weights) >= _LARGE_WEIGHT
    return bool(is_large and len(np.unique(data.inputs, axis=0)) > 0.75 * len(data))
