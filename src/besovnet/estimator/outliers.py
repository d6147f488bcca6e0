"""What becomes of the rows whose y is far out, and the warnings that say so."""

import numpy as np

from besovnet.estimator.arguments import Arguments
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.observations import Observations
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.outliers import advice_on, codes_among
from besovnet.wording import figure, percent

_MOST_NAMED = 3


def has_rare_component(outcome: Outcome) -> bool:
    """Whether y has no bound, unless the user asked for plain normal noise in every row."""
    return outcome.name in ("number", "amount", "count") and outcome.family is not Gaussian


def sort_outliers(given: Arguments, data: Observations) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Masks of the outliers that are left out and of those in the rare component, and warnings."""
    outcome, keep = given.outcome, given.settings["keep_outliers"]
    found = outcome.outliers(data)
    set_aside = {True: np.zeros_like(found), False: found, None: codes_among(data.y, found)}[keep]
    kept, notices = found & ~set_aside, []
    if set_aside.any():
        notices.append(_naming(given, set_aside, found) + _left_out(outcome, data, set_aside))
    if kept.any() and not keep:
        fate = _kept(outcome, data[~set_aside], kept[~set_aside])
        notices.append(_naming(given, kept, found) + fate)
    return set_aside, kept & has_rare_component(outcome), notices


def _naming(given: Arguments, chosen: np.ndarray, outliers: np.ndarray) -> str:
    y, rows = given.outcome.reader.original(given.data), np.flatnonzero(chosen)
    named = [f"{y[at]:.10g} in {given.target.place(given.rows[at])}" for at in rows[:_MOST_NAMED]]
    if len(rows) > _MOST_NAMED:
        named.append(f"and as far out in {len(rows) - _MOST_NAMED:,} more")
    usual = f"the usual rows lie between {y[~outliers].min():.4g} and {y[~outliers].max():.4g}"
    return f"{given.target.title} is {', '.join(named)}, while {usual}. "


def _left_out(outcome: Outcome, data: Observations, rows: np.ndarray) -> str:
    them, they = ("it", "it is") if rows.sum() == 1 else ("them", "they are")
    why = f"and with {them} {_part_of_total(outcome, data, rows)}"
    if np.array_equal(codes_among(data.y, rows), rows):
        why = 'as a code for "missing"'
    remedy = "fit with keep_outliers=True (--keep-outliers)"
    return f"The fit leaves {them} out, {why}. If {they} real, {remedy}."


def _kept(outcome: Outcome, data: Observations, rows: np.ndarray) -> str:
    them, they = ("it", "It is") if rows.sum() == 1 else ("them", "They are")
    fate = f"The fit keeps {them}, though normal noise cannot explain {them}."
    if has_rare_component(outcome):
        part = _part_of_total(outcome, data, rows)
        fate = f"{they} {part}, and every predicted mean allows for {them}."
    remedy = "fit with keep_outliers=False (--drop-outliers)"
    return f"{fate} {advice_on(data.y[rows], data.y)} To leave {them} out, {remedy}."


def _part_of_total(outcome: Outcome, data: Observations, rows: np.ndarray) -> str:
    largest = np.abs(data.y).max()  # Dividing by it keeps the sums from overflowing.
    parts = outcome.weights.cases(data) * data.y / largest
    own, total = parts[rows].sum(), parts.sum()
    if total and 0 < own / total <= 1:
        return f"{percent(own / total)} of y's total"
    return f"{figure(own * largest)} of y's total of {figure(total * largest)}"
