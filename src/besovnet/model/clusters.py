"""Which rows are independent cases, and so which can be held out apart from each other.

Equal rows are either cases that happen to agree, as in a table of frequencies, or copies of one
case. The first must be held out case by case: a fit without all the survivors of one cell says
nothing of that cell. The second must be held out together, or a fit is scored on what it has seen.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from besovnet.model.observations import FREE, AnyRows, Observations

Columns = Collection[Sequence[int]]  # the positions of the inputs that encode each column

_PLAUSIBLE = 0.1  # from this chance, or share of the rows, equal rows are no surprise
_FEW_VALUES = 30  # a column of numbers with more values is taken for a measurement
_MOST_CASES = 2.0**50  # the most cases of one row that are dealt out


def with_clusters(
    data: Observations, cases: np.ndarray, columns: Columns, groups: np.ndarray | None = None
) -> Observations:
    """Mark the rows that go together: the user's `groups`, or else the copies of one case.

    `cases` says how many equal rows each row stands for.
    """
    if groups is not None:
        return replace(data, cluster=1.0 * groups)
    cell = numbered([*data.inputs.T, *(a for a in (data.exposure, data.trials) if a is not None)])
    position = numbered([cell, data.y, data.events, *([] if data.entry is None else [data.entry])])
    sizes = np.bincount(position, cases)
    repeated = sizes > 1
    if not repeated.any():
        return data
    first = np.unique(position, return_index=True)[1]
    if _is_frequency_table(data[first], float(np.median(sizes[repeated])), columns):
        return data
    copies = (repeated & ~_agree_by_chance(data[first], cell[first], repeated, columns))[position]
    return replace(data, cluster=1.0 * np.where(copies, position, FREE)) if copies.any() else data


def merged(data: Observations) -> tuple[Observations, np.ndarray]:
    """Merge equal rows and add up their weights. Also return each old row's new position."""
    rest = [array for name, array in data.arrays().items() if name not in ("inputs", "weight")]
    position = numbered([*data.inputs.T, *rest])
    first = np.unique(position, return_index=True)[1]
    if len(first) == len(data):
        return data, position
    return replace(data[first], weight=np.bincount(position, data.weights)), position


def in_folds(
    data: AnyRows, repeats: np.ndarray, strata: np.ndarray | None, folds: int, rng: Generator
) -> np.ndarray:
    """(folds, rows): the share of each row's cases in each fold. `strata` are spread evenly."""
    clusters = data.cluster_ids
    places = rng.permutation(clusters.max() + 1)
    if strata is not None:
        places = np.argsort(np.lexsort([places, strata[np.unique(clusters, return_index=True)[1]]]))
    shares = 1.0 * (places[clusters] % folds == np.arange(folds)[:, None])
    if (split := np.round(repeats) > 1).any():
        shares[:, split] = dealt(repeats[split], np.full(folds, 1 / folds), rng)
    return shares


def dealt(cases: np.ndarray, chances: np.ndarray, rng: Generator) -> np.ndarray:
    """Deal each row's cases out at random, and return the share in each part, (parts, rows)."""
    whole = np.clip(np.round(cases), 1, _MOST_CASES).astype(np.int64)
    return rng.multinomial(whole, chances).T / whole


def _is_frequency_table(distinct: Observations, size: float, columns: Columns) -> bool:
    """Whether the distinct rows, with `size` cases each, fill much of a small grid of values.

    Any further case would then fall in a known cell, even if each cell has only one y.
    """
    cells = 1.0
    for group in columns:
        inputs = distinct.inputs[:, group]
        values = int(numbered(inputs.T).max()) + 1
        is_category = np.all(np.abs(inputs) == 1)
        cells *= values if is_category or values <= min(size, _FEW_VALUES) else np.inf
    is_discrete = np.all(distinct.y % 1 == 0) and len(np.unique(distinct.y)) <= size
    return bool(is_discrete and len(distinct) >= _PLAUSIBLE * cells)


def _agree_by_chance(
    distinct: Observations, cell: np.ndarray, repeated: np.ndarray, columns: Columns
) -> np.ndarray:
    """For each distinct row, whether another case could well have had the same inputs and y.

    Its y must occur in other distinct rows, or be a class or a count next to one that does. Its
    inputs recur by chance if they also come with another y, if that is common in this table, or if
    the columns have so few values that a match is to be expected.
    """

    def others_with(values: np.ndarray) -> np.ndarray:
        return np.bincount(values)[values] - 1

    others = max(len(distinct) - 1, 1)
    share_of_y, is_mixed = others_with(numbered([distinct.y])) / others, others_with(cell) > 0
    expected = others * share_of_y
    for group in columns:
        expected = expected * others_with(numbered(distinct.inputs[:, group].T)) / others
    is_common = np.mean(is_mixed[repeated | is_mixed]) >= _PLAUSIBLE
    whole = distinct.y[(distinct.y % 1 == 0) & (distinct.y + 1 != distinct.y)]
    y_recurs = (share_of_y > 0) | np.isin(distinct.y, [whole - 1, whole + 1])
    return y_recurs & (is_mixed | is_common | (expected >= _PLAUSIBLE))


def numbered(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each distinct row of these columns, in the order in which they appear."""
    numbers = np.zeros(1, np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        numbers, found = pd.factorize(numbers * len(distinct) + codes)
        if len(found) == len(numbers):
            break
    return numbers
