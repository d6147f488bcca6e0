"""The training rows that inform a contrast, and how well those with its two values overlap.

The contrasted column is coded as a dose, which is 0 at the first value and 1 at the second.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression
from threadpoolctl import threadpool_limits

from besovnet.fit import Fit
from besovnet.model.clusters import numbered
from besovnet.model.observations import StandardRows
from besovnet.questions.axes import Axis
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.propensity import Propensity
from besovnet.tables.wording import quote
from besovnet.wording import percent

_FEWEST_CASES = 8  # on each side of a comparison
_LEAST_UNEXPLAINED = 0.1  # The other columns must leave this share of the dose's variance.
# Overlap is poor if over 15% of the cases have odds of treatment that are 20 times the overall odds
# (or a twentieth of them), or if over 5% have a propensity of 0 or 1.
_EXTREME_ODDS, _MOST_EXTREME, _MOST_CERTAIN = 20, 0.15, 0.05
_PLENTY = 50  # No odds count as extreme where the rarer arm still has this many cases.
_PROGNOSIS_DRAWS = 24
_ALONE = "The contrast rests on the model alone, with no correction."


@dataclass(frozen=True, eq=False)
class Comparison:
    """The rows that can compare two values of a column, with their propensity and prognosis."""

    axis: Axis
    settings: np.ndarray  # (2, the column's inputs)
    evaluator: Evaluator  # of all training rows, with only a few draws
    rows: np.ndarray  # positions among the fit's observations
    counts: np.ndarray
    dose: np.ndarray
    prognosis: np.ndarray  # the prognostic score: the link of the mean response at a dose of 1/2
    propensity: Propensity
    by_cluster: bool  # Whole groups got one dose, so the prognosis is cross-fitted by group.

    def others(self, inputs: np.ndarray) -> np.ndarray:
        return np.delete(inputs, self.axis.encoder.groups[self.axis.name], axis=1)

    def matches(self, known: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """For each row of `inputs`, find a row of `known` with the same other columns, or -1."""
        both = self.others(np.vstack([known, inputs]))
        cells = numbered([np.zeros(len(both)), *both.T])
        found = np.full(cells.max() + 1, -1)
        found[cells[: len(known)]] = np.arange(len(known))
        return found[cells[len(known) :]]

    def scores(self, known: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Return the propensity and the prognosis, (2, rows). `known` is the inputs of `rows`."""
        matches = self.matches(known, inputs)
        found = np.array([self.propensity.training, self.prognosis])[:, matches]
        if (is_new := matches < 0).any():
            rows = self.evaluator.over(inputs[is_new])
            found[1, is_new] = _prognosis(rows, self.axis, self.settings)
            features = np.column_stack([found[1, is_new], self.others(inputs[is_new])])
            found[0, is_new] = self.propensity.predict(features)
        return found

    @property
    def has_arms(self) -> bool:
        return bool(np.isin(self.dose, (0, 1)).all())

    @property
    def unexplained(self) -> float:
        """The share of the dose's variance that the other columns do not explain."""
        left = self.counts @ (self.dose - self.propensity.training) ** 2
        return left / (self.counts @ (self.dose - np.average(self.dose, weights=self.counts)) ** 2)

    def with_one_arm(self, members: np.ndarray, labels: Iterable[Any]) -> list[Any]:
        """List the groups in which the dose is constant. `members` is a mask, (rows, groups)."""
        each = zip(labels, members.T, strict=True)
        return [label for label, own in each if len(np.unique(self.dose[own])) < 2]

    @property
    def extreme_share(self) -> float:
        """The share of the cases with an extreme propensity, or 0 if that share is acceptable."""
        if not self.has_arms:
            return 0.0
        dose, counts, own = self.dose, self.counts, self.counts > 0
        isotonic, scores = IsotonicRegression(out_of_bounds="clip"), self.propensity.training
        calibrated = isotonic.fit(scores[own], dose[own], counts[own]).predict(scores)
        usual = np.average(dose, weights=counts)
        odds, against = calibrated * (1 - usual), (1 - calibrated) * usual
        extreme = np.maximum(odds, against) > _EXTREME_ODDS * np.minimum(odds, against)
        step = numbered([calibrated])  # The isotonic fit is constant on each of its steps.
        rarer = np.bincount(step, counts * np.minimum(calibrated, 1 - calibrated))[step]
        extreme &= rarer < _PLENTY
        certain = np.minimum(odds, against) == 0
        for mask, most in ((extreme, _MOST_EXTREME), (certain, _MOST_CERTAIN)):
            # Among few rows, a step with none from the smaller arm can be mere chance.
            is_clear = counts @ mask * min(usual, 1 - usual) >= _FEWEST_CASES
            if is_clear and (share := float(np.average(mask, weights=counts))) > most:
                return share
        return 0.0


