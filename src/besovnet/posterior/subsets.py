"""The fixed subsamples and blocks in which a large table is looked at."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

_MOST_ROWS = 5000
_FEWEST_ROWS = 500
_MOST_VALUES = 4_000_000  # draws times rows
_BLOCK_VALUES = 2**21  # held at a time


def rows_to_check(draws: int, outputs: int = 1) -> int:
    """The most rows that an analysis looks at, so that its arrays stay small."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // (draws * outputs)))


def some_rows(rows: int, most: int) -> np.ndarray:
    """At most `most` row numbers, ascending: always the same, and within any larger choice."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def evenly(counts: np.ndarray, size: int) -> np.ndarray:
    """`size` positions at even steps through the running total of `counts`."""
    total = np.cumsum(counts)
    return np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])


def shuffled_rows(counts: np.ndarray, size: int) -> np.ndarray:
    """`size` row numbers in a fixed random order, with each row as often as its share asks."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(counts))
    return rng.permutation(order[evenly(counts[order], size)])


def blocks(rows: int, values_a_row: int) -> Iterator[slice]:
    """Slices of the rows, each small enough to hold all of its values in memory."""
    size = max(1, _BLOCK_VALUES // values_a_row)
    return (slice(start, start + size) for start in range(0, rows, size))
