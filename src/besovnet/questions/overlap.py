"""The training rows that inform a contrast, and how well those with its two values overlap.

The contrasted column is coded as a dose, which is 0 at the first value and 1 at the second. If no
row has any other dose, the rows form two arms. Nothing here depends on the fit's draws or its seed.

The design may rule out an arm for some rows: nobody under 18 is eligible, say, or one site treats
everybody. No data can show the effect in such rows, so a contrast averages over the others.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import Observations, StandardRows
from besovnet.questions.axes import Axis
from besovnet.questions.propensity import Propensity, fit_propensity, with_related_columns
from besovnet.tables.wording import listing, quote
from besovnet.wording import percent

MOST_ARMS = 6  # A column of numbers with more values is a dose, and not a code for some arms.
LARGEST_WEIGHT = 20  # the largest inverse-propensity weight, where the arms are equal in size
_FEWEST_CASES = 8  # on each side of a comparison
_FEWEST_CLUSTERS = 3  # in each arm, for a category's levels to count as the units of a trial
_LEAST_UNEXPLAINED = 0.1  # The other columns must leave this share of the dose's variance.
# Overlap is poor if over 15% of the cases have odds of treatment that are 9 times the overall odds
# or a ninth of them, which is the rule of Crump and others (2009) where the arms are equal.
_EXTREME_ODDS, _MOST_EXTREME = 9, 0.15
_PLENTY = 50  # No odds count as extreme where the rarer arm still has this many cases.
_CHANCE = 1e-4  # An arm's absence is put down to the design if it is this unlikely by chance.
_RIDGE = 1e-3  # the penalty per case in `_density_ratio`
_ALONE = "The contrast rests on the model alone, with no correction."


class Comparison:
    """The rows that can compare two values of a column, with their propensity.

    `rows` are their positions in the fit. Every array with one value a row is for those rows alone.
    """

    def __init__(self, fit: Fit, axis: Axis, settings: np.ndarray, dose: np.ndarray) -> None:
        self.axis, self.settings, self.is_treatment = axis, settings, axis.name == fit.treatment
        self.rows, self._sizes = np.flatnonzero(~np.isnan(dose) & ~fit.set_aside), sizes(fit)
        data, dose = fit.observations[self.rows], dose[self.rows]
        self.dose, self.has_arms = dose, has_arms(dose)
        self.counts, self.cases = self._sizes[self.rows], fit.outcome.weights.cases(data)

        # The groups are the user's, or the levels of a category that lie within the arms.
        nest = _nesting_column(fit, axis, data.inputs, dose) if self.has_arms else []
        if nest:
            data = replace(data, cluster=1.0 * numbered(data.inputs[:, nest].T))
        self.groups = groups = data.cluster_ids if fit.grouped or nest else None
        # This says whether whole groups got one dose, as in a cluster trial.
        self.by_cluster = groups is not None and numbered([groups, dose]).max() == groups.max()
        is_within_groups = groups is not None and not self.by_cluster and data.entry is None
        together = None if is_within_groups else _assigned_together(data, dose)

        self._others = np.delete(range(fit.encoder.inputs), fit.encoder.groups[axis.name] + nest)
        self._inputs = fit.observations.inputs  # at all of the fit's rows
        self.covariates = self._inputs[:, self._others][self.rows]
        known = StandardRows(self.covariates, dose, self.counts, cluster=together)
        self._bounds = self._support(known, is_clustered=self.by_cluster or data.entry is not None)
        if not self.is_treatment:
            known = with_related_columns(known, fit.encoder, self._others)
        self.propensity, is_panel = self._propensity(known)
        # Weights cost precision, so only the named treatment's arms get them. Any other column is
        # adjusted as in a regression, and a panel as by fixed effects.
        self.is_balanced = self.is_treatment and self.has_arms and not is_panel

        usual, errors = np.average(dose, weights=self.counts), dose - self.propensity.training
        # This is the share of the dose's variance that the other columns do not explain.
        self.unexplained = self.counts @ errors**2 / (self.counts @ (dose - usual) ** 2)
        least = np.array([usual, 1 - usual]) * 2 / LARGEST_WEIGHT
        self._bounded = np.clip(self.propensity.training, least[0], 1 - least[1])

    def beyond(self, inputs: np.ndarray) -> np.ndarray:
        """A mask, (rows, covariates), of the values at which the design rules out an arm."""
        covariates = inputs[:, self._others]
        return (covariates < self._bounds[0]) | (covariates > self._bounds[1])

    def restriction(self, inputs: np.ndarray, counts: np.ndarray) -> str:
        """A note on those of the rows for which the design rules out an arm, or else ""."""
        if not (beyond := self.beyond(inputs)).any():
            return ""
        found = set(self._others[beyond.any(axis=0)])
        names = [name for name, own in self.axis.encoder.groups.items() if found.intersection(own)]
        return (
            f"In {percent(np.average(beyond.any(axis=1), weights=counts))} of the rows, the value "
            f"of {listing(names)} rules out one of the two values of {quote(self.axis.name)}. The "
            "contrast is the average over the other rows."
        )

    def likeness(
        self, inputs: np.ndarray, counts: np.ndarray, groups: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each group of some rows, yield the density ratio of that group to `rows`, at `rows`.

        The ratio must not depend on a row's own dose. For training rows it comes from exact matches
        on the other columns, unless they were chosen by their dose.
        """
        both, known = np.vstack([self._inputs, inputs]), len(self._inputs)
        cells, whole = numbered([np.zeros(len(both)), *both.T[self._others]]), numbered(both.T)
        totals, own_cells = np.bincount(cells[:known], self._sizes, len(cells)), cells[self.rows]
        for group in np.unique(groups):
            own = groups == group
            asked_cells, asked_rows = cells[known:][own], whole[known:][own]
            cases = np.bincount(asked_cells, counts[own], len(cells))
            ratios = cases[own_cells] / totals[own_cells]
            if self.has_arms and np.isin(asked_rows, whole[:known]).all() and not ratios.all():
                # Rows that were chosen by their arm may have a few exact copies in another arm.
                ratios *= np.isin(self.dose, self.dose[np.isin(whole[self.rows], asked_rows)])
            doses = self.dose[ratios > 0]
            is_matched = len(doses) > 0 and totals[asked_cells].all()
            low, high = doses.min(initial=np.inf), doses.max(initial=-np.inf)
            is_by_dose = is_matched and ratios[(low <= self.dose) & (self.dose <= high)].all()
            if is_matched and (ratios.all() or (low < high and not is_by_dose)):
                yield ratios
            elif is_by_dose and self.has_arms:  # The group is one whole arm.
                yield self._bounded if doses[0] else 1 - self._bounded
            else:
                yield self._density_ratio(np.average(inputs[own], axis=0, weights=counts[own]))

    @property
    def balancing(self) -> np.ndarray:
        """Weights that give each arm the other columns of all rows: 1 / e, and 1 / (1 - e).

        Where the propensity e is extreme, they give way to overlap weights (Li, Morgan and
        Zaslavsky, 2018), so rows that have no counterpart in the other arm count for nothing.
        """
        if not self.is_balanced:
            return np.ones(len(self.dose))
        overlap = np.maximum(np.abs(self.dose - self.propensity.training), 1e-9)
        return overlap / (self._bounded * (1 - self._bounded))

    def doubt(self, likeness: np.ndarray | float = 1.0) -> str:
        """A warning if many of the rows asked about have almost no counterpart, or else ""."""
        counts, is_extreme = self._extremes
        weights = counts * likeness
        if (share := is_extreme @ weights / (weights.sum() or 1)) <= _MOST_EXTREME:
            return ""
        return (
            f"The two groups of {quote(self.axis.name)} overlap poorly: {percent(share)} of the "
            "rows have almost no counterpart in the other group. For those rows the contrast is "
            "an extrapolation. Consider averaging only over rows that could have had either value."
        )

    @cached_property
    def _extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The `counts`, with 0 where an arm is ruled out, and a mask of extreme propensities."""
        counts = self.counts * ~self.beyond(self._inputs[self.rows]).any(axis=1)
        if not (self.has_arms and counts.any()):
            return counts, np.zeros(len(counts), bool)
        scores, usual = self.propensity.training, np.average(self.dose, weights=counts)
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(scores, self.dose, counts)
        calibrated = isotonic.predict(scores)
        odds, against = calibrated * (1 - usual), (1 - calibrated) * usual
        extreme = np.maximum(odds, against) > _EXTREME_ODDS * np.minimum(odds, against)
        step = numbered([calibrated])  # The isotonic fit is constant on each of its steps.
        rarer = np.bincount(step, counts * np.minimum(calibrated, 1 - calibrated))[step]
        extreme &= (rarer < _PLENTY) & (counts > 0)
        # Among few rows, a step with hardly any from one arm can be mere chance.
        return counts, extreme & (self.cases @ extreme * min(usual, 1 - usual) >= 2 * _FEWEST_CASES)

    def _support(self, known: StandardRows, is_clustered: bool) -> np.ndarray:
        """The covariates' lower and upper bounds, which are finite where one arm ends abruptly."""
        # Each level of an ordinary category is averaged over all rows, so that the levels compare.
        has_many_levels = self.axis.kind == "category" and len(self.axis.grid()) > 2
        if not self.has_arms or (has_many_levels and not self.is_treatment):
            return np.array([-np.inf, np.inf])
        shares = 1 / np.bincount(known.cluster_ids)[known.cluster_ids]
        units = np.where(known.is_free | (not is_clustered), self.cases, shares)
        return common_support(known.inputs, self.dose > 0, units)

    def _propensity(self, known: StandardRows) -> tuple[Propensity, bool]:
        """Also say whether the rows are a panel, in which most have a rare level, like a firm."""
        repeats = self.cases * known.is_free
        found = fit_propensity(known, repeats, self.is_treatment)
        is_unusual = known.inputs != np.median(known.inputs, axis=0)
        is_rare = self.counts @ is_unusual < 2 * _FEWEST_CASES
        is_panel = self.counts @ is_unusual[:, is_rare].any(axis=1) > self.counts.sum() / 2
        if is_panel and not self.by_cluster:
            # A level's few rows would give away each other's dose, so only the index sees levels.
            common = replace(known, inputs=known.inputs[:, ~is_rare])
            score = fit_propensity(common, repeats, self.is_treatment).training
            found = found._replace(training=score)
        return found, is_panel

    def _density_ratio(self, asked_mean: np.ndarray) -> np.ndarray:
        """The ratio's least-squares fit that is linear in the other columns, cut off at 0."""
        mean = np.average(self.covariates, axis=0, weights=self.counts)
        centred, gap = self.covariates - mean, asked_mean[self._others] - mean
        covariance = centred.T * self.counts @ centred / self.counts.sum()
        slopes = np.linalg.solve(covariance + _RIDGE * np.eye(len(mean)), gap)
        return np.maximum(1 + centred @ slopes, 0)


