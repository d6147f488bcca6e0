"""Warnings about y and the weights. They do not stop a fit, and are saved with it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from besovnet.estimator.target import Target
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import Observations
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.outliers import advice_on, codes_among
from besovnet.wording import figure, percent

_MOST_NAMED = 3


def has_rare_component(outcome: Outcome) -> bool:
    """Whether y has no bound, unless the user asked for plain normal noise in every row."""
    return outcome.name in ("number", "amount", "count") and outcome.family is not Gaussian


class Outliers(NamedTuple):
    """What becomes of the rows whose y is far out. Each field is a mask over all rows."""

    named: np.ndarray  # The user is told of these.
    set_aside: np.ndarray  # These count nowhere.
    far: np.ndarray  # These make up the rare component.

    @classmethod
    def of(cls, outcome: Outcome, data: Observations, keep: bool | None) -> Self:
        """`keep` is True to vouch for all of them, False to drop all, and None to drop codes."""
        found, none = outcome.outliers(data), np.zeros(len(data), bool)
        set_aside = {True: none, False: found, None: codes_among(data.y, found)}[keep]
        far = found & ~set_aside & has_rare_component(outcome)
        return cls(none if keep else found, set_aside, far)

    @property
    def unscored(self) -> np.ndarray:
        """One such row would swamp a mean loss."""
        return self.named | self.far


def about(target: Target, table: pd.DataFrame, data: Observations, outliers: Outliers) -> list[str]:
    found, name, y = [], target.given.name, target.outcome.reader.original(data)
    if name in table and np.array_equal(table[name], y):
        found.append(f"The target {name!r} is also a column of X. Drop it from X.")
    for rows, fate in (
        (outliers.set_aside, _left_out),
        (outliers.named & ~outliers.set_aside, _kept),
    ):
        if rows.any():
            found.append(_named(target, y, rows, y[~outliers.named]) + fate(target, data, outliers))
    return found + target.doubts_on_weights(data)


def _named(target: Target, y: np.ndarray, chosen: np.ndarray, usual: np.ndarray) -> str:
    rows = np.flatnonzero(chosen)
    named = ", ".join(f"{y[row]:.10g} in {target.place(row)}" for row in rows[:_MOST_NAMED])
    more = f", and as far out in {len(rows) - _MOST_NAMED:,} more" * (len(rows) > _MOST_NAMED)
    return (
        f"{target.given.title} is {named}{more}, while the usual rows lie between "
        f"{usual.min():.4g} and {usual.max():.4g}. "
    )


def _left_out(target: Target, data: Observations, outliers: Outliers) -> str:
    rows = outliers.set_aside
    them, they = ("it", "it is") if rows.sum() == 1 else ("them", "they are")
    why = f"and with {them} {_part_of_total(target, data, rows)}"
    if np.array_equal(codes_among(data.y, rows), rows):
        why = 'as a code for "missing"'
    return (
        f"The fit leaves {them} out, {why}. If {they} real, fit with keep_outliers=True "
        "(--keep-outliers)."
    )


def _kept(target: Target, data: Observations, outliers: Outliers) -> str:
    data, rows = data[~outliers.set_aside], outliers.named[~outliers.set_aside]
    them, they = ("it", "It is") if rows.sum() == 1 else ("them", "They are")
    text = f"The fit keeps {them}, though normal noise cannot explain {them}."
    if outliers.far.any():
        part = _part_of_total(target, data, rows)
        text = f"{they} {part}, and every predicted mean allows for {them}."
    return (
        f"{text} {advice_on(data.y[rows], data.y)} To leave {them} out, fit with "
        "keep_outliers=False (--drop-outliers)."
    )


def _part_of_total(target: Target, data: Observations, rows: np.ndarray) -> str:
    largest = np.abs(data.y).max()  # Dividing by it keeps the sums from overflowing.
    parts = target.outcome.weights.cases(data) * data.y / largest
    own, total = parts[rows].sum(), parts.sum()
    if total and 0 < own / total <= 1:
        return f"{percent(own / total)} of y's total"
    return f"{figure(own * largest)} of y's total of {figure(total * largest)}"
