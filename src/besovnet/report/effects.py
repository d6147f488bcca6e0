"""What each column does: the draws of its partial dependence, as a figure and as a plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.questions.axes import Axis
from besovnet.questions.effects import dependence_curves, local_curves, relatedness
from besovnet.questions.evaluator import Evaluator
from besovnet.report.panel import (
    BLUE,
    CHAINS,
    INK,
    LITERAL,
    RULE,
    Panel,
    in_percent,
    label,
    legend,
    scale_x,
    shorten,
)
from besovnet.report.scales import CENTRAL, bulk
from besovnet.report.subject import MOST_CLASSES, class_views, mean_name
from besovnet.wording import percent, plain, written

_DRAWS, _EFFORT = 240, 0.2  # a page has many curves, and needs each to three digits at most
_POINTS, _MOST_CATEGORIES, _SECOND_VALUES = 16, 12, 3
_COMMON = 0.02  # a rarer category's effect is drawn, but it is not the column's finding
_TURNS = 1.25  # a curve's range over its rise from end to end, where the ends would mislead
_RELATED = 0.6  # the share of a column that the others explain, from which its curve is local
_LOCAL = "The other columns largely predict this one, so this is its accumulated local effect. "
_ENDS = (0.025, 0.975)
_CYCLES = {  # a title, the part of a time that places it in the cycle, and how that is written
    "year": ("time of year", "month", "%b"),
    "week": ("day of the week", "day_of_week", "%a"),
    "day": ("time of day", "hour", "%H:00"),
}
_MOST_TICKS = 7


class Grid(NamedTuple):
    """Values of one column, or of one of a date's cycles."""

    axis: Axis
    title: str
    x: np.ndarray  # floats, datetime64 or labels; of a cycle, positions
    names: list[str]  # the same, for people
    typical: np.ndarray  # a mask of the values that the data have plenty of
    group: list[int]  # the inputs that it sets
    settings: np.ndarray  # (values, len(group))
    caption: str = ""
    is_cycle: bool = False


class Difference(NamedTuple):
    """The difference in the mean response between two values of a column."""

    curve: str
    start: str
    end: str
    size: float
    lower: float
    upper: float
    turns: bool  # the curve rises and falls, and these are its lowest and highest points


class Effect(NamedTuple):
    grid: Grid
    curves: dict[str, np.ndarray]  # each (draws, values), in y's units: one, or one for each class

    def change(self) -> Difference:
        """From end to end of the typical values, or else between the extremes.

        Of several curves, it is that of the one which changes most.
        """
        typical = np.flatnonzero(self.grid.typical)
        means = {name: draws.mean(axis=0)[typical] for name, draws in self.curves.items()}
        name = max(means, key=lambda name: np.ptp(means[name]))
        mean, is_line = means[name], self.grid.axis.kind != "category" and not self.grid.is_cycle
        ends, turns = [mean.argmin(), mean.argmax()], False
        if is_line:
            turns = bool(np.ptp(mean) > _TURNS * abs(mean[-1] - mean[0]))
            ends = sorted(ends) if turns else [0, -1]
        start, end = typical[ends]
        draws = self.curves[name][:, end] - self.curves[name][:, start]
        lower, upper = np.quantile(draws, _ENDS)
        names = self.grid.names
        return Difference(name, names[start], names[end], draws.mean(), lower, upper, turns)


def effects(fit: Fit, columns: Sequence[str | int]) -> list[Effect]:
    """One for each column, and one for each of a date's cycles."""
    views, found = class_views(fit), []
    for column in columns:
        axis = Axis.of(fit, column)
        for grid in [_grid(fit, axis), *(_cycle(fit, axis, name) for name in axis.cycles)]:
            is_line = axis.kind != "category" and not grid.is_cycle and len(grid.x) > 2
            if is_line and axis.name != fit.treatment and relatedness(fit, axis) > _RELATED:
                grid = grid._replace(caption=_LOCAL + grid.caption)
                curves = {name: _local(view, grid) for name, view in views.items()}
            else:
                curves = {
                    name: _curves(view, grid.group, grid.settings) for name, view in views.items()
                }
            found.append(Effect(grid, curves))
    return found


