"""Which rows are independent cases, and so which can be held out apart from each other.

Equal rows are either cases that happen to agree, as in a table of frequencies, or copies of one
case. The first must be held out case by case: a fit without all the survivors of one cell says
nothing of that cell. The second must be held out together, or a fit is scored on what it has seen.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.random import Generator

from besovnet.model.observations import FREE, AnyRows, Observations

Rows = TypeVar("Rows", bound=AnyRows)

_PLAUSIBLE = 0.1  # a chance, or a share of the rows, that makes an agreement no surprise
_FEW_VALUES = 30  # a column of numbers with more is taken for a measurement
_MOST_CASES = 2.0**50  # of a row, when they are dealt out


def with_clusters(
    data: Observations,
    cases: np.ndarray,
    columns: Collection[Sequence[int]],
    groups: np.ndarray | None = None,
) -> Observations:
    """Mark the rows that go together: the user's `groups`, or else the copies of one case.

    `columns` lists each column's inputs, and `cases` says how many equal rows each stands for.
    """
    if groups is not None:
        return replace(data, cluster=1.0 * groups)
    cell = numbered([*data.inputs.T, *(a for a in (data.exposure, data.trials) if a is not None)])
    line = numbered([cell, data.y, data.events, *([] if data.entry is None else [data.entry])])
    sizes = np.bincount(line, cases)
    repeated = sizes > 1
    if not repeated.any():
        return data
    first = np.unique(line, return_index=True)[1]
    if _is_frequency_table(data[first], float(np.median(sizes[repeated])), columns):
        return data
    copies = (repeated & ~_agree_by_chance(data[first], cell[first], repeated, columns))[line]
    return replace(data, cluster=1.0 * np.where(copies, line, FREE)) if copies.any() else data


def merged(data: Rows) -> tuple[Rows, np.ndarray]:
    """Equal rows as one line with the sum of their weights, and the line that each row joined."""
    rest = [array for name, array in data.arrays().items() if name not in ("inputs", "weight")]
    line = numbered([*data.inputs.T, *rest])
    first = np.unique(line, return_index=True)[1]
    if len(first) == len(data):
        return data, line
    return replace(data[first], weight=np.bincount(line, data.weights)), line


def in_folds(
    data: AnyRows, repeats: np.ndarray, strata: np.ndarray | None, folds: int, rng: Generator
) -> np.ndarray:
    """(folds, rows): the share of each row's cases in each fold. `strata` are spread evenly."""
    units = data.cluster_ids
    places = rng.permutation(units.max() + 1)
    if strata is not None:
        places = np.argsort(np.lexsort([places, strata[np.unique(units, return_index=True)[1]]]))
    shares = 1.0 * (places[units] % folds == np.arange(folds)[:, None])
    if (split := np.round(repeats) > 1).any():
        shares[:, split] = dealt(repeats[split], np.full(folds, 1 / folds), rng)
    return shares


def dealt(cases: np.ndarray, chances: np.ndarray, rng: Generator) -> np.ndarray:
    """(parts, rows): the share of each row's cases that falls in each part, at random."""
    whole = np.clip(np.round(cases), 1, _MOST_CASES).astype(np.int64)
    return rng.multinomial(whole, chances).T / whole


def _is_frequency_table(lines: Observations, size: float, columns: Iterable[Sequence[int]]) -> bool:
    """Whether the distinct rows fill a good part of a grid of few values, with `size` cases each.

    Any further case would then fall in a known cell, even if each cell has only one y.
    """
    cells = 1.0
    for group in columns:
        inputs = lines.inputs[:, group]
        values = int(numbered(inputs.T).max()) + 1
        is_category = np.all(np.abs(inputs) == 1)
        cells *= values if is_category or values <= min(size, _FEW_VALUES) else np.inf
    is_discrete = np.all(lines.y % 1 == 0) and len(np.unique(lines.y)) <= size
    return bool(is_discrete and len(lines) >= _PLAUSIBLE * cells)


def _agree_by_chance(
    lines: Observations, cell: np.ndarray, repeated: np.ndarray, columns: Iterable[Sequence[int]]
) -> np.ndarray:
    """For each distinct row: could another case have had the same inputs and the same y?

    Its y must occur in other lines, or be a class or a count next to one that does. Its inputs
    recur by chance if they come with another y too, if that is common in this table, or if the
    columns have so few values that they would.
    """

    def others_with(values: np.ndarray) -> np.ndarray:
        return np.bincount(values)[values] - 1

    others = max(len(lines) - 1, 1)
    share_of_y, is_mixed = others_with(numbered([lines.y])) / others, others_with(cell) > 0
    expected = others * share_of_y
    for group in columns:
        expected = expected * others_with(numbered(lines.inputs[:, group].T)) / others
    is_common = np.mean(is_mixed[repeated | is_mixed]) >= _PLAUSIBLE
    whole = lines.y[(lines.y % 1 == 0) & (lines.y + 1 != lines.y)]
    y_recurs = (share_of_y > 0) | np.isin(lines.y, [whole - 1, whole + 1])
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
