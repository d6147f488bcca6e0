"""The training rows that bear on a contrast, and how far those with its two values overlap."""

from __future__ import annotations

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
_LEAST_FREE = 0.1  # the share of the dose's variance that the other columns must leave unexplained
_LOPSIDED_ODDS, _MOST_LOPSIDED = 20, 0.15  # so many times the usual odds, in this share of the rows
_PLENTY = 50  # cases in the rarer arm, with which any odds will do
_MOST_CERTAIN = 0.05  # the share of the rows with a propensity of 0 or 1
_PROGNOSIS_DRAWS = 24
_ALONE = "The contrast rests on the model alone, with no correction."


@dataclass(frozen=True, eq=False)
class Comparison:
    """Of two values of a column, which are the doses 0 and 1."""

    axis: Axis
    settings: np.ndarray  # (2, the column's inputs)
    pilot: Evaluator  # with few draws
    rows: np.ndarray  # their numbers among the fit's observations
    counts: np.ndarray
    dose: np.ndarray
    prognosis: np.ndarray  # the link of the mean response, whichever value the row has
    propensity: Propensity
    by_cluster: bool  # whole groups got one dose. The prognosis is then as if each were new.

    def others(self, inputs: np.ndarray) -> np.ndarray:
        return np.delete(inputs, self.axis.encoder.groups[self.axis.name], axis=1)

    def places(self, known: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """For each row of `inputs`, a row of `known` that has the same other columns, or -1."""
        cells = numbered(
            [np.zeros(len(known) + len(inputs)), *self.others(np.vstack([known, inputs])).T]
        )
        found = np.full(cells.max() + 1, -1)
        found[cells[: len(known)]] = np.arange(len(known))
        return found[cells[len(known) :]]

    def scores(self, known: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """(2, rows): the expected dose and the prognosis. `known` is the inputs of `rows`."""
        places = self.places(known, inputs)
        found = np.array([self.propensity.training, self.prognosis])[:, places]
        if (is_new := places < 0).any():
            found[1, is_new] = _prognosis(self.pilot.over(inputs[is_new]), self.axis, self.settings)
            features = np.column_stack([found[1, is_new], self.others(inputs[is_new])])
            found[0, is_new] = self.propensity.predict(features)
        return found

    @property
    def has_arms(self) -> bool:
        return bool(np.isin(self.dose, (0, 1)).all())

    @property
    def free(self) -> float:
        """The share of the dose's variance that the other columns do not explain."""
        left = self.counts @ (self.dose - self.propensity.training) ** 2
        return left / (self.counts @ (self.dose - np.average(self.dose, weights=self.counts)) ** 2)

    def with_one_arm(self, members: np.ndarray, labels: Iterable[Any]) -> list[Any]:
        """The labels of the groups, (rows, groups), in which the dose does not vary."""
        each = zip(labels, members.T, strict=True)
        return [label for label, own in each if len(np.unique(self.dose[own])) < 2]

    @property
    def lopsided(self) -> float:
        """The share of the cases whose arm the other columns give away, or 0 if it is small."""
        if not self.has_arms:
            return 0.0
        dose, counts, own = self.dose, self.counts, self.counts > 0
        fitted = IsotonicRegression(out_of_bounds="clip")
        chance = fitted.fit(self.propensity.training[own], dose[own], counts[own]).predict(
            self.propensity.training
        )
        usual = np.average(dose, weights=counts)
        odds, against = chance * (1 - usual), (1 - chance) * usual
        lopsided = np.maximum(odds, against) > _LOPSIDED_ODDS * np.minimum(odds, against)
        stretch = numbered([chance])  # of rows with one chance
        rarer = np.bincount(stretch, counts * np.minimum(chance, 1 - chance))[stretch]
        lopsided &= rarer < _PLENTY
        certain = np.minimum(odds, against) == 0
        for mask, most in ((lopsided, _MOST_LOPSIDED), (certain, _MOST_CERTAIN)):
            # Among few rows, a stretch with none from the smaller arm can be mere chance.
            is_clear = counts @ mask * min(usual, 1 - usual) >= _FEWEST_CASES
            if is_clear and (share := float(np.average(mask, weights=counts))) > most:
                return share
        return 0.0


def compared(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Comparison | None, str]:
    """The comparison, unless the rows allow none, and any doubt about it."""
    name, every = quote(axis.name), Evaluator.of(fit, _PROGNOSIS_DRAWS)
    dose = _dose(axis, every.inputs[:, axis.group], settings, every.counts)
    rows = np.flatnonzero(~np.isnan(dose) & ~fit.set_aside)
    dose, counts, data = dose[rows], every.counts[rows], fit.observations[rows]
    is_high = dose > (dose.mean() if len(rows) else 0)
    if min(counts @ is_high, counts @ ~is_high) < _FEWEST_CASES:
        return None, f"Too few training rows have these values of {name} to compare. {_ALONE}"

    pilot = replace(every, posterior=every.posterior.as_fitted)
    prognosis = _prognosis(pilot[rows], axis, settings)
    # What the other columns predict of y is the likeliest confounder, so it is a feature too.
    others = np.delete(data.inputs, fit.encoder.groups[axis.name], axis=1)
    by_cluster = fit.grouped and numbered([data.cluster_ids, dose]).max() == data.cluster_ids.max()
    known = StandardRows(others, prognosis, counts, cluster=data.cluster if by_cluster else None)
    repeats = np.where(known.is_free, np.maximum(counts, 1), 1)
    with threadpool_limits(1):
        if by_cluster:  # The fit may have learned each group's chance level, which would hide it.
            prognosis = Propensity.fit(known, repeats, fit.seed).training
        known = replace(known, inputs=np.column_stack([prognosis, others]), y=dose)
        propensity = Propensity.fit(known, repeats, fit.seed)
    found = Comparison(axis, settings, pilot, rows, counts, dose, prognosis, propensity, by_cluster)
    if found.free < _LEAST_FREE:
        return None, (
            f"The other columns nearly determine {name}, so rows with its two values do not "
            f"overlap, and the data can hardly tell its effect from theirs. {_ALONE}"
        )
    if not (share := found.lopsided):
        return found, ""
    return found, (
        f"The two groups of {name} overlap poorly: {percent(share)} of their rows have almost "
        "no counterpart in the other group. For those rows the contrast is an extrapolation. "
        "Consider averaging only over rows that could have had either value."
    )


def _dose(axis: Axis, inputs: np.ndarray, settings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows,): 0 and 1 at the two values, and NaN at the rows that say nothing about them.

    Where the two values are not common, all of a numeric column counts, along its first input.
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
    """It must not depend on the row's own dose, or the correction would be biased."""
    return rows.outcome.link(rows.at(axis.group, settings.mean(axis=0)).mean(axis=0))
