"""Plots of fitted survival curves against the Kaplan-Meier estimates."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.survival import risk_groups
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.hazards import SurvivalDistribution
from besovnet.likelihoods.timeline import at_risk, kaplan_meier
from besovnet.outcomes.survival.outcome import Survival
from besovnet.report.effects import draw_curves
from besovnet.report.fit import Curve
from besovnet.report.panel import Panel, in_percent, is_narrow, label, legend
from besovnet.report.style import DASHED, MUTED, PALETTE

_POINTS = 60
_LINE_HEIGHT = 11  # in points, in the table of the numbers at risk


def mean_along(fit: Fit, curve: Curve, rows: np.ndarray) -> Panel:
    curves = {"Fit": fit.posterior.function(curve.inputs)}
    caption = "The band is a 95% interval. Censored times cannot be drawn as points."
    return Panel("", caption, lambda axes: draw_curves(axes, curve.x, curves))


def curve_panels(fit: Fit) -> list[Panel]:
    held, timeline = HeldOutRows(fit), cast(Survival, fit.outcome).timeline
    data, times = held.data, np.linspace(0, timeline.follow_up, _POINTS)

    def survival(distribution: Distribution, _: np.ndarray) -> np.ndarray:
        return np.stack(
            [cast(SurvivalDistribution, distribution).survival(time) for time in times], axis=1
        )

    curves, groups = held.pooled(survival), risk_groups(held)
    names = _names(groups.max() + 1)

    def draw(axes: Axes) -> None:
        axes.set(xlim=(0, 1.02 * timeline.follow_up or 1), ylim=(0, 1.02))
        ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= timeline.follow_up]
        for group, (name, colour) in enumerate(zip(names, PALETTE, strict=False)):
            own, fitted = data[groups == group], curves[:, groups == group]
            steps, shown = np.unique([0, *own.y]), times <= own.y.max()
            seen = kaplan_meier(own, own.events > 0, steps)
            axes.step(steps, seen, where="post", color=colour, lw=0.9, alpha=0.75)
            mean = np.average(fitted, axis=1, weights=own.weights)
            axes.plot(times[shown], mean[shown], color=colour, lw=2, label=name)
            counts = at_risk(own, np.maximum(ticks, np.finfo(float).tiny * (own.entry is not None)))
            for tick, count in zip(ticks, counts, strict=True):
                _beneath(axes, f"{count:,.0f}", tick, group + 1, color=colour, ha="center")
        _beneath(axes, "At risk", 0, 0, color=MUTED, ha="center")
        in_percent(axes.yaxis)
        label(axes, fit.target, "Without the event")
        legend(axes, below=0.62 + _LINE_HEIGHT / 72 * len(names), ncols=2 if is_narrow(axes) else 4)

    caption = (
        "Rows are grouped by their risk, as predicted without them. Thick lines are each group's "
        "average predicted curve, and thin steps its Kaplan-Meier estimate."
    )
    return [Panel("Survival by risk group", caption, draw, wide=True, height=5.0)]


def event_panels(fit: Fit) -> list[Panel]:
    held, timeline = HeldOutRows(fit), cast(Survival, fit.outcome).timeline
    groups, weights = risk_groups(held), held.data.weights
    members = (groups == np.arange(groups.max() + 1)[:, None]) * weights
    seen, expected = (np.cumsum(members @ each.T, axis=1) for each in (held.targets, held.means))

    def draw(axes: Axes) -> None:
        axes.plot([0, seen.max()], [0, seen.max()], color=MUTED, **DASHED)
        for x, y, name, colour in zip(expected, seen, _names(len(seen)), PALETTE, strict=False):
            axes.plot([0, *x], [0, *y], ".-", color=colour, lw=1.4, label=name)
        label(axes, "Events expected so far", "Events seen")
        legend(axes)

    caption = (
        f"Each risk group's events, added up over {len(timeline.ends)} periods. Where the curves "
        "are right, the lines keep to the diagonal."
    )
    return [Panel("Seen and expected events", caption, draw, height=3.8)]


def _names(count: int) -> list[str]:
    middle = {1: ["All rows"], 2: [], 3: ["Middling"], 4: ["Lower", "Higher"]}[count]
    return middle if count == 1 else ["Lowest risk", *middle, "Highest risk"]


def _beneath(axes: Axes, text: str, x: float, line: int, **style: str) -> None:
    offset = (0, -42 - _LINE_HEIGHT * line)
    place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    axes.annotate(text, (x, 0), offset, fontsize=8.5, **place, **style)  # type: ignore[arg-type]
