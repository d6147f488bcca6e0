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
from besovnet.report.style import BLUE, INK, MUTED, ORANGE, PALETTE
from besovnet.studies.results import Slope, Study


def plot_contraction(study: Study | Mapping[str, Study]) -> Figure:
    """The posterior's distance from f₀ against n beside the theorem's rate, and the coverage.

    `study` is the result of `besovnet.studies.study`, or a mapping from labels to several results,
    which are then drawn together.

    >>> found = {f"{k + 1} inputs": study("cusp", irrelevant=k) for k in (1, 9)}  # doctest: +SKIP
    >>> plot_contraction(found).savefig("inputs.png")  # doctest: +SKIP
    """
    several = study if isinstance(study, Mapping) and study else {"": study}
    for one in several.values():
        if not isinstance(one, Study):
            raise InputError(
                f"Give the result of besovnet.studies.study, not {type(one).__name__}."
            )
    if isinstance(study, Study):
        title, height = f"Contraction on {shorten(study.function.name, 28)}", 4.0
        distances, coverages = partial(_distances, study), partial(_coverage, study)
    else:
        title, height = "The draws' distance from f₀", 4.4
        distances, coverages = partial(_all_distances, study), partial(_all_coverages, study)
    first = Panel(title, "", distances, height=height)
    return gather([first, Panel("Coverage of f₀ by the 95% band", "", coverages)])


def _distances(study: Study, axes: Axes) -> None:
    fits, n = study.by_fit, study.table["n"].to_numpy()

    def line(column: str, slope: float) -> np.ndarray:
        """Return the line of this slope through the fits' centroid on the log-log scale."""
        centre = np.exp(np.log(fits[["n", column]].clip(lower=1e-300)).mean())
        return centre[column] * (n / centre["n"]) ** slope

    for column, name, slope, colour in (
        ("distance", "Draws", study.slope, BLUE),
        ("distance_of_mean", "Posterior mean", study.slope_of_mean, MUTED),
    ):
        dots(axes, fits["n"], fits[column], color=colour)
        axes.plot(n, line(column, slope.estimate), color=colour, label=name + _slope_text(slope))
    if (rate := study.rate) is not None:
        text = f"Minimax rate, at any height: slope {rate:.2f}".replace("-", "−")
        axes.plot(n, line("distance", rate), "--", color=ORANGE, label=text)
        if not math.isclose(anisotropic := study.anisotropic_rate or rate, rate):
            text = f"Anisotropic rate: slope {anisotropic:.2f}".replace("-", "−")
            axes.plot(n, line("distance", anisotropic), ":", color=ORANGE, label=text)
    _distance_axes(axes, n)


def _all_distances(studies: Mapping[str, Study], axes: Axes) -> None:
    named = {shorten(str(name), 28) + _slope_text(one.slope): one for name, one in studies.items()}
    _distance_axes(axes, _overlay(axes, named, "distance"))


def _all_coverages(studies: Mapping[str, Study], axes: Axes) -> None:
    n = _overlay(axes, studies, "coverage")
    _coverage_axes(axes, n, min(one.by_fit["coverage"].min() for one in studies.values()))


def _overlay(axes: Axes, studies: Mapping[str, Study], column: str) -> np.ndarray:
    """Draw one column of each study: its fits, and their average at each n. Return every n."""
    for (name, one), colour in zip(studies.items(), cycle(PALETTE)):
        dots(axes, one.by_fit["n"], one.by_fit[column], color=colour)
        axes.plot(one.table["n"], one.table[column], color=colour, label=name)
    return np.unique(np.concatenate([one.table["n"] for one in studies.values()]))


def _distance_axes(axes: Axes, n: np.ndarray) -> None:
    axes.set_yscale("log")
    decades = np.ptp(np.log10(axes.get_ylim()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 4, 5, 7)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}")
    _rows_axis(axes, n, "‖f − f₀‖ₙ")


def _coverage(study: Study, axes: Axes) -> None:
    fits, table = study.by_fit, study.table
    dots(axes, fits["n"], fits["coverage"], color=BLUE, label="One data set")
    axes.plot(table["n"], table["coverage"], color=BLUE, label="Average")
    _coverage_axes(axes, table["n"].to_numpy(), fits["coverage"].min())


def _coverage_axes(axes: Axes, n: np.ndarray, least: float) -> None:
    axes.axhline(0.95, color=INK, linewidth=0.8, linestyle=":", label="95%")
    axes.set_ylim(min(0.7, least - 0.03), 1.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _rows_axis(axes, n, "Share of the points")


def _rows_axis(axes: Axes, n: np.ndarray, y: str) -> None:
    shown = n[:: math.ceil(len(n) / 7)]
    axes.set_xscale("log")
    axes.set_xticks(shown, [f"{rows:,}" for rows in shown])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    label(axes, "n", y)
    legend(axes, ncols=1)


def _slope_text(slope: Slope) -> str:
    estimate = "" if math.isnan(slope.estimate) else f": slope {slope.estimate:.2f}"
    interval = "" if math.isnan(slope.low) else f" ({slope.low:.2f} to {slope.high:.2f})"
    return (estimate + interval).replace("-", "−")
