"""Credible bands that hold at all rows at once."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def simultaneous_band(chunks: Iterable[np.ndarray], level: float) -> np.ndarray:
    """A band, (rows, 2), that holds the whole of f with posterior probability `level`.

    `chunks` are draws of f, (draws, rows), for successive blocks of rows. The band reaches from
    the mean by one common multiple of each row's upward and downward spread. The spread is the
    fourth root of a fourth moment. With the usual sd, the few draws that put a jump elsewhere
    would lie tens of sds out, and widen the band everywhere.

    Each draw is measured against the spread of the others, so the level holds for new draws too.
    The band always contains the pointwise one.
    """
    means, spreads, pointwise = [], [], []
    reach: np.ndarray | float = 0.0  # for each draw, the multiple that would contain it
    for values in chunks:
        draws = len(values)
        mean = values.mean(axis=0)
        size = np.maximum(np.abs(values - mean).max(axis=0), np.finfo(float).tiny)
        deviations = (values - mean) / size
        powers = np.square(np.square(deviations))
        below = np.where(deviations < 0, powers, 0.0).sum(axis=0)
        above = np.where(deviations > 0, powers, 0.0).sum(axis=0)
        others = (np.where(deviations < 0, below, above) - powers) / max(draws - 1, 1)
        # A multiple of draws ** (1 / 4) contains every draw, even one that stands alone.
        ratios = powers / np.maximum(others, np.maximum(powers / draws, np.finfo(float).tiny))
        reach = np.maximum(reach, ratios.max(axis=1, initial=0.0) ** 0.25)
        means.append(mean)
        spreads.append(size * (np.array([below, above]) / draws) ** 0.25)
        pointwise.append(np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0))
    if not means:
        return np.empty((0, 2))
    multiple = np.quantile(reach, level, method="higher") * (1 + 1e-9)
    mean, (down, up), (lower, upper) = np.hstack(means), np.hstack(spreads), np.hstack(pointwise)
    return np.column_stack(
        [np.minimum(mean - multiple * down, lower), np.maximum(mean + multiple * up, upper)]
    )
