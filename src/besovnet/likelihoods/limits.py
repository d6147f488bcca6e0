"""The limits that keep a stray draw of f near the training y, or near the other draws."""

from typing import NamedTuple, Self

import numpy as np

_MARGIN = 0.2  # a share of the distance from the mean to each end of y's range
_DEVIATIONS = 4.0  # the bulk's reach in median absolute deviations: 2.7 sds of normal draws
_LEEWAY = 0.4  # its least reach, in sds of y or on the scale of the link


class Limits(NamedTuple):
    low: float
    high: float
    # In files of format 2: how far both move out for each unit by which an input leaves [-1, 1].
    trends: tuple[float, ...] = ()
    # Firm limits move out only at a row with an input beyond the training range, where held-out
    # rows could not test them.
    are_firm: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """A little more than the range of some centred values, and more so where they are few."""
        stretch = 1 + _MARGIN + 5 / len(values)
        return cls(stretch * float(values.min()), stretch * float(values.max()))


def widened(values: np.ndarray, limits: np.ndarray, agreement: float = np.inf) -> np.ndarray:
    """The `limits`, (2, ...), moved out wherever they would cut into the bulk of the draws.

    `values` is (draws, ...). The bulk is their median, give or take a multiple of their spread.
    The further that reach passes `agreement`, the less the draws are trusted to lift the top limit.
    """
    limits = np.array(np.broadcast_to(limits, (2, *values.shape[1:])))
    passed = (values.min(axis=0) < limits[0]) | (values.max(axis=0) > limits[1])
    if passed.any():
        middle = np.median(own := values[:, passed], axis=0)
        reach = np.maximum(_DEVIATIONS * np.median(np.abs(own - middle), axis=0), _LEEWAY)
        excess = _DEVIATIONS * np.maximum(reach - max(agreement, _LEEWAY), 0)
        limits[0, passed] = np.minimum(limits[0, passed], middle - reach)
        limits[1, passed] = np.maximum(limits[1, passed], middle + reach - excess)
    return limits
