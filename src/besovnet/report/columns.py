"""Plots of what the columns do: their importance and their effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from besovnet.analysis.axes import Axis
from besovnet.analysis.effects import dependence_curves
from besovnet.analysis.importance import importance
from besovnet.analysis.subsets import some_rows
from besovnet.analysis.summary import important_columns
from besovnet.analysis.wording import percent, plain
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.report.fit import target_of
from besovnet.report.panel import (
    BLUE,
    INK,
    LITERAL,
    MID_BLUE,
    MUTED,
    RULE,
    Panel,
    is_narrow,
    label,
    scale_x,
    shorten,
)

_MOST_BARS, _MOST_EFFECTS, _MOST_CATEGORIES = 15, 8, 15


class _Cycle(NamedTuple):
    title: str
    times: pd.DatetimeIndex  # one turn of it
    ticks: dict[float, str]  # at positions among the times


_CYCLES = {
    "year": _Cycle(
        "time of year",
        pd.date_range("2023-01-01", "2023-12-31", freq="7D"),
        {0: "Jan", 12.9: "Apr", 25.9: "Jul", 39: "Oct", 52: "Jan"},
    ),
    "week": _Cycle(
        "day of the week",
        pd.date_range("2023-01-02", periods=7),
        dict(enumerate(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])),
    ),
    "day": _Cycle(
        "time of day",
        pd.date_range("2023-01-02", periods=25, freq="h"),
        {hour: f"{hour}:00" for hour in range(0, 25, 6)},
    ),
}


def ranked_columns(model: AnalysisMixin) -> pd.DataFrame:
    """The importance and probability of each column in use, the most important first."""
    found = importance(model._fitted)
    table = pd.DataFrame(
        {"importance": found.shares, "probability": found.probabilities}, model.encoder_.columns
    )
    return table.sort_values(["importance", "probability"], ascending=False, kind="stable")


def importance_panel(model: AnalysisMixin) -> Panel:
    ranked = ranked_columns(model)
    shown = ranked.head(_MOST_BARS)
    places = np.arange(len(shown))

    def draw(axes: Axes) -> None:
        axes.barh(places, shown["importance"], 0.62, color=BLUE)
        names = [shorten(name, 16 if is_narrow(axes) else 36) for name in shown.index]
        axes.set_yticks(places, names, color=INK, **LITERAL)
        axes.tick_params(axis="y", length=0)
        axes.set(
            xlim=(0, max(1.03 * shown["importance"].max(), 0.02)), ylim=(len(shown) - 0.4, -0.6)
        )
        axes.xaxis.set_major_locator(MaxNLocator(4 if is_narrow(axes) else 8, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x", color=RULE)
        label(axes, "Share of the variance")
        side = axes.secondary_yaxis("right")
        side.set_yticks(places, [percent(value) for value in shown["probability"]], **LITERAL)
        side.tick_params(length=0, labelsize=9, labelcolor=MUTED)
        side.spines["right"].set_visible(False)
        side.set_ylabel("Probability of inclusion", color=MUTED, fontsize=9.5, labelpad=8)

    caption = (
        "How much worse the predictions get when a column is shuffled. Columns that stand in for "
        "each other split the credit, and an interaction counts for both of its columns."
    )
    title = "Importance" if len(shown) == len(ranked) else f"The top {len(shown)} of {len(ranked)}"
    return Panel(title, caption, draw, wide=True, height=max(2.2, 0.9 + 0.26 * len(shown)))


def leading_columns(model: AnalysisMixin) -> list[str]:
    return list(important_columns(model._fitted))[:_MOST_EFFECTS]


def effect_panels(model: AnalysisMixin, columns: Sequence[str | int]) -> list[Panel]:
    """All on one scale of y, so that a small effect looks small."""
    effects = []
    for column in columns:
        axis = Axis.of(model._fitted, column)
        table = model.partial_dependence(axis.name, _bulk(axis))
        effects.append((_categories if axis.kind == "category" else _trend)(model, axis, table))
        effects += [_cycle(model, axis, cycle) for cycle in axis.cycles]
    low = min(effect.table["lower"].min() for effect in effects)
    high = max(effect.table["upper"].max() for effect in effects)
    margin = max(
        0.06 * (high - low), 0.05 * model.posterior_.scale, 1e-9 * abs(high) * (low == high)
    )
    return [_panel(effect, (low - margin, high + margin)) for effect in effects]


def _bulk(axis: Axis) -> np.ndarray | None:
    """A grid without a numeric column's far ends, whose wide bands would dwarf every effect."""
    if axis.kind != "number" or np.count_nonzero(~np.isnan(axis.training)) < 100:
        return None
    low, high = np.nanquantile(axis.training, [0.01, 0.99], method="nearest")
    grid = axis.grid(400)
    inside = grid[(low <= grid) & (grid <= high)]
    if not 2 <= len(inside) < 0.8 * len(grid):
        return None
    return inside[np.linspace(0, len(inside) - 1, min(len(inside), 60)).round().astype(int)]


