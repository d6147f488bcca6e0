"""Plots of the diagnosis: calibration, residuals and the chains."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import stats

from besovnet.analysis.diagnosis import normal_residuals
from besovnet.analysis.psis import pareto_k_limit
from besovnet.analysis.subsets import some_rows
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.report.fit import curve_of, target_of
from besovnet.report.panel import (
    BLUE,
    CHAINS,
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

_DASHED: dict[str, Any] = {"lw": 1, "ls": (0, (4, 3))}
_LARGEST_K, _LARGEST_RHAT = 2.0, 3.0  # larger values are drawn at these


def calibration_panels(model: AnalysisMixin) -> list[Panel]:
    rows = model.diagnose().rows
    levels = np.linspace(0, 1, 101)
    held = (2 * np.abs(rows["cdf"].to_numpy()[:, None] - 0.5) <= levels).mean(axis=0)
    by_chance = np.array(stats.binom.interval(0.95, len(rows), levels)) / len(rows)
    pareto_k, limit = rows["pareto_k"].clip(upper=_LARGEST_K), pareto_k_limit(len(model.draws_))

    def coverage(axes: Axes) -> None:
        axes.fill_between(levels, *by_chance, color=PALE_BLUE, lw=0)
        axes.plot([0, 1], [0, 1], color=MUTED, **_DASHED)
        axes.plot(levels, held, color=BLUE, lw=1.8)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        label(axes, "The interval's stated level", "Left-out rows inside it")

    def reliability(axes: Axes) -> None:
        dots(axes, rows.index + 1, pareto_k, color=np.where(pareto_k > limit, ORANGE, INK))
        axes.axhline(limit, color=ORANGE, **_DASHED)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        label(axes, "Training row", "Pareto k")

    return [
        Panel(
            "Stated and actual coverage",
            "Honest intervals keep the curve near the diagonal, mostly in the shaded range. "
            "Below it they are too narrow, and above it too wide.",
            coverage,
        ),
        Panel(
            "Reliability of leaving rows out",
            "Rows above the line sway the fit so much that their leave-one-out figures are "
            "unreliable, and usually too good. A few such rows are normal.",
            reliability,
        ),
    ]


def residual_panels(model: AnalysisMixin) -> list[Panel]:
    rows, curve = model.diagnose().rows, curve_of(model)
    residuals = (rows["y"] - rows["prediction"]).to_numpy()
    x, name = rows["prediction"].to_numpy(), "Predicted with the row left out"
    if curve is not None:
        x, name = curve.axis.training[rows.index], curve.axis.name
    present = ~np.isnan(x)
    ranks = np.arange(1, len(rows) + 1)
    expected = stats.norm.ppf((ranks - 0.5) / len(rows))
    some = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 100)))
    by_chance = stats.norm.ppf(stats.beta.interval(0.95, ranks[some], ranks[::-1][some]))

    def pattern(axes: Axes) -> None:
        dots(axes, x[present], residuals[present])
        axes.axhline(0, color=BLUE, lw=1.4)
        scale_x(axes, x[present])
        label(axes, name, "Observed − predicted")

    def tails(axes: Axes) -> None:
        axes.fill_between(expected[some], *by_chance, color=PALE_BLUE, lw=0)
        axes.plot(expected[[0, -1]], expected[[0, -1]], color=MUTED, **_DASHED)
        dots(axes, expected, np.sort(normal_residuals(rows["cdf"].to_numpy())), color=BLUE)
        label(axes, "Expected, on the normal scale", "Found")

    return [
        Panel(
            "Leave-one-out residuals",
            "A bend is something that the fit missed. A funnel is noise that varies.",
            pattern,
        ),
        Panel(
            "Residuals against the noise model",
            "Points follow the line where the noise model is right. Ends that bend away from the "
            "middle are outliers.",
            tails,
        ),
    ]


def chain_panels(model: AnalysisMixin) -> list[Panel]:
    diagnosis = model.diagnose()
    rhats = diagnosis.rows["rhat"].dropna().clip(upper=_LARGEST_RHAT)

    def trace(key: str, name: str, caption: str) -> Panel:
        def draw(axes: Axes) -> None:
            for chain, values in enumerate(diagnosis.traces[key]):
                steps, marker = np.arange(1, len(values) + 1), "." if len(values) < 10 else ""
                axes.plot(steps, values, lw=0.9, marker=marker, **_chain_style(chain))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            label(axes, "Draw", name)

        return Panel(f"{name}, draw by draw", caption, draw)

    def histogram(axes: Axes) -> None:
        edges = np.linspace(min([*rhats, 1.0]), max([*rhats, 1.1]), 31)
        axes.hist(rhats, edges.tolist(), color=MID_BLUE)
        axes.axvline(1.05, color=MUTED, **_DASHED)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        label(axes, "R-hat of f", "Rows")

    return [
        _chain_fits(model),
        Panel(
            "R-hat at each row",
            "Beyond the line at 1.05, the chains can be told apart. Whether that matters depends "
            "on how far apart their fits are.",
            histogram,
        ),
        trace("noise_sd", "Noise sd", "Chains should overlap, with no drift."),
        trace("log_likelihood", "Log-likelihood", "A chain that stays lower found a worse fit."),
    ]


def _chain_style(chain: int) -> dict[str, Any]:
    name = f"Chain {chain + 1}" if chain < len(CHAINS) else "_"
    return {"color": CHAINS[chain % len(CHAINS)], "label": name}


def _chain_fits(model: AnalysisMixin) -> Panel:
    posterior, curve = model.posterior_, curve_of(model)
    inputs = model.inputs_[some_rows(len(model.inputs_), 300)] if curve is None else curve.inputs
    function = posterior.standard_function(inputs).reshape(model.draws_.chains, -1, len(inputs))
    fits = posterior.center + posterior.scale * function.mean(axis=1)
    pooled, noise = fits.mean(axis=0), model.diagnose().traces["noise_sd"].mean()

    def draw(axes: Axes) -> None:
        if curve is None:
            axes.axhspan(-noise, noise, color=PALE_BLUE, lw=0)
            for chain, fit in enumerate(fits):
                dots(axes, pooled, fit - pooled, s=8, **_chain_style(chain))
            label(axes, "Prediction of all chains", "One chain − all chains")
        else:
            axes.fill_between(curve.x, pooled - noise, pooled + noise, color=PALE_BLUE, lw=0)
            for chain, fit in enumerate(fits):
                axes.plot(curve.x, fit, lw=1.1, **_chain_style(chain))
            scale_x(axes, curve.axis.observed(1000))
            label(axes, curve.axis.name, target_of(model))
        legend(axes, ncols=4)

    caption = "The shaded range is one sd of the noise. Differences well inside it hardly matter."
    return Panel("Each chain's own fit", caption, draw)
