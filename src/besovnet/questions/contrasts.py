"""What difference it makes to the mean response to change one column from one value to another."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.inputs import checked_table, encoded_blocks
from besovnet.errors import BesovWarning, InputError
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.arguments import check_probability
from besovnet.questions.axes import Axis
from besovnet.questions.correction import correction
from besovnet.questions.evaluator import Evaluator
from besovnet.tables.wording import quote

_MOST_VALUES = 12  # a numeric `by` with more is cut at its quartiles
_MISSING = "(missing)"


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
    level: float = 0.95,
) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    check_probability("level", level)
    axis = Axis.of(fit, column)
    settings = _settings(axis, a, b)
    rows, table = _rows(fit, X)
    labels, groups, training_groups = _groups(fit, by, table, rows.inputs)
    if per_row and by is not None:
        raise InputError("Ask for a contrast of each row, or of each level of `by`, but not both.")

    found, doubt = correction(fit, axis, settings) if corrected else (None, "")
    if doubt:
        warnings.warn(doubt, BesovWarning, stacklevel=4)
    tilt = np.zeros((len(fit.draws), 1))
    if found is not None:
        tilt = np.nan_to_num(found.tilts(np.zeros(len(found.rows)), 1))
    doses = np.array([0.0, 1.0]) - (0.0 if found is None else found.centre)

    def tilted(values: np.ndarray, tilts: np.ndarray) -> np.ndarray:
        return fit.outcome.shifted(values, doses[:, None, None] * tilts)

    if per_row:
        parts = [
            _table(fit, tilted(values, tilt), ratio, level)
            for _, values in rows.in_blocks(axis.group, *settings)
        ]
        result = pd.concat(parts).set_axis(table.index)
    else:
        own = np.tile(tilt, len(labels))
        if found is not None and by is not None:
            own = found.tilts(training_groups[found.rows], len(labels))
            own = np.where(np.isnan(own), tilt, own)
        shares = (groups[:, None] == np.arange(len(labels))) * rows.shares[:, None]
        overall, grouped = np.zeros((2, 2, len(tilt), len(labels)))
        for part, values in rows.in_blocks(axis.group, *settings):
            overall += tilted(values, tilt) @ shares[part]
            grouped += tilted(values, own[:, groups[part]]) @ shares[part]
        totals = _reconciled(grouped, overall.sum(axis=2))
        present = shares.any(axis=0)
        averages = totals[..., present] / shares.sum(axis=0)[present]
        result = _table(fit, averages, ratio, level).set_axis(labels[present])
    result.attrs["corrected"] = found is not None
    return result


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


def _groups(
    fit: Fit, by: str | int | None, table: pd.DataFrame, inputs: np.ndarray
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The groups' labels, and the group of each of these rows and of each training row."""
    if by is None:
        return pd.Index(["all"], name="rows"), np.zeros(len(table), int), np.zeros(0, int)
    split = Axis.of(fit, by)
    if split.kind == "category":
        both = np.vstack([inputs, fit.observations.inputs])
        values = pd.Series(fit.encoder.decode(both, split.name))
        labels = pd.Index([*split.grid(0), *values.unique()]).unique()
        codes = labels.get_indexer(values)
    else:
        values = pd.Series(np.concatenate([table[split.name].to_numpy(), split.training]))
        if values.nunique() > _MOST_VALUES:
            values = _quartiles(values, split)
        codes, labels = pd.factorize(values, sort=True)
        if (codes < 0).any():
            codes = np.where(codes < 0, len(labels), codes)
            labels = pd.Index([*labels, _MISSING], dtype=object)
    return pd.Index(labels, name=split.name), codes[: len(table)], codes[len(table) :]


def _quartiles(values: pd.Series, axis: Axis) -> pd.Series:
    """Each value's interval between the training quartiles, named by its least and greatest."""
    seen = np.sort(axis.training[~pd.isna(axis.training)])
    cuts = np.unique(seen[len(seen) * np.arange(1, 4) // 4])
    bins = pd.Series(np.searchsorted(cuts, values.to_numpy(seen.dtype))).where(values.notna())
    ends = values.groupby(bins).agg(["min", "max"])
    text = "{:%Y-%m-%d} to {:%Y-%m-%d}" if axis.kind == "date" else "{:.6g} to {:.6g}"
    names = {code: text.format(low, high) for code, low, high in ends.itertuples()}
    return pd.Series(pd.Categorical(bins.map(names), list(dict.fromkeys(names.values()))))


def _reconciled(grouped: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """The groups' totals, (2, draws, groups), moved so that they add up to `overall`, (2, draws).

    The least certain group gives way the most, as in conditioning on the sum.
    """
    doubts = np.var(grouped[1] - grouped[0], axis=0) + np.finfo(float).tiny
    return grouped + (overall - grouped.sum(axis=2))[..., None] * (doubts / doubts.sum())


def _table(fit: Fit, means: np.ndarray, ratio: bool, level: float) -> pd.DataFrame:
    """From the draws of the standard mean at the two values, (2, draws, quantities)."""
    change = fit.posterior.scale * (means[1] - means[0])
    if ratio:
        before, after = fit.posterior.center + fit.posterior.scale * means
        if np.quantile(np.minimum(before, after), (1 - level) / 2, axis=0).min() <= 0:
            raise InputError(
                "A ratio needs means that are clearly positive, and some here may be 0 or less. "
                'Ask for the difference, or fit a positive y with family="lognormal".'
            )
        valid = (before > 0) & (after > 0)
        draws = np.where(valid, after / np.where(valid, before, 1), np.nan)
        draws = np.where(valid, draws, np.nanmedian(draws, axis=0))
    table = response.interval_table(draws if ratio else change, level)
    table["probability_positive"] = (change > 0).mean(axis=0)
    return table
