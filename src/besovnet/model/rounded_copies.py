"""Copies of a row that differ from it only by rounding, as when two exports are joined.

A row and its nearest neighbour are such copies if three things hold. They are much closer than the
density of the rows around them explains. Wherever they differ, one has the other's value to fewer
digits. And that is true of more of the close pairs than chance would have it: repeated measurements
are close too, and now and then one of them ends in a zero. So copies are missed for classes along
one column, and where rounding moves a row as far as its neighbours.
"""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from besovnet.model.clusters import numbered
from besovnet.model.observations import FREE, Observations

_DIMENSIONS = 6  # Neighbours are sought in a random projection of at most this many dimensions.
_NEIGHBOURS = 16  # This many of them measure the density around a row.
_FALSE_DISCOVERIES, _RARE = 0.05, 0.001
_ROUND_NUMBERS = 4.0  # People write round numbers up to this many times as often as chance does.
_MOST_DIGITS = 6  # No more dropped digits than this are counted in one value.


def with_rounded_copies(data: Observations, numbers: np.ndarray, rest: np.ndarray) -> Observations:
    """Join each row's cluster to those of its rounded copies.

    `numbers` are the numeric columns in the user's units, and `rest` the other columns' inputs.
    """
    beside = [a for name, a in data.arrays().items() if name not in ("inputs", "weight", "cluster")]
    position = numbered([*data.inputs.T, *beside])
    first = np.unique(position, return_index=True)[1]
    pairs = first[_close_pairs(np.column_stack([data.inputs, *map(_evened, beside)])[first])]
    chances = np.where((rest[pairs[0]] == rest[pairs[1]]).all(axis=1), 1.0, np.nan)
    for values in (*numbers.T, *beside):
        chances *= _chances_of_rounding(values, pairs)
    for level in 10.0 ** -np.arange(1, _MOST_DIGITS + 1):
        rounded = chances <= level * 1.001
        if stats.binom.sf(rounded.sum() - 1, len(chances), _ROUND_NUMBERS * level) < _RARE:
            break
    else:
        return data
    ends, count = position[pairs[:, rounded]], len(first)
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    original = connected_components(links, directed=False)[1]
    is_copy = (np.bincount(original)[original] > 1)[position] | ~data.is_free
    return replace(data, cluster=1.0 * np.where(is_copy, original[position], FREE))


def _evened(values: np.ndarray) -> np.ndarray:
    """Map the values onto [-1, 1], as the inputs are, with their deciles evenly spaced."""
    values = np.round(values / (np.abs(values).max() or 1.0), 100)  # No slope can now overflow.
    deciles = np.unique(np.quantile(values, np.linspace(0, 1, 11)))
    return np.interp(values, deciles, np.linspace(-1, 1, len(deciles)))


def _close_pairs(points: np.ndarray) -> np.ndarray:
    """The positions, (2, pairs), of nearest neighbours that are too close for chance.

    If the k-th neighbour is at a distance R, then on average k (r / R)^d lie within r, which bounds
    the chance of having one. Related columns lower the dimension d, so it is estimated likewise.
    """
    if (half := min(_NEIGHBOURS, len(points) - 1) // 2) < 2:
        return np.empty((2, 0), int)
    if points.shape[1] > _DIMENSIONS:
        points = points @ np.random.default_rng(0).normal(size=(points.shape[1], _DIMENSIONS))
    order = KDTree(points).indices  # The search is several times as fast in a tree's own order.
    points = points[order]
    distances, neighbours = KDTree(points).query(points, [2, half + 1, 2 * half + 1])
    nearest, inner, outer = np.maximum(distances.T, 1e-300)
    dimension = np.log(2) / max(np.median(np.log(outer / inner)), np.log(2) / _DIMENSIONS)
    chances = np.minimum(half * (nearest / inner) ** max(dimension, 1), 1)
    rows = np.flatnonzero(stats.false_discovery_control(chances) <= _FALSE_DISCOVERIES)
    return np.unique(np.sort(order[[rows, neighbours[rows, 0]]], axis=0), axis=1)


def _chances_of_rounding(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the chance that one of two close values would look like the other, rounded.

    It is a tenth for each digit that was dropped, but no less than the round value's share of the
    column, so that a column of many zeros proves nothing. It is 1 if they are equal, and NaN if
    neither is the other, rounded.
    """
    both = values[pairs]
    with np.errstate(all="ignore"):
        # This is the smallest power of ten at which rounding could move a value so far.
        gap = np.abs(both[0] - both[1])
        unit = 10 ** np.ceil(np.log10(2 * gap) - 1e-6)
        is_round = _are_whole(both / unit) & ((unit <= 1) | (np.abs(both) >= 10 * unit))
        is_single = both == both[::-1].astype(np.float32)
        short, long = np.where(is_round[0] | is_single[0], both, both[::-1])
        digits = 1 + sum(~_are_whole(long / unit * 10**more) for more in range(1, _MOST_DIGITS))
    ordered = np.sort(values)
    ties = np.searchsorted(ordered, short, "right") - np.searchsorted(ordered, short) - 1
    chances = np.maximum(10.0 ** -np.where(is_round.any(axis=0), digits, 1), ties / len(values))
    chances[gap > 0.4999 * unit] = 1  # The column may be measured in halves.
    is_equal = (gap == 0) | np.isnan(both).all(axis=0)
    return np.where(is_equal, 1.0, np.where((is_round | is_single).any(axis=0), chances, np.nan))


def _are_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.round(values)) <= 1e-14 * np.abs(values)
