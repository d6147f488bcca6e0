"""Plots for an outcome that is a number: the fit beside the data, coverage and residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import SymmetricalLogLocator
from scipy import stats

from besovnet.diagnostics.checks import normal_residuals
from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.fit import Fit
from besovnet.report.panel import Panel, dots, in_percent, label, scale_x, with_commas
from besovnet.report.style import BLUE, DASHED, MUTED, ORANGE, PALE_BLUE
from besovnet.report.subject import bulk, only_axis, unseen


def accuracy(fit: Fit) -> list[Panel]:
    predicted, y = diagnosis(fit).rows[["prediction", "y"]].to_numpy().T
    line = np.sort(predicted)

    def draw(axes: Axes) -> None:
        axes.plot(line, line, color=BLUE, lw=1.6, label="A perfect prediction", zorder=3)
        near = y
        if not _set_log_scales(fit, axes, np.append(y, predicted)):
            low, high = bulk(y, reach=1.5)
            near = y.clip(min(low, line[0]), max(high, line[-1]))
        dots(axes, predicted[near == y], y[near == y], label="Data")
        if (is_far := near != y).any():
            axes.plot(predicted[is_far], near[is_far], "x", color=ORANGE, label="Beyond the edge")
        label(axes, f"Prediction for a {unseen(fit)} row", fit.target)

    caption = "Each row is predicted as if it had been left out."
    if diagnosis(fit).method == "held-out":
        caption = "Each row is predicted by a fit that had not seen it."
    return [Panel("Observed against predicted", caption, draw, height=3.8)]


def calibration(fit: Fit) -> list[Panel]:
    # Each row needs a central interval of at least this level to contain its y.
    needed, levels = 2 * np.abs(diagnosis(fit).rows["cdf"].to_numpy() - 0.5), np.linspace(0, 1, 101)
    envelope = np.array(stats.binom.interval(0.95, len(needed), levels)) / len(needed)

    def draw(axes: Axes) -> None:
        axes.fill_between(levels, *envelope, color=PALE_BLUE, lw=0)
        axes.plot([0, 1], [0, 1], color=MUTED, **DASHED)
        axes.plot(levels, (needed[:, None] <= levels).mean(axis=0), color=BLUE, lw=1.8)
        in_percent(axes.xaxis, axes.yaxis)
        label(axes, "The interval's stated level", f"{unseen(fit).capitalize()} rows inside it")

    caption = (
        "If the intervals are calibrated, the curve stays mostly in the shaded range. Below it "
        "they are too narrow, and above it too wide."
    )
    if not fit.outcome.residuals.is_continuous:
        caption += " A value with a probability of its own, such as a count, may be partly inside."
    return [Panel("Stated and actual coverage", caption, draw)]


def residuals(fit: Fit) -> list[Panel]:
    return [_residual_plot(fit), _qq_plot(fit)]


def _residual_plot(fit: Fit) -> Panel:
    """Plot quantile residuals, which have one spread even where the model's noise does not."""
    rows, axis = diagnosis(fit).rows, only_axis(fit)
    x = rows["prediction"].to_numpy() if axis is None else axis.training[rows.index]
    x, y = x[~np.isnan(x)], normal_residuals(rows["cdf"].to_numpy())[~np.isnan(x)]

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=BLUE, lw=1.4)
        dots(axes, x, y)
        scale_x(axes, x)
        label(axes, "Prediction" if axis is None else axis.name, "Quantile residual")

    caption = "A trend or a funnel shows a lack of fit."
    return Panel(f"Residuals of {unseen(fit)} rows", caption, draw)


def _qq_plot(fit: Fit) -> Panel:
    observed = np.sort(normal_residuals(diagnosis(fit).rows["cdf"].to_numpy()))
    ranks = np.arange(1, len(observed) + 1)
    expected = stats.norm.ppf((ranks - 0.5) / len(ranks))
    some = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 100)))
    envelope = stats.norm.ppf(stats.beta.interval(0.95, ranks[some], ranks[::-1][some]))

    def draw(axes: Axes) -> None:
        axes.fill_between(expected[some], *envelope, color=PALE_BLUE, lw=0)
        axes.plot(expected[[0, -1]], expected[[0, -1]], color=MUTED, **DASHED)
        dots(axes, expected, observed, color=BLUE)
        label(axes, "Normal quantile", "Quantile residual")

    caption = (
        "Points follow the line where the noise model is right. Ends that bend away from the "
        "middle are outliers."
    )
    return Panel("Q-Q plot of the residuals", caption, draw)


def _set_log_scales(fit: Fit, axes: Axes, values: np.ndarray) -> bool:
    """Counts and amounts that span over a decade get log scales, which are linear near 0."""
    floor = fit.outcome.wording.log_axis_floor
    if floor is None or not (values > 0).any():
        return False
    floor = max(values[values > 0].min(), floor)
    if values.max() <= 10 * floor:
        return False
    floor = 10 ** np.floor(np.log10(floor))
    axes.set_xscale("symlog", linthresh=floor, linscale=0.4)
    axes.set_yscale("symlog", linthresh=floor, linscale=0.4)
    for side in (axes.xaxis, axes.yaxis):
        steps = [1, 3] if values.max() < 500 * floor else [1]
        side.set_major_locator(SymmetricalLogLocator(subs=steps, linthresh=floor, base=10))
        side.set_major_formatter(with_commas)
    return True
