"""The report on a treatment: its arms, their comparisons with the control, and their balance.

Nothing in a table says whether it comes from a trial, so trials and observational studies get the
same parts.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from besovnet.diagnostics.summary import subgroup_columns
from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.outcomes.survival.outcome import Survival
from besovnet.questions import response, treatment
from besovnet.questions.axes import Axis
from besovnet.questions.curves import arm_rows
from besovnet.questions.overlap import MOST_ARMS, Comparison, sizes
from besovnet.questions.textbook import RiskSets, TwoArms, balance, mean_response, terms
from besovnet.report import marks, survival
from besovnet.report.findings import Cell, Forest, as_difference, as_ratio, p_value, rounded
from besovnet.report.panel import Panel, label
from besovnet.wording import figure, percent, plain, written

_FEWEST_ROWS = 5  # Figures for fewer rows would come near to giving their own values.
_MOST_TERMS = 40
_POINTS = "in percentage points"
Measure = tuple[str, str, Cell, Cell]  # a name, a detail, and the unadjusted and adjusted figures


class Section:
    """The arms of a treatment, and the comparison of each with the control."""

    def __init__(self, fit: Fit, subgroups: list[str] | None = None) -> None:
        arms, axis, view = treatment.arms(fit), Axis.of(fit, fit.treatment), treatment.view(fit)
        control = arms[0].control
        masks = dict(sorted(arm_rows(fit, axis).items(), key=lambda arm: bool(arm[0] != control)))
        if axis.kind != "category" and len(masks) > MOST_ARMS:  # It is a continuous dose.
            masks = {}
        self.is_chosen = subgroups is None  # whether the data chose the subgroups
        self.subgroups = subgroup_columns(fit) if subgroups is None else subgroups
        self.table = [_described(view, arm, mask, arm == control) for arm, mask in masks.items()]
        has_curves = masks and isinstance(fit.outcome, Survival)
        self.panels = [survival.arm_panel(fit, first=control)] if has_curves else []
        self.comparisons = [Compared(view, arm, masks, self.subgroups) for arm in arms]


class Compared:
    """One arm against the control. `masks` has the rows of each arm, unless it is a dose."""

    def __init__(
        self, fit: Fit, arm: treatment.Arm, masks: dict[object, np.ndarray], subgroups: list[str]
    ) -> None:
        asked, found, _ = treatment.comparison(fit, arm.control, arm.value)
        self.arm, self.control, self.overlap = written(arm.value), written(arm.control), arm.overlap
        splits = [row for name in subgroups for row in _subgroups(fit, arm, name)]
        self.subgroups, unadjusted = Forest(fit, splits), None
        self.balance: list[tuple[str, ...]] = []
        if {arm.control, arm.value} <= masks.keys():
            both, data = np.array([masks[arm.control], masks[arm.value]]), fit.observations
            weights, clusters = np.ones(len(data)), data.cluster if fit.grouped else None
            if found is not None:
                weights[found.rows] = found.balancing
                if found.groups is not None:
                    clusters = np.zeros(len(data))
                    clusters[found.rows] = numbered([found.groups])
            rows, counts = both[0] | both[1], both * sizes(fit)
            unadjusted = TwoArms(replace(data, cluster=clusters)[rows], both[1, rows])
            if counts.sum(axis=1).min() >= _FEWEST_ROWS:
                self.balance = _balance(fit, counts, weights)
        self.measures = _measures(asked, arm, unadjusted)
        self.panels = [_overlap(found, self.arm, self.control)] if found and self.balance else []


def _described(
    fit: Fit, value: object, mask: np.ndarray, is_control: bool
) -> dict[tuple[str, str], Cell]:
    """Describe an arm by its own rows alone, in cells under headings of two lines."""
    rows, name = fit.observations[mask], plain(str(fit.treatment))
    size, mean = fit.outcome.weights.counts(rows).sum(), mean_response(fit, rows)[0]
    level = Cell(fit.outcome.wording.level(mean, fit.posterior.scale).replace("-", "−"))
    cells = {
        (name, "arm"): Cell(written(value), "control" if is_control else ""),
        ("n", ""): Cell(f"{size:,.0f}"),
    }
    if not isinstance(fit.outcome, Survival):
        level = level if size > 1 else Cell()
        return cells | {("Observed mean", plain(response.response_name(fit))): level}
    median, *ends = ("NR" if np.isnan(time) else figure(time) for time in RiskSets(rows).median())
    return cells | {
        ("Events", ""): Cell(f"{rows.weights @ rows.events:,.0f}"),
        ("Median", "95% interval"): Cell(median, " to ".join(ends)),
        ("Restricted mean", f"up to {fit.outcome.timeline.horizon:.6g}"): level,
    }


def _measures(fit: Fit, arm: treatment.Arm, unadjusted: TwoArms | None) -> list[Measure]:
    """List the measures of an arm's effect. A continuous dose has no `unadjusted` ones."""
    rows, name = [], f"Difference in {plain(response.response_name(fit))}"
    if arm.ratio is not None:
        ratios = as_ratio(unadjusted and unadjusted.log_ratio(fit)), as_ratio(np.log(arm.ratio[:3]))
        rows.append((fit.outcome.link.ratio_name.capitalize(), "", *ratios))
    if isinstance(fit.outcome, Survival):
        then = response.at_time(fit, horizon := fit.outcome.timeline.horizon)
        adjusted = treatment.quiet_contrast(then, fit.treatment, arm.control, arm.value).iloc[0]
        pair = unadjusted and unadjusted.difference(then), adjusted
        before, after = (as_difference(fit, each, in_points=True) for each in pair)
        rows.append((f"Difference in survival at time {horizon:.6g}", _POINTS, before, after))
        name = f"Difference in restricted mean survival, up to {horizon:.6g}"
    before = as_difference(fit, unadjusted and unadjusted.difference(fit))
    unit = _POINTS * fit.outcome.wording.is_percentage
    rows.append((name, unit, before, as_difference(fit, arm.effect)))
    if unadjusted:
        treated = as_difference(fit, treatment.on_the_treated(fit, arm))
        who = f"the same difference, for the rows in the arm {written(arm.value)}"
        rows.append(("Effect on the treated", who, Cell(), treated))
    return rows


