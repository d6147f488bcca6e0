"""Plots of how well the chains agree, and of how far importance sampling can be trusted."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.psis import pareto_k_limit
from besovnet.fit import Fit
from besovnet.posterior.subsets import some_rows
from besovnet.report.panel import Panel, dots, label, scale_x
from besovnet.report.style import DASHED, INK, MID_BLUE, MUTED, ORANGE, PALE_BLUE, PALETTE

_LARGEST_K, _LARGEST_RHAT = 2.0, 3.0  # Larger values are drawn at these limits.


def chain_panels(fit: Fit) -> list[Panel]:
    noise = [_trace(fit, "noise_sd", "Noise sd")] * ("noise_sd" in fit.outcome.scoring.traces)
    return [_chain_fits(fit), _rhats(fit), *noise, _trace(fit, "log_likelihood", "Log-likelihood")]


def pareto_panels(fit: Fit) -> list[Panel]:
    if (found := diagnosis(fit)).method != "psis":
        return []
    pareto_k, limit = found.rows["pareto_k"].clip(upper=_LARGEST_K), pareto_k_limit(len(fit.draws))

    def draw(axes: Axes) -> None:
        dots(axes, pareto_k.index + 1, pareto_k, color=np.where(pareto_k > limit, ORANGE, INK))
        axes.axhline(limit, color=ORANGE, **DASHED)
        label(axes, "Training row", "Pareto k")

    caption = (
        "Rows above the line sway the fit so much that their leave-one-out figures are "
        "unreliable, and usually too good. A few such rows are normal."
    )
    return [Panel("Reliability of leaving rows out", caption, draw)]


def _chain_fits(fit: Fit) -> Panel:
    posterior, rows = fit.posterior, fit.data[some_rows(len(fit.data), 300)]
    fits = posterior.function(rows).reshape(fit.draws.chains, -1, len(rows)).mean(axis=1)
    noise = np.maximum(np.median(posterior.noise_sd(rows), axis=0), fit.outcome.residuals.least_sd)
    pooled = fits.mean(axis=0)

    def draw(axes: Axes) -> None:
        axes.axhspan(-1, 1, color=PALE_BLUE, lw=0)
        for own, colour in zip(fits, cycle(PALETTE)):
            dots(axes, pooled, (own - pooled) / noise, s=8, color=colour)
        scale_x(axes, pooled)
        label(axes, "Prediction of all chains", "One chain − all, in noise sds")

    caption = "Each colour is a chain. Differences well within one sd of the noise hardly matter."
    return Panel("Each chain's own fit", caption, draw)


def _rhats(fit: Fit) -> Panel:
    rhats = diagnosis(fit).rows["rhat"].dropna().clip(upper=_LARGEST_RHAT)

    def draw(axes: Axes) -> None:
        axes.hist(rhats, 30, range=(min([*rhats, 1.0]), max([*rhats, 1.1])), color=MID_BLUE)
        axes.axvline(1.05, color=MUTED, **DASHED)
        label(axes, "R-hat of f", "Rows")

    caption = (
        "Beyond the line at 1.05, the chains can be told apart. Whether that matters depends on "
        "how far apart their fits are."
    )
    return Panel("R-hat at each row", caption, draw)


def _trace(fit: Fit, key: str, name: str) -> Panel:
    values = diagnosis(fit).traces[key].T

    def draw(axes: Axes) -> None:
        axes.plot(range(1, len(values) + 1), values, ".-" if len(values) < 10 else "-", lw=0.9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        label(axes, "Draw", name)

    caption = "Chains should overlap, with no drift."
    if len(set(fit.draws.members)) > 1:
        caption = "No chain should drift. Chains of the stack's different models may lie apart."
    return Panel(f"{name}, draw by draw", caption, draw)