def compared(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Comparison | None, str]:
    """Return the comparison, or else None and a warning that says why the rows allow none."""
    name, dose = quote(axis.name), doses(fit, axis, settings)
    rows = ~np.isnan(dose) & ~fit.set_aside
    is_high, counts = dose[rows] > (dose[rows].mean() if rows.any() else 0), sizes(fit)[rows]
    if min(counts @ is_high, counts @ ~is_high) < _FEWEST_CASES:
        return None, f"Too few training rows have these values of {name} to compare. {_ALONE}"
    found = Comparison(fit, axis, settings, dose)
    if found.unexplained < _LEAST_UNEXPLAINED:
        return None, (
            f"The other columns nearly determine {name}, so rows with its two values do not "
            f"overlap, and the data can hardly tell its effect from theirs. {_ALONE}"
        )
    return found, ""


def sizes(fit: Fit) -> np.ndarray:
    """Each training row's cases or trials. A subject's later periods count, unlike in averages."""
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


def has_arms(dose: np.ndarray) -> bool:
    """Whether each dose is 0 or 1, and not a point on a continuous scale."""
    return bool(np.isin(dose, (0, 1)).all())


def common_support(inputs: np.ndarray, arm: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each input's bounds, (2, inputs). `units` says how many independent cases each row is."""
    return np.array([[sign * _edge(sign * x, arm, units) for x in inputs.T] for sign in (-1, 1)])


def _edge(values: np.ndarray, arm: np.ndarray, units: np.ndarray) -> float:
    """The value above which only one arm occurs, or infinity if chance could explain that.

    Fisher's exact test compares the rows above it with half as many just below it. So a
    propensity that merely drifts towards 0 or 1 makes no edge.
    """
    edge = min(values[arm].max(), values[~arm].max())
    above = values > edge
    if not (lone := round(units @ above)):
        return np.inf
    below = np.flatnonzero(~above)
    below = below[np.argsort(-values[below])]
    last = min(np.searchsorted(np.cumsum(units[below]), lone / 2), len(below) - 1)
    near = below[values[below] >= values[below[last]]]
    others = round(units[near] @ (arm[near] != arm[above][0]))
    chance = stats.hypergeom.pmf(0, round(units[near].sum()) + lone, others, lone)
    # The bound leaves the middle of the gap inside, since an unknown level is encoded there.
    return (edge + 3 * values[above].min()) / 4 if chance < _CHANCE else np.inf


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