def _subgroups(fit: Fit, arm: treatment.Arm, name: str) -> list[tuple[str, str, pd.Series | None]]:
    """The column's heading has Cochran's test for one effect, in independent subgroups."""
    table, test = treatment.split(fit, arm, name, "link").query(f"n >= {_FEWEST_ROWS}"), ""
    if len(table) > 1 and table.attrs["corrected"] and (table["upper"] > table["lower"]).all():
        precisions = (2 * stats.norm.ppf(0.975) / (table["upper"] - table["lower"])) ** 2
        spread = precisions @ (table["mean"] - np.average(table["mean"], weights=precisions)) ** 2
        test = f"heterogeneity {p_value(stats.chi2.sf(spread, len(table) - 1))}"
    rows = [(written(level), f"n = {row['n']:,.0f}", row) for level, row in table.iterrows()]
    return [(plain(name), test, None), *rows]


def _balance(fit: Fit, counts: np.ndarray, weights: np.ndarray) -> list[tuple[str, ...]]:
    """Give the two means and standardised differences of the terms that differ the most."""
    table = terms(fit)
    table = table[[each for each in table.columns if each[0] != fit.treatment]]
    found, rows = balance(table, counts, counts * weights), []
    worst = found[["before", "after"]].abs().max(axis=1).rank(ascending=False, method="first")
    for (name, level), *means, before, after in found[worst <= _MOST_TERMS].itertuples():
        if level or set(table[name, level].dropna()) == {0, 1}:
            level, texts = level or "1", [percent(mean) for mean in means]
        elif fit.encoder.kinds[name] == "date":
            texts = [str(day)[:10] for day in Axis.of(fit, name).from_numbers(np.array(means))]
        else:
            texts = rounded(np.array(means), table[name, level].std() / 10)
        gaps = (f"{gap:z.2f}".replace("-", "−").replace("inf", "∞") for gap in (before, after))
        rows.append((plain(name) + f": {plain(level)}" * bool(level), *texts, *gaps))
    return rows


def _overlap(found: Comparison, arm: str, control: str) -> Panel:
    def draw(axes: Axes) -> None:
        names = (f"{found.axis.name}: {each}" for each in (control, arm))
        arms = {name: found.counts * (found.dose == dose) for dose, name in enumerate(names)}
        marks.histograms(axes, found.propensity.training, arms)
        label(axes, "Propensity score", "Share of the arm")

    caption = (
        f"The propensity score is the estimated probability that {plain(found.axis.name)} is {arm} "
        f"rather than {control}, given the other columns. The data can compare the arms only where "
        "both have rows."
    )
    return Panel("Overlap", caption, draw, height=3.4)
