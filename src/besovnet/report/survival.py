"""Plots for a time to an event, which hold the fitted curves against Kaplan and Meier's."""

from collections.abc import Sequence
from itertools import cycle
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import risk_groups
from besovnet.fit import Fit
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.hazards import SurvivalDistribution
from besovnet.likelihoods.timeline import kaplan_meier
from besovnet.model.observations import AnyRows
from besovnet.outcomes.survival.outcome import Survival
from besovnet.questions.axes import Axis
from besovnet.questions.curves import arm_rows, numbers_at_risk, survival_curves
from besovnet.report.panel import Panel, in_percent, label, legend, shorten
from besovnet.report.style import MUTED, PALETTE
from besovnet.wording import plain, written

_POINTS = 60
_RISKS = (  # the names of one to four groups
    ["All rows"],
    ["Lowest risk", "Highest risk"],
    ["Lowest risk", "Middling", "Highest risk"],
    ["Lowest risk", "Lower", "Higher", "Highest risk"],
)
_LINE_HEIGHT = 11  # in points, in the table of the numbers at risk


def arm_panel(fit: Fit, by: str | int | None = None, first: object = None) -> Panel:
    """Plot each arm's curve over Kaplan and Meier's, beginning with the arm `first`."""
    table, axis = survival_curves(fit, by), Axis.of(fit, fit.treatment if by is None else by)
    arms = sorted(arm_rows(fit, axis).items(), key=lambda arm: bool(arm[0] != first))
    name = f"{shorten(axis.name, 16)}: " * (axis.kind != "category")
    groups = [
        (name + shorten(written(value), 24), fit.observations[mask], table.loc[value])
        for value, mask in arms
    ]
    caption = (
        "Thick lines are the fitted curves, with pointwise 95% bands. Each is averaged over all "
        "rows, as if all had been in that arm. Thin steps are the arms' own Kaplan-Meier "
        "estimates, which are not adjusted for the other columns."
    )
    return _over_kaplan_meier(fit, f"Survival by {plain(axis.name)}", caption, groups)


def by_risk(fit: Fit) -> Panel:
    held, timeline = HeldOutRows(fit), cast(Survival, fit.outcome).timeline
    data, times = held.data, np.linspace(0, timeline.follow_up, _POINTS)

    def survival(distribution: Distribution, _: np.ndarray) -> np.ndarray:
        at = cast(SurvivalDistribution, distribution).survival
        return np.stack([at(time) for time in times], axis=1)

    curves, risks, groups = held.pooled(survival), risk_groups(held), []
    for group, name in enumerate(_RISKS[risks.max()]):
        own = data[risks == group]
        mean = np.average(curves[:, risks == group], axis=1, weights=own.weights)
        groups.append((name, own, pd.DataFrame({"mean": mean}, times).loc[: own.y.max()]))
    caption = (
        "Held-out rows are grouped by their predicted risk. Thick lines are each group's average "
        "predicted curve, and thin steps its Kaplan-Meier estimate."
    )
    return _over_kaplan_meier(fit, "Survival by risk group", caption, groups)


def _over_kaplan_meier(
    fit: Fit, title: str, caption: str, groups: Sequence[tuple[str, AnyRows, pd.DataFrame]]
) -> Panel:
    """Each group is a name, its rows, and a table of its fitted curve that is indexed by time."""
    last = cast(Survival, fit.outcome).timeline.follow_up

    def draw(axes: Axes) -> None:
        axes.set(xlim=(0, 1.02 * last or 1), ylim=(0, 1.02))
        ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= last]
        for line, ((name, own, curve), colour) in enumerate(zip(groups, cycle(PALETTE)), 1):
            steps = np.unique([0, *own.y])
            seen = kaplan_meier(own, own.events > 0, steps)
            axes.step(steps, seen, where="post", color=colour, lw=0.9, alpha=0.75)
            axes.plot(curve.index, curve["mean"], color=colour, lw=2, label=name)
            if "lower" in curve:
                ends = curve["lower"], curve["upper"]
                axes.fill_between(curve.index, *ends, color=colour, alpha=0.12, lw=0)
            for tick, count in zip(ticks, numbers_at_risk(own, ticks), strict=True):
                _beneath(axes, f"{count:,.0f}", tick, line, color=colour, ha="center")
        _beneath(axes, "At risk", 0, 0, color=MUTED, ha="center")
        in_percent(axes.yaxis)
        label(axes, fit.target, "Survival")
        legend(axes, below=0.62 + _LINE_HEIGHT / 72 * len(groups))

    return Panel(title, caption, draw, wide=True, height=4.2 + 0.2 * len(groups))


def _beneath(axes: Axes, text: str, x: float, line: int, **style: str) -> None:
    offset = (0, -42 - _LINE_HEIGHT * line)
    place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    axes.annotate(text, (x, 0), offset, fontsize=8.5, **place, **style)  # type: ignore[arg-type]
