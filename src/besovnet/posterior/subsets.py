"""The fixed subsample of a large table that the analyses look at."""

from __future__ import annotations

import numpy as np

_MOST_ROWS = 5000
_FEWEST_ROWS = 500
_MOST_VALUES = 4_000_000  # draws times rows


def rows_to_check(draws: int, outputs: int = 1) -> int:
    """The most rows that an analysis looks at, so that its arrays stay small."""
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // (draws * outputs)))


def some_rows(rows: int, most: int) -> np.ndarray:
    """At most `most` row numbers, ascending: always the same, and within any larger choice."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
