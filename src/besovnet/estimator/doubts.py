"""Warnings about y and the weights. They do not stop a fit, and are saved with it."""

import numpy as np
import pandas as pd

from besovnet.estimator.target import Target
from besovnet.model.observations import Observations
from besovnet.outcomes.outliers import advice_on
from besovnet.wording import figure, percent

_MOST_NAMED = 3


def about(
    target: Target, table: pd.DataFrame, data: Observations, outliers: np.ndarray
) -> list[str]:
    found, name, y = [], target.given.name, target.outcome.reader.original(data)
    if name in table and np.array_equal(table[name], y):
        found.append(f"The target {name!r} is also a column of X. Drop it from X.")
    if outliers.any():
        found.append(_on_outliers(target, data, outliers))
    return found + target.outcome.weights.doubts(data)


def _on_outliers(target: Target, data: Observations, outliers: np.ndarray) -> str:
    rows, y, cases = np.flatnonzero(outliers), data.y, target.outcome.weights.cases(data)
    named = ", ".join(f"{y[row]:.10g} in {target.place(row)}" for row in rows[:_MOST_NAMED])
    more = f", and as far out in {len(rows) - _MOST_NAMED:,} more" * (len(rows) > _MOST_NAMED)
    text = (
        f"{target.given.title} is {named}{more}, while all other rows lie between "
        f"{y[~outliers].min():.4g} and {y[~outliers].max():.4g}. "
    )
    them, they = ("it", "it is") if len(rows) == 1 else ("them", "they are")
    if target.outcome.family.leaves_out_outliers:
        largest = np.abs(y).max()  # Dividing by it keeps the sums from overflowing.
        own, total = (np.sum(cases * y / largest, where=each) for each in (outliers, True))
        lost = f"{figure(own * largest)} of y's total of {figure(total * largest)}"
        lost = f"{percent(own / total)} of y's total" if total and 0 < own / total < 1 else lost
        text += (
            f"The fit leaves {them} out, and with {them} {lost}. If {they} real, fit with "
            "keep_outliers=True (--keep-outliers). "
        )
    else:
        text += f"The fit keeps {them}, which may distort it. "
    return text + advice_on(y[rows], y)


def outliers_of(target: Target, data: Observations, keep: bool) -> np.ndarray:
    """A mask of the rows that look like mistakes, unless the user vouches for them all."""
    return np.zeros(len(data), bool) if keep else target.outcome.outliers(data)
