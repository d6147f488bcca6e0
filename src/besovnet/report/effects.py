"""Plots of each column's importance and partial dependence."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from besovnet.diagnostics.importance import importance, whole
from besovnet.diagnostics.summary import important_columns
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.partial_dependence import dependence_curves, local_curves, relatedness
from besovnet.questions.related import group_names
from besovnet.questions.response import interval_table
from besovnet.report import marks
from besovnet.report.panel import Panel, in_percent, label, name_rows, scale_x, shorten
from besovnet.report.style import BLUE, GRID, INK, MID_BLUE
from besovnet.report.subject import MOST_CLASSES, bulk, class_views, mean_name
from besovnet.wording import percent, plain, written

_MOST_BARS, _MOST_EFFECTS = 15, 8
_DRAWS, _EFFORT = 240, 0.2  # A page has many curves, and needs each to three digits at most.
_POINTS, _MOST_CATEGORIES = 16, 12
_RELATED = 0.6  # Above this R² on the other columns, a column gets its accumulated local effect.
_CYCLES = {  # each cycle's title, its attribute in pandas, and the format of its ticks
    "year": ("time of year", "month", "%b"),
    "week": ("day of the week", "day_of_week", "%a"),
    "day": ("time of day", "hour", "%H:00"),
}
_MOST_TICKS = 7


class Grid(NamedTuple):
    """Values of one column, or of one of a date's cycles."""

    axis: Axis
    title: str
    x: np.ndarray  # floats, datetime64 or labels, or positions within a cycle
    names: list[str]  # the same values as text
    group: list[int]  # the encoded inputs that a value sets
    settings: np.ndarray  # (values, len(group))
    caption: str = ""
    is_local: bool = False  # whether its curve is an accumulated local effect
    is_cycle: bool = False


def leading_columns(fit: Fit) -> list[str]:
    return list(important_columns(fit))[:_MOST_EFFECTS]


def importance_panel(fit: Fit) -> Panel:
    groups, names = importance(fit).drop_duplicates("group"), group_names(fit)
    shown = groups.head(_MOST_BARS)

    def draw(axes: Axes) -> None:
        sizes, colours = shown["group_importance"], np.where(shown["needed"], BLUE, MID_BLUE)
        axes.barh(np.arange(len(shown)), sizes, 0.62, color=colours)
        name_rows(axes, [names[name] for name in shown.index])
        axes.set_xlim(0, max(1.03 * sizes.max(), 0.02))
        in_percent(axes.xaxis)
        label(axes, f"Share of {whole(fit)}")

    caption = "The columns' shares add up to what the fit explains of held-out rows."
    if not shown["needed"].all():
        caption += " A pale bar is a column that those rows do not clearly need."
    if any(names[name] != name for name in shown.index):
        caption += " Columns that are joined by + stand in for each other, and count together."
    title = "Importance" if len(shown) == len(groups) else f"The top {len(shown)} of {len(groups)}"
    return Panel(title, caption, draw, wide=True, height=max(2.2, 0.9 + 0.26 * len(shown)))


def effect_panels(fit: Fit, columns: Sequence[str | int]) -> list[Panel]:
    """Plot each column's effect, and that of each cycle of a date, all on one scale."""
    views, found = class_views(fit.usual), []
    for column in columns:
        axis = Axis.of(fit, column)
        for grid in [_grid(fit, axis), *(_cycle(fit, axis, name) for name in axis.cycles)]:
            rows = {name: Evaluator.of(view, _DRAWS) for name, view in views.items()}
            found.append((grid, {name: _curve(fit, each, grid) for name, each in rows.items()}))
    limits = _limits(fit, [table for _, curves in found for table in curves.values()])
    return [_panel(fit, grid, curves, limits, mean_name(fit)) for grid, curves in found]


def joint_panel(fit: Fit, columns: Sequence[str], y_name: str) -> Panel:
    """Plot curves along the column that has more values, at a few values of the other column."""
    grids = [_grid(fit, Axis.of(fit, column)) for column in columns]
    second, first = sorted(grids, key=lambda grid: len(grid.x))
    rows, curves = Evaluator.of(fit, _DRAWS), {}
    if second.axis.kind == "category":
        values = _levels_by_size(fit, second.axis)[:3]
    else:
        values = np.unique(np.quantile(second.x, [0.1, 0.5, 0.9], method="nearest"))
    for value, setting in zip(values, second.axis.encode(values), strict=True):
        inputs = rows.inputs.copy()
        inputs[:, second.group] = setting
        name = f"{shorten(second.axis.name, 20)}: {shorten(written(value), 20)}"
        curves[name] = _curve(fit, replace(rows, inputs=inputs), first)
    first = first._replace(title=f"{first.title} and {second.title}")
    return _panel(fit, first, curves, _limits(fit, list(curves.values())), y_name)


def _curve(fit: Fit, rows: Evaluator, grid: Grid) -> pd.DataFrame:
    """Tabulate the partial dependence or the accumulated local effect, with its 95% band."""
    if grid.is_local:
        draws, _ = local_curves(rows, grid.axis, grid.x)
    else:
        effort = _EFFORT / min(len(fit.draws.outputs), MOST_CLASSES)
        draws, _ = dependence_curves(rows, grid.group, grid.settings, effort)
    return fit.posterior.center + fit.posterior.scale * interval_table(draws, 0.95)


