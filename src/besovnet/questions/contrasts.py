"""What difference it makes to the mean response to change one column from one value to another."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import checked_table, encoded_blocks
from besovnet.errors import BesovWarning, InputError, marked
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.correction import Residuals, prior_sds, terms
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import compared
from besovnet.questions.subgroups import position, subgroups
from besovnet.tables.wording import listing, quote

_LEAST_CHANCE = 0.05  # the inverse of a smaller propensity would be mostly noise
_RIDGE = 1e-3  # for each case, in the fit of which rows are asked about


def contrast(
    fit: Fit,
    column: str | int,
    a: Any,
    b: Any,
    X: Any = None,
    by: str | int | None = None,
    *,
    per_row: bool = False,
    ratio: bool = False,
    corrected: bool = True,
    level: float | None = 0.95,
    scale: str = "response",
    bins: Any = None,
    versus: Any = None,
) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    on_link = response.is_link(scale)
    _check_options(by, per_row, ratio and on_link, bins, versus)
    asked = response.for_ratios(fit) if on_link else fit
    axis = Axis.of(fit, column)
    settings, (rows, table) = _settings(axis, a, b), _rows(asked, X)
    labels, groups = pd.Index(["all"], name="rows"), np.zeros(len(rows), int)
    if by is not None:
        labels, groups, training_groups = subgroups(fit, by, bins, table, rows.inputs)
    members = groups[:, None] == np.arange(len(labels))
    present = rows.counts @ members > 0
    labels, members = labels[present], members[:, present]

    residuals, doubt = comparison_of(fit, axis, settings) if corrected else (None, "")
    if doubt:
        warnings.warn(doubt, BesovWarning, stacklevel=4)
    shifts = [_Shift(np.zeros((rows.draws, 1)), np.zeros((2, len(rows), 1)))] * (
        1 + (by is not None)
    )
    if residuals is not None:
        everyone = np.ones((len(rows), 1))
        marks = (np.zeros((len(residuals.data), 0)), everyone[:, :0])
        marks = marks if X is None else _marks(residuals, rows)
        shifts[0] = _shift(residuals, rows, everyone, *marks)
        if by is not None:
            own = training_groups[residuals.comparison.rows, None] == np.flatnonzero(present)
            if lone := residuals.comparison.with_one_arm(own, labels):
                message = (
                    f"The rows with {listing(lone)} in {quote(labels.name)} do not have both "
                    f"values of {quote(axis.name)}, so their contrast is an extrapolation."
                )
                warnings.warn(message, BesovWarning, stacklevel=4)
            shifts[1] = _shift(
                residuals, rows, members, np.hstack([marks[0], own]), np.hstack([marks[1], members])
            )

    def values(part: slice, means: np.ndarray, shift: _Shift) -> np.ndarray:
        moved = asked.outcome.link.shifted(means, shift.at(part)) if residuals else means
        return asked.outcome.link.of_effects(moved) if on_link else moved

    def summary(means: np.ndarray) -> pd.DataFrame:
        units = 1.0 if on_link and fit.outcome.link.ratio_name else fit.posterior.scale
        draws = _ratios(fit, means, level) if ratio else units * (means[1] - means[0])
        if versus is not None:
            first = draws[:, [position(labels, versus)]]
            draws = draws / first if ratio else draws - first
        return response.signed_table(draws, level, neutral=float(ratio))

    blocks = rows.in_blocks(axis.group, *settings)
    if per_row:
        result = pd.concat([summary(values(*each, shifts[0])) for each in blocks]).set_axis(
            table.index
        )
    else:
        shares = members * rows.shares[:, None]
        totals = sum(
            np.array([values(*each, s) for s in shifts]) @ shares[each[0]] for each in blocks
        )
        assert isinstance(totals, np.ndarray)
        result = summary(
            _reconciled(totals[-1], totals[0].sum(axis=2)) / shares.sum(axis=0)
        ).set_axis(labels)
    if by is not None and level is not None:
        result["n"] = _whole(rows.counts @ members)
    if versus is not None:
        result = result[np.arange(len(labels)) != position(labels, versus)]
    result.attrs["corrected"] = residuals is not None
    return result


def comparison_of(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Residuals | None, str]:
    """What corrects the contrasts of these two values, if anything can, and any doubt."""

    def compute() -> tuple[Residuals | None, str]:
        found, doubt = compared(fit, axis, settings)
        return None if found is None else Residuals(fit, found), doubt

    return fit.kept(("comparison", axis.name, settings.tobytes()), compute)


class _Shift(NamedTuple):
    coefficients: np.ndarray  # (draws, terms)
    terms: np.ndarray  # (2, rows, terms): at the two values

    def at(self, rows: slice) -> np.ndarray:
        return self.coefficients @ self.terms[:, rows].swapaxes(1, 2)


def _shift(
    residuals: Residuals,
    rows: Evaluator,
    members: np.ndarray,
    marked: np.ndarray,
    marks: np.ndarray,
) -> _Shift:
    """For the averages over each column of `members`.

    The effect may vary with the `marks` of these rows, which the training rows have as `marked`.
    """
    found, known = residuals.comparison, residuals.data.inputs
    training = np.array([found.propensity.training, found.prognosis])
    middle = np.average(found.dose, weights=found.counts)
    # A dose spans about 1, as two arms do.
    span = (
        1.0
        if found.has_arms
        else 2 * float(np.sqrt(np.cov(found.dose, aweights=found.counts, ddof=0)))
    )

    def features(scores: np.ndarray, marks: np.ndarray) -> np.ndarray:
        expected, prognosis = (
            (scores[0] - middle) / span,
            scores[1] / (2 * training[1].std() + 1e-9),
        )
        chance = np.clip(scores[0], _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        rarity = found.has_arms * (1 / (4 * chance * (1 - chance)) - 1) / 2
        return np.column_stack([prognosis, expected, expected * rarity, expected, rarity, marks])

    seen, asked = features(training, marked), features(found.scores(known, rows.inputs), marks)
    usual = np.average(seen, axis=0, weights=found.counts)

    def design(own: np.ndarray, dose: np.ndarray | float) -> np.ndarray:
        return terms((own - usual)[:, :3], (own - usual)[:, 3:], (dose - middle) / span)

    ends, sds = np.array([design(asked, 0.0), design(asked, 1.0)]), prior_sds(3, len(usual) - 3)
    aims = (ends[1] - ends[0]).T @ (members * rows.shares[:, None])
    return _Shift(residuals.corrected(design(seen, found.dose), sds, aims), ends)


def _marks(residuals: Residuals, rows: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """How much like the rows asked about each training row is, and each of those: (rows, 1).

    It must not depend on a row's own dose. So unless they are training rows of several doses, it
    is a linear fit that tells the two sets apart.
    """
    found, known = residuals.comparison, residuals.data.inputs
    is_asked = found.places(rows.inputs, known) >= 0
    is_known = found.places(residuals.fit.observations.inputs, rows.inputs) >= 0
    if is_known.all() and np.ptp(rows.inputs[:, found.axis.group], axis=0).any():
        return 1.0 * is_asked[:, None], np.ones((len(rows), 1))
    training, asked = found.others(known), found.others(rows.inputs)
    shares = found.counts / found.counts.sum()
    centred = training - shares @ training
    covariance = centred.T * shares @ centred + _RIDGE * np.eye(training.shape[1])
    slopes = np.linalg.solve(covariance, rows.shares @ asked - shares @ training)
    # On this scale a subgroup that the columns single out has 1 more than the other rows.
    slopes /= 1 + shares @ (centred @ slopes) ** 2
    return training @ slopes[:, None], asked @ slopes[:, None]


def _check_options(by: Any, per_row: bool, is_both: bool, bins: Any, versus: Any) -> None:
    if per_row and by is not None:
        raise InputError("Ask for a contrast of each row, or of each level of `by`, but not both.")
    if by is None and (bins is not None or versus is not None):
        raise InputError("bins and versus are about subgroups. Name their column with `by`.")
    if is_both:
        raise InputError(
            "Ask for the marginal ratio of the means, or for the conditional one on the scale of "
            "the link, but not both."
        )


def _whole(counts: np.ndarray) -> np.ndarray:
    return (
        counts.round().astype(np.int64)
        if np.allclose(counts, counts.round(), 0) and counts.max() < 2**62
        else counts
    )


def _settings(axis: Axis, a: Any, b: Any) -> np.ndarray:
    """(2, inputs of the column): the two values, encoded."""
    if np.ndim(a) or np.ndim(b):
        raise InputError(f"A contrast compares two single values of {quote(axis.name)}.")
    settings = axis.encode(axis.checked([a, b]))
    if np.array_equal(*settings):
        raise InputError(
            f"The model cannot tell {quote(a)} from {quote(b)} in column {quote(axis.name)}. "
            "Give two different values."
        )
    return settings


def _rows(fit: Fit, X: Any) -> tuple[Evaluator, pd.DataFrame]:
    """The rows to average over: to evaluate, and as a labelled table."""
    if X is None:
        return Evaluator.of(fit), fit.table
    X = checked_table(X, least_rows=0)
    if not len(X):
        raise InputError("X has no rows to average the contrast over.")
    inputs = np.vstack([block for _, block in encoded_blocks(fit.encoder, X, stacklevel=6)])
    table = fit.encoder.table(X)
    return Evaluator.of(fit).over(inputs), table.set_axis(getattr(X, "index", table.index))


def _reconciled(grouped: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """The groups' totals, (2, draws, groups), moved so that their means add up to `overall`'s.

    The least certain group gives way the most, as in conditioning on the sum.
    """
    doubts = np.var(grouped[1] - grouped[0], axis=0) + np.finfo(float).tiny
    return grouped + (overall - grouped.sum(axis=2)).mean(axis=1)[:, None, None] * (
        doubts / doubts.sum()
    )


def _ratios(fit: Fit, means: np.ndarray, level: float | None) -> np.ndarray:
    """From the draws of the standard mean at the two values, (2, draws, quantities)."""
    before, after = fit.posterior.center + fit.posterior.scale * means
    if np.quantile(np.minimum(before, after), (1 - (level or 0.95)) / 2, axis=0).min() <= 0:
        raise InputError(
            marked(
                "A ratio needs means that are clearly positive, and some here may be 0 or less. "
                'Ask for the difference, or fit a positive y with {family="lognormal"}.'
            )
        )
    valid = (before > 0) & (after > 0)
    draws = np.where(valid, after / np.where(valid, before, 1), np.nan)
    return np.where(valid, draws, np.nanmedian(draws, axis=0))
