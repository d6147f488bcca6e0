"""Splitting rows by the values of a column."""

from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.columns import MISSING_LABEL, OTHER_LABEL
from besovnet.fit import Fit
from besovnet.posterior.unknown import UNKNOWN
from besovnet.questions.axes import Axis
from besovnet.tables.wording import quote, require_name
from besovnet.validation import is_whole, refusal

_MOST_VALUES = 12  # A numeric column with more distinct values is cut at its quartiles.
_MOST_BINS = 100


def subgroups(
    fit: Fit, by: str | int, bins: Any, table: pd.DataFrame, inputs: np.ndarray
) -> tuple[pd.Index, np.ndarray]:
    """Return the groups' labels, and the group of each row of `table`."""
    split = Axis.of(fit, by)
    if split.kind == "category" and bins is None:
        values = pd.Series(fit.encoder.decode(inputs, split.name))
        unknown = np.where(table[split.name].isna(), MISSING_LABEL, OTHER_LABEL)
        values = values.mask(inputs[:, split.group[0]] == UNKNOWN, unknown)
        labels = pd.Index([*split.grid(), *values.unique()]).unique()
        codes = labels.get_indexer(values)
    else:
        split.ordered("cutting it into bins", "`by` alone")
        values = pd.Series(np.concatenate([table[split.name].to_numpy(), split.training]))
        if bins is not None or values.nunique() > _MOST_VALUES:
            values = _binned(values, split, _cuts(fit, split, 4 if bins is None else bins))
        codes, labels = pd.factorize(values, sort=True)
        if (codes < 0).any():
            codes = np.where(codes < 0, len(labels), codes)
            labels = pd.Index([*labels, MISSING_LABEL], dtype=object)
    return pd.Index(labels, name=split.name), codes[: len(table)]


def position(labels: pd.Index, wanted: Any) -> int:
    """Find a group's position from its label, which may be given as text."""
    names = [f"{each:g}" if isinstance(each, float) else str(each) for each in labels]
    if wanted in list(labels):
        return list(labels).index(wanted)
    return names.index(require_name(str(wanted), names, f"in {quote(labels.name)}", "subgroup"))


def _cuts(fit: Fit, axis: Axis, bins: Any) -> np.ndarray:
    """Return the upper ends of all bins but the last."""
    if np.ndim(bins):
        return np.unique(axis.checked(bins).dropna().to_numpy())
    if not (is_whole(bins) and 2 <= bins <= _MOST_BINS):
        raise refusal("bins", f"a number from 2 to {_MOST_BINS}, or a list of cuts", bins)
    order = np.argsort(axis.training, stable=True)[: pd.notna(axis.training).sum()]  # NaN is last.
    cases = np.cumsum(fit.outcome.weights.counts(fit.observations)[order])
    places = np.searchsorted(cases, cases[-1] * np.arange(1, int(bins)) / int(bins), "right")
    return np.unique(axis.training[order[places]])


def _binned(values: pd.Series, axis: Axis, cuts: np.ndarray) -> pd.Series:
    """Put each value in its bin, which is named by the least and greatest values in it."""
    bins = pd.Series(np.searchsorted(cuts, values.to_numpy(cuts.dtype))).where(values.notna())
    form = "{:%Y-%m-%d}" if axis.kind == "date" else "{:.6g}"
    least, greatest = (values.groupby(bins).agg(end).map(form.format) for end in ("min", "max"))
    names = least.where(least == greatest, least + " to " + greatest)
    return pd.Series(pd.Categorical(bins.map(names), list(names.unique())))
