"""The curve of f along one or two columns: partial dependence, and accumulated local effects."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.posterior.subsets import evenly, some_rows
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.bands import Band
from besovnet.questions.evaluator import Evaluator

_BUDGET = 4e9  # The work that one curve may take, in network weights times rows.
_FEWEST_ROWS, _MOST_ROWS = 25, 500
_ROWS_FOR_HEIGHT = 3000  # The curve's height is averaged over more rows than its shape.
_LOCAL_STEPS, _NEAREST = 32, 5  # A bin with fewer rows than this borrows from its neighbours.
_SIDE_POINTS, _SIDE_POINTS_ALONE = 20, 60  # per side of a surface, with and without other columns


def partial_dependence(
    fit: Fit,
    column: str | int | Sequence[str | int] | None = None,
    values: Sequence[Any] | np.ndarray | None = None,
    level: float | None = 0.95,
    simultaneous: bool = False,
    local: bool = False,
) -> pd.DataFrame:
    if isinstance(column, tuple | list):
        if local:
            raise InputError("Accumulated local effects are for one column. Leave out local.")
        points, group, settings = _surface(fit, column, values)
    else:
        axis = Axis.of(fit, column)  # type: ignore[arg-type]
        grid = axis.grid(axis.points // 4) if values is None else axis.checked(values)
        points, group, settings = pd.DataFrame({"value": grid}), axis.group, axis.encode(grid)
    if local:
        curves, rows = local_curves(Evaluator.of(fit), axis, np.asarray(grid))
    else:
        curves, rows = dependence_curves(Evaluator.of(fit), group, settings)
    table = response.interval_table(curves, level)
    if simultaneous and level is not None:
        band = Band(level, fit.draws.chains)
        table[["lower", "upper"]] = band.limits(band.measure(curves))
    points.columns = pd.Index([response.free_name(name, table) for name in points.columns])
    table = pd.concat([points, fit.posterior.center + fit.posterior.scale * table], axis=1)
    table.attrs["rows"] = rows
    return table


def dependence_curves(
    rows: Evaluator, group: Sequence[int], settings: np.ndarray, effort: float = 1.0
) -> tuple[np.ndarray, int]:
    """Return standardised draws of the curve, (draws, settings), and the number of rows averaged.

    `settings` is (settings, len(group)): the values that the column's encoded inputs take. With
    less `effort`, a large network is averaged over fewer rows.
    """
    if len(group) == rows.inputs.shape[1]:  # There is no other input to average over.
        return rows[:1].averages(group, settings), len(rows)
    affordable = effort * _BUDGET / rows.cost
    plenty = int(np.clip(affordable, _MOST_ROWS, _ROWS_FOR_HEIGHT))
    few = int(np.clip(affordable / len(settings), _FEWEST_ROWS, plenty))
    (rows, _), middle = rows.sample(plenty), len(settings) // 2
    at_middle = rows.at(group, settings[middle])
    height, link = at_middle @ rows.shares, rows.outcome.link
    if few < len(rows):  # A few rows, from low predictions to high ones, give the curve's shape.
        order = np.argsort(at_middle.mean(axis=0), kind="stable")
        rows = rows.over(rows.inputs[order[evenly(rows.counts[order], few)]])
    curves = rows.averages(group, settings)
    shift = link(height) - link(curves[:, middle])
    return link.shifted(curves, shift[:, None]), len(rows)


def local_curves(rows: Evaluator, axis: Axis, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Like `dependence_curves`, for accumulated local effects (Apley and Zhu, 2020).

    Between two neighbouring values the curve rises by the average rise of the rows that lie there,
    so no row is moved far. Its average over the rows is their average prediction.
    """
    axis.ordered("an accumulated local effect", "partial_dependence() without local")
    if pd.isna(values).any():
        raise InputError("An accumulated local effect has no value where the column is missing.")
    present = np.flatnonzero(~pd.isna(axis.training))
    rows, chosen = rows[present].sample(_ROWS_FOR_HEIGHT)
    x, asked = axis.to_numbers(axis.training[present[chosen]]), axis.to_numbers(values)
    cuts = np.quantile(x, np.linspace(0, 1, _LOCAL_STEPS + 1), method="nearest")
    cuts = np.unique([*cuts, asked.min(), asked.max()])
    settings, order = axis.encode(axis.from_numbers(cuts)), np.argsort(x, kind="stable")
    curve = np.zeros((rows.draws, len(cuts)))
    for step, (low, high) in enumerate(pairwise(cuts)):
        first = np.searchsorted(x[order], low, "left")
        last = np.searchsorted(x[order], high, "right")
        spare = max(_NEAREST - (last - first), 0)
        near, _ = rows[order[max(first - spare, 0) : last + spare]].sample(_MOST_ROWS)
        ends = near.averages(axis.group, settings[step : step + 2])
        curve[:, step + 1] = curve[:, step] + ends[:, 1] - ends[:, 0]

    def at(points: np.ndarray) -> np.ndarray:
        return np.array([np.interp(points, cuts, each) for each in curve])

    return at(asked) + ((rows.at() - at(x)) @ rows.shares)[:, None], len(rows)


def relatedness(fit: Fit, axis: Axis) -> float:
    """Return the leave-one-out R² of a ridge regression of this column on the other columns."""
    inputs = fit.observations.inputs[some_rows(len(fit.observations), _ROWS_FOR_HEIGHT)]
    others = np.delete(inputs, fit.encoder.groups[axis.name], axis=1)
    own = inputs[:, axis.group[0]]
    if not others.size or not np.ptp(own):
        return 0.0
    return float(1 + RidgeCV(np.geomspace(1e-3, 1e3, 7)).fit(others, own).best_score_ / own.var())


def _surface(
    fit: Fit, columns: Sequence[Any], values: Any
) -> tuple[pd.DataFrame, list[int], np.ndarray]:
    """Return the grid of two columns' values, the positions of their inputs, and its encoding."""
    axes = [Axis.of(fit, column) for column in columns]
    if len(axes) != 2 or axes[0].name == axes[1].name:
        raise InputError("Give one column by its name, or two different columns as a pair.")
    values = (None, None) if values is None else values
    if not isinstance(values, tuple | list | np.ndarray) or len(values) != 2:
        raise InputError("For two columns, values must be a pair: a list, or None, for each.")
    group = axes[0].group + axes[1].group
    size = _SIDE_POINTS_ALONE if len(group) == fit.encoder.inputs else _SIDE_POINTS
    grids = [
        pd.Series(axis.grid(size) if each is None else axis.checked(each), name=axis.name)
        for axis, each in zip(axes, values, strict=True)
    ]
    points = pd.merge(*grids, how="cross")
    return points, group, np.hstack([axis.encode(points[axis.name]) for axis in axes])
