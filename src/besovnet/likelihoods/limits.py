"""The limits that hold a draw near the training y, and how they open out beyond those rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_MARGIN = 0.2  # of the distance from the mean to each end of y's range
_MOST_ROWS = 5000  # to measure the trends on


class Limits(NamedTuple):
    low: float
    high: float
    # For each input: how far both limits move out for each unit by which it leaves [-1, 1].
    trends: tuple[float, ...]

    @classmethod
    def of(cls, inputs: np.ndarray, values: np.ndarray) -> Limits:
        """A little more than the range of values about 0, and more so where they are few.

        An input opens the limits by that range times the share of the variance that a parabola in
        it explains. That is twice what a straight trend needs, and next to nothing for an input
        that hardly matters, however wild its new value.
        """
        stretch, step = 1 + _MARGIN + 5 / len(values), 1 + len(values) // _MOST_ROWS
        low, high = stretch * float(values.min()), stretch * float(values.max())
        target, lines = _unit(values[::step, None]), _unit(inputs[::step])
        bends = _unit(lines**2 - lines * np.sum(lines**3, axis=0))
        explained = np.sum(target * lines, axis=0) ** 2 + np.sum(target * bends, axis=0) ** 2
        return cls(low, high, tuple(np.round((high - low) * explained, 6).tolist()))


def _unit(columns: np.ndarray) -> np.ndarray:
    """Centred and of length 1, or 0 where they are constant to within rounding."""
    centred = columns - columns.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-9, lengths, np.inf)