def compared(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Comparison | None, str]:
    """Return the comparison, or None if the rows allow none, and any warning about the overlap."""
    name, every = quote(axis.name), Evaluator.of(fit, _PROGNOSIS_DRAWS)
    dose = _dose(axis, every.inputs[:, axis.group], settings, every.counts)
    rows = np.flatnonzero(~np.isnan(dose) & ~fit.set_aside)
    dose, counts, data = dose[rows], every.counts[rows], fit.observations[rows]
    is_high = dose > (dose.mean() if len(rows) else 0)
    if min(counts @ is_high, counts @ ~is_high) < _FEWEST_CASES:
        return None, f"Too few training rows have these values of {name} to compare. {_ALONE}"

    own = replace(every, posterior=every.posterior.as_fitted)
    prognosis = _prognosis(own[rows], axis, settings)
    # What the other columns predict of y is the likeliest confounder, so it is a feature too.
    others = np.delete(data.inputs, fit.encoder.groups[axis.name], axis=1)
    by_cluster = fit.grouped and numbered([data.cluster_ids, dose]).max() == data.cluster_ids.max()
    known = StandardRows(others, prognosis, counts, cluster=data.cluster if by_cluster else None)
    repeats = np.where(known.is_free, np.maximum(counts, 1), 1)
    with threadpool_limits(1):
        if by_cluster:  # The fit may have learned each group's own error, so cross-fit this too.
            prognosis = Propensity.fit(known, repeats, fit.seed).training
        known = replace(known, inputs=np.column_stack([prognosis, others]), y=dose)
        propensity = Propensity.fit(known, repeats, fit.seed)
    found = Comparison(axis, settings, own, rows, counts, dose, prognosis, propensity, by_cluster)
    if found.unexplained < _LEAST_UNEXPLAINED:
        return None, (
            f"The other columns nearly determine {name}, so rows with its two values do not "
            f"overlap, and the data can hardly tell its effect from theirs. {_ALONE}"
        )
    if not (share := found.extreme_share):
        return found, ""
    return found, (
        f"The two groups of {name} overlap poorly: {percent(share)} of their rows have almost "
        "no counterpart in the other group. For those rows the contrast is an extrapolation. "
        "Consider averaging only over rows that could have had either value."
    )


def _dose(axis: Axis, inputs: np.ndarray, settings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Code each row's dose: 0 and 1 at the two values, and NaN if the row says nothing about them.

    If few rows have these values of a numeric column, every row's dose is its position on the line
    through the two values, on the scale of the column's first input.
    """
    first, second = (np.isclose(inputs, each, atol=1e-9).all(axis=1) for each in settings)
    is_common = min(counts @ first, counts @ second) >= _FEWEST_CASES
    is_most = counts @ (first | second) >= counts.sum() / 4
    gap = np.isclose(settings, axis.encode(np.full(1, np.nan))).all(axis=1).any()
    has_gaps = (missing := np.asarray(axis.training != axis.training)).any()
    if axis.kind == "category" or (is_common and is_most) or (gap and has_gaps):
        return np.where(second, 1.0, np.where(first, 0.0, np.nan))
    dose = (inputs[:, 0] - settings[0, 0]) / (settings[1, 0] - settings[0, 0])
    return np.where(missing, np.nan, dose)


def _prognosis(rows: Evaluator, axis: Axis, settings: np.ndarray) -> np.ndarray:
    """Predict at the middle dose, since using the row's own dose would bias the correction."""
    return rows.outcome.link(rows.at(axis.group, settings.mean(axis=0)).mean(axis=0))