def joint_effect(fit: Fit, columns: Sequence[str]) -> Effect:
    """Along the column with more values, with a curve for each of a few values of the other."""
    grids = [_grid(fit, Axis.of(fit, column)) for column in columns]
    second, first = sorted(grids, key=lambda grid: len(grid.x))
    typical = np.flatnonzero(second.typical)
    chosen = np.unique(
        typical[np.linspace(0, len(typical) - 1, _SECOND_VALUES).round().astype(int)]
    )
    curves = {}
    for index in chosen:
        held = np.tile(second.settings[index], (len(first.x), 1))
        name = f"{shorten(second.axis.name, 20)}: {shorten(second.names[index], 20)}"
        curves[name] = _curves(fit, first.group + second.group, np.hstack([first.settings, held]))
    return Effect(first._replace(title=f"{first.title} and {second.title}"), curves)


def effect_panels(fit: Fit, found: Sequence[Effect], y_name: str = "") -> list[Panel]:
    """All on one scale of y, so that a small effect looks small."""
    reached = [
        part
        for effect in found
        for draws in effect.curves.values()
        for part in (draws.mean(axis=0), *np.quantile(draws[:, effect.grid.typical], _ENDS, axis=0))
    ]
    low, high = min(map(np.min, reached)), max(map(np.max, reached))
    margin = max(0.06 * (high - low), 1e-9 * abs(high), 1e-300)
    margin = max(margin, fit.outcome.wording.slight * fit.posterior.scale)
    limits = low - margin, high + margin
    return [_panel(fit, effect, limits, y_name or mean_name(fit)) for effect in found]


def draw_curves(axes: Axes, x: np.ndarray, curves: dict[str, np.ndarray]) -> None:
    """Each mean with its 95% band."""
    for index, (name, draws) in enumerate(curves.items()):
        colour = CHAINS[index] if len(curves) > 1 else BLUE
        axes.fill_between(x, *np.quantile(draws, _ENDS, axis=0), color=colour, alpha=0.22, lw=0)
        marker = "o" if len(x) <= 12 else ""
        axes.plot(x, draws.mean(axis=0), color=colour, lw=1.8, marker=marker, ms=3.5, label=name)


def _curves(fit: Fit, group: list[int], settings: np.ndarray) -> np.ndarray:
    effort = _EFFORT / min(len(fit.draws.outputs), MOST_CLASSES)
    curves, _ = dependence_curves(Evaluator.of(fit, _DRAWS), group, settings, effort)
    return fit.posterior.center + fit.posterior.scale * curves


def _local(fit: Fit, grid: Grid) -> np.ndarray:
    curves, _ = local_curves(Evaluator.of(fit, _DRAWS), grid.axis, grid.x)
    return fit.posterior.center + fit.posterior.scale * curves


def _grid(fit: Fit, axis: Axis) -> Grid:
    title, caption = plain(axis.name) + ": trend" * bool(axis.cycles), ""
    if axis.kind == "category":
        x = axis.grid(0)
        labels = pd.Series(fit.encoder.decode(fit.observations.inputs, axis.name))
        sizes = labels.value_counts(normalize=True).reindex(x, fill_value=0).to_numpy()
        places = np.argsort(np.argsort(-sizes, kind="stable"))
        typical, shown = (sizes >= _COMMON) | (places < 2), places < _MOST_CATEGORIES
        if not shown.all():
            caption = f"The {_MOST_CATEGORIES} most common of {len(x):,} categories."
        x, typical = x[shown], typical[shown]
    else:
        present = axis.training[~pd.isna(axis.training)]
        numbers = axis.to_numbers(present)
        low, high = bulk(numbers)
        inside = numbers[(low <= numbers) & (numbers <= high)]
        first, last = np.quantile(numbers, CENTRAL, method="nearest")
        x = np.unique(inside)
        if len(x) > 2 * _POINTS:  # where the rows are, and evenly through the gaps between them
            dense = np.quantile(inside, np.linspace(0, 1, _POINTS), method="nearest")
            even = x[np.searchsorted(x, np.linspace(low, high, 2 * _POINTS - 1)[1::2])]
            x = np.unique([*dense, *even, first, last])
        typical = ((first <= x) & (x <= last)) | (first == last)
        x = axis.from_numbers(x)
        if len(inside) < len(numbers):
            beyond = percent(1 - len(inside) / len(numbers))
            caption = f"The most extreme values, {beyond} of them, are not shown. "
        if len(present) < len(axis.training):
            caption += (
                f"It is missing in {percent(1 - len(present) / len(axis.training))} of the rows."
            )
    names = [written(value, beside=x[-1]) for value in x]
    return Grid(axis, title, x, names, typical, axis.group, axis.encode(x), caption)


