"""Axes that follow the data, so that a long tail does not leave a plot mostly empty."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, NullLocator

from besovnet.report.panel import dots, with_commas
from besovnet.report.style import ORANGE
from besovnet.tables.wording import count

CENTRAL, TAILS = (0.05, 0.95), (0.025, 0.975)  # the ends of the middle 90% and 95%
_REACH = 0.5
_WORTH_CUTTING = 1.25  # Tails are cut only if they widen the range by more than this factor.
_MOST_TICKS = 7


def bulk(values: np.ndarray, reach: float = _REACH) -> tuple[Any, Any]:
    """Return the least and the greatest of the values, leaving out those far out in a tail.

    A value is far out if it passes the 5% or 95% quantile by over `reach` times their distance.
    """
    low, high = np.quantile(values, CENTRAL, method="nearest")
    if low == high and (others := values[values != low]).size:  # Nearly all are equal, often 0.
        least, greatest = bulk(others, reach)
        return min(low, least), max(high, greatest)
    reach *= high - low
    near = values[(low - reach <= values) & (values <= high + reach)]
    shown = near if np.ptp(values) > _WORTH_CUTTING * np.ptp(near) else values
    return shown.min(), shown.max()


class AxisScale(NamedTuple):
    """An axis's limits and scale. A log scale shows all values, and a linear one most of them."""

    low: Any
    high: Any
    linear_below: float | None = None  # The axis is logarithmic above this value, if it is given.

    @classmethod
    def of(
        cls, values: np.ndarray, reach: float = _REACH, log_above: float | None = None
    ) -> AxisScale:
        """Choose the scale. Given `log_above`, values that span over a decade get a log scale.

        That suits counts and amounts. The axis stays linear below `log_above`, such as 1 count.
        """
        if log_above is not None and (positive := values[values > 0]).size:
            floor = max(float(positive.min()), log_above)
            if values.max() > 10 * floor:
                return cls(values.min(), values.max(), floor)
        return cls(*bulk(values, reach))

    def hides(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high)

    def apply(self, axes: Axes, side: str) -> None:
        """Set the scale and limits of the "x" or "y" axis. Call it after drawing."""
        if self.linear_below is not None:
            getattr(axes, f"set_{side}scale")("symlog", linthresh=self.linear_below, linscale=0.4)
            axis = getattr(axes, f"{side}axis")
            axis.set_major_locator(FixedLocator(self._ticks(self.linear_below)))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(with_commas)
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


def scatter(
    axes: Axes, x: Any, y: Any, x_scale: AxisScale, y_scale: AxisScale, **style: Any
) -> None:
    """Draw a scatter plot on these scales. A point beyond them becomes a cross at the edge."""
    x, y = np.asarray(x), np.asarray(y)
    beyond = x_scale.hides(x) | y_scale.hides(y)
    dots(axes, x[~beyond], y[~beyond], **style)
    if beyond.any():
        x_edge = np.clip(x[beyond], x_scale.low, x_scale.high)
        y_edge = np.clip(y[beyond], y_scale.low, y_scale.high)
        axes.scatter(x_edge, y_edge, s=16, marker="x", color=ORANGE, linewidths=0.8, zorder=2)
    x_scale.apply(axes, "x")
    y_scale.apply(axes, "y")


def note_on_crosses(x: Any, y: Any, x_scale: AxisScale, y_scale: AxisScale) -> str:
    """Return the sentence that explains the crosses of `scatter`, or "" if there are none."""
    beyond = int(np.sum(x_scale.hides(np.asarray(x)) | y_scale.hides(np.asarray(y))))
    return f" A cross at the edge is a row beyond it ({count(beyond, 'row')})." * (beyond > 0)
