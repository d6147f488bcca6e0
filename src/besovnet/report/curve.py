"""The plot of a model that has one column: its fitted curve and its changes, over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.fit import Fit
from besovnet.questions.response import interval_table
from besovnet.report import marks
from besovnet.report.findings import found_changes
from besovnet.report.panel import Panel, dots, in_percent, label, scale_x
from besovnet.report.style import INK, MUTED, ORANGE, PALE_BLUE, PALETTE
from besovnet.report.subject import class_views, mean_name, only_axis
from besovnet.wording import percent, plain

_LOOKS = {"jump": ("Jump", ORANGE, "--"), "slope": ("Change of slope", MUTED, ":")}
_MOST_NAMED = 3  # A legend gives the probabilities of up to this many changes.
_MOST_BINS, _ROWS_PER_BIN = 20, 15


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
        curves[name] = interval_table(view.posterior.function(inputs), 0.95)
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
