"""What a row's weight means."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from besovnet.model.clusters import merged, numbered
from besovnet.model.observations import AnyRows, Observations

WEIGHT_TYPES = ("precision", "frequency", "relative")  # the setting's values, beside "auto"
# Whole numbers are in doubt only with a median of at least this size, and in this many rows.
_LARGE_WEIGHT, _MANY_ROWS = 10, 30


class Weights(ABC):
    types: tuple[str, ...]  # those of `WEIGHT_TYPES` that it allows

    def type_of(self, data: Observations, asked: str) -> str:
        """What these rows' weights are taken as, given the setting `weight_type`."""
        return self.types[0] if asked == "auto" else asked

    def as_relative(self, data: Observations) -> Observations:
        """Scale the weights to sum to Kish's effective number of rows, (Σ w)² / Σ w².

        However heavy it is, a row is then one case, which must be neither split nor merged.
        """
        largest = self.cases(data).max()  # Dividing by it keeps the squares from overflowing.
        cases = self.cases(data) / largest
        weight = data.weights / largest * cases.sum() / (cases @ cases)
        return replace(data, weight=weight, cluster=1.0 * data.cluster_ids)

    @abstractmethod
    def cases(self, data: AnyRows) -> np.ndarray:
        """How many equal cases each row stands for."""

    @abstractmethod
    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        """The fewest rows that have the same likelihood, and each row's place among them."""

    def doubts(self, data: Observations) -> list[str]:
        """Warnings that the weights, as given, may not be what `type_of` chooses for them."""
        return []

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

    types = ("precision",)

    def cases(self, data: AnyRows) -> np.ndarray:
        return np.ones(len(data))

    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        return data, np.arange(len(data))


class Frequencies(Weights):
    """A weight is a number of identical cases, which suits a y that can repeat exactly.

    Weights that cannot count cases, such as a survey's, are first scaled by `as_relative`.
    """

    types = ("frequency", "relative")

    def type_of(self, data: Observations, asked: str) -> str:
        if asked != "auto":
            return asked
        cases = self.cases(data)
        is_large = np.median(cases) >= _LARGE_WEIGHT and len(data) >= _MANY_ROWS
        is_sample = is_large and _stand_alone(data)
        return "frequency" if _are_whole(cases) and not is_sample else "relative"

    def cases(self, data: AnyRows) -> np.ndarray:
        return data.weights

    def merged(self, data: Observations) -> tuple[Observations, np.ndarray]:
        return merged(data)

    def doubts(self, data: Observations) -> list[str]:
        if np.median(cases := self.cases(data)) < _LARGE_WEIGHT:
            return []
        # A table of frequencies lists each combination once, and its inputs recur with other y.
        is_listed_once = len(merged(data)[0]) == len(data)
        is_table = is_listed_once and not _stand_alone(data)
        is_in_doubt = (not is_table and len(data) >= _MANY_ROWS) if _are_whole(cases) else is_table
        if not is_in_doubt:
            return []
        rows = f"these {len(data):,} rows count as"
        if self.type_of(data, "auto") == "relative":
            effective = self.cases(self.as_relative(data)).sum()
            return [
                f"The weights are taken as relative, as a survey's are, so {rows} "
                f"{effective:,.0f}. If they are numbers of identical rows, fit with "
                'weight_type="frequency" (--weight-type frequency).'
            ]
        return [
            f"The weights are taken as numbers of identical rows, so {rows} {cases.sum():,.0f}. If "
            'they are survey weights, fit with weight_type="relative" (--weight-type relative).'
        ]


def _are_whole(cases: np.ndarray) -> bool:
    return np.allclose(cases, np.maximum(np.round(cases), 1), rtol=1e-12, atol=1e-4)


def _stand_alone(data: Observations) -> bool:
    """Whether most rows have inputs or a y of their own, which many cases would hardly share.

    The commonest y is left out, since in a table of a rare event most cells have no other.
    """
    cells, values = numbered(data.inputs.T), numbered([data.y])
    is_alone = (np.bincount(cells)[cells] == 1) | (np.bincount(values)[values] == 1)
    is_rarer = values != np.bincount(values).argmax()
    return bool(2 * np.sum(is_alone & is_rarer) > is_rarer.sum())
