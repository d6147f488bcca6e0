"""One plot with its words, and the look that all plots share.

The page gives each panel a figure of its own, so that they can stack on a phone. In Python they
share one figure. Neither way touches pyplot.
"""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from besovnet.wording import plain

INK, MUTED, RULE = "#1f2933", "#5f6b7a", "#e3e8ee"
BLUE, MID_BLUE, PALE_BLUE, ORANGE = "#1d5fa8", "#93b9e3", "#e0ebf7", "#c8571b"
CHAINS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666", "#a6a000")

# For any text from a user: Matplotlib would otherwise read $...$ as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
DASHED: dict[str, Any] = {"lw": 1, "ls": (0, (4, 3))}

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
    """All panels in one figure, under their titles."""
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
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#b8c2cc")
    axes.tick_params(which="both", colors="#b8c2cc", labelcolor=MUTED, labelsize=9)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    panel.draw(axes)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = sorted(axis.get_view_interval())
        # Prices and populations read better in full than as multiples of 1e6.
        locator = axis.get_major_locator()
        if isinstance(locator, MaxNLocator) and high - low >= 1e4 and max(-low, high) < 1e12:
            locator.set_params(nbins=4 if axis is axes.xaxis else 6)
            axis.set_major_formatter(FuncFormatter(lambda value, _: grouped(value)))


def is_narrow(axes: Axes) -> bool:
    return bool(axes.bbox.width / axes.figure.dpi < NARROW)


def label(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(shorten(x, 48), color=INK, fontsize=9.5, **LITERAL)
    axes.set_ylabel(shorten(y, 36), color=INK, fontsize=9.5, **LITERAL)


def shorten(text: str, most: int) -> str:
    """Cut from the middle: long names often differ only at their ends."""
    text = "".join(map(plain, text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def legend(axes: Axes, below: float = 0.45, **options: Any) -> None:
    """Beneath the plot, by so many inches, where it covers no data."""
    beneath = axes.transAxes + ScaledTranslation(0, -below, axes.figure.dpi_scale_trans)
    drawn = axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=beneath,
        ncols=options.pop("ncols", 2 if is_narrow(axes) else 5),
        frameon=False,
        fontsize=8.5,
        labelcolor=MUTED,
        handlelength=1.4,
        columnspacing=1.2,
        **options,
    )
    for text in drawn.get_texts():
        text.set(**LITERAL)


def dots(axes: Axes, x: Any, y: Any, **style: Any) -> None:
    """Points that get smaller and fainter as they get many."""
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
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: grouped(value)))
            axes.xaxis.set_minor_formatter(NullFormatter())


def in_percent(*sides: Axis) -> None:
    for side in sides:
        side.set_major_formatter(
            FuncFormatter(lambda share, _: f"{grouped(round(100 * share, 9))}%")
        )


def grouped(value: float) -> str:
    return f"{'−' if value < 0 else ''}{abs(value):,.12g}"