def _cycle(fit: Fit, axis: Axis, name: str) -> Grid:
    """At times that were observed, since a cycle is not known at others, such as weekends."""
    (title, part, form), places = _CYCLES[name], axis.cycle_places(name)
    seen = pd.DatetimeIndex(axis.training).dropna()
    x, firsts = np.unique(getattr(seen, part), return_index=True)
    group = [fit.encoder.groups[axis.name][place] for place in places]
    settings = fit.encoder.encode(axis.name, seen[firsts])[:, places]
    names, title = list(seen[firsts].strftime(form)), f"{plain(axis.name)}: {title}"
    return Grid(axis, title, x, names, x >= 0, group, settings, is_cycle=True)


def _panel(fit: Fit, effect: Effect, limits: tuple[float, float], y_name: str) -> Panel:
    grid, several = effect.grid, len(effect.curves) > 1
    sideways = grid.axis.kind == "category"

    def draw(axes: Axes) -> None:
        (_categories if sideways else _trend)(axes, effect, y_name)
        (axes.set_xlim if sideways else axes.set_ylim)(*limits)
        axes.grid(axis="x" if sideways else "y", color=RULE)
        if fit.outcome.wording.is_percentage:
            in_percent(axes.xaxis if sideways else axes.yaxis)
        if several:
            legend(axes, ncols=2 if max(map(len, effect.curves)) > 12 else 3)

    bars = sideways * len(grid.x) * (0.12 + 0.06 * len(effect.curves))
    return Panel(
        grid.title, grid.caption, draw, height=max(2.7 - 0.9 * sideways, 0.9 + bars) + 0.4 * several
    )


def _trend(axes: Axes, effect: Effect, y_name: str) -> None:
    grid, axis = effect.grid, effect.grid.axis
    draw_curves(axes, grid.x, effect.curves)
    if grid.is_cycle:
        step = -(-len(grid.x) // _MOST_TICKS)
        axes.set_xticks(grid.x[::step], grid.names[::step])
        label(axes, "", y_name)
        return
    shown = axis.training[(grid.x[0] <= axis.training) & (axis.training <= grid.x[-1])]
    look: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "alpha": 0.25, "lw": 0.7}
    axes.vlines(np.unique(shown[some_rows(len(shown), 300)]), 0, 0.03, color=INK, **look)
    if shown.dtype.kind == "f" and np.all(shown == shown.round()):
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    scale_x(axes, shown)
    label(axes, axis.name, y_name)


def _categories(axes: Axes, effect: Effect, y_name: str) -> None:
    grid, curves = effect
    places = np.arange(len(grid.x))
    if len(grid.group) > 1:  # the categories have no order of their own
        places = np.argsort(np.argsort(-list(curves.values())[-1].mean(axis=0), kind="stable"))
    for index, (name, draws) in enumerate(curves.items()):
        colour = CHAINS[index] if len(curves) > 1 else BLUE
        heights = places + 0.6 * (index - (len(curves) - 1) / 2) / len(curves)
        ends = np.quantile(draws, _ENDS, axis=0)
        axes.hlines(heights, *ends, color=colour, alpha=0.35, lw=5 if len(curves) < 3 else 3.5)
        axes.plot(draws.mean(axis=0), heights, "o", color=colour, ms=4.5, label=name)
    axes.set_yticks(places, [shorten(name, 20) for name in grid.names], **LITERAL)
    axes.set_ylim(len(places) - 0.4, -0.6)
    label(axes, y_name)
