"""Drawings that several plots share. Each gives its series the palette's colours in turn."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from besovnet.report.panel import in_percent, name_rows, shorten
from besovnet.report.style import PALETTE


def bands(axes: Axes, x: Any, curves: Mapping[str, pd.DataFrame]) -> None:
    """Draw each table's `mean` as a curve, in the band from its `lower` to its `upper`."""
    marker = "o" if len(x) <= 12 else ""
    for (name, table), colour in zip(curves.items(), cycle(PALETTE)):
        axes.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.22, lw=0)
        axes.plot(x, table["mean"], color=colour, lw=1.8, marker=marker, ms=3.5, label=name)


def intervals(axes: Axes, names: Sequence[str], tables: Mapping[str, pd.DataFrame]) -> None:
    """Draw a forest plot. Each table has a colour, and an estimate for each of the `names`."""
    for index, ((name, table), colour) in enumerate(zip(tables.items(), cycle(PALETTE))):
        heights = np.arange(len(names)) + 0.6 * (index - (len(tables) - 1) / 2) / len(tables)
        axes.hlines(heights, table["lower"], table["upper"], color=colour, alpha=0.35, lw=4)
        axes.plot(table["mean"], heights, "o", color=colour, ms=4.5, label=name)
    name_rows(axes, names)


def histograms(axes: Axes, chances: np.ndarray, groups: Mapping[str, np.ndarray]) -> None:
    """Draw the distribution of some probabilities in each group, which is given by its weights."""
    edges = np.linspace(max(chances.min() - 0.05, 0), min(1.1 * chances.max() + 1e-9, 1), 25)
    for (name, weights), colour in zip(groups.items(), cycle(PALETTE)):
        shares = np.histogram(chances, edges, weights=weights)[0] / (weights.sum() or 1)
        axes.stairs(shares, edges, color=colour, fill=True, alpha=0.2)
        axes.stairs(shares, edges, color=colour, lw=1.5, label=shorten(name, 32))
    in_percent(axes.xaxis, axes.yaxis)
