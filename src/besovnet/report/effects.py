"""Plots of the fitted function: each column's importance and effect, and a lone column's curve."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.importance import importance, whole
from besovnet.diagnostics.summary import found_changes, important_columns
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions import related, response
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.partial_dependence import dependence_curves, local_curves, relatedness
from besovnet.report import marks
from besovnet.report.panel import Panel, dots, in_percent, label, name_rows, scale_x, shorten
from besovnet.report.style import BLUE, GRID, INK, MID_BLUE, MUTED, ORANGE, PALE_BLUE, PALETTE
from besovnet.wording import percent, plain, written

_MOST_BARS, _MOST_EFFECTS = 15, 8
_DRAWS, _EFFORT = 240, 0.2  # A page has many curves, and needs each to three digits at most.
_POINTS, _MOST_CATEGORIES, _MOST_TICKS = 16, 12, 7
_RELATED = 0.6  # Above this R² on the other columns, a column gets its accumulated local effect.
_CYCLES = {  # each cycle's title, its attribute in pandas, and the format of its ticks
    "year": ("time of year", "month", "%b"),
    "week": ("day of the week", "day_of_week", "%a"),
    "day": ("time of day", "hour", "%H:00"),
}
_LOOKS = {"jump": ("Jump", ORANGE, "--"), "slope": ("Change of slope", MUTED, ":")}
_MOST_NAMED = 3  # A legend gives the probabilities of up to this many changes.
_MOST_BINS, _ROWS_PER_BIN = 20, 15  # of the points that stand for classes or censored times
MOST_CLASSES = 6  # in one plot
_WORTH_CUTTING = 1.25  # Tails are cut only if they widen the range by more than this factor.
Curves = dict[str, pd.DataFrame]  # by name, each with its mean and the ends of its band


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
    groups, names = importance(fit).drop_duplicates("group"), related.group_names(fit)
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
    return fit.posterior.center + fit.posterior.scale * response.interval_table(draws, 0.95)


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


def _panel(fit: Fit, grid: Grid, curves: Curves, limits: tuple[float, float], y_name: str) -> Panel:
    is_category = grid.axis.kind == "category"

    def draw(axes: Axes) -> None:
        (_draw_categories if is_category else _draw_trend)(axes, grid, curves, y_name)
        (axes.set_xlim if is_category else axes.set_ylim)(*limits)
        if fit.outcome.wording.is_percentage:
            in_percent(axes.xaxis if is_category else axes.yaxis)

    height = max(1.8, 0.9 + len(grid.x) * (0.12 + 0.06 * len(curves))) if is_category else 2.7
    return Panel(grid.title, grid.caption, draw, height=height + 0.4 * (len(curves) > 1))


def _draw_trend(axes: Axes, grid: Grid, curves: Curves, y_name: str) -> None:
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


def _draw_categories(axes: Axes, grid: Grid, curves: Curves, y_name: str) -> None:
    order = np.arange(len(grid.x))
    if len(grid.group) > 1:  # Unordered categories are sorted by their effect.
        order = np.argsort(-list(curves.values())[-1]["mean"].to_numpy(), kind="stable")
    names = [grid.names[index] for index in order]
    marks.intervals(axes, names, {name: table.iloc[order] for name, table in curves.items()})
    label(axes, y_name)


def curve_panels(fit: Fit) -> list[Panel]:
    """Plot the fit against its only column, if it has just one and that is a number or a date."""
    if (axis := only_axis(fit)) is None:
        return []
    x, rows = axis.observed(1000), diagnosis(fit).rows.index.to_numpy()
    if not axis.cycles:  # A cycle is known only at the observed times, such as on weekdays.
        x = np.union1d(x, fit.encoder.grid(axis.name, 400))
    inputs, rows = fit.encoder.encode(axis.name, x), rows[~pd.isna(axis.training[rows])]
    at, data, curves, observed = axis.training[rows], fit.observations[rows], {}, []
    for name, view in class_views(fit).items():
        curves[name] = response.interval_table(view.posterior.function(inputs), 0.95)
        observed.append(fit.outcome.scoring.observed(data, view.posterior.focus))
    caption, predictive = "The band is a pointwise 95% interval for the mean.", None
    if fit.outcome.scoring.form != "values":  # One row's class or censored time shows little.
        shares = _neighbourhoods(axis.to_numbers(at), data.weights)
        at, observed = axis.from_numbers(shares @ axis.to_numbers(at)), list(observed @ shares.T)
        caption += " Each point is an estimate from some neighbouring rows alone."
    elif data.has_sizes:  # Such rows differ in their spread, so they share no predictive band.
        caption += f" Each point is a row's y over its {fit.outcome.reader.size}."
    else:
        predictive = fit.posterior.quantiles(inputs, (0.025, 0.975)).T
        caption = "The darker band is a pointwise 95% interval for the mean."
        if np.any(fit.outcome.weights.precisions(data) != 1):
            caption += " The paler one is for a new row of average weight."
    if changes := found_changes(fit):
        caption += " The shading around a change is the 95% interval of its place."
    if pd.isna(axis.training).any():
        caption += f" Rows with no {plain(axis.name)} are not drawn."
    if fit.set_aside.any():
        caption += " Outliers are not drawn, and the curve is for the other rows."

    def draw(axes: Axes) -> None:
        if predictive is not None:
            axes.fill_between(x, *predictive, color=PALE_BLUE, label="95% prediction interval")
        marks.bands(axes, x, curves)
        for y, colour in zip(observed, PALETTE if len(curves) > 1 else [INK], strict=False):
            dots(axes, at, y, color=colour)
        mark_changes(axes, changes)
        axes.margins(x=0.01)
        scale_x(axes, axis.training[rows])
        label(axes, axis.name, mean_name(fit))
        if fit.outcome.wording.is_percentage:
            in_percent(axes.yaxis)

    title = f"{plain(fit.target)} against {plain(axis.name)}"
    return [Panel(title, caption, draw, wide=True, height=4.0)]


def mark_changes(axes: Axes, changes: list[dict[Any, Any]]) -> None:
    """Draw a line at each change, in the interval of its place. A less probable one is paler."""
    for change in changes:
        name, colour, style = _LOOKS[change["kind"]]
        if len(changes) <= _MOST_NAMED:
            name += f" (probability {percent(min(change['probability'], 0.999))})"
        elif name in axes.get_legend_handles_labels()[1]:
            name = ""
        axes.axvspan(change["lower"], change["upper"], color=colour, alpha=0.1, lw=0)
        strength = 0.15 + 0.85 * change["probability"]
        axes.axvline(change["location"], color=colour, alpha=strength, ls=style, label=name)


def _neighbourhoods(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cut the rows into quantile bins of x. Return each row's share of each bin, (bins, rows)."""
    count = np.clip(len(x) // _ROWS_PER_BIN, 1, _MOST_BINS)
    bins = (stats.rankdata(x) - 1) * count // len(x)
    members = (bins == np.unique(bins)[:, None]) * weights
    return members / members.sum(axis=1, keepdims=True)


def classes_shown(fit: Fit, most: int = MOST_CLASSES) -> np.ndarray:
    """Return the positions of the most common classes. Of two, the second tells all."""
    if not fit.outcome.responses:
        return np.array([1])
    sizes = np.bincount(fit.data.y.astype(int), fit.data.weights)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def class_views(fit: Fit) -> dict[str, Fit]:
    """Map each plotted curve's name to a fit whose mean response is that curve."""
    if not fit.outcome.responses:
        return {"Fit": fit}
    labels = fit.outcome.labels[classes_shown(fit)].tolist()
    return {plain(str(label)): response.focused(fit, label) for label in labels}


def mean_name(fit: Fit) -> str:
    """Return the axis label for the curves of `class_views`."""
    return "Probability" if fit.outcome.responses else response.response_name(fit)


def only_axis(fit: Fit) -> Axis | None:
    """Return the model's column, if it has only one, which is a number or a date and varies."""
    axis = Axis.of(fit, fit.encoder.columns[0])
    is_alone = len(fit.encoder.columns) == 1
    return axis if is_alone and axis.kind != "category" and len(axis.observed(2)) == 2 else None


def bulk(values: np.ndarray, reach: float = 0.5) -> tuple[Any, Any]:
    """Return the least and the greatest of the values, leaving out those far out in a tail.

    A value is far out if it passes the 5% or 95% quantile by over `reach` times their distance.
    """
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    if low == high and (others := values[values != low]).size:  # Nearly all are equal, often 0.
        least, greatest = bulk(others, reach)
        return min(low, least), max(high, greatest)
    reach *= high - low
    near = values[(low - reach <= values) & (values <= high + reach)]
    shown = near if np.ptp(values) > _WORTH_CUTTING * np.ptp(near) else values
    return shown.min(), shown.max()
