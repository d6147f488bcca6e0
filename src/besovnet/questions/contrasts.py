"""What difference it makes to the mean response to change one column from one value to another."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import checked_table, encoded_blocks
from besovnet.errors import BesovWarning, InputError, marked
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.correction import Residuals, Shift, fitted_shift, similarity
from besovnet.questions.evaluator import Evaluator
from besovnet.questions.overlap import compared
from besovnet.questions.subgroups import position, subgroups
from besovnet.tables.wording import listing, quote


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
    # The first shift is for the average over all rows, and any second one is for the subgroups.
    shifts: list[Shift | None] = [None]
    if residuals is not None:
        seen, wanted = np.zeros((len(residuals.data), 0)), np.zeros((len(rows), 0))
        if X is not None:
            seen, wanted = similarity(residuals, rows)
        shifts = [fitted_shift(residuals, rows, np.ones((len(rows), 1)), seen, wanted)]
        if by is not None:
            own = training_groups[residuals.comparison.rows, None] == np.flatnonzero(present)
            if lone := residuals.comparison.with_one_arm(own, labels):
                message = (
                    f"The rows with {listing(lone)} in {quote(labels.name)} do not have both "
                    f"values of {quote(axis.name)}, so their contrast is an extrapolation."
                )
                warnings.warn(message, BesovWarning, stacklevel=4)
            seen, wanted = np.hstack([seen, own]), np.hstack([wanted, members])
            shifts.append(fitted_shift(residuals, rows, members, seen, wanted))

    def values(part: slice, means: np.ndarray, shift: Shift | None) -> np.ndarray:
        moved = means if shift is None else asked.outcome.link.shifted(means, shift(part))
        return asked.outcome.link.of_effects(moved) if on_link else moved

    def summary(means: np.ndarray) -> pd.DataFrame:
        factor = 1.0 if on_link and fit.outcome.link.ratio_name else fit.posterior.scale
        draws = _ratios(fit, means, level) if ratio else factor * (means[1] - means[0])
        if versus is not None:
            first = draws[:, [position(labels, versus)]]
            draws = draws / first if ratio else draws - first
        return response.signed_table(draws, level, null=float(ratio))

    blocks = rows.in_blocks(axis.group, *settings)
    if per_row:
        result = pd.concat([summary(values(*each, shifts[0])) for each in blocks])
        result.index = table.index
    else:
        shares = members * rows.shares[:, None]
        totals = sum(
            np.array([values(*each, s) for s in shifts]) @ shares[each[0]] for each in blocks
        )
        assert isinstance(totals, np.ndarray)
        result = summary(_reconciled(totals[-1], totals[0].sum(axis=2)) / shares.sum(axis=0))
        result.index = labels
    if by is not None and level is not None:
        result["n"] = _whole(rows.counts @ members)
    if versus is not None:
        result = result[np.arange(len(labels)) != position(labels, versus)]
    result.attrs["corrected"] = residuals is not None
    return result


def comparison_of(fit: Fit, axis: Axis, settings: np.ndarray) -> tuple[Residuals | None, str]:
    """Return the residuals that can correct this contrast, if any, and a warning on overlap."""

    def compute() -> tuple[Residuals | None, str]:
        found, doubt = compared(fit, axis, settings)
        return None if found is None else Residuals(fit, found), doubt

    return fit.kept(("comparison", axis.name, settings.tobytes()), compute)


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
    is_whole = np.allclose(counts, counts.round(), rtol=0) and counts.max() < 2**62
    return counts.round().astype(np.int64) if is_whole else counts


def _settings(axis: Axis, a: Any, b: Any) -> np.ndarray:
    """Check and encode the two values: (2, the column's inputs)."""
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
    """Return the rows to average over, as an evaluator and as a labelled table."""
    if X is None:
        return Evaluator.of(fit), fit.table
    X = checked_table(X, least_rows=0)
    if not len(X):
        raise InputError("X has no rows to average the contrast over.")
    inputs = np.vstack([block for _, block in encoded_blocks(fit.encoder, X, stacklevel=6)])
    table = fit.encoder.table(X)
    return Evaluator.of(fit).over(inputs), table.set_axis(getattr(X, "index", table.index))


def _reconciled(grouped: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """Move the groups' totals, (2, draws, groups), so that their means add up to `overall`'s.

    Each group moves in proportion to its variance, as it would by conditioning on the sum.
    """
    variances = np.var(grouped[1] - grouped[0], axis=0) + np.finfo(float).tiny
    gaps = (overall - grouped.sum(axis=2)).mean(axis=1)
    return grouped + gaps[:, None, None] * (variances / variances.sum())


def _ratios(fit: Fit, means: np.ndarray, level: float | None) -> np.ndarray:
    """Return draws of the ratio, from standardised means at both values, (2, draws, groups)."""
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
