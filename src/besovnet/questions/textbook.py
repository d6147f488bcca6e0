"""Textbook estimates, which use the rows and not the fit, for a report to set beside its answers.

They are Kaplan and Meier's curve, Cox's model, unadjusted comparisons of two arms, and a table of
balance. An estimate comes with each row's influence, whose squares add up to its robust variance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from besovnet.fit import Fit
from besovnet.likelihoods.timeline import kaplan_meier, risk_table
from besovnet.model.observations import Observations
from besovnet.outcomes.survival.outcome import Survival
from besovnet.questions.axes import Axis

_NEWTON_STEPS, _SETTLED = 30, 1e-7
_LONGEST_STEP = 5.0  # in any row's log hazard
_FEWEST_ROWS, _MOST_LEVELS = 5, 12  # Rarer levels get no term, so that none singles out a row.

Estimate = tuple[float, np.ndarray]  # with each row's influence on it


class RiskSets:
    """The times of the events, and the rows that are at risk at each."""

    def __init__(self, data: Observations) -> None:
        self.data, entry = data, np.full(len(data), -1) if data.entry is None else data.entry
        self.times, self.events, self.at_risk = risk_table(data, data.events > 0)
        self.survival = kaplan_meier(data, data.events > 0, self.times)
        # A row is at risk at the times numbered from `_first` up to, but without, `_end`.
        self._first, self._end = (np.searchsorted(self.times, t, "right") for t in (entry, data.y))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Add up the rows' values in each risk set: (rows, ...) gives (times, ...)."""
        changes = np.zeros((len(self.times) + 1, *values.shape[1:]))
        np.add.at(changes, self._end, values)
        np.subtract.at(changes, self._first, values)
        return np.cumsum(changes[:0:-1], axis=0)[::-1]

    def while_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Add up values over the times at which each row is at risk: (times,) gives (rows,)."""
        running = np.append(0, np.cumsum(values))
        return running[self._end] - running[self._first]

    def at_event(self, values: np.ndarray) -> np.ndarray:
        """The value at each row's event, or 0 if it was censored."""
        return np.append(0, values)[self._end] * self.data.events

    def survival_at(self, time: float) -> Estimate:
        survival = float(np.append(1, self.survival)[np.searchsorted(self.times, time, "right")])
        return survival, self._influence(survival * (self.times <= time))

    def restricted_mean(self, horizon: float) -> Estimate:
        widths = np.diff(np.minimum([0, *self.times, horizon], horizon))
        areas = np.cumsum((np.append(1, self.survival) * widths)[::-1])[::-1]
        return float(areas[0]), self._influence(areas[1:])

    def median(self) -> np.ndarray:
        """The median time and its 95% interval, each NaN if it is not reached.

        The interval is where Greenwood's band, on the log-log scale, crosses a half.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.cumsum(self.events / self.at_risk / (self.at_risk - self.events))
            power = np.exp(stats.norm.ppf(0.975) * np.sqrt(variance) / -np.log(self.survival))
        curves = self.survival, self.survival**power, self.survival ** (1 / power)
        return np.array([[*self.times[each <= 0.5 + 1e-12], np.nan][0] for each in curves])

    def _influence(self, parts: np.ndarray) -> np.ndarray:
        """`parts` holds the part of an estimate that is proportional to surviving each time."""
        survivors = self.at_risk - self.events
        each = parts / np.where(survivors > 1e-9 * self.at_risk, survivors, np.inf)
        expected = self.while_at_risk(each * self.events / self.at_risk)
        return self.data.weights * (expected - self.at_event(each))


class Cox:
    """Cox's model, with Breslow's rule for tied times. X, (rows, terms), should be centred."""

    def __init__(self, sets: RiskSets, X: np.ndarray) -> None:
        """Maximise the partial likelihood by Newton's method."""
        self.sets, self.X, evenly = sets, X, np.ones(len(sets.times))
        self._move_to(np.zeros(X.shape[1]))
        for _ in range(_NEWTON_STEPS):
            step = np.linalg.lstsq(self.information(evenly), self.score(evenly), rcond=1e-10)[0]
            if (length := np.abs(X @ step).max()) < _SETTLED:
                break
            self._move_to(self.coefficients + step / max(1, length / _LONGEST_STEP))

    def _move_to(self, coefficients: np.ndarray) -> None:
        """Set the rows' weighted risks, the baseline hazards, and X's means in the risk sets."""
        sets, self.coefficients = self.sets, coefficients
        self.risks = sets.data.weights * np.exp(np.clip(self.X @ coefficients, -12, 12))
        totals = np.maximum(sets.totals(self.risks), self.risks.min())
        self.hazards = sets.events / totals
        self.means = sets.totals(self.risks[:, None] * self.X) / totals[:, None]

    def score(self, by_time: np.ndarray) -> np.ndarray:
        """The sum of Schoenfeld's residuals, each times a factor for its time."""
        seen = self.sets.data.weights * self.sets.at_event(by_time)
        return seen @ self.X - (by_time * self.sets.events) @ self.means

    def information(self, by_time: np.ndarray) -> np.ndarray:
        """The sum over the events of X's covariance in the risk set, times the same factors."""
        expected = self.risks * self.sets.while_at_risk(by_time * self.hazards)
        squares = self.means.T * (by_time * self.sets.events) @ self.means
        return self.X.T * expected @ self.X - squares

    def influence(self) -> np.ndarray:
        """Each row's influence on the coefficient of a model with one term."""
        sets, x, means = self.sets, self.X[:, 0], self.means[:, 0]
        seen = sets.data.weights * (sets.data.events * x - sets.at_event(means))
        expected = x * sets.while_at_risk(self.hazards) - sets.while_at_risk(self.hazards * means)
        return (seen - self.risks * expected) / self.information(np.ones(len(means))).item()


