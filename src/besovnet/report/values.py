"""Plots for an outcome that is a number: the fit beside the data, coverage and residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import NullLocator, SymmetricalLogLocator
from scipy import stats

from besovnet.diagnostics.checks import normal_residuals
from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.fit import Fit
from besovnet.report.panel import Panel, dots, in_percent, label, scale_x, with_commas
from besovnet.report.style import BLUE, DASHED, MID_BLUE, MUTED, ORANGE, PALE_BLUE
from besovnet.report.subject import bulk, only_axis, unseen

_RANKED_ROWS, _TAILS = 120, (0.025, 0.975)


def accuracy(fit: Fit) -> list[Panel]:
    return [_against_predictions(fit), _ranked(fit)]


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


def _against_predictions(fit: Fit) -> Panel:
    predicted, y = diagnosis(fit).rows[["prediction", "y"]].to_numpy().T

    def draw(axes: Axes) -> None:
        line = np.sort(predicted)
        axes.plot(line, line, color=BLUE, lw=1.6, label="A perfect prediction", zorder=3)
        is_log = _set_log_scale(fit, np.append(y, predicted), axes.xaxis, axes.yaxis)
        _draw_data(axes, predicted, y, is_log)
        label(axes, f"Prediction for a {unseen(fit)} row", fit.target)

    caption = "Each row is predicted as if it had been left out."
    if diagnosis(fit).method == "held-out":
        caption = "Each row is predicted by a fit that had not seen it."
    return Panel("Observed against predicted", caption, draw, height=3.8)


def _ranked(fit: Fit) -> Panel:
    checked = fit.observations[diagnosis(fit).rows.index.to_numpy()]
    order = np.argsort(fit.posterior.mean(checked), kind="stable")
    size = min(len(order), _RANKED_ROWS)
    data = checked[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]]
    x, outer = np.arange(size), fit.posterior.quantiles(data, _TAILS).T
    inner = fit.posterior.quantiles(data, _TAILS, "credible").T

    def draw(axes: Axes) -> None:
        axes.fill_between(x, *outer, color=PALE_BLUE, lw=0, label="95% prediction interval")
        axes.fill_between(x, *inner, color=MID_BLUE, lw=0, label="95% interval for the mean")
        axes.plot(x, fit.posterior.mean(data), color=BLUE, lw=1.6, label="Fit")
        _draw_data(axes, x, data.y, _set_log_scale(fit, data.y, axes.yaxis))
        axes.set_xticks([])
        label(axes, "Rows, from the lowest prediction to the highest", fit.target)

    which = "The" if size == len(fit.observations) else f"{size} of the"
    caption = f"{which} training rows, with their intervals."
    return Panel("The fit and its bands", caption, draw, height=3.8)


def _residual_plot(fit: Fit) -> Panel:
    """Plot raw residuals, or quantile residuals where the model lets the spread vary by row."""
    rows, axis = diagnosis(fit).rows, only_axis(fit)
    y, y_name = (rows["y"] - rows["prediction"]).to_numpy(), "Observed − predicted"
    if fit.outcome.link.ratio_name or fit.data.weight is not None:
        y, y_name = normal_residuals(rows["cdf"].to_numpy()), "Quantile residual"
    x = rows["prediction"].to_numpy() if axis is None else axis.training[rows.index]
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=BLUE, lw=1.4)
        _draw_data(axes, x, y)
        scale_x(axes, x)
        label(axes, "Prediction" if axis is None else axis.name, y_name)

    caption = "A trend shows a lack of fit, and a funnel shows unequal variance."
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


def _draw_data(axes: Axes, x: np.ndarray, y: np.ndarray, is_log: bool = False) -> None:
    """On a linear axis, a point far beyond the rest of the plot becomes a cross at the edge."""
    low, high = (y.min(), y.max()) if is_log else bulk(y, reach=1.5)
    near = y.clip(min(low, axes.dataLim.y0), max(high, axes.dataLim.y1))
    dots(axes, x[near == y], y[near == y], label="Data")
    if (is_far := near != y).any():
        axes.plot(x[is_far], near[is_far], "x", color=ORANGE, ms=4, label="Beyond the edge")


def _set_log_scale(fit: Fit, values: np.ndarray, *sides: Axis) -> bool:
    """Counts and amounts that span over a decade get a log scale, which is linear near 0."""
    floor = fit.outcome.wording.log_axis_floor
    if floor is None or not (values > 0).any():
        return False
    floor = max(values[values > 0].min(), floor)
    if values.max() <= 10 * floor:
        return False
    floor = 10 ** np.floor(np.log10(floor))
    for side in sides:
        scale = SymmetricalLogScale(side, linthresh=floor, linscale=0.4)
        side.axes.set(**{f"{side.axis_name}scale": scale})  # type: ignore[attr-defined]
        steps = [1, 3] if values.max() < 500 * floor else [1]
        side.set_major_locator(SymmetricalLogLocator(scale.get_transform(), steps))
        side.set_minor_locator(NullLocator())
        side.set_major_formatter(with_commas)
    return True
