"""The training rows that inform a contrast, and how well those with its two values overlap.

The contrasted column is coded as a dose, which is 0 at the first value and 1 at the second. Nothing
here depends on the fit's draws or on its seed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import Observations, StandardRows
from besovnet.outcomes.parts.links import TINY
from besovnet.questions.axes import Axis
from besovnet.questions.propensity import Propensity
from besovnet.questions.support import Support, has_arms
from besovnet.tables.wording import listing, quote
from besovnet.wording import percent

MOST_ARMS = 6  # A column of numbers with more values is a dose, and not a code for some arms.
LARGEST_WEIGHT = 20  # the most that a row makes up for rows like it that are missing from its arm
_FEWEST_CASES = 8  # on each side of a comparison
_FEWEST_CLUSTERS = 3  # in each arm, for a category's levels to count as the units of a trial
_LEAST_UNEXPLAINED = 0.1  # The other columns must leave this share of the dose's variance.
# Overlap is poor if over 15% of the cases have odds of treatment that are 9 times the overall odds
# or a ninth of them, which is the rule of Crump and others (2009) where the arms are equal.
_EXTREME_ODDS, _MOST_EXTREME = 9, 0.15
_PLENTY = 50  # No odds count as extreme where the rarer arm still has this many cases.
_MOST_ADJUSTED = 20  # Of more columns, only those related to the dose enter a quick propensity.
_RIDGE = 1e-3  # the penalty per case in `_density_ratio`
_ALONE = "The contrast rests on the model alone, with no correction."


@dataclass(frozen=True, eq=False)
class Comparison:
    """The rows that can compare two values of a column, with their propensity."""

    axis: Axis
    settings: np.ndarray  # (2, the column's inputs)
    others: np.ndarray  # the positions of the other columns' inputs
    training: np.ndarray  # those inputs, at all of the fit's rows
    sizes: np.ndarray  # those rows' cases, or their trials
    support: Support
    rows: np.ndarray  # positions among them, of the rows that the fields below describe
    cases: np.ndarray
    dose: np.ndarray
    groups: np.ndarray | None  # the user's groups, or the levels of a category within the arms
    propensity: Propensity
    by_cluster: bool  # whether whole groups got one dose
    is_treatment: bool  # whether the user named this column as the treatment
    is_balanced: bool  # whether its rows are weighted by their propensity

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sizes[self.rows]

    @cached_property
    def has_arms(self) -> bool:
        return has_arms(self.dose)

    @cached_property
    def usual_dose(self) -> float:
        return float(np.average(self.dose, weights=self.counts))

    @property
    def unexplained(self) -> float:
        """The share of the dose's variance that the other columns do not explain."""
        left = self.counts @ (self.dose - self.propensity.training) ** 2
        return left / (self.counts @ (self.dose - self.usual_dose) ** 2)

    def is_ruled_out(self, inputs: np.ndarray) -> np.ndarray:
        """A mask of the rows to which the design never gives one of the two values."""
        return np.any(self.support.beyond(inputs[:, self.others]), axis=1)

    def restriction(self, inputs: np.ndarray, counts: np.ndarray) -> str:
        """A note on those of the rows that `is_ruled_out`, or else ""."""
        beyond = self.support.beyond(inputs[:, self.others])
        if not beyond.any():
            return ""
        found = self.others[beyond.any(axis=0)]
        names = [
            name for name, own in self.axis.encoder.groups.items() if np.isin(own, found).any()
        ]
        return (
            f"In {percent(np.average(beyond.any(axis=1), weights=counts))} of the rows, the value "
            f"of {listing(names)} rules out one of the two values of {quote(self.axis.name)}. The "
            "contrast is the average over the other rows."
        )

    def likeness(
        self, inputs: np.ndarray, counts: np.ndarray, groups: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each group of some rows, yield how common each of `rows` is in it: a density ratio.

        The ratio must not depend on a row's own dose. For training rows it comes from exact matches
        on the other columns, unless they were chosen by their dose.
        """
        asked, known = inputs[:, self.others], len(self.training)
        cells = numbered([np.zeros(known + len(asked)), *np.vstack([self.training, asked]).T])
        totals = np.bincount(cells[:known], self.sizes, cells.max() + 1)
        for group in np.unique(groups):
            own = groups == group
            ratios = np.bincount(cells[known:][own], counts[own], len(totals))
            ratios = ratios[cells[self.rows]] / totals[cells[self.rows]]
            for arm, setting in enumerate(self.settings if self.has_arms else []):
                # Rows that were chosen from one arm may have a few exact copies in the other.
                is_in_arm = np.isin(cells[known:][own], cells[self.rows][self.dose == arm]).all()
                if is_in_arm and np.allclose(inputs[own][:, self.axis.group], setting):
                    ratios = ratios if ratios.all() else ratios * (self.dose == arm)
            doses = self.dose[ratios > 0]
            is_matched = len(doses) and totals[cells[known:][own]].all()
            is_by_dose = is_matched and len(doses) == np.sum(
                (doses.min() <= self.dose) & (self.dose <= doses.max())
            )
            if is_matched and (ratios.all() or (np.ptp(doses) and not is_by_dose)):
                yield ratios
            elif is_by_dose and self.has_arms:  # The group is one whole arm.
                yield self.bounded if doses[0] else 1 - self.bounded
            else:
                yield self._density_ratio(np.average(asked[own], axis=0, weights=counts[own]))

    @cached_property
    def balancing(self) -> np.ndarray:
        """Weights that give each arm the other columns of all rows: 1 / e, and 1 / (1 - e).

        Where the propensity e is extreme, they give way to overlap weights (Li, Morgan and
        Zaslavsky, 2018), so rows that have no counterpart in the other arm count for nothing.
        Weights cost precision, so only the named treatment's arms get them. Any other column is
        adjusted as in a regression, and so is a panel, as by fixed effects.
        """
        if not self.is_balanced:
            return np.ones(len(self.dose))
        overlap = np.maximum(np.abs(self.dose - self.propensity.training), 1e-9)
        return overlap / (self.bounded * (1 - self.bounded))

    def lacks_an_arm(self, likeness: np.ndarray) -> bool:
        return len(np.unique(self.dose[likeness > 0])) < 2

    def doubt(self, likeness: np.ndarray | float = 1.0) -> str:
        """A warning if many of the rows asked about have almost no counterpart, or else ""."""
        weights = self._supported * likeness
        if (share := self._is_extreme @ weights / (weights.sum() or 1)) <= _MOST_EXTREME:
            return ""
        return (
            f"The two groups of {quote(self.axis.name)} overlap poorly: {percent(share)} of the "
            "rows have almost no counterpart in the other group. For those rows the contrast is "
            "an extrapolation. Consider averaging only over rows that could have had either value."
        )

    @cached_property
    def bounded(self) -> np.ndarray:
        """The propensity, kept away from 0 and 1."""
        least = np.array([self.usual_dose, 1 - self.usual_dose]) * 2 / LARGEST_WEIGHT
        return np.clip(self.propensity.training, least[0], 1 - least[1])

    @cached_property
    def _supported(self) -> np.ndarray:
        """The `counts`, with 0 at the rows that the design rules out."""
        return self.counts * ~self.support.beyond(self.training[self.rows]).any(axis=1)

    @cached_property
    def _is_extreme(self) -> np.ndarray:
        if not (self.has_arms and (counts := self._supported).any()):
            return np.zeros(len(self.dose), bool)
        scores, usual = self.propensity.training, np.average(self.dose, weights=counts)
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(scores, self.dose, counts)
        calibrated = isotonic.predict(scores)
        odds, against = calibrated * (1 - usual), (1 - calibrated) * usual
        extreme = np.maximum(odds, against) > _EXTREME_ODDS * np.minimum(odds, against)
        step = numbered([calibrated])  # The isotonic fit is constant on each of its steps.
        rarer = np.bincount(step, counts * np.minimum(calibrated, 1 - calibrated))[step]
        extreme &= (rarer < _PLENTY) & (counts > 0)
        # Among few rows, a step with hardly any from one arm can be mere chance.
        return extreme & (self.cases @ extreme * min(usual, 1 - usual) >= 2 * _FEWEST_CASES)

    def _density_ratio(self, asked_mean: np.ndarray) -> np.ndarray:
        """The ratio's least-squares fit that is linear in the other columns, cut off at 0."""
        mean = np.average(known := self.training[self.rows], axis=0, weights=self.counts)
        centred = known - mean
        covariance = centred.T * self.counts @ centred / self.counts.sum()
        slopes = np.linalg.solve(covariance + _RIDGE * np.eye(len(mean)), asked_mean - mean)
        return np.maximum(1 + centred @ slopes, 0)


def compared(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Comparison | None, str]:
    """Return the comparison, or else None and a warning that says why the rows allow none."""
    name, dose = quote(axis.name), doses(fit, axis, settings)
    if not has_enough_cases(fit, dose):
        return None, f"Too few training rows have these values of {name} to compare. {_ALONE}"
    rows = np.flatnonzero(~np.isnan(dose) & ~fit.set_aside)
    dose, data, counts = dose[rows], fit.observations[rows], sizes(fit)[rows]

    nest = _nesting_column(fit, axis, data.inputs, dose) if has_arms(dose) else []
    others = np.delete(np.arange(data.inputs.shape[1]), [*fit.encoder.groups[axis.name], *nest])
    if nest:
        data = replace(data, cluster=1.0 * numbered(data.inputs[:, nest].T))
    groups = data.cluster_ids if fit.grouped or nest else None
    by_cluster = groups is not None and numbered([groups, dose]).max() == groups.max()
    is_within_groups = groups is not None and not by_cluster and data.entry is None
    together = None if is_within_groups else _assigned_together(data, dose)
    known = StandardRows(data.inputs[:, others], dose, counts, cluster=together)
    cases = units = fit.outcome.weights.cases(data)
    if by_cluster or data.entry is not None:
        units = np.where(
            known.is_free, cases, 1 / np.bincount(known.cluster_ids)[known.cluster_ids]
        )

    is_treatment = axis.name == fit.treatment
    # Each level of an ordinary category is averaged over all rows, so that the levels compare.
    is_one_of_many = not is_treatment and axis.kind == "category" and len(axis.grid(0)) > 2
    support = Support() if is_one_of_many else Support.of(known.inputs, dose, units)
    if not is_treatment and len(fit.encoder.columns) > _MOST_ADJUSTED:
        known = replace(known, inputs=known.inputs[:, _related_inputs(fit, known, others)])

    propensity = Propensity.fit(known, cases * known.is_free, is_treatment)
    is_unusual = known.inputs != np.median(known.inputs, axis=0)
    is_rare = counts @ is_unusual < 2 * _FEWEST_CASES
    # In a panel, most rows belong to a level with few rows, such as their firm.
    is_panel = counts @ is_unusual[:, is_rare].any(axis=1) > counts.sum() / 2
    if is_panel and not by_cluster:
        # The few rows of a level would give away each other's dose, so only the index sees levels.
        common = replace(known, inputs=known.inputs[:, ~is_rare])
        score = Propensity.fit(common, cases * known.is_free, is_treatment).training
        propensity = replace(propensity, training=score)
    found = Comparison(
        axis=axis,
        settings=settings,
        others=others,
        training=fit.observations.inputs[:, others],
        sizes=sizes(fit),
        support=support,
        rows=rows,
        cases=cases,
        dose=dose,
        groups=groups,
        propensity=propensity,
        by_cluster=by_cluster,
        is_treatment=is_treatment,
        is_balanced=is_treatment and has_arms(dose) and not is_panel,
    )
    if found.unexplained < _LEAST_UNEXPLAINED:
        return None, (
            f"The other columns nearly determine {name}, so rows with its two values do not "
            f"overlap, and the data can hardly tell its effect from theirs. {_ALONE}"
        )
    return found, ""


def has_enough_cases(fit: Fit, dose: np.ndarray) -> bool:
    """Whether enough cases have a low dose, and enough a high one, to be compared."""
    rows = ~np.isnan(dose) & ~fit.set_aside
    is_high, counts = dose[rows] > (dose[rows].mean() if rows.any() else 0), sizes(fit)[rows]
    return bool(min(counts @ is_high, counts @ ~is_high) >= _FEWEST_CASES)


def sizes(fit: Fit) -> np.ndarray:
    """Each training row's cases or trials. Unlike in an average, a subject's later rows count."""
    weights = fit.outcome.weights
    return np.maximum(weights.counts(fit.observations), weights.cases(fit.observations))


def doses(fit: Fit, axis: Axis, settings: np.ndarray) -> np.ndarray:
    """Code each row's dose: 0 and 1 at the two values, and NaN if the row says nothing about them.

    Unless a column of numbers codes a few arms, every row's dose is its position on the line
    through the two values, on the scale of the column's first input. So its steps share one
    correction.
    """
    inputs, counts = fit.observations.inputs[:, axis.group], sizes(fit)
    first, second = (np.isclose(inputs, each, atol=1e-9).all(axis=1) for each in settings)
    if axis.kind != "category":
        missing = pd.isna(axis.training)
        is_common = min(counts @ first, counts @ second) >= _FEWEST_CASES
        is_most = counts @ (first | second) >= counts.sum() / 2
        are_arms = is_common and (is_most or len(axis.observed(MOST_ARMS + 1)) <= MOST_ARMS)
        if not (are_arms or missing[first | second].any()):
            dose = (inputs[:, 0] - settings[0, 0]) / (settings[1, 0] - settings[0, 0])
            return np.where(missing, np.nan, dose)
    return np.where(second, 1.0, np.where(first, 0.0, np.nan))


def _related_inputs(fit: Fit, known: StandardRows, others: np.ndarray) -> np.ndarray:
    """A mask of the inputs of the columns that are clearly correlated with the dose, `known.y`.

    The fit adjusts for the columns that clearly predict y, so a confounder is missed only if it is
    weak on both counts, as in double selection (Belloni, Chernozhukov and Hansen, 2014).
    """
    shares = known.weights / known.weights.sum()
    X, dose = known.inputs - shares @ known.inputs, known.y - shares @ known.y
    squared_correlations = (shares * dose @ X) ** 2 / (shares @ X**2 * (shares @ dose**2) + TINY)
    widths = np.array([len(group) for group in fit.encoder.groups.values()])
    column = np.arange(len(widths)).repeat(widths)[others]
    # A category's inputs are separate tests, whereas a number's inputs nearly repeat each other.
    freedom = np.where([kind == "category" for kind in fit.encoder.kinds.values()], widths, 1)
    mean_squares = np.bincount(column, squared_correlations, len(widths)) / widths
    p_values = stats.chi2.sf(known.weights.sum() * freedom * mean_squares, freedom)
    clearest = np.argsort(p_values, kind="stable")[:_MOST_ADJUSTED]
    return np.isin(column, clearest[p_values[clearest] < 0.05 / len(widths)])


def _nesting_column(fit: Fit, axis: Axis, inputs: np.ndarray, dose: np.ndarray) -> list[int]:
    """The inputs of a category, such as the clinic, whose levels were each put in one arm."""
    for name, group in fit.encoder.groups.items():
        if name != axis.name and fit.encoder.kinds[name] == "category":
            levels = numbered(inputs[:, group].T)
            first, second = (np.unique(levels[dose == arm]) for arm in (0, 1))
            is_nested = not np.isin(first, second).any()
            if is_nested and min(len(first), len(second)) >= _FEWEST_CLUSTERS:
                return list(group)
    return []


def _assigned_together(data: Observations, dose: np.ndarray) -> np.ndarray | None:
    """Clusters of rows that would give away each other's dose: groups, copies, or one subject.

    Where no groups name the subjects, a row that starts when the row before it was censored is
    taken for the same one. The rows may be in the order of their subjects, or of their periods.
    """
    if data.entry is None or not data.is_free.any():
        return data.cluster
    orders = np.arange(len(data)), np.lexsort([data.entry, dose, *data.inputs.T])
    stops = np.where(data.events > 0, np.nan, data.y)
    starts = [np.append(True, data.entry[each[1:]] != stops[each[:-1]]) for each in orders]
    best = int(np.argmin(np.sum(starts, axis=1)))
    return 1.0 * np.cumsum(starts[best])[np.argsort(orders[best])]
