"""How steeply the mean response rises along a column.

A ReLU network's derivative at a point may be that of a ramp which ends before the next row, or it
may miss such a ramp altogether. So a slope here is a finite difference across a short window. Where
the curve is smooth enough, it is the slope of a cubic that is fitted over a wider window.

The average slope is an average of small contrasts, and is corrected for shrinkage as they are.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.contrasts import correction_of
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.partial_dependence import dependence_curves
from besovnet.tables.wording import quote

# How far the short window and the wider ones reach to each side, as shares of the encoded range.
_REACH, _WIDER = 0.025, (0.075, 0.15, 0.3)
_KNOTS, _FEWEST_KNOTS = 100, 8  # A cubic needs twice as many points as coefficients to smooth.
_POINTS = 50
_MOST_ROWS = 5000
# Two encoded values that lie on no grid, so that they are never taken for a pair of arms.
_CONTRASTED = np.array([-1, 1]) / np.pi

# From the column's encoded values at some rows, to what each draw's link gains: (draws, rows).
Shift = Callable[[np.ndarray], np.ndarray]


def slope(
    fit: Fit,
    column: str | int | None = None,
    values: Sequence[Any] | np.ndarray | None = None,
    along: bool = False,
    level: float | None = 0.95,
    scale: str = "response",
    corrected: bool = True,
    per_log: bool = False,
) -> pd.DataFrame:
    """With `per_log`, the slope is taken along the log of the column."""
    on_link = response.is_link(fit, scale)
    axis = Axis.of(fit, column).ordered("a slope", "contrast()")
    if len(axis.observed(2)) < 2:
        raise InputError(f"Column {quote(axis.name)} has only one value, so it has no slope.")
    if per_log and not (axis.kind == "number" and axis.observed(2)[0] > 0):
        raise InputError(f"An elasticity needs positive numbers, which {quote(axis.name)} is not.")
    if not along and values is None:
        asked = response.for_ratios(fit) if on_link else fit
        shift = _correction(asked, axis) if corrected else None
        table = response.signed_table(_average(asked, axis, shift, on_link, per_log), level)
        table.attrs["corrected"] = shift is not None
        return table.set_axis(pd.Index([axis.name], name="column"))
    fit = response.on_scale(fit, scale)
    grid = axis.grid(_POINTS) if values is None else axis.checked(values).to_numpy()
    if pd.isna(grid).any():
        raise InputError(f"There is no slope where {quote(axis.name)} is missing.")
    draws = _along(fit, axis, grid) * (grid if per_log else 1)
    table = response.signed_table(fit.posterior.scale * draws, level)
    table.insert(0, "value", grid)
    return table


def _correction(fit: Fit, axis: Axis) -> Shift | None:
    """The correction of a contrast between two values, continued along the line through them."""
    if len(values := axis.observed(3)) > 2:  # Otherwise the slope is the contrast of the two arms.
        values = axis.from_numbers(axis.unscaled(_CONTRASTED))
    settings = axis.encode(values)
    correction, (a, b) = correction_of(fit, axis, settings)[0], settings[:, 0]
    if correction is None:
        return None
    first, second = correction.shifts()[..., None]
    return lambda inputs: first + (second - first) * (inputs[:, 0] - a) / (b - a)


def _average(fit: Fit, axis: Axis, shift: Shift | None, on_link: bool, per_log: bool) -> np.ndarray:
    """Return the average slope over the training rows, each at its own value: (draws, 1)."""
    present, link = np.flatnonzero(~pd.isna(axis.training)), fit.outcome.link
    rows, chosen = Evaluator.of(fit)[present].sample(_MOST_ROWS)
    below, above, width = _windows(axis, axis.training[present[chosen]])
    total, shares = np.zeros(rows.draws), rows.shares / width
    shares *= axis.training[present[chosen]] if per_log else 1
    for part, means in rows.in_blocks(axis.group, below, above):
        if shift is not None:
            means = link.shifted(means, np.array([shift(below[part]), shift(above[part])]))
        low, high = link.of_effects(means) if on_link else fit.posterior.scale * means
        total += (high - low) @ shares[part]
    return total[:, None]


def _along(fit: Fit, axis: Axis, values: np.ndarray) -> np.ndarray:
    """Return the slope of the partial dependence at each value, (draws, values).

    A short window holds few rows, so its interval reflects the prior, and depends on which models
    the seed put into the stack. The window is therefore widened step by step, for as long as each
    step moves the slope by less than its posterior sd.
    """
    below, above, width = _windows(axis, values)
    knots = axis.grid(_KNOTS)
    settings = np.vstack([below, above, axis.encode(knots)])
    curves, _ = dependence_curves(Evaluator.of(fit), axis.group, settings)
    low, high, at_knots = np.split(curves, [len(values), 2 * len(values)], axis=1)
    slopes, is_widening = (high - low) / width, np.ones(len(values), bool)
    for reach in _WIDER:
        weights = _cubic_slopes(axis, knots, values, reach)
        wider, is_fitted = at_knots @ weights.T, weights.any(axis=1)
        is_widening &= ~is_fitted | (np.abs(np.median(wider - slopes, axis=0)) < wider.std(axis=0))
        slopes = np.where(is_widening & is_fitted, wider, slopes)
    return slopes


def _cubic_slopes(axis: Axis, knots: np.ndarray, values: np.ndarray, reach: float) -> np.ndarray:
    """Return the weights, (values, knots), that give the slope of a local cubic at each value.

    A cubic is not biased by curvature, even at an end of the range. A row of weights is 0 if its
    value is outside the data, or has too few knots in its window.
    """
    x, weights = axis.to_numbers(knots), np.zeros((len(values), len(knots)))
    is_near = np.abs(axis.encode(knots)[:, 0] - axis.encode(values)[:, :1]) <= 2 * reach
    for row, near, value in zip(weights, is_near, axis.to_numbers(values), strict=True):
        if near.sum() >= _FEWEST_KNOTS and x[0] <= value <= x[-1]:
            span = np.ptp(x[near])
            powers = np.vander((x[near] - value) / span, 4, increasing=True)
            row[near] = np.linalg.pinv(powers)[1] * axis.slope_step / span
    return weights


def _windows(axis: Axis, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the encoded ends of a window around each value, and its width in slope steps.

    A window reaches at least to the neighbouring training values, and stays within the data
    where its value does.
    """
    x, seen = axis.to_numbers(values), axis.to_numbers(axis.observed(len(axis.training)))
    scaled = axis.encode(values)[:, 0]
    low, high = (axis.unscaled(scaled + side * 2 * _REACH) for side in (-1, 1))
    before = seen[np.maximum(np.searchsorted(seen, x, "left") - 1, 0)]
    after = seen[np.minimum(np.searchsorted(seen, x, "right"), len(seen) - 1)]
    inside = (seen[0] <= x) & (x <= seen[-1])
    low = np.where(inside, np.clip(low, seen[0], before), low)
    high = np.where(inside, np.clip(high, after, seen[-1]), high)
    below, above = (axis.encode(axis.from_numbers(end)) for end in (low, high))
    return below, above, (high - low) / axis.slope_step
