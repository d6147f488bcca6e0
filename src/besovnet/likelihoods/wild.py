"""Values of y that are too far from all the others to be more of the same."""

from __future__ import annotations

import re

import numpy as np

_GAP = 4.0  # a wild value is at least this many times as far from the median as any other
_SURPRISE = 8.0  # ... and that gap is this many times the usual one among the next largest values
_TAIL = 10  # how many of those there are
_FEWEST_OTHERS = 5  # distinct values
_MOST_SHARE = 0.25  # of the rows
_CHANCE = 0.01


def wild_rows(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask of the rows that lie beyond a gap in y which neither its tail nor an input explains.

    In a Pareto tail the k-th gap between the logs of the largest values, times k, is exponential
    with one mean for all k. A heavy tail thus has to leave a wider gap than a light one. Repeats
    count once, since a code for "missing" may stand in many rows.
    """
    distances = np.abs(y / 2 - np.median(y / 2))
    distinct = np.unique(distances[distances > 0])[::-1]
    gaps = -np.diff(np.log(distinct))
    scaled = gaps * np.arange(1, len(gaps) + 1)
    for last in np.flatnonzero(gaps > np.log(_GAP))[::-1]:
        beyond = distances >= distinct[last]
        others = gaps[last + 1 :][:_TAIL]
        if len(others) < _FEWEST_OTHERS - 1 or beyond.mean() > _MOST_SHARE:
            continue
        usual = np.mean(others * np.arange(1, len(others) + 1))
        surprising = gaps[last] > _SURPRISE * usual or (
            all(map(looks_like_code, np.unique(y[beyond]))) and scaled[last] > 2 * usual
        )
        if surprising and not _lie_together(inputs, beyond):
            return beyond
    return np.zeros(len(y), bool)


def looks_like_code(value: float) -> bool:
    """Whether a value is of the kind that stands for "missing": -9, 999, -99.99, 9998, -1e30."""
    return bool(re.fullmatch(r"-9|-?9[9.]*[6-9]|-?(1|9\.9+)e\+\d+|-3276[78]|65535", f"{value:.9g}"))


def _lie_together(inputs: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these rows have a stretch of one input nearly to themselves, as a real spike has."""
    count, chosen = int(rows.sum()), inputs[rows]
    within = ((inputs >= chosen.min(axis=0)) & (inputs <= chosen.max(axis=0))).sum(axis=0).min()
    chance = count * inputs.shape[1] * (within / len(inputs)) ** (count - 1)
    return bool(within <= 2 * count and chance < _CHANCE * count)
