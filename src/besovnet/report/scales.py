"""Axes that follow the data, so that a long tail does not leave a plot mostly empty."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from besovnet.report.panel import ORANGE, dots, grouped
from besovnet.tables.wording import count

CENTRAL = (0.05, 0.95)
_REACH = 0.5
_WORTH_CUTTING = 1.25  # the whole range over the bulk's
_MOST_TICKS = 7


def bulk(values: np.ndarray, reach: float = _REACH) -> tuple[Any, Any]:
    """The least and the greatest of the values, without those far out in a tail.

    Far is past the central values by more than `reach` times their range.
    """
    low, high = np.quantile(values, CENTRAL, method="nearest")
    if low == high and (others := values[values != low]).size:  # as where nearly all are 0
        least, greatest = bulk(others, reach)
        return min(low, least), max(high, greatest)
    reach *= high - low
    near = values[(low - reach <= values) & (values <= high + reach)]
    shown = near if np.ptp(values) > _WORTH_CUTTING * np.ptp(near) else values
    return shown.min(), shown.max()


class AxisScale(NamedTuple):
    """How an axis shows some values: a ratio scale has room for all, and a plain one for most."""

    low: Any
    high: Any
    linear_below: float | None = None  # a ratio scale is logarithmic above this

    @classmethod
    def of(
        cls, values: np.ndarray, by_ratio: bool = False, reach: float = _REACH, unit: float = 0.0
    ) -> AxisScale:
        """`by_ratio` suits counts and amounts. Where they vary little it is not needed.

        Ratios below `unit`, such as a count of 1, are not worth any room.
        """
        if by_ratio and (positive := values[values > 0]).size:
            floor = max(float(positive.min()), unit)
            if values.max() > 10 * floor:
                return cls(values.min(), values.max(), floor)
        return cls(*bulk(values, reach))

    def hides(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high)

    def apply(self, axes: Axes, side: str) -> None:
        """After the drawing. `side` is "x" or "y"."""
        if self.linear_below is not None:
            getattr(axes, f"set_{side}scale")("symlog", linthresh=self.linear_below, linscale=0.4)
            axis = getattr(axes, f"{side}axis")
            axis.set_major_locator(FixedLocator(self._ticks(self.linear_below)))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(FuncFormatter(lambda value, _: grouped(value)))
            bottom = self.low / 1.15 if self.low >= self.linear_below else -0.15 * self.linear_below
            axes.set(**{f"{side}lim": (bottom, 1.15 * self.high)})
        elif self.low < self.high:
            margin = 0.04 * (self.high - self.low)
            axes.set(**{f"{side}lim": (self.low - margin, self.high + margin)})

    def _ticks(self, floor: float) -> list[float]:
        decades = 10.0 ** np.arange(np.floor(np.log10(floor)), np.log10(self.high) + 1)
        for steps in ([1, 2, 5], [1, 3], [1]):
            ticks = np.outer(decades, steps).ravel()
            ticks = ticks[(0.9 * floor <= ticks) & (ticks <= 1.15 * self.high)]
            if len(ticks) < _MOST_TICKS:
                break
        return [0.0, *ticks[:: -(-len(ticks) // _MOST_TICKS)]]


def cloud(axes: Axes, x: Any, y: Any, across: AxisScale, up: AxisScale, **style: Any) -> None:
    """Points on these scales. One that lies beyond them is a cross at the edge."""
    x, y = np.asarray(x), np.asarray(y)
    beyond = across.hides(x) | up.hides(y)
    dots(axes, x[~beyond], y[~beyond], **style)
    if beyond.any():
        at = np.clip(x[beyond], across.low, across.high), np.clip(y[beyond], up.low, up.high)
        axes.scatter(*at, s=16, marker="x", color=ORANGE, linewidths=0.8, zorder=2)
    across.apply(axes, "x")
    up.apply(axes, "y")


def on_crosses(x: Any, y: Any, across: AxisScale, up: AxisScale) -> str:
    """The end of a caption for `cloud`."""
    beyond = int(np.sum(across.hides(np.asarray(x)) | up.hides(np.asarray(y))))
    return f" A cross at the edge is a row beyond it ({count(beyond, 'row')})." * (beyond > 0)