def _limits(fit: Fit, tables: list[pd.DataFrame]) -> tuple[float, float]:
    """Return one range that holds every band, so that a small effect looks small."""
    values = np.concatenate(tables)
    low, high, least = values.min(), values.max(), fit.outcome.wording.slight * fit.posterior.scale
    margin = max(0.06 * (high - low), least, 1e-9 * abs(high), 1e-300)
    return low - margin, high + margin


def _grid(fit: Fit, axis: Axis) -> Grid:
    if axis.kind == "category":
        x, is_local, caption = axis.grid(0), False, ""
        if len(x) > _MOST_CATEGORIES:
            caption = f"The {_MOST_CATEGORIES} most common of {len(x):,} categories."
            x = x[pd.Series(x).isin(_levels_by_size(fit, axis)[:_MOST_CATEGORIES])]
    else:
        x, caption = _usual_values(axis)
        is_local = len(x) > 2 and axis.name != fit.treatment and relatedness(fit, axis) > _RELATED
    if is_local:
        caption += " The other columns largely predict it, so this is its accumulated local effect."
    title = plain(axis.name) + ": trend" * bool(axis.cycles)
    names = [written(value, beside=x[-1]) for value in x]
    return Grid(axis, title, x, names, axis.group, axis.encode(x), caption, is_local)


def _levels_by_size(fit: Fit, axis: Axis) -> np.ndarray:
    labels = pd.Series(fit.encoder.decode(fit.observations.inputs, axis.name))
    return labels[labels.isin(axis.grid(0))].value_counts().index.to_numpy()


def _usual_values(axis: Axis) -> tuple[np.ndarray, str]:
    """Return the values of a number or a date to plot at, and a note on those left out."""
    numbers, note = axis.to_numbers(axis.training[~pd.isna(axis.training)]), ""
    is_few = len(np.unique(numbers)) <= _MOST_CATEGORIES
    low, high = (numbers.min(), numbers.max()) if is_few else bulk(numbers)
    inside = numbers[(low <= numbers) & (numbers <= high)]
    if len(x := np.unique(inside)) > 2 * _POINTS:  # Take quantiles, and fill the gaps evenly.
        dense = np.quantile(inside, np.linspace(0, 1, _POINTS), method="nearest")
        x = np.union1d(dense, x[np.searchsorted(x, np.linspace(low, high, 2 * _POINTS - 1)[1::2])])
    if beyond := 1 - len(inside) / len(numbers):
        note = f"The most extreme values, {percent(beyond)} of them, are not shown."
    if missing := 1 - len(numbers) / len(axis.training):
        note += f" It is missing in {percent(missing)} of the rows."
    return axis.from_numbers(x), note


def _cycle(fit: Fit, axis: Axis, name: str) -> Grid:
    """Use only observed times, since the cycle is unknown at others, such as missing weekends."""
    (title, part, form), places = _CYCLES[name], axis.cycle_positions(name)
    seen = pd.DatetimeIndex(axis.training).dropna()
    x, firsts = np.unique(getattr(seen, part), return_index=True)
    group = [fit.encoder.groups[axis.name][place] for place in places]
    settings = fit.encoder.encode(axis.name, seen[firsts])[:, places]
    names, title = list(seen[firsts].strftime(form)), f"{plain(axis.name)}: {title}"
    return Grid(axis, title, x, names, group, settings, is_cycle=True)


def _panel(
    fit: Fit, grid: Grid, curves: dict[str, pd.DataFrame], limits: tuple[float, float], y_name: str
) -> Panel:
    is_category = grid.axis.kind == "category"

    def draw(axes: Axes) -> None:
        (_draw_categories if is_category else _draw_trend)(axes, grid, curves, y_name)
        (axes.set_xlim if is_category else axes.set_ylim)(*limits)
        if fit.outcome.wording.is_percentage:
            in_percent(axes.xaxis if is_category else axes.yaxis)

    height = max(1.8, 0.9 + len(grid.x) * (0.12 + 0.06 * len(curves))) if is_category else 2.7
    return Panel(grid.title, grid.caption, draw, height=height + 0.4 * (len(curves) > 1))


def _draw_trend(axes: Axes, grid: Grid, curves: dict[str, pd.DataFrame], y_name: str) -> None:
    marks.bands(axes, grid.x, curves)
    axes.grid(axis="y", color=GRID)
    label(axes, "" if grid.is_cycle else grid.axis.name, y_name)
    if grid.is_cycle:
        step = math.ceil(len(grid.x) / _MOST_TICKS)
        axes.set_xticks(grid.x[::step], grid.names[::step])
        return
    values = grid.axis.training
    values = values[(grid.x[0] <= values) & (values <= grid.x[-1])]
    rug: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "alpha": 0.25, "lw": 0.7}
    axes.vlines(np.unique(values[some_rows(len(values), 300)]), 0, 0.03, color=INK, **rug)
    if values.dtype.kind == "f" and np.all(values == values.round()):
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    scale_x(axes, values)


def _draw_categories(axes: Axes, grid: Grid, curves: dict[str, pd.DataFrame], y_name: str) -> None:
    order = np.arange(len(grid.x))
    if len(grid.group) > 1:  # Unordered categories are sorted by their effect.
        order = np.argsort(-list(curves.values())[-1]["mean"].to_numpy(), kind="stable")
    names = [grid.names[index] for index in order]
    marks.intervals(axes, names, {name: table.iloc[order] for name, table in curves.items()})
    label(axes, y_name)
