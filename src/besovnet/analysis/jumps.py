"""Where a curve jumps, from its posterior draws.

A ReLU network is continuous, so a jump is a ramp: a change that is too quick for the data to
trace, between two stretches that are calm beside it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from besovnet.analysis.arguments import check_probability
from besovnet.analysis.axes import Axis
from besovnet.analysis.diagnosis import diagnosis
from besovnet.analysis.effects import dependence_curves
from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.posterior.usage import spaced_draws

_JUMP_DRAWS = 1000

_CALM = 1 / 3  # each flank may move by this share of the jump
_MIN_FLANK = 2  # gaps between points
_SMALLEST_IN_NOISE = 0.5
_SMALLEST_IN_RANGE = 0.03


class Jump(NamedTuple):
    location: float
    lower: float  # the ends of a 95% interval for the location, if the jump is there
    upper: float
    size: float  # the signed change in f, from left to right
    probability: float


class _Ramp(NamedTuple):
    draw: int
    position: float  # of its middle, counted in points from the first
    size: float


def jumps(fit: Fit, column: str | int | None = None, min_probability: float = 0.25) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    check_probability("min_probability", min_probability)
    axis = Axis.of(fit, column)
    if axis.kind == "category":
        raise InputError(
            f"Column {axis.name!r} holds categories, which have no order to jump along. "
            "Compare them with partial_dependence()."
        )
    points = axis.observed(axis.points)
    found = []
    if len(points) > 1:
        posterior = fit.posterior.select(spaced_draws(len(fit.draws), _JUMP_DRAWS))
        curves, _ = dependence_curves(
            posterior, fit.observations.inputs, axis.group, axis.encode(points)
        )
        noise = float(diagnosis(fit).traces["noise_sd"].mean()) / fit.posterior.scale
        found = find_jumps(axis.to_numbers(points), curves, noise, min_probability)
    table = pd.DataFrame(found, columns=Jump._fields, dtype=float)
    for name in ("location", "lower", "upper"):
        table[name] = axis.from_numbers(table[name].to_numpy())
    table["size"] *= fit.posterior.scale
    return table


def find_jumps(
    x: np.ndarray, curves: np.ndarray, noise_sd: float, min_probability: float
) -> list[Jump]:
    """The jumps of `curves`, (draws, points), from left to right.

    `x` holds distinct observed values in ascending order. Their spacing is the resolution: a ramp
    may span 2% of the points, or 5 gaps between points if that is more.
    """
    widest = min(max(5, round(0.02 * len(x))), max(len(x) // 10, 1))
    smallest = max(_SMALLEST_IN_NOISE * noise_sd, _SMALLEST_IN_RANGE * np.ptp(curves.mean(axis=0)))
    ramps = _ramps(x, curves, widest, smallest)
    jumps = []
    for rising in (True, False):
        alike = [ramp for ramp in ramps if (ramp.size > 0) == rising]
        for group in _groups(alike, widest, min_probability * len(curves)):
            positions = [ramp.position for ramp in group]
            first, middle, last = np.quantile(positions, [0.025, 0.5, 0.975])
            # The data cannot place a jump more finely than between two points.
            jumps.append(
                Jump(
                    location=float(np.interp(middle, np.arange(len(x)), x)),
                    lower=float(x[int(np.ceil(first)) - 1]),
                    upper=float(x[int(np.floor(last)) + 1]),
                    size=float(np.median([ramp.size for ramp in group])),
                    probability=len(group) / len(curves),
                )
            )
    return sorted(jumps)


def _ramps(x: np.ndarray, curves: np.ndarray, widest: int, smallest: float) -> list[_Ramp]:
    """Each draw's ramps. Of windows that overlap, the one that stands out most is kept."""
    travel = np.cumsum(np.abs(np.diff(curves, axis=1, prepend=curves[:, :1])), axis=1)
    windows = []
    for span in np.unique(np.geomspace(1, widest, 8).round().astype(int)):
        start = np.arange(_MIN_FLANK, len(x) - span - _MIN_FLANK)
        stop = start + span
        # A flank is twice the window, both in points and in x: a hole in the data is no jump.
        length = 2 * (x[stop] - x[start]) * (1 - 1e-9)
        before = np.minimum(start - 2 * span, np.searchsorted(x, x[start] - length, "right") - 1)
        after = np.maximum(stop + 2 * span, np.searchsorted(x, x[stop] + length))
        left = travel[:, start] - travel[:, np.maximum(before, 0)]
        right = travel[:, np.minimum(after, len(x) - 1)] - travel[:, stop]
        change = np.abs(curves[:, stop] - curves[:, start])
        draw, at = np.nonzero((change > smallest) & (np.maximum(left, right) < _CALM * change))
        margin = (change - left - right)[draw, at]
        windows.append(np.column_stack([-margin, stop[at] - start[at], draw, start[at]]))

    ramps, taken = [], np.zeros(curves.shape, bool)
    candidates = np.vstack(windows)
    candidates = candidates[np.lexsort(candidates.T[::-1]), 1:].astype(int)
    for span, draw, start in candidates.tolist():
        if not taken[draw, start : start + span].any():
            taken[draw, start : start + span] = True
            steps = np.diff(curves[draw, start : start + span + 1])
            middle = start + 0.5 + np.average(np.arange(span), weights=(steps / steps.sum()) ** 2)
            ramps.append(_Ramp(draw, float(middle), float(steps.sum())))
    return ramps


def _groups(ramps: list[_Ramp], radius: int, fewest: float) -> list[list[_Ramp]]:
    """Gather ramps about the densest positions in turn, with at most one from each draw."""
    groups = []
    while ramps:
        positions = np.array([ramp.position for ramp in ramps])
        centres = np.unique(np.floor(positions)) + 0.5
        density = [np.maximum(1 - np.abs(positions - c) / (radius + 1), 0).sum() for c in centres]
        distances = np.abs(positions - centres[np.argmax(density)])
        nearest: dict[int, _Ramp] = {}
        for index in np.argsort(distances, kind="stable")[: np.sum(distances <= radius)]:
            nearest.setdefault(ramps[index].draw, ramps[index])
        if len(nearest) >= fewest:
            groups.append(list(nearest.values()))
        ramps = [ramp for ramp in ramps if nearest.get(ramp.draw) is not ramp]
    return groups