def mean_response(fit: Fit, rows: Observations) -> Estimate:
    """The fit's mean response, from these rows alone. For times it is Kaplan and Meier's."""
    if isinstance(fit.outcome, Survival):
        sets, time = RiskSets(rows), fit.outcome.timeline.time
        horizon = fit.outcome.timeline.horizon
        return sets.restricted_mean(horizon) if time is None else sets.survival_at(time)
    y = fit.outcome.scoring.observed(rows, fit.posterior.focus)
    weights = fit.outcome.weights.counts(rows) * rows.exposures
    mean = float(np.average(y, weights=weights))
    return mean, weights * (y - mean) / weights.sum()


class TwoArms(NamedTuple):
    """Each method gives a mean and a 95% interval, or None if an arm is too small to have one."""

    data: Observations  # with the units that were assigned together as its clusters
    is_treated: np.ndarray

    def difference(self, fit: Fit) -> pd.Series | None:
        return self._between(fit, partial(mean_response, fit))

    def log_ratio(self, fit: Fit) -> pd.Series | None:
        """The log of the odds or rate ratio, or of Cox's hazard ratio."""
        link = fit.outcome.link
        if isinstance(fit.outcome, Survival):
            if len(np.unique(self.is_treated[self.data.events > 0])) < 2:
                return None
            model = Cox(RiskSets(self.data), self.is_treated[:, None] - 0.5)
            with np.errstate(divide="ignore", invalid="ignore"):
                return self._interval(fit, model.coefficients[0], model.influence())

        def linked(rows: Observations) -> Estimate:
            mean, influence = mean_response(fit, rows)
            slope = link.slope(np.array(mean))
            return float(link(np.array(mean))), influence / (slope if slope > 1e-12 else np.nan)

        return self._between(fit, linked)

    def _between(self, fit: Fit, estimate: Callable[[Observations], Estimate]) -> pd.Series | None:
        difference, influence = 0.0, np.zeros(len(self.data))
        for sign, arm in ((-1, ~self.is_treated), (1, self.is_treated)):
            if not arm.any():
                return None
            value, own = estimate(self.data[arm])
            difference, influence[arm] = difference + sign * value, sign * own
        return self._interval(fit, difference, influence)

    def _interval(self, fit: Fit, mean: float, influence: np.ndarray) -> pd.Series | None:
        """A cluster-robust interval. For a difference of plain means it is exactly Welch's."""
        clusters, repeats = self.data.cluster_ids, fit.outcome.weights.repeats(self.data)
        parts, freedoms = [], []
        for arm in (~self.is_treated, self.is_treated):
            units = repeats[arm][np.unique(clusters[arm], return_index=True)[1]].sum()
            if units < 2:
                return None
            errors = arm * influence * np.sqrt(units / (units - 1) / repeats)
            parts.append(np.bincount(clusters, errors))
            freedoms.append(units - 1)
        variances = np.sum(np.square(parts), axis=1)
        if not 0 < variances.sum() < np.inf:
            return None
        freedom = 1 / np.sum((variances / variances.sum()) ** 2 / freedoms)
        reach = stats.t.ppf(0.975, freedom) * np.linalg.norm(np.sum(parts, axis=0))
        return pd.Series({"mean": mean, "lower": mean - reach, "upper": mean + reach})


def terms(fit: Fit) -> pd.DataFrame:
    """Return the training rows as numbers, under headings of (column, level).

    A number or a date has the level "", and keeps its gaps. A category has a Boolean term for each
    of its common levels. Gaps get a Boolean term too, with the level "missing".
    """
    found: dict[tuple[str, str], np.ndarray] = {}
    for name in fit.encoder.columns:
        axis = Axis.of(fit, name)
        if axis.kind == "category":
            labels = pd.Series(fit.encoder.decode(fit.observations.inputs, name))
            common = labels.value_counts().index[:_MOST_LEVELS]
            masks = {str(each): labels == each for each in axis.grid() if each in common}
        else:
            found[name, ""] = axis.to_numbers(axis.training)
            masks = {"missing": pd.Series(axis.training).isna()}
        found |= {(name, k): v.to_numpy() for k, v in masks.items() if v.sum() >= _FEWEST_ROWS}
    return pd.DataFrame(found, range(len(fit.observations)))


def balance(table: pd.DataFrame, counts: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Compare two arms on each term, before and after their rows are weighted.

    `counts` and `weights` are (2, rows), with 0 at the rows of any other arm. Both differences are
    divided by the root of the arms' mean variance before weighting.
    """
    values = table.to_numpy(float)
    known, values = ~np.isnan(values), np.nan_to_num(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        means, weighted = (each @ values / (each @ known) for each in (counts, weights))
        squares = [counts[arm] @ (known * (values - means[arm]) ** 2) for arm in (0, 1)]
        sds = np.sqrt(np.mean(squares / (counts @ known), axis=0))
        gaps = np.array([means[1] - means[0], weighted[1] - weighted[0]])
        before, after = np.where(gaps == 0, 0, gaps / sds)
    found = {"control": means[0], "arm": means[1], "before": before, "after": after}
    return pd.DataFrame(found, table.columns).dropna()
