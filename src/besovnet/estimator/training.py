"""From the arguments of `fit` to encoded training rows, with their clusters and their outliers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.encoding.inputs import rounded
from besovnet.errors import warn
from besovnet.estimator.arguments import Arguments
from besovnet.fit import Training
from besovnet.likelihoods.arms import Arms
from besovnet.likelihoods.gaussian import Gaussian
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations
from besovnet.model.rounded_copies import with_rounded_copies
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.outliers import advice_on, codes_among
from besovnet.questions.axes import Axis
from besovnet.questions.effects import control_of
from besovnet.questions.overlap import MOST_ARMS
from besovnet.wording import figure, percent

_MOST_LEVELS = 12  # A category with more levels is not taken for the arms of a treatment.
_MOST_NAMED = 3  # outliers that a warning names one by one


def encoded(given: Arguments, ranks: bool = False, groups: Any = None) -> tuple[Training, Any]:
    """Encode X, find the clusters and the outliers, and warn of anything doubtful.

    The second result is the columns in use, with the pandas types that they were read as.
    """
    chosen, outcome, name = given.settings, given.outcome, given.target.name
    weights, is_grouped = outcome.weights, groups is not None
    y = None if chosen["keep_outliers"] else given.data.y
    # A simulator's runs are placed by design. Those that crowd around an optimum leave no tails.
    encoder, typed = Encoder.fit_typed(given.X, ranks, y, squashes=chosen["noise"] != 0)
    table = encoder.table(typed)
    plain = replace(given.data, inputs=rounded(encoder.transform(typed)))

    asked = chosen["weight_type"]
    is_relative = plain.weight is not None and weights.type_of(plain, asked) == "relative"
    cases = np.ones(len(plain)) if is_relative else weights.cases(plain)
    codes = pd.factorize(given.column("groups", groups))[0] if is_grouped else None
    data = with_clusters(plain, cases, encoder.groups.values(), codes)
    if not is_grouped:
        numbers = [column for column, kind in encoder.kinds.items() if kind == "number"]
        others = [at for each in encoder.kinds.keys() - numbers for at in encoder.groups[each]]
        data = with_rounded_copies(data, table[numbers].to_numpy(float), data.inputs[:, others])
    data = weights.as_relative(data) if is_relative else data

    set_aside, far, notices = _outliers(given, data)
    if name in table and np.array_equal(table[name], outcome.reader.original(data)):
        notices.insert(0, f"The target {name!r} is also a column of X. Drop it from X.")
    notices += weights.doubts(plain) if asked == "auto" else []
    for notice in (*encoder.notices, *notices):
        warn(notice)
    training = Training(
        chosen, encoder, table, data, name, outcome, set_aside, far, is_grouped, tuple(notices)
    )
    return training, typed


def arms_of(training: Training) -> Arms | None:
    """The treatment's values, if they are few. A control that no row has is refused."""
    if (name := training.treatment) is None:
        return None
    encoder, column = training.encoder, training.table[name]
    if (control := training.settings["control"]) is not None:
        control_of(Axis(encoder, name, column.to_numpy()), control)
    values = column.dropna().drop_duplicates()
    if not 2 <= len(values) <= (_MOST_LEVELS if encoder.kinds[name] == "category" else MOST_ARMS):
        return None
    codes = encoder.encode(name, values).tolist()
    return Arms(tuple(encoder.groups[name]), tuple(map(tuple, codes)))


def has_rare_component(outcome: Outcome) -> bool:
    """Far values get a component of their own if y is unbounded, but not under constant noise."""
    return outcome.name in ("number", "amount", "count") and outcome.family is not Gaussian


def _outliers(given: Arguments, data: Observations) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Masks of the outliers that are left out and of those in the rare component, and warnings."""
    outcome, keep = given.outcome, given.settings["keep_outliers"]
    found = outcome.outliers(data)
    set_aside = codes_among(data.y, found) if keep is None else found & (not keep)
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
