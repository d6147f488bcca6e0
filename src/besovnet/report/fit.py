"""The fit and its bands, beside the data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from besovnet.analysis.axes import Axis
from besovnet.analysis.wording import percent, plain
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.report.panel import (
    BLUE,
    INK,
    MID_BLUE,
    MUTED,
    ORANGE,
    PALE_BLUE,
    Panel,
    dots,
    label,
    legend,
    scale_x,
)

_TAILS = (0.025, 0.975)
_RANKED_ROWS = 120


class Curve(NamedTuple):
    """Points along a model's only column."""

    axis: Axis
    x: np.ndarray
    inputs: np.ndarray


def target_of(model: AnalysisMixin) -> str:
    return model.target_name_ or "y"


def curve_of(model: AnalysisMixin) -> Curve | None:
    """None unless the model has one column, of numbers or dates."""
    if len(model.encoder_.columns) > 1:
        return None
    axis = Axis.of(model._fitted, None)
    observed = axis.observed(1000) if axis.kind != "category" else np.empty(0)
    if len(observed) < 2:
        return None
    # A cycle is known only at the times that were observed, such as midnight or weekdays.
    x = observed if axis.cycles else np.union1d(observed, model.encoder_.grid(axis.name, 400))
    return Curve(axis, x, model.encoder_.encode(axis.name, x))


def fit_panels(model: AnalysisMixin) -> list[Panel]:
    curve = curve_of(model)
    return (
        [_against_predictions(model), _ranked(model)] if curve is None else [_along(model, curve)]
    )


def _along(model: AnalysisMixin, curve: Curve) -> Panel:
    posterior, (axis, x, inputs) = model.posterior_, curve
    mean = posterior.mean(inputs)
    predictive = posterior.quantiles(inputs, _TAILS, "predictive").T
    credible = posterior.quantiles(inputs, _TAILS, "credible").T
    rows, jumps = model.diagnose().rows, model.jumps()
    seen = axis.training[rows.index]
    present = ~pd.isna(seen)

    def draw(axes: Axes) -> None:
        axes.fill_between(x, *predictive, color=PALE_BLUE, lw=0, label="95% of new rows")
        axes.fill_between(x, *credible, color=MID_BLUE, lw=0, label="95% band for the mean")
        axes.plot(x, mean, color=BLUE, lw=1.8, label="Fit", zorder=3)
        dots(axes, seen[present], rows["y"][present], label="Data")
        for position, jump in enumerate(jumps.to_dict("records")):
            name = (
                "Jump"
                if len(jumps) > 1
                else f"Jump (probability {percent(min(jump['probability'], 0.999))})"
            )
            name = name if position == 0 else "_"
            strength = 0.4 + 0.6 * jump["probability"]
            axes.axvline(jump["location"], color=ORANGE, alpha=strength, lw=1, ls="--", label=name)
        axes.margins(x=0.01)
        scale_x(axes, seen[present])
        label(axes, axis.name, target_of(model))
        legend(axes)

    caption = (
        "The darker band is the uncertainty about the mean at each point. The paler one adds the "
        "noise: it is where a new row should fall."
    )
    if not present.all():
        caption += f" Rows with no {plain(axis.name)} are not drawn."
    title = f"{plain(target_of(model))} against {plain(axis.name)}"
    return Panel(title, caption, draw, wide=True, height=4.0)


def _against_predictions(model: AnalysisMixin) -> Panel:
    rows = model.diagnose().rows

    def draw(axes: Axes) -> None:
        dots(axes, rows["prediction"], rows["y"], label="Data")
        ends = [rows["prediction"].min(), rows["prediction"].max()]
        axes.plot(ends, ends, color=BLUE, lw=1.6, label="A perfect prediction")
        label(axes, "Predicted with the row left out", target_of(model))
        legend(axes)

    caption = "Each row is predicted as if it had been left out. Near the line is good."
    return Panel("Observed against predicted", caption, draw, height=3.8)


def _ranked(model: AnalysisMixin) -> Panel:
    posterior, checked = model.posterior_, model.diagnose().rows.index.to_numpy()
    ranked = checked[np.argsort(posterior.mean(model.inputs_[checked]), kind="stable")]
    rows = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _RANKED_ROWS)).astype(int)]
    inputs, y, rank = model.inputs_[rows], model.y_train_[rows], np.arange(1, len(rows) + 1)
    lower, upper = posterior.quantiles(inputs, _TAILS, "predictive").T
    credible, mean = posterior.quantiles(inputs, _TAILS, "credible").T, posterior.mean(inputs)
    outside = (y < lower) | (y > upper)

    def draw(axes: Axes) -> None:
        bars = {"x": np.repeat(rank, 2) + np.tile([-0.5, 0.5], len(rank)), "lw": 0}
        for ends, colour, name in (
            ((lower, upper), PALE_BLUE, "95% of new rows"),
            (credible, MID_BLUE, "95% band for the mean"),
        ):
            y1, y2 = np.repeat(ends, 2, axis=1)
            axes.fill_between(y1=y1, y2=y2, color=colour, label=name, **bars)
        axes.plot(rank, mean, color=BLUE, lw=1.6, label="Fit")
        dots(axes, rank, y, color=np.where(outside, ORANGE, INK), s=10)
        axes.scatter([], [], color=MUTED, s=10, lw=0, label="Data")
        axes.set_xticks([])
        axes.margins(x=0.01)
        label(axes, "Rows, from the lowest prediction to the highest", target_of(model))
        legend(axes)

    which = "The" if len(rows) == len(model.y_train_) else f"{len(rows)} of the"
    caption = f"{which} training rows with their intervals. Orange points lie outside them."
    return Panel("The fit and its bands", caption, draw, height=3.8)
