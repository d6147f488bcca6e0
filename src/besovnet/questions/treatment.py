"""What a fit says of the column that was named as its treatment."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from besovnet.errors import BesovWarning
from besovnet.fit import Fit
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.contrasts import comparison_of, contrast
from besovnet.wording import percent, plain, written

_MOST_ARMS, _MOST_SUBGROUPS, _MOST_SPLITS = 6, 8, 2


class Arm(NamedTuple):
    """One value of the treatment against the first."""

    title: str
    effect: pd.Series  # as a row of `contrast`
    ratio: pd.Series | None  # the same on the scale of the link, as a ratio
    overlap: str
    doubt: str  # a warning


def view(fit: Fit) -> Fit:
    """Of many classes, the last."""
    return response.focused(fit, fit.outcome.responses[-1]) if fit.outcome.responses else fit


def arms(fit: Fit) -> list[Arm]:
    """Empty for a fit without a treatment."""
    if fit.treatment is None:
        return []
    return fit.remembered("arms", lambda: [_arm(view(fit), *pair) for pair in _pairs(fit)])


def in_subgroups(fit: Fit, columns: Iterable[str]) -> list[pd.DataFrame]:
    """The first arm's effect, split by each of the first few `columns` that make few groups."""
    if fit.treatment is None or not (pairs := _pairs(fit)):
        return []

    def makes_few(name: str) -> bool:
        axis = Axis.of(fit, name)
        return axis.kind != "category" or len(axis.grid(0)) <= _MOST_SUBGROUPS

    def split(name: str) -> pd.DataFrame:
        is_many = fit.encoder.kinds[name] != "category" and fit.table[name].nunique() > 3
        return quiet_contrast(
            view(fit), fit.treatment, *pairs[0], by=name, bins=3 if is_many else None
        )

    names = [name for name in dict.fromkeys(columns) if name != fit.treatment and makes_few(name)]
    return [fit.remembered(("by", n), partial(split, n)) for n in names[:_MOST_SPLITS]]


def _pairs(fit: Fit) -> list[tuple[Any, Any]]:
    """Each arm with the first, or for a dose its quartiles."""
    axis = Axis.of(fit, fit.treatment)
    values = axis.grid(0) if axis.kind == "category" else axis.observed(_MOST_ARMS + 1)
    values = values[~pd.isna(values)]
    if axis.kind != "category" and len(values) > _MOST_ARMS:
        seen = np.sort(axis.training[~pd.isna(axis.training)])
        quartiles = np.unique(seen[[len(seen) // 4, 3 * len(seen) // 4]])
        values = quartiles if len(quartiles) == 2 else values[[0, -1]]
    return [(values[0], each) for each in values[1:_MOST_ARMS]]


def _arm(fit: Fit, a: Any, b: Any) -> Arm:
    axis, ratio = Axis.of(fit, fit.treatment), None
    if fit.outcome.link.ratio_name:
        ratio = response.as_ratios(quiet_contrast(fit, axis.name, a, b, scale="link")).iloc[0]
    found, doubt = comparison_of(fit, axis, axis.encode(axis.checked([a, b])))
    overlap = ""
    if found is not None and found.comparison.has_arms:
        chances, counts = found.comparison.propensity.training, found.comparison.counts
        order = np.argsort(chances)
        places = np.searchsorted(np.cumsum(counts[order]), np.array([0.05, 0.95]) * counts.sum())
        low, high = map(percent, chances[order[places]])
        span = f"is {low}" if low == high else f"runs from {low} to {high}"
        overlap = f"Given the other columns, the chance of {written(b)} {span} in nine rows of ten."
    elif found is not None:
        explained = percent(max(1 - found.comparison.free, 0))
        overlap = f"The other columns explain {explained} of the variance of {plain(axis.name)}."
    title = f"{plain(axis.name)} from {written(a)} to {written(b)}"
    return Arm(title, quiet_contrast(fit, axis.name, a, b).iloc[0], ratio, overlap, doubt)


def quiet_contrast(fit: Fit, column: Any, a: Any, b: Any, **options: Any) -> pd.DataFrame:
    """For a page or a summary, which states its doubts in its own way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BesovWarning)
        return contrast(fit, column, a, b, **options)