class _Effect(NamedTuple):
    title: str
    caption: str
    table: pd.DataFrame
    draw: Callable[[Axes], None]
    sideways: bool = False


def _panel(effect: _Effect, limits: tuple[float, float]) -> Panel:
    def draw(axes: Axes) -> None:
        effect.draw(axes)
        (axes.set_xlim if effect.sideways else axes.set_ylim)(*limits)
        axes.grid(axis="x" if effect.sideways else "y", color=RULE)

    return Panel(effect.title, effect.caption, draw)


def _band(axes: Axes, x: np.ndarray, table: pd.DataFrame) -> None:
    axes.fill_between(x, table["lower"], table["upper"], color=MID_BLUE, alpha=0.6, lw=0)
    axes.plot(x, table["mean"], color=BLUE, lw=1.8, marker="o" if len(x) <= 20 else "", ms=3.5)


def _trend(model: AnalysisMixin, axis: Axis, table: pd.DataFrame) -> _Effect:
    present = axis.training[~pd.isna(axis.training)]
    x = table["value"].to_numpy()
    shown = present[(x[0] <= present) & (present <= x[-1])]
    rug = shown[some_rows(len(shown), 300)]

    def draw(axes: Axes) -> None:
        _band(axes, x, table)
        floor = axes.get_xaxis_transform()
        axes.vlines(rug, 0, 0.03, transform=floor, color=INK, alpha=0.25, lw=0.7)
        if present.dtype.kind == "f" and np.all(present == present.round()):
            axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        scale_x(axes, shown)
        label(axes, axis.name, target_of(model))

    caption = "" if _bulk(axis) is None else "The most extreme values are not shown. "
    if 0 < len(present) < len(axis.training):
        missing = percent(1 - len(present) / len(axis.training))
        caption += f"It is missing in {missing} of the rows."
    return _Effect(plain(axis.name) + ": trend" * bool(axis.cycles), caption, table, draw)


def _categories(model: AnalysisMixin, axis: Axis, table: pd.DataFrame) -> _Effect:
    caption = ""
    if len(table) > _MOST_CATEGORIES:
        caption = f"The {_MOST_CATEGORIES} most common of {len(table)} categories."
        labels = model.encoder_.decode(model.inputs_, axis.name)
        table = table[
            table["value"].isin(pd.Series(labels).value_counts().index[:_MOST_CATEGORIES])
        ]
    if len(axis.group) > 1:  # the categories have no order of their own
        table = table.sort_values("mean", ascending=False, kind="stable")
    places = np.arange(len(table))

    def draw(axes: Axes) -> None:
        axes.hlines(places, table["lower"], table["upper"], color=MID_BLUE, lw=5)
        axes.plot(table["mean"], places, "o", color=BLUE, ms=5)
        axes.set_yticks(places, [shorten(name, 20) for name in table["value"]], **LITERAL)
        axes.set_ylim(len(table) - 0.4, -0.6)
        label(axes, target_of(model))

    return _Effect(plain(axis.name), caption, table, draw, sideways=True)


def _cycle(model: AnalysisMixin, axis: Axis, name: str) -> _Effect:
    cycle, posterior, places = _CYCLES[name], model.posterior_, axis.cycle_places(name)
    settings = model.encoder_.encode(axis.name, cycle.times)[:, places]
    group = [model.encoder_.groups[axis.name][place] for place in places]
    curves, _ = dependence_curves(posterior, model.inputs_, group, settings)
    lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
    table = pd.DataFrame({"mean": curves.mean(axis=0), "lower": lower, "upper": upper})
    table = posterior.center + posterior.scale * table

    def draw(axes: Axes) -> None:
        _band(axes, np.arange(len(table)), table)
        axes.set_xticks(list(cycle.ticks), list(cycle.ticks.values()))
        label(axes, cycle.title.capitalize(), target_of(model))

    return _Effect(f"{plain(axis.name)}: {cycle.title}", "", table, draw)
