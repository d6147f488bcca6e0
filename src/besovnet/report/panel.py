"""A plot with its title and caption, and the helpers that give all plots the same look.

The HTML page gives each panel a figure of its own, so that panels can stack on a phone. The Python
functions put their panels in one figure. Neither uses pyplot.
"""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from besovnet.report.style import GRID, INK, LITERAL, MUTED, PALETTE
from besovnet.wording import plain

NARROW, WIDE = 4.3, 9.2  # inches


class Panel(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Axes], None]
    wide: bool = False
    height: float = 3.1  # inches


class Plot(Figure):
    """A figure that a notebook shows even where pyplot has never been loaded."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def gather(panels: Sequence[Panel]) -> Figure:
    """Draw all panels in one figure, each under its title."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    width = WIDE if len(panels) == 1 and panels[0].wide else NARROW * across
    height = down * (max(panel.height for panel in panels) + 0.3)
    figure = Plot((width, height), layout="constrained")
    for position, panel in enumerate(panels):
        axes = figure.add_subplot(down, across, position + 1)
        paint(panel, axes)
        axes.set_title(panel.title, loc="left", fontsize=11, color=INK, pad=10, **LITERAL)
    return figure


def paint(panel: Panel, axes: Axes) -> None:
    """Draw a panel in the common style, with a legend if several of its parts have labels."""
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#b8c2cc")
    axes.tick_params(which="both", colors="#b8c2cc", labelcolor=MUTED, labelsize=9)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    panel.draw(axes)
    if axes.get_legend() is None and len(axes.get_legend_handles_labels()[1]) > 1:
        legend(axes)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        # Prices and populations read better in full than as multiples of 1e6.
        locator = axis.get_major_locator()
        if isinstance(locator, MaxNLocator) and high - low >= 1e4 and max(-low, high) < 1e12:
            locator.set_params(nbins=4 if axis is axes.xaxis else 6)
            axis.set_major_formatter(with_commas)


def is_narrow(axes: Axes) -> bool:
    return bool(axes.bbox.width / axes.figure.dpi < NARROW)


def label(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(shorten(x, 48), color=INK, fontsize=9.5, **LITERAL)
    axes.set_ylabel(shorten(y, 36), color=INK, fontsize=9.5, **LITERAL)


def shorten(text: str, most: int) -> str:
    """Shorten text by cutting out its middle, since long names often differ only at their ends."""
    text = "".join(map(plain, text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def legend(axes: Axes, below: float = 0.45, ncols: int | None = None) -> None:
    """Put the legend `below` inches beneath the plot, where it covers no data."""
    longest = max(map(len, axes.get_legend_handles_labels()[1]))
    drawn = axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + ScaledTranslation(0, -below, axes.figure.dpi_scale_trans),
        ncols=ncols or max(1, (64 if is_narrow(axes) else 160) // (longest + 7)),
        frameon=False,
        fontsize=8.5,
        labelcolor=MUTED,
        handlelength=1.4,
        columnspacing=1.2,
    )
    for text in drawn.get_texts():
        text.set(**LITERAL)


def dots(axes: Axes, x: Any, y: Any, **style: Any) -> None:
    """Draw a scatter plot whose points are smaller and fainter the more of them there are."""
    crowd = np.clip(math.log10(max(len(x), 1) / 100) / 1.7, 0, 1)
    look = {"color": INK, "alpha": 0.65 - 0.4 * crowd, "s": 14 - 10 * crowd} | style
    axes.scatter(x, y, linewidths=0, rasterized=len(x) > 500, zorder=2, **look)


def scale_x(axes: Axes, values: np.ndarray) -> None:
    """Dates get date ticks, and positive values that crowd at the low end get a log scale."""
    if values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=6 if is_narrow(axes) else 10)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif len(values) > 10 and values.min() > 0:
        low, upper_quartile, high = np.quantile(values, [0, 0.75, 1])
        if high > 100 * low and upper_quartile < 0.15 * high:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(with_commas)
            axes.xaxis.set_minor_formatter(NullFormatter())


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the rows of a bar chart or a forest plot, from the top down."""
    texts = [shorten(name, 28 if is_narrow(axes) else 40) for name in names]
    axes.set_yticks(range(len(names)), texts, color=INK, **LITERAL)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="x", color=GRID)


def in_percent(*sides: Axis) -> None:
    for side in sides:
        side.set_major_formatter(lambda share, _: f"{with_commas(round(100 * share, 9))}%")


def with_commas(value: float, _position: float | None = None) -> str:
    """Write a tick's value in full. The second argument makes this a Matplotlib formatter."""
    return f"{'−' if value < 0 else ''}{abs(value):,.12g}"
