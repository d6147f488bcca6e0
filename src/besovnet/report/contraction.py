"""The plot of a contraction study."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from besovnet.errors import InputError
from besovnet.report.panel import Panel, dots, gather, label, legend, shorten
from besovnet.report.style import INK, MUTED, ORANGE, PALETTE
from besovnet.studies.results import Study


def plot_contraction(study: Study | Mapping[str, Study]) -> Figure:
    """The posterior's distance from f₀ against n beside the theorem's rate, and the coverage.

    `study` is the result of `besovnet.studies.study`, or a mapping from labels to several results,
    which are then drawn together.

    >>> found = {f"{k + 1} inputs": study("cusp", irrelevant=k) for k in (1, 9)}  # doctest: +SKIP
    >>> plot_contraction(found).savefig("inputs.png")  # doctest: +SKIP
    """
    given = {study.function.name: study} if isinstance(study, Study) else study
    if not isinstance(given, Mapping) or {type(one) for one in given.values()} != {Study}:
        raise InputError("Give a result of besovnet.studies.study, or a mapping of several.")
    distances = Panel("The draws' distance from f₀", "", partial(_distances, given), height=4.4)
    return gather([distances, Panel("Coverage by the 95% band", "", partial(_coverage, given))])


def _distances(studies: Mapping[str, Study], axes: Axes) -> None:
    for (name, one), colour in zip(studies.items(), cycle(PALETTE)):
        _series(axes, one, "distance", colour, _with_slope(str(name), *one.slope))
    if len(studies) == 1:
        name = _with_slope("Posterior mean", *one.slope_of_mean)
        _series(axes, one, "distance_of_mean", MUTED, name)
        _rates(axes, one)
    axes.set_yscale("log")
    decades = np.ptp(np.log10(axes.get_ylim()))
    steps = (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 4, 5, 7)
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if decades > 3 else steps))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}")
    _rows_axis(axes, studies, "‖f − f₀‖ₙ")


def _rates(axes: Axes, study: Study) -> None:
    """Draw each rate through the fits' centroid on the log-log scale, since its height is open."""
    if study.rate is None:
        return
    rates = [("Minimax rate, at any height", study.rate, "--")]
    if study.anisotropic_rate and not math.isclose(study.anisotropic_rate, study.rate):
        rates.append(("Anisotropic rate", study.anisotropic_rate, ":"))
    n, centre = study.table["n"], np.exp(np.log(study.by_fit[["n", "distance"]]).mean())
    for name, rate, style in rates:
        heights = centre["distance"] * (n / centre["n"]) ** rate
        axes.plot(n, heights, style, color=ORANGE, label=_with_slope(name, rate))


def _coverage(studies: Mapping[str, Study], axes: Axes) -> None:
    for (name, one), colour in zip(studies.items(), cycle(PALETTE)):
        _series(axes, one, "coverage", colour, shorten(str(name), 28))
    axes.axhline(0.95, color=INK, linewidth=0.8, linestyle=":", label="95%")
    axes.set_ylim(min(0.7, axes.get_ylim()[0]), 1.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _rows_axis(axes, studies, "Share of the points")


def _series(axes: Axes, study: Study, column: str, colour: str, name: str) -> None:
    """Draw one column of a study: a dot for each fit, and a line through the averages."""
    dots(axes, study.by_fit["n"], study.by_fit[column], color=colour)
    axes.plot(study.table["n"], study.table[column], color=colour, label=name)


def _rows_axis(axes: Axes, studies: Mapping[str, Study], y: str) -> None:
    n = sorted({fit.n for one in studies.values() for fit in one.fits})
    shown = n[:: math.ceil(len(n) / 7)]
    axes.set_xscale("log")
    axes.set_xticks(shown, [f"{rows:,}" for rows in shown])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    label(axes, "n", y)
    legend(axes, ncols=1)


def _with_slope(name: str, slope: float, low: float = math.nan, high: float = math.nan) -> str:
    estimate = "" if math.isnan(slope) else f": slope {slope:.2f}"
    interval = "" if math.isnan(low) else f" ({low:.2f} to {high:.2f})"
    return shorten(name, 28) + (estimate + interval).replace("-", "−")
